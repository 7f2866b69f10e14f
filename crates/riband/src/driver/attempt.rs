//! One attempt: the caller's request, sent to one instance.

use std::future::poll_fn;
use std::sync::atomic::AtomicBool;

use http::{HeaderName, HeaderValue, Request, Response};
use riband_core::{Attempt, Failure, FailureKind, Instant, Outcome};

use super::before_attempt::{AttemptPosition, LatestHeaders};
use super::deadline::{GRPC_TIMEOUT, TIME_LEFT, grpc_timeout_value};
use super::headers::check_length;
use super::peer::Peer;
use super::{HeadRewriter, PreparedCall, inspect};
use crate::body::{Prefetch, Replay, decode};
use crate::telemetry::{begin_attempt, is_traced};
use crate::transport::{Exchange, Failed, RequestHead};
use crate::{Body, BoxError};

/// The most that a buffered call holds in memory. The rest of a longer body is streamed.
const MAX_BUFFERED: usize = 64 << 20;

/// What all the attempts of a call share.
pub(super) struct Attempts<'a> {
    call: &'a PreparedCall<'a>,
    body: &'a Replay,
    sent: &'a AtomicBool,
    /// Whether compressed responses are asked for and decoded.
    decodes: bool,
    latest_headers: LatestHeaders,
}

pub(super) struct Received {
    pub(super) response: Response<Body>,
    pub(super) reports_failure: bool,
}

impl<'a> Attempts<'a> {
    pub(super) fn new(call: &'a PreparedCall<'a>, body: &'a Replay, sent: &'a AtomicBool) -> Self {
        let decodes = call.destination.service.policy().http.decompress
            && !call.options.is_forwarded
            && call.options.external_client.is_none();
        Self { call, body, sent, decodes, latest_headers: LatestHeaders::default() }
    }

    /// Runs the newest attempt, which is the last in `so_far`.
    pub(super) fn run(
        &self,
        so_far: &[Attempt],
    ) -> impl Future<Output = Result<Received, Failed>> + use<'_, 'a> {
        let (attempt, earlier) = so_far.split_last().expect("an attempt is beginning");
        let previous_status = match earlier.last().map(Attempt::outcome) {
            Some(Outcome::Status(status)) => Some(status),
            _ => None,
        };
        let position = AttemptPosition { number: so_far.len(), previous_status };
        let member = attempt.member().clone();
        let (began, new_connection) = (attempt.began(), attempt.needs_new_connection());
        async move {
            let call = self.call;
            let (instance, peer) = Peer::of(&member, &call.head.headers);
            let mut exchange = Exchange {
                instance,
                pool: &peer.pool,
                secure: call.options.secure || instance.secure,
                connect_timeout: call.policy().connect_timeout,
                read_timeout: call.policy().read_timeout,
                body_timeout: call.head.extensions.get(),
                new_connection,
                began,
                sent: self.sent,
            };
            let rewriter = HeadRewriter::of(call.destination);
            let target = rewriter.target(&call.head.uri).map_err(callers_fault)?;
            let (overrides, body) =
                (self.attempt_headers(began), self.body().map_err(callers_fault)?);
            let head = RequestHead {
                method: &call.head.method,
                target: &target,
                host: rewriter.host(call.head, call.options.is_forwarded, &peer.host),
                headers: &call.head.headers,
                overrides: &overrides,
            };
            let needs_copy =
                !call.destination.hooks.before_attempt.is_empty() || is_traced(call.head);
            let result = if needs_copy {
                Box::pin(self.send_copy(&mut exchange, head.to_request(body), position)).await
            } else if let Some(client) = call.options.external_client {
                client.send(&exchange, head.to_request(body)).await
            } else {
                call.destination.transport.send_parts(&exchange, &head, body).await
            };
            let received = self.receive(result?);
            let has_rule = call.destination.service.policy().failure_rule.is_some();
            if call.policy().buffer_response || has_rule {
                Box::pin(self.inspect_body(received)).await
            } else {
                Ok(received)
            }
        }
    }

