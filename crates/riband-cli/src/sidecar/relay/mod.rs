//! Passes a program's requests for other hosts on untouched, so that `riband run` can be its HTTP
//! proxy.
//!
//! Only a caller that has this run's password is served. Its requests get no retries, timeouts or
//! service headers, and they go through the proxy that the program would have used by itself.

mod dial;
mod upstream;

use std::collections::HashSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::request::Parts;
use http::{HeaderMap, Method, Request, Response, StatusCode, Uri, Version};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use riband::{Body, BoxError, Client};
use subtle::ConstantTimeEq;

use dial::{Destination, Route, Stream};
use upstream::UpstreamProxies;

use super::local_reply::LocalReply;
use crate::failure::Failure;
use crate::hosts::address_of;

const USER: &str = "riband";

/// How long the registry has to say whether a name is a service, before DNS is asked as well.
const REGISTRY_WAIT: Duration = Duration::from_secs(1);

/// The most headers in another host's response.
const MAX_HEADERS: usize = 1000;

/// The most that is buffered in each direction, and so the most bytes in such a response's head.
const BUFFER: usize = 128 * 1024;

#[derive(Clone)]
pub(crate) struct Relay(Arc<Inner>);

struct Inner {
    password: String,
    upstream: UpstreamProxies,
    /// Whether `--only` or `--except` leaves a name to the program.
    is_left_out: Box<dyn Fn(&str) -> bool + Send + Sync>,
    /// The sidecar's own ports, which no other proxy could reach.
    own_addresses: Mutex<HashSet<SocketAddr>>,
}

/// The connection that a caller's last relayed request used. Each caller has its own, as it would
/// without riband, so authentication that is tied to a connection keeps working.
#[derive(Default)]
pub(super) struct LastConnection(Mutex<Option<(Destination, SendRequest<Incoming>)>>);

impl Relay {
    /// Makes up a password, and reads which proxies this process was told to use. A name that
    /// `is_left_out` is relayed even if it is a service's.
    pub(crate) fn from_env(
        is_left_out: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Result<Self, Failure> {
        Self::new(|name| std::env::var(name).ok(), is_left_out)
    }

    fn new(
        variable: impl Fn(&str) -> Option<String>,
        is_left_out: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Result<Self, Failure> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|cause| {
            Failure::new(format!("the system gives no random numbers: {cause}"))
        })?;
        Ok(Self(Arc::new(Inner {
            password: format!("{:032x}", u128::from_ne_bytes(random)),
            upstream: UpstreamProxies::read(variable),
            is_left_out: Box::new(is_left_out),
            own_addresses: Mutex::default(),
        })))
    }

    /// The value of `http_proxy` for a sidecar at `address`. It holds the password.
    pub(crate) fn proxy_url(&self, address: SocketAddr) -> String {
        format!("http://{USER}:{}@{address}", self.0.password)
    }

    pub(super) fn add_own_address(&self, address: SocketAddr) {
        self.0.own_addresses.lock().insert(address);
    }

    /// Whether the request is addressed to a proxy, and names a host that is no service that
    /// the sidecar may call.
    pub(super) async fn takes(&self, head: &Parts, client: &Client) -> bool {
        let Some(host) = head.uri.host().filter(|_| head.version != Version::HTTP_2) else {
            return false;
        };
        let is_no_service = (self.0.is_left_out)(host) || !client.settings().sidecar.allows(host);
        if is_no_service && self.has_password(&head.headers) {
            return true;
        }
        // A registry that is down must not cut the program off from hosts such as `minio`.
        let is_in_dns = async || tokio::net::lookup_host((host, 0)).await.is_ok();
        let is_host_meanwhile = async {
            tokio::time::sleep(REGISTRY_WAIT).await;
            is_in_dns().await
        };
        tokio::select! {
            biased;
            is_service = client.has_service(host) => match is_service {
                Ok(is_service) => !is_service,
                Err(_unknown) => is_in_dns().await,
            },
            true = is_host_meanwhile => true,
        }
    }

