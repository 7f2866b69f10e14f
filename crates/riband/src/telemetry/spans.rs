//! `tracing` spans for calls and attempts, named by OpenTelemetry's conventions for HTTP clients,
//! and `tracing` events for changes of state.

use http::request::Parts;
use http::{Request, StatusCode};
use riband_core::{Failure, Instance, Instant, ServiceName, StopReason};
use tracing::field::Empty;
use tracing::{Level, Span, info_span};

use super::event::status_of;
use super::trace::CallTrace;
use super::{Detail, Event, TraceContext};

pub(super) type ContextOf = dyn Fn(&Span) -> Option<TraceContext> + Send + Sync;

/// The conventions give the client span to each attempt, so the call's is an internal one.
#[inline]
pub(super) fn call(service: &ServiceName, head: &Parts) -> Span {
    info_span!(
        target: "riband",
        "call",
        otel.name = %format_args!("{} {service}", head.method),
        otel.kind = "internal",
        otel.status_code = Empty,
        riband.service = service.as_str(),
        riband.attempts = Empty,
        riband.stop_reason = Empty,
        http.request.method = head.method.as_str(),
        url.path = head.uri.path(),
        http.response.status_code = Empty,
        "error.type" = Empty,
    )
}

pub(super) fn attempt<B>(
    call: &Span,
    index: usize,
    instance: &Instance,
    secure: bool,
    request: &Request<B>,
) -> Span {
    let scheme = if secure { "https" } else { "http" };
    info_span!(
        target: "riband",
        parent: call,
        "attempt",
        otel.name = request.method().as_str(),
        otel.kind = "client",
        otel.status_code = Empty,
        http.request.method = request.method().as_str(),
        http.request.resend_count = (index > 0).then_some(index as i64),
        server.address = instance.host.as_str(),
        server.port = i64::from(instance.port),
        url.full = %format_args!("{scheme}://{}{}", instance.authority(), request.uri().path()),
        http.response.status_code = Empty,
        "error.type" = Empty,
    )
}

pub(super) fn end_attempt(span: &Span, outcome: Result<StatusCode, Failure>) {
    match outcome {
        Ok(status) => record_status(span, status),
        Err(failure) => record_error(span, failure.kind.name()),
    }
}

#[inline]
pub(super) fn record(service: &ServiceName, now: Instant, event: &riband_core::Event<'_>) {
    if let riband_core::Event::CallEnded { request, attempts, ending, .. } = event {
        if let Some(trace) = CallTrace::of(request) {
            end_call(&trace.span, attempts.len(), status_of(attempts, *ending), ending.reason);
        }
    } else if Detail::of(event) == Detail::Changes
        && tracing::enabled!(target: "riband", Level::INFO)
        && let Some(change) = Event::new(service, now, event)
    {
        tracing::info!(target: "riband", { riband.service = service.as_str() }, "{}", change.kind);
    }
}

fn end_call(span: &Span, attempts: usize, status: Option<StatusCode>, reason: StopReason) {
    span.record("riband.attempts", attempts as i64);
    span.record("riband.stop_reason", reason.name());
    match status {
        Some(status) => record_status(span, status),
        None if reason == StopReason::Cancelled => {}
        None => record_error(span, reason.name()),
    }
}

fn record_status(span: &Span, status: StatusCode) {
    span.record("http.response.status_code", i64::from(status.as_u16()));
    if status.as_u16() >= 400 {
        record_error(span, status.as_str());
    }
}

fn record_error(span: &Span, kind: &str) {
    span.record("otel.status_code", "error");
    span.record("error.type", kind);
}
