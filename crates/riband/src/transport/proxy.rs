//! Reaches instances through the egress proxy that the environment names.

use http::HeaderValue;
use hyper_util::client::proxy::matcher::Matcher;
use riband_core::{FailureKind, Instance};

use super::http1::{self, ForwardProxy};
use super::{Failed, Stream};
use crate::BoxError;
use crate::error::root_cause;
use crate::url::{self, Address};

/// What `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` say, if they are obeyed.
pub(super) struct Proxies(Option<Box<Environment>>);

struct Environment {
    plain: Option<ProxyVariable>,
    secure: Option<ProxyVariable>,
    /// Intercepts every URL that `NO_PROXY` does not exempt.
    matcher: Matcher,
}

/// The proxy that a variable names, or why it cannot be parsed. Calls then fail, since connecting
/// directly could bypass a rule that the proxy enforces.
type ProxyVariable = Result<Proxy, String>;

pub(super) struct Proxy {
    pub(super) address: Instance,
    credentials: Option<HeaderValue>,
}

impl Proxies {
    pub(super) fn new(obeyed: bool) -> Self {
        Self(obeyed.then(|| Box::new(Environment::read())))
    }

    pub(super) fn find(&self, instance: &Instance, secure: bool) -> Option<Result<&Proxy, Failed>> {
        let environment = self.0.as_ref()?;
        let named = if secure { &environment.secure } else { &environment.plain }.as_ref()?;
        environment.matcher.intercept(&format!("http://{}", instance.authority()).parse().ok()?)?;
        Some(named.as_ref().map_err(|why| Failed::unsent(FailureKind::Connect, why.clone())))
    }
}

#[cfg(feature = "reqwest")]
impl super::Transport {
    /// Whether `use_proxy` is on, even if the environment names no proxy.
    pub(crate) fn obeys_environment(&self) -> bool {
        self.proxies.0.is_some()
    }
}

impl Environment {
    fn read() -> Self {
        let named = |name| {
            let (name, url) = variable(name).or_else(|| variable("ALL_PROXY"))?;
            // The value is not quoted, as there is no telling which part of it is a password.
            Some(Proxy::parse(&url).ok_or_else(|| {
                format!("{name} is not of the form http[s]://[user:password@]host:port")
            }))
        };
        // Under CGI, a request's `Proxy` header arrives as `HTTP_PROXY`.
        let is_cgi = std::env::var_os("REQUEST_METHOD").is_some();
        let (_, exempt) = variable("NO_PROXY").unwrap_or_default();
        let exempt = exempt.replace("*.", ".").replace(char::is_whitespace, ",");
        Self {
            plain: named(if is_cgi { "ALL_PROXY" } else { "HTTP_PROXY" }),
            secure: named("HTTPS_PROXY"),
            matcher: Matcher::builder().all("any").no(exempt).build_lossy(),
        }
    }
}

/// The spelling of `name`, in upper or else in lower case, that is not blank, and its value.
fn variable(name: &str) -> Option<(String, String)> {
    [name.to_owned(), name.to_ascii_lowercase()].into_iter().find_map(|name| {
        let value = std::env::var_os(&name)?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then_some((name, value))
    })
}

impl Proxy {
    fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        // An unescaped `/`, `?` or `#` in a password would end the authority early, and part of the
        // password would be taken for the address.
        if rest.rsplit_once('@').is_some_and(|(user_info, _)| user_info.contains(['/', '?', '#'])) {
            return None;
        }
        let url = url::parse(&format!("{scheme}://{rest}")).ok()?;
        let found = Address::of(&url).ok()?;
        let mut address = Instance::parse(found.host, found.secure).ok()?;
        address.port = found.port_or_default();
        Some(Self { address, credentials: found.authorization() })
    }
}

/// Names the proxy in the error, so that nobody looks for the fault in the instance.
pub(super) fn attribute_to_proxy(proxy: &Instance, failed: Failed) -> Failed {
    let named = |cause: BoxError| format!("the proxy {proxy}: {}", root_cause(&*cause)).into();
    Failed { cause: failed.cause.map(named), ..failed }
}

/// How to address plain requests to `instance` so that `proxy` passes them on.
pub(super) fn forward_proxy(proxy: &Proxy, instance: &Instance) -> ForwardProxy {
    let authority = instance.authority();
    let origin = format!("http://{}", authority.strip_suffix(":80").unwrap_or(&authority));
    ForwardProxy { origin, credentials: proxy.credentials.clone() }
}

/// Asks the proxy at the other end of `stream` for a tunnel to `instance`.
pub(super) async fn tunnel(
    stream: Stream,
    proxy: &Proxy,
    instance: &Instance,
) -> Result<Stream, Failed> {
    let tunnel =
        http1::open_tunnel(stream, &instance.authority(), proxy.credentials.as_ref()).await;
    tunnel.map_err(|cause| Failed::unsent(FailureKind::Connect, cause))
}
