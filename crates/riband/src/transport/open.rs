//! Opens a connection, or waits for one, when the pool has none ready.

use std::time::Duration;

use riband_core::{Failure, FailureKind};

use super::connection_limit::ConnectionPermit;
use super::http1::{self, ForwardProxy};
use super::http2::Http2Connection;
use super::pool_key::PoolKey;
use super::proxy;
use super::tls::Secured;
use super::{ConnectionHandle, ConnectionKind, Exchange, Failed, Stream, Transport, connect};
use crate::clock;

/// The longest that a request waits to share a connection which another is opening.
const MAX_WAIT_FOR_OPENING: Duration = Duration::from_secs(1);

/// What a request gets after waiting at `pool_max_connections`.
enum Capacity {
    Reuse(ConnectionHandle),
    Open(ConnectionPermit),
}

impl Transport {
    pub(super) async fn acquire(
        &self,
        exchange: &Exchange<'_>,
        key: PoolKey,
        wanted: ConnectionKind,
    ) -> Result<ConnectionHandle, Failed> {
        let timeout = exchange.connect_timeout.unwrap_or(Duration::MAX);
        let mut deadline = clock::now() + timeout;

        // Wait for any HTTP/2 connection that is being opened, so that a burst of calls shares one.
        // Only part of the connect timeout is spent on that.
        let may_share = wanted == ConnectionKind::Http2
            || (wanted == ConnectionKind::Negotiated && !exchange.pool.has_chosen_http1());
        let mut opening = None;
        if may_share {
            let wait = (timeout / 4).min(MAX_WAIT_FOR_OPENING);
            opening = tokio::time::timeout(wait, exchange.pool.opening.lock()).await.ok();
        }

        let mut permit = None;
        if let Some(cap) = self.options.max_connections {
            let full =
                || format!("all {cap} connections that `pool_max_connections` allows are busy");
            let capacity =
                clock::timeout_at(deadline, wait_for_capacity(exchange, &key, wanted, cap)).await;
            match capacity.ok_or_else(|| Failed::unsent(FailureKind::Local, full()))? {
                Capacity::Reuse(handle) => return Ok(handle),
                Capacity::Open(free) => permit = Some(free),
            }
            // The time in the queue is not the instance's fault, so the connect timeout starts
            // again.
            deadline = clock::now() + timeout;
        } else if let Some(handle) = exchange.pooled(&key, wanted, clock::now()) {
            return Ok(handle);
        }

        opening
            .take_if(|_| wanted == ConnectionKind::Negotiated && exchange.pool.has_chosen_http1());
        let timed_out =
            Failed { failure: Failure::unsent(FailureKind::ConnectTimeout), cause: None };
        clock::timeout_at(deadline, self.open(exchange, key, wanted, permit))
            .await
            .unwrap_or(Err(timed_out))
    }

    async fn open(
        &self,
        exchange: &Exchange<'_>,
        key: PoolKey,
        wanted: ConnectionKind,
        permit: Option<ConnectionPermit>,
    ) -> Result<ConnectionHandle, Failed> {
        let (mut stream, forward_proxy) = self.connect_stream(exchange, wanted).await?;
        let mut is_http2 = wanted == ConnectionKind::Http2;
        if let Some(server) = key.server() {
            let host = server.to_str().unwrap_or_default();
            Secured { stream, is_http2 } = self.tls.secure(stream, host, wanted).await?;
        }
        if wanted == ConnectionKind::Negotiated {
            exchange.pool.record_alpn(is_http2);
        }
        let (instance, tls) = (exchange.instance, exchange.secure);
        tracing::debug!(%instance, tls, http2 = is_http2, "opened a connection");
        if !is_http2 {
            let (idle_timeout, max_age) = (self.options.idle_timeout, self.options.max_age);
            let connection =
                http1::Connection::new(stream, permit, forward_proxy, key, idle_timeout, max_age);
            return Ok(ConnectionHandle::Http1(connection));
        }
        let connection = Http2Connection::handshake(stream, permit, &self.options).await?;
        let slot = connection.slot();
        exchange.pool.add_http2(&key, connection);
        Ok(ConnectionHandle::Http2(slot))
    }

    /// A stream to the instance, or to a proxy that relays each request to it.
    async fn connect_stream(
        &self,
        exchange: &Exchange<'_>,
        wanted: ConnectionKind,
    ) -> Result<(Stream, Option<ForwardProxy>), Failed> {
        let (instance, keepalive) = (exchange.instance, self.options.tcp_keepalive);
        let Some(proxy) = self.proxies.find(instance, exchange.secure).transpose()? else {
            return Ok((Box::new(connect::tcp(instance, keepalive).await?), None));
        };
        let address = &proxy.address;
        let at_proxy = |failed| proxy::attribute_to_proxy(address, failed);
        let mut stream: Stream =
            Box::new(connect::tcp(address, keepalive).await.map_err(at_proxy)?);
        if address.secure {
            let host = address.authority();
            stream = self
                .tls
                .secure(stream, &host, ConnectionKind::Http1)
                .await
                .map_err(at_proxy)?
                .stream;
        }
        if !exchange.secure && wanted == ConnectionKind::Http1 {
            return Ok((stream, Some(proxy::forward_proxy(proxy, instance))));
        }
        Ok((proxy::tunnel(stream, proxy, instance).await.map_err(at_proxy)?, None))
    }
}

/// Waits, first come first served, for a connection to come free or for room to open one.
async fn wait_for_capacity(
    exchange: &Exchange<'_>,
    key: &PoolKey,
    wanted: ConnectionKind,
    cap: usize,
) -> Capacity {
    let limit = &exchange.pool.limit;
    let _first_in_line = limit.queue.lock().await;
    loop {
        if let Some(handle) = exchange.pooled(key, wanted, clock::now()) {
            return Capacity::Reuse(handle);
        }
        if let Some(permit) = limit.take(cap) {
            return Capacity::Open(permit);
        }
        // No idle connection suits this request. Closing one frees a permit, which ends the wait
        // below.
        exchange.pool.close_one_idle();
        limit.changed().await;
    }
}
