//! Events as subscribers get them: they own their data and carry the time of day.

use std::borrow::Cow;
use std::fmt;
use std::time::{Duration, SystemTime};

use http::{HeaderName, Method, StatusCode};
use riband_core::{
    Attempt, BreakerState, CallOutcome, CallRequest, GroupStatus, Instance, Instant, OutOfService,
    RouteBreaker, ServiceName, StopReason,
};

use super::context::TraceContext;
use super::error_type;
use super::span_data::{self, SpanData};
use super::trace::{CallIds, CallTrace};

/// The most bytes of a path that an event keeps, so that a full queue stays small.
const MAX_PATH: usize = 1024;
/// The same for a method, which can be any word.
const MAX_METHOD: usize = 32;
/// The same for a request's id.
const MAX_REQUEST_ID: usize = 128;

pub(super) const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// Something that happened to a service. It prints as one line of plain words.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Event {
    /// When it happened.
    pub time: SystemTime,
    /// The service, or the host of an ordinary URL.
    pub service: ServiceName,
    /// What happened, and why.
    pub kind: EventKind,
}

/// What happened to a service, and why.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum EventKind {
    /// An attempt, which may be [a hedge](Attempt::is_hedge), begins.
    AttemptBegun(Attempt),
    /// An attempt has its verdict. For one that answers a call, that is when the body ends.
    AttemptEnded(Attempt),
    /// A call will try again.
    Retry {
        /// The attempt whose outcome is the reason.
        after: Attempt,
        /// The pause before the next.
        wait: Duration,
    },
    /// A call is over: its caller has the last byte, has an error or has left.
    CallEnded(CallRecord),
    /// An instance is out of service.
    Ejected {
        /// The instance.
        instance: Instance,
        /// Why.
        cause: OutOfService,
    },
    /// An instance that was out of service has shown that it works.
    Returned(Instance),
    /// The service's breaker is in a new state.
    BreakerChanged(BreakerState),
    /// The breaker of one route is in a new state.
    RouteBreakerChanged(RouteBreaker),
    /// Overload control has found calls queueing in the service, or has let go again.
    OverloadChanged {
        /// Whether calls in flight are limited from now on.
        overloaded: bool,
    },
    /// A group that is to get calls has no instances, so the others take its share.
    GroupEmpty(GroupStatus),
    /// The list of instances is different.
    InstancesChanged {
        /// How many are new.
        added: usize,
        /// How many are gone.
        removed: usize,
        /// How many there are now.
        total: usize,
    },
}

/// A call that is over. It holds no query or body, and no header but ids, as those can be secret.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CallRecord {
    /// The method, cut off after 32 bytes.
    pub method: Method,
    /// The path, cut off after 1,024 bytes.
    pub path: String,
    /// The status of the instance's response that the call ended with, if any.
    pub status: Option<StatusCode>,
    /// Why it went no further.
    pub reason: StopReason,
    /// Whether it [failed](CallOutcome::is_failure).
    pub failed: bool,
    /// How long it took, up to the response head.
    pub elapsed: Duration,
    /// All of its outcome: the verdict, who is to blame, and the time up to its end.
    pub outcome: CallOutcome,
    /// Every attempt, in the order they began.
    pub attempts: Vec<Attempt>,
    /// The request's `X-Request-Id`, cut off after 128 bytes.
    pub request_id: Option<String>,
    /// The id of the trace that it belongs to, if any.
    pub trace_id: Option<u128>,
    /// Its spans' ids, if it was [given any](super::Telemetry::own_span_ids) and is sampled.
    pub ids: Option<CallIds>,
    began: Instant,
}

impl CallRecord {
    fn new(
        request: &CallRequest<'_>,
        attempts: &[Attempt],
        outcome: CallOutcome,
        now: Instant,
    ) -> Self {
        let own = CallTrace::of(request).and_then(|trace| trace.ids);
        let callers = || TraceContext::read(request.headers).map(|context| context.trace_id);
        let cut_method = request.method.as_str().get(..MAX_METHOD).and_then(|cut| cut.parse().ok());
        let request_id = request.headers.get(REQUEST_ID).map(|id| {
            String::from_utf8_lossy(&id.as_bytes()[..id.len().min(MAX_REQUEST_ID)]).into_owned()
        });
        Self {
            method: cut_method.unwrap_or_else(|| request.method.clone()),
            path: riband_core::text::truncate(request.path, MAX_PATH).to_owned(),
            status: outcome.status,
            reason: outcome.reason,
            failed: outcome.is_failure(),
            elapsed: outcome.elapsed,
            outcome,
            request_id,
            attempts: attempts.to_vec(),
            trace_id: own.map(|ids| ids.trace_id).or_else(callers),
            ids: own.filter(|ids| ids.sampled),
            began: Instant::ZERO + (now - Instant::ZERO).saturating_sub(outcome.total),
        }
    }

    /// How long after the start of the call one of its attempts began.
    pub fn offset_of(&self, attempt: &Attempt) -> Duration {
        attempt.began() - self.began
    }

