//! Sends one request to one instance, and says whether it left. Nothing here retries.

mod connect;
mod download;
mod http1;
mod pool;
mod signal;
mod upload;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use http::{Request, Response};
use riband_core::settings::ServiceSettings;
use riband_core::{Failure, FailureKind, Instance, Instant};

pub(crate) use pool::Pool;

use http1::Http1;
use pool::Lane;

use crate::{Body, BoxError, Error, clock};

/// How one service's connections are made and kept.
#[derive(Debug)]
pub(crate) struct Transport {
    /// Connections made under one set of options are never used under another.
    id: u64,
    options: Options,
}

#[derive(Debug, PartialEq)]
struct Options {
    idle_timeout: Duration,
    max_age: Option<Duration>,
    tcp_keepalive: Option<Duration>,
}

/// Where one request goes, and how long it may take.
pub(crate) struct Exchange<'a> {
    pub(crate) instance: &'a Instance,
    pub(crate) pool: &'a Arc<Pool>,
    /// Whether to use TLS. An `https` URL asks for it even if the instance does not.
    pub(crate) secure: bool,
    pub(crate) connect_timeout: Option<Duration>,
    pub(crate) read_timeout: Option<Duration>,
    pub(crate) new_connection: bool,
    pub(crate) began: Instant,
    /// Set when the request is handed to a connection.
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
}

impl Transport {
    /// The transport for `settings`. If `old` has the same options, its connections stay in use.
    pub(crate) fn new(settings: &ServiceSettings, old: Option<&Self>) -> Result<Self, Error> {
        static IDS: AtomicU64 = AtomicU64::new(0);
        let unless_zero = |time: Option<Duration>, seconds| {
            Some(time.unwrap_or(Duration::from_secs(seconds))).filter(|time| !time.is_zero())
        };
        let options = Options {
            idle_timeout: settings.pool_idle_timeout.unwrap_or(Duration::from_secs(30)),
            max_age: unless_zero(settings.pool_max_age, 15 * 60),
            tcp_keepalive: unless_zero(settings.tcp_keepalive, 15),
        };
        let same = old.filter(|old| old.options == options);
        let id = same.map_or_else(|| IDS.fetch_add(1, Ordering::Relaxed), |old| old.id);
        Ok(Self { id, options })
    }

    /// Sends `request`, whose URI is a path and whose `Host` is set, and returns at the response's
    /// head. A body that came with the head is already whole.
    pub(crate) async fn send(
        &self,
        exchange: &Exchange<'_>,
        request: Request<Body>,
    ) -> Result<Response<Body>, Failed> {
        let lane = Lane::new(self.id, exchange.secure);
        let pooled = (!exchange.new_connection).then(|| exchange.pool.take(lane, exchange.began));
        let (connection, now) = match pooled.flatten() {
            Some(connection) => (connection, exchange.began),
            None => (Box::pin(self.open(exchange, lane)).await?, clock::now()),
        };
        exchange.sent.store(true, Ordering::Relaxed);
        connection.send(exchange, request, now).await
    }

    async fn open(&self, exchange: &Exchange<'_>, lane: Lane) -> Result<Box<Http1>, Failed> {
        let opening = async {
            if exchange.secure {
                return Err(Failed::unsent(FailureKind::Tls, "this build of riband has no TLS"));
            }
            let stream = connect::tcp(exchange.instance, self.options.tcp_keepalive).await?;
            Http1::handshake(stream, lane, &self.options).await
        };
        let timeout = exchange.connect_timeout.unwrap_or(Duration::MAX);
        let timed_out =
            Failed { failure: Failure::unsent(FailureKind::ConnectTimeout), cause: None };
        tokio::time::timeout(timeout, opening).await.unwrap_or(Err(timed_out))
    }
}
