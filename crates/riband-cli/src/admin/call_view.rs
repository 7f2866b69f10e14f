//! A call as the JSON access log and the status page show it.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::SystemTime;

use http::{Method, StatusCode};
use riband::telemetry::{CallRecord, Event};
use riband::{Attempt, Party, Verdict};
use riband_core::grpc;
use serde::Serialize;

use crate::format::millis;

#[derive(Clone, Serialize)]
pub(super) struct CallView {
    time: String,
    service: String,
    method: String,
    path: String,
    status: Option<u16>,
    grpc_status: Option<&'static str>,
    failed: bool,
    verdict: &'static str,
    blame: Option<&'static str>,
    stop_reason: &'static str,
    why: String,
    duration_ms: f64,
    head_ms: f64,
    caller_ms: f64,
    injected: Option<String>,
    request_id: Option<String>,
    trace_id: Option<String>,
    attempts: Vec<AttemptView>,
}

#[derive(Clone, Serialize)]
struct AttemptView {
    address: String,
    status: Option<u16>,
    error: Option<&'static str>,
    sent: bool,
    hedge: bool,
    start_ms: f64,
    duration_ms: f64,
}

/// A request that the sidecar answered itself, without making a call.
#[derive(Clone)]
pub(crate) struct RejectedRequest(CallView);

impl RejectedRequest {
    /// `error` is the error type in the response's `Proxy-Status` header.
    pub(crate) fn new(
        service: Option<&str>,
        method: &Method,
        path: &str,
        status: StatusCode,
        error: &'static str,
    ) -> Self {
        let cut = |text: &str, bytes| riband_core::text::truncate(text, bytes).to_owned();
        Self(CallView {
            time: timestamp(SystemTime::now()),
            service: cut(service.unwrap_or("-"), 256),
            method: cut(method.as_str(), 32),
            path: cut(path, 1024),
            status: Some(status.as_u16()),
            grpc_status: None,
            failed: status.as_u16() >= 400,
            verdict: Verdict::Refused.name(),
            blame: None,
            stop_reason: error,
            why: "the sidecar did not pass it on".to_owned(),
            duration_ms: 0.0,
            head_ms: 0.0,
            caller_ms: 0.0,
            injected: None,
            request_id: None,
            trace_id: None,
            attempts: Vec::new(),
        })
    }

    pub(super) fn error(&self) -> &'static str {
        self.0.stop_reason
    }

    pub(super) fn view(&self) -> &CallView {
        &self.0
    }
}

/// The request's line in the text log. It has the same fields as a call's line.
impl fmt::Display for RejectedRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let CallView { time, service, method, path, status, stop_reason, .. } = &self.0;
        let (service, status) = (service.escape_debug(), status.unwrap_or_default());
        write!(
            f,
            "{time} {service} {method} {path:?} {status} 0.0ms stop={stop_reason} attempts=[]"
        )
    }
}

impl CallView {
    pub(super) fn new(event: &Event, call: &CallRecord) -> Self {
        let attempt = |attempt: &Attempt| AttemptView {
            address: attempt.instance().authority(),
            status: attempt.status().map(u16::from),
            error: error_of(attempt),
            sent: attempt.may_have_run(),
            hedge: attempt.is_hedge(),
            start_ms: millis(call.offset_of(attempt)),
            duration_ms: millis(attempt.total_duration()),
        };
        Self {
            time: timestamp(event.time),
            service: event.service.to_string(),
            method: call.method.to_string(),
            path: call.path.clone(),
            status: call.status.map(u16::from),
            grpc_status: call.outcome.grpc_status.map(grpc::status_name),
            failed: call.failed,
            verdict: call.outcome.verdict.name(),
            blame: call.outcome.blame.map(Party::name),
            stop_reason: call.reason.name(),
            why: call.reason.to_string(),
            duration_ms: millis(call.outcome.total),
            head_ms: millis(call.elapsed),
            caller_ms: millis(call.outcome.callers_time),
            injected: call.outcome.injected.map(|fault| fault.to_string()),
            request_id: call.request_id.clone(),
            trace_id: call.trace_id.map(|id| format!("{id:032x}")),
            attempts: call.attempts.iter().map(attempt).collect(),
        }
    }

    /// Hashes of the properties by which failed calls are grouped, from the broadest to the finest:
    /// how the call ended, the service, the method and the first segments of the path.
    pub(super) fn kind(&self, max_segments: usize) -> Vec<u64> {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let ending = hasher.hash_one((self.stop_reason, self.status, self.grpc_status));
        let names = [&*self.service, &self.method].into_iter();
        let parts = names.chain(self.path.splitn(max_segments, '/'));
        std::iter::once(ending).chain(parts.map(|part| hasher.hash_one(part))).collect()
    }

    /// Whether both met the same outcomes on the same instances, and stopped for the same reason.
    pub(super) fn ended_like(&self, other: &Self) -> bool {
        let mut pairs = self.attempts.iter().zip(&other.attempts);
        (self.stop_reason, self.attempts.len()) == (other.stop_reason, other.attempts.len())
            && pairs
                .all(|(a, b)| (&a.address, a.status, a.error) == (&b.address, b.status, b.error))
    }
}

/// What went wrong with an attempt, beyond what its status says.
pub(super) fn error_of(attempt: &Attempt) -> Option<&'static str> {
    match (attempt.verdict(), attempt.status(), attempt.grpc_status()) {
        (Verdict::Failed(kind), ..) => Some(kind.name()),
        _ if attempt.is_unanswered() => Some("unanswered"),
        (_, None, _) | (Verdict::TimedOut | Verdict::CallerLeft, ..) => Some("cancelled"),
        (_, _, Some(code @ 1..)) => Some(grpc::status_name(code)),
        (Verdict::ServerError, Some(status), _) if status.as_u16() < 500 => {
            Some("reported_failure")
        }
        _ => None,
    }
}

pub(super) fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string()
}