    /// OpenTelemetry's `error.type` for the call's span, if that span is an error.
    pub fn error_type(&self) -> Option<Cow<'static, str>> {
        error_type::of_call(&self.outcome)
    }
}

impl Event {
    /// The spans of a call that has ended, and then of its attempts. There are none for any other
    /// event, or for a call without [ids](CallRecord::ids).
    pub fn spans(&self) -> Vec<SpanData> {
        let EventKind::CallEnded(call @ CallRecord { ids: Some(ids), method, path, .. }) =
            &self.kind
        else {
            return Vec::new();
        };
        let start = self.time - call.outcome.total;
        let mut attributes = span_data::call_start(&self.service, method, path);
        attributes.extend(span_data::call_end(call.attempts.len(), &call.outcome));
        let of_call = SpanData {
            trace_id: ids.trace_id,
            span_id: ids.span_id,
            parent_id: ids.parent_id,
            name: span_data::call_name(&self.service, method),
            is_client: false,
            start,
            end: self.time,
            attributes,
        };
        let of_attempts = call.attempts.iter().enumerate().map(|(index, attempt)| {
            let (instance, start) = (attempt.instance(), start + call.offset_of(attempt));
            let mut attributes =
                span_data::attempt_start(index, instance, instance.secure, method, path);
            attributes.extend(span_data::attempt_end(attempt));
            SpanData {
                trace_id: ids.trace_id,
                span_id: ids.attempt_span_id(index),
                parent_id: Some(ids.span_id),
                name: method.to_string(),
                is_client: true,
                start,
                end: start + attempt.total_duration(),
                attributes,
            }
        });
        [of_call].into_iter().chain(of_attempts).collect()
    }

    pub(super) fn new(
        service: &ServiceName,
        now: Instant,
        event: &riband_core::Event<'_>,
    ) -> Option<Self> {
        use riband_core::Event as CoreEvent;
        let kind = match *event {
            CoreEvent::AttemptBegun(attempt) => EventKind::AttemptBegun(attempt.clone()),
            CoreEvent::AttemptEnded { attempt, .. } => EventKind::AttemptEnded(attempt.clone()),
            CoreEvent::Retry { after, wait } => EventKind::Retry { after: after.clone(), wait },
            CoreEvent::CallEnded { request, attempts, outcome } => {
                EventKind::CallEnded(CallRecord::new(request, attempts, outcome, now))
            }
            CoreEvent::Ejected { ref member, cause } => {
                EventKind::Ejected { instance: member.instance().clone(), cause }
            }
            CoreEvent::Returned(ref member) => EventKind::Returned(member.instance().clone()),
            CoreEvent::BreakerChanged(state) => EventKind::BreakerChanged(state),
            CoreEvent::RouteBreakerChanged(ref breaker) => {
                EventKind::RouteBreakerChanged(breaker.clone())
            }
            CoreEvent::OverloadChanged { overloaded } => EventKind::OverloadChanged { overloaded },
            CoreEvent::GroupEmpty(ref group) => EventKind::GroupEmpty(group.clone()),
            CoreEvent::InstancesChanged { added, removed, total } => {
                EventKind::InstancesChanged { added, removed, total }
            }
            _ => return None,
        };
        Some(Self { time: SystemTime::now(), service: service.clone(), kind })
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.service, self.kind)
    }
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AttemptBegun(attempt) => {
                let what = if attempt.is_hedge() { "a hedge" } else { "an attempt" };
                write!(f, "{what} begins on {}", attempt.instance())
            }
            Self::AttemptEnded(attempt) => attempt.fmt(f),
            Self::Retry { after, wait } => write!(f, "a retry in {wait:.0?} follows {after}"),
            Self::CallEnded(call) => call.fmt(f),
            Self::Ejected { instance, cause } => {
                write!(f, "{} is out of service: {cause}", instance.authority())
            }
            Self::Returned(instance) => write!(f, "{} is back in service", instance.authority()),
            Self::BreakerChanged(state) => write!(f, "the breaker is {state}"),
            Self::RouteBreakerChanged(breaker) => {
                write!(f, "the breaker of {} is {}", breaker.route.escape_debug(), breaker.state)
            }
            Self::OverloadChanged { overloaded: true } => {
                f.write_str("the service is overloaded, so calls now wait their turn")
            }
            Self::OverloadChanged { overloaded: false } => f.write_str("the overload is over"),
            Self::GroupEmpty(group) => write!(f, "the group {group}, if any can take them"),
            Self::InstancesChanged { added, removed, total } => {
                write!(f, "instances listed: {total} ({added} new, {removed} gone)")
            }
        }
    }
}

impl fmt::Display for CallRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = self.status.as_ref().map_or("no response", StatusCode::as_str);
        let (path, millis) = (self.path.escape_debug(), self.outcome.total.as_millis());
        write!(f, "{} {path} got {status} after {millis} ms", self.method)?;
        if self.reason != StopReason::Answered {
            write!(f, ": {}", self.reason)?;
        }
        self.attempts.iter().try_for_each(|attempt| write!(f, "; {attempt}"))
    }
}
