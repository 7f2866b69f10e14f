# From the repository's root: docker build -f deploy/Dockerfile -t riband:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY .cargo .cargo
COPY crates crates
# Cargo reads every member of the workspace, even those that it does not build.
COPY docs/check docs/check
COPY examples/spring-estate/rust-service examples/spring-estate/rust-service
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo install --locked --path crates/riband-cli --root /out

# glibc and the trusted roots, with no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/bin/riband /usr/local/bin/riband
COPY LICENSE /usr/share/doc/riband/LICENSE
USER 65532:65532
# Without --config, riband reads Spring's usual files and riband.toml from here.
WORKDIR /etc/riband
ENTRYPOINT ["/usr/local/bin/riband"]
CMD ["proxy"]
