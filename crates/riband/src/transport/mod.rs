//! Sends one request to one instance, and reports whether any of it was written. Nothing here
//! retries.

mod batching;
mod connect;
mod connection_limit;
mod descriptors;
mod download;
mod head;
mod http1;
mod http2;
#[cfg(not(feature = "tls"))]
mod no_tls;
mod open;
mod pool;
mod pool_key;
mod proxy;
mod read_timeout;
mod send_queue;
mod stream;
#[cfg(feature = "tls")]
mod tls;
mod upgraded;
mod upload;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use http::header::UPGRADE;
use http::{HeaderMap, Method, Request, Response};
use http_body::Body as _;
use riband_core::grpc::is_grpc;
use riband_core::policy::TransportPolicy;
use riband_core::settings::Protocol;
use riband_core::{Failure, FailureKind, Instance, Instant};

pub use batching::WriteBatching;
pub use descriptors::close_idle_connections;
pub(crate) use head::RequestHead;
pub(crate) use http1::StaleConnection;
pub(crate) use pool::Pool;
pub use read_timeout::BodyReadTimeout;
pub(crate) use read_timeout::ReadTimeout;
#[cfg(not(feature = "tls"))]
pub(crate) use tls::TlsConfig;
#[cfg(feature = "tls")]
pub use tls::TlsConfig;
pub use upgraded::Upgraded;
#[cfg(feature = "reqwest")]
pub(crate) use {download::Download, upload::Upload};

use http2::StreamSlot;
#[cfg(not(feature = "tls"))]
use no_tls as tls;
use pool_key::PoolKey;
use proxy::Proxies;
use stream::Stream;
use tls::Tls;

use crate::error::TlsError;
use crate::{Body, BoxError, Error, clock};

/// How one service's connections are made and kept.
pub(crate) struct Transport {
    /// Connections made under one set of options are never used under another.
    id: u64,
    options: TransportPolicy,
    tls: Arc<Tls>,
    proxies: Proxies,
}

/// Where one request goes, and how long it may take.
pub(crate) struct Exchange<'a> {
    pub(crate) instance: &'a Instance,
    pub(crate) pool: &'a Arc<Pool>,
    /// Whether to use TLS. An `https` URL asks for it even if the instance does not.
    pub(crate) secure: bool,
    pub(crate) connect_timeout: Option<Duration>,
    pub(crate) read_timeout: Option<Duration>,
    pub(crate) body_timeout: Option<&'a BodyReadTimeout>,
    pub(crate) new_connection: bool,
    pub(crate) began: Instant,
    /// Set when a connection begins to write the request.
    pub(crate) sent: &'a AtomicBool,
}

/// An exchange that got no response.
#[derive(Debug)]
pub(crate) struct Failed {
    pub(crate) failure: Failure,
    pub(crate) cause: Option<BoxError>,
}

impl Failed {
    pub(crate) fn unsent(kind: FailureKind, cause: impl Into<BoxError>) -> Self {
        Self { failure: Failure::unsent(kind), cause: Some(cause.into()) }
    }

    /// A handshake that failed for `error`. If TLS is behind that, the cause carries a hint.
    fn handshake(kind: FailureKind, error: std::io::Error) -> Self {
        match tls::hint(&error) {
            Some(hint) => Self::unsent(FailureKind::Tls, TlsError::new(error, hint)),
            None => Self::unsent(kind, error),
        }
    }
}

/// The kinds of connection that a request can go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ConnectionKind {
    Http1,
    Http2,
    /// Whichever ALPN agrees on.
    Negotiated,
    /// A new HTTP/1.1 connection that reaches the instance itself, even through a proxy.
    Upgradable,
}

/// What one request is sent on: a whole HTTP/1.1 connection, or a stream of an HTTP/2 one.
enum ConnectionHandle {
    Http1(Box<http1::Connection>),
    Http2(Box<StreamSlot>),
}