    /// Returns the response and, if the connection has become a tunnel, its far end.
    pub(super) async fn send(
        &self,
        mut request: Request<Incoming>,
        last: &LastConnection,
    ) -> Result<(Response<Body>, Option<Stream>), LocalReply> {
        if !self.has_password(request.headers()) {
            return Err(LocalReply::no_proxy_password());
        }
        let is_connect = request.method() == Method::CONNECT;
        let destination = Destination::of(request.uri(), is_connect).ok_or_else(|| {
            LocalReply::malformed(
                "the target is neither an http or https URL nor a host and a port",
            )
        })?;
        tracing::debug!(%destination, is_connect, "relaying to another host");
        let unreachable = |cause: BoxError| LocalReply::unreachable_host(&destination, &*cause);
        let route = self.route(&destination, is_connect).map_err(unreachable)?;
        if is_connect && !route.takes_proxy_requests() {
            let stream = route.open(&destination).await.map_err(unreachable)?;
            return Ok((Response::new(Body::empty()), Some(stream)));
        }
        prepare_for_next_hop(&mut request, &route);

        let broken = |cause: hyper::Error| LocalReply::no_response_from_host(&destination, &cause);
        let mut sender = match last.take(&destination).await {
            Some(sender) => sender,
            None => {
                let stream = route.open(&destination).await.map_err(unreachable)?;
                handshake(stream).await.map_err(broken)?
            }
        };
        let mut response = sender.send_request(request).await.map_err(broken)?;
        let status = response.status();
        if status == StatusCode::SWITCHING_PROTOCOLS || (is_connect && status.is_success()) {
            let far = hyper::upgrade::on(&mut response).await.map_err(broken)?;
            return Ok((response.map(|_| Body::empty()), Some(Box::new(TokioIo::new(far)))));
        }
        if !is_connect {
            *last.0.lock() = Some((destination, sender));
        }
        Ok((response.map(Body::wrap), None))
    }

    fn has_password(&self, headers: &HeaderMap) -> bool {
        let given = headers.get(PROXY_AUTHORIZATION).and_then(|value| {
            let (scheme, encoded) = value.to_str().ok()?.split_once(' ')?;
            let decoded = BASE64_STANDARD.decode(encoded.trim()).ok();
            decoded.filter(|_| scheme.eq_ignore_ascii_case("basic"))
        });
        let expected = format!("{USER}:{}", self.0.password);
        given.is_some_and(|given| given.ct_eq(expected.as_bytes()).into())
    }

    fn route(&self, destination: &Destination, is_connect: bool) -> Result<Route, BoxError> {
        let is_localhost = destination.host.eq_ignore_ascii_case("localhost");
        let ip =
            address_of(&destination.host).or(is_localhost.then_some(Ipv4Addr::LOCALHOST.into()));
        if ip.is_some_and(|ip| self.0.own_addresses.lock().contains(&(ip, destination.port).into()))
        {
            return Ok(Route::Direct);
        }
        self.0.upstream.route(destination, is_connect)
    }
}

impl LastConnection {
    /// The connection, if it leads to `destination` and is still open.
    async fn take(&self, destination: &Destination) -> Option<SendRequest<Incoming>> {
        let (_, mut sender) = self.0.lock().take().filter(|(last, _)| last == destination)?;
        sender.ready().await.is_ok().then_some(sender)
    }
}

/// Takes out what was meant for riband, and gives the target the form that the next hop expects.
fn prepare_for_next_hop(request: &mut Request<Incoming>, route: &Route) {
    let (uri, headers) = (request.uri().clone(), request.headers_mut());
    headers.remove(PROXY_AUTHORIZATION);
    headers.remove("proxy-connection");
    let authority = uri.authority().and_then(|it| it.as_str().rsplit('@').next());
    if let Some(host) = authority.and_then(|it| it.try_into().ok()) {
        headers.entry(HOST).or_insert(host);
    }
    if let Route::HttpProxy(proxy) = route {
        headers.extend(proxy.basic_auth().map(|value| (PROXY_AUTHORIZATION, value.clone())));
    } else {
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        *request.uri_mut() = Uri::try_from(format!("{}{query}", uri.path())).unwrap_or(uri);
    }
}

async fn handshake(stream: Stream) -> hyper::Result<SendRequest<Incoming>> {
    let mut builder = http1::Builder::new();
    builder.preserve_header_case(true).max_headers(MAX_HEADERS).max_buf_size(BUFFER);
    // A proxy must accept these (RFC 9112, 5.1 and 5.2).
    builder.allow_spaces_after_header_name_in_responses(true);
    builder.allow_obsolete_multiline_headers_in_responses(true);
    let (sender, connection) = builder.handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}

#[cfg(test)]
impl Relay {
    /// A relay for a process with these environment variables.
    pub(super) fn with_env(variables: &[(&str, &str)]) -> Self {
        let find = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        Self::new(find, |_| false).unwrap()
    }
}