    /// Sends a copy of the request, which tracing, the hooks or another client can change.
    async fn send_copy(
        &self,
        exchange: &mut Exchange<'_>,
        mut request: Request<Body>,
        position: AttemptPosition,
    ) -> Result<Response<Body>, Failed> {
        let (call, secure) = (self.call, exchange.secure);
        begin_attempt(call.head, position.number - 1, exchange.instance, secure, &mut request);
        if !call.destination.hooks.before_attempt.is_empty() {
            let hooked = call.run_hooks(&mut request, secure, position, &self.latest_headers);
            hooked.await.map_err(callers_fault)?;
            exchange.began = crate::clock::now();
        }
        match call.options.external_client {
            None => Box::pin(call.destination.transport.send(exchange, &mut request)).await,
            Some(external_client) => external_client.send(exchange, request).await,
        }
    }

    fn receive(&self, mut response: Response<Body>) -> Received {
        if self.decodes
            && decode::apply(&mut response)
            && let Some(limit) = self.call.destination.service.policy().http.max_decompressed_bytes
        {
            response.extensions_mut().insert(crate::body::DecompressedLimit(limit));
        }
        Received { response, reports_failure: false }
    }

    /// Reads as much of the body as the buffered mode or the failure rule needs.
    async fn inspect_body(&self, mut received: Received) -> Result<Received, Failed> {
        let response = &mut received.response;
        let rule = (self.call.destination.service.policy().failure_rule.as_ref())
            .filter(|_| response.status().is_success())
            .filter(|_| inspect::is_json(response.headers()));
        let buffered =
            self.call.policy().buffer_response && !inspect::is_live_stream(response.headers());
        if let Some(limit) =
            buffered.then_some(MAX_BUFFERED).or(rule.map(|_| inspect::MAX_INSPECTED_BYTES))
        {
            read_ahead(response.body_mut(), limit, buffered).await?;
        }
        let in_body = rule
            .zip(response.body().as_bytes())
            .is_some_and(|(r, b)| inspect::reports_failure(r, b));
        received.reports_failure |= in_body;
        Ok(received)
    }

    fn body(&self) -> Result<Body, BoxError> {
        let body = self.body.open().ok_or("its body cannot be sent again")?;
        if self.body.is_reopenable() {
            check_length(&self.call.head.headers, &body)?;
        }
        Ok(body)
    }

    /// The headers that an attempt which begins `now` has beside the caller's.
    fn attempt_headers(&self, now: Instant) -> Vec<(HeaderName, HeaderValue)> {
        let (call, mut headers) = (self.call, Vec::new());
        if let Some(deadline) = call.propagates_deadline.then(|| call.deadline()).flatten() {
            headers.push((TIME_LEFT, ((deadline - now).as_millis() as u64).into()));
        }
        if let Some(deadline) = call.grpc_deadline {
            headers.push((GRPC_TIMEOUT, grpc_timeout_value(deadline - now)));
        }
        if self.decodes {
            headers.extend(decode::accept_encoding(&call.head.headers));
        }
        headers
    }
}

fn callers_fault(cause: impl Into<BoxError>) -> Failed {
    Failed::unsent(FailureKind::Caller, cause)
}

/// Prefetches up to `limit` bytes of a body. An error in the body fails the attempt if `strict`.
/// Otherwise the caller gets it on reading the body.
async fn read_ahead(body: &mut Body, limit: usize, strict: bool) -> Result<(), Failed> {
    if body.as_bytes().is_some() || http_body::Body::size_hint(body).lower() > limit as u64 {
        return Ok(());
    }
    let mut ahead = Prefetch::new(std::mem::take(body));
    poll_fn(|cx| ahead.poll_fill(limit, cx)).await;
    *body = match ahead.into_body() {
        Ok(body) => body,
        Err(error) if strict => {
            let failure = Failure::sent(error.body_failure());
            return Err(Failed { failure, cause: Some(error.into()) });
        }
        Err(error) => Body::failing(error),
    };
    Ok(())
}