impl Transport {
    /// The transport for `policy`. If `old` has the same options, its connections stay in use.
    /// `tls` is what code gives the service itself, and what it gives every service.
    pub(crate) fn new(
        policy: &TransportPolicy,
        tls: [&TlsConfig; 2],
        old: Option<&Self>,
    ) -> Result<Self, Error> {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let (options, tls) = (policy.clone(), Tls::new(&policy.tls, tls)?);
        let (id, tls) =
            match old.filter(|old| old.options == options && old.tls.is_equivalent(&tls)) {
                Some(old) => (old.id, old.tls.clone()),
                None => (IDS.fetch_add(1, Ordering::Relaxed), Arc::new(tls)),
            };
        Ok(Self { id, tls, proxies: Proxies::new(options.use_proxy), options })
    }

    /// Whether `instance` is reached through an egress proxy, which then resolves its name.
    pub(crate) fn uses_proxy(&self, instance: &Instance) -> bool {
        self.proxies.find(instance, instance.secure).is_some()
    }

    /// Sends a request whose URI is a path and whose `Host` is set. Its body is taken.
    pub(crate) async fn send(
        &self,
        exchange: &Exchange<'_>,
        request: &mut Request<Body>,
    ) -> Result<Response<Body>, Failed> {
        let body = std::mem::take(request.body_mut());
        self.send_parts(exchange, &RequestHead::of(request), body).await
    }

    /// Sends a request, and returns at the response's head. A body that came with the head is
    /// already whole.
    pub(crate) async fn send_parts(
        &self,
        exchange: &Exchange<'_>,
        head: &RequestHead<'_>,
        body: Body,
    ) -> Result<Response<Body>, Failed> {
        let wanted = self.connection_kind(exchange, head.headers);
        let key = PoolKey::new(self.id, exchange.secure.then(|| head.host.clone()));
        // With `pool_max_connections`, every request goes through the queue, which keeps their
        // order.
        let uncapped = self.options.max_connections.is_none();
        let pooled = uncapped.then(|| exchange.pooled(&key, wanted, exchange.began));
        let (handle, now) = match pooled.flatten() {
            Some(handle) => {
                tracing::trace!(instance = %exchange.instance, "reusing a connection");
                (handle, exchange.began)
            }
            None => (Box::pin(self.acquire(exchange, key, wanted)).await?, clock::now()),
        };
        let mut timeout =
            ReadTimeout::new(exchange.read_timeout).with_body_timeout(exchange.body_timeout);
        timeout.start(now);
        match handle {
            ConnectionHandle::Http1(connection) => {
                connection.send(head, body, timeout, exchange.sent, exchange.pool).await
            }
            ConnectionHandle::Http2(slot) => {
                Box::pin(slot.send(exchange, head, body, timeout)).await
            }
        }
    }

    fn connection_kind(&self, exchange: &Exchange<'_>, headers: &HeaderMap) -> ConnectionKind {
        match self.options.protocol {
            _ if headers.contains_key(UPGRADE) => ConnectionKind::Upgradable,
            _ if is_grpc(headers) => ConnectionKind::Http2,
            Protocol::Http2 => ConnectionKind::Http2,
            Protocol::Auto if exchange.secure && !exchange.pool.requires_http1() => {
                ConnectionKind::Negotiated
            }
            _ => ConnectionKind::Http1,
        }
    }
}

impl Exchange<'_> {
    /// Takes a connection, or a stream, from the pool.
    fn pooled(
        &self,
        key: &PoolKey,
        wanted: ConnectionKind,
        now: Instant,
    ) -> Option<ConnectionHandle> {
        // An HTTP/2 connection that fails is retired, so the others will do even if the attempt
        // asks for a new connection.
        let http2 =
            || self.pool.take_slot(key, self.new_connection, now).map(ConnectionHandle::Http2);
        let http1 = || {
            (!self.new_connection).then(|| self.pool.take(key, now))?.map(ConnectionHandle::Http1)
        };
        match wanted {
            ConnectionKind::Http1 => http1(),
            ConnectionKind::Http2 => http2(),
            ConnectionKind::Negotiated => http2().or_else(http1),
            ConnectionKind::Upgradable => None,
        }
    }
}

/// The `Content-Length` to send, if it is known. Some servers answer 411 to an empty POST without
/// one.
pub(crate) fn length_to_state(request: &Request<Body>) -> Option<u64> {
    let expects_body = matches!(*request.method(), Method::POST | Method::PUT | Method::PATCH);
    request.body().size_hint().exact().filter(|&length| length > 0 || expects_body)
}
