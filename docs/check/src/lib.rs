//! Tests of the manual. Each Rust block in it is a doctest: a block with a `main` is run unless it
//! is marked `no_run`, and any other is compiled.

macro_rules! pages_with_rust {
    ($($module:ident: $path:literal,)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../../../", $path))]
            mod $module {}
        )*

        /// The pages whose Rust is tested, from the repository's root.
        pub const PAGES_WITH_RUST: &[&str] = &[$($path),*];
    };
}

pages_with_rust! {
    readme: "README.md",
    readme_zh_cn: "README.zh-CN.md",
    adapters: "docs/adapters.md",
    connections: "docs/connections.md",
    from_httpclient: "docs/from-httpclient.md",
    from_reqwest: "docs/from-reqwest.md",
    generated_clients: "docs/generated-clients.md",
    getting_started: "docs/getting-started.md",
    grpc: "docs/grpc.md",
    library: "docs/library.md",
    registration: "docs/registration.md",
    retries: "docs/retries.md",
    scenarios: "docs/scenarios.md",
    testing: "docs/testing.md",
}
