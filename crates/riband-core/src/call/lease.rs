//! The rest of a call whose response body is still arriving.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Method};
use smallvec::SmallVec;

use super::admission::Admission;
use super::blame::{self, OwnTimeouts};
use super::injection::Injection;
use super::{CallOutcome, CallRequest, StopReason, deadline, feedback};
use crate::service::Shared;
use crate::{Attempt, Event, FailureKind, Instant, Party, Verdict};

/// Stands for a response body that is still arriving. Until it ends, the call counts as in flight,
/// on its service and on its instance, and has no outcome.
///
/// The driver reports [`on_wait`](Self::on_wait) and [`on_data`](Self::on_data) as the caller
/// reads, and then [`end`](Self::end). A lease that is merely dropped gives back its counts, but
/// the observer gets no event for the call.
#[derive(Debug)]
pub struct Lease {
    pub(super) shared: Arc<Shared>,
    pub(super) attempts: SmallVec<[Attempt; 1]>,
    pub(super) answer: usize,
    pub(super) reason: StopReason,
    pub(super) began: Instant,
    pub(super) grpc_deadline: Option<Instant>,
    pub(super) injection: Option<Injection>,
    pub(super) own_timeouts: OwnTimeouts,
    /// Taken when the call ends.
    pub(super) admission: Option<Admission>,
    pub(super) body: BodyProgress,
}

/// How a response body ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum BodyEnd {
    /// With its last byte.
    Whole,
    /// With trailers that hold this `grpc-status`.
    Grpc(u8),
    /// It was cut off, stalled or was malformed, or the request's own body failed.
    Failed(FailureKind),
    /// The request's own timeout passed while the caller was reading all of it.
    TimedOut,
    /// The caller dropped it.
    Dropped,
    /// This process is shutting down.
    Shutdown,
}

/// How a body has arrived so far.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct BodyProgress {
    /// Whether the head stated its length. Only a body without one can be an endless stream.
    has_length: bool,
    /// Whether the caller was still sending when the head came, and so sets the pace.
    is_duplex: bool,
    /// How long the caller has waited for the instance, not counting the present wait.
    waited: Duration,
    /// How much of that passed before the first data came.
    waited_for_first: Option<Duration>,
    waiting_since: Option<Instant>,
}

impl Lease {
    /// Whether the caller is waiting for the instance.
    pub fn is_waiting(&self) -> bool {
        self.body.waiting_since.is_some()
    }

    /// Notes that the caller wants more of the body, and none has arrived.
    pub fn on_wait(&mut self, now: Instant) {
        self.body.waiting_since.get_or_insert(now);
    }

    /// Notes that the caller has got a piece of the body. `now` is read only if it had to wait.
    pub fn on_data(&mut self, now: impl FnOnce() -> Instant) {
        let body = &mut self.body;
        if let Some(since) = body.waiting_since.take() {
            body.waited += now() - since;
        }
        body.waited_for_first.get_or_insert(body.waited);
    }

    /// Ends the call, and tells observers of it as `request`.
    #[inline]
    pub fn end(mut self, end: BodyEnd, request: &CallRequest<'_>, now: Instant) -> CallOutcome {
        let outcome = Injection::mark(self.injection, self.settle(end, request, now));
        let attempts = &self.attempts[..];
        self.shared.notify(now, &Event::AttemptEnded { request, attempt: &attempts[self.answer] });
        self.shared.notify(now, &Event::CallEnded { request, attempts, outcome });
        outcome
    }

    #[inline(never)]
    fn settle(&mut self, end: BodyEnd, request: &CallRequest<'_>, now: Instant) -> CallOutcome {
        let (body, attempt) = (self.body, &mut self.attempts[self.answer]);
        let (head_at, silence) = (attempt.ended, body.waiting_since.map(|since| now - since));
        let waited = match body.is_duplex {
            true => Duration::ZERO,
            false => body.waited + silence.unwrap_or_default(),
        };
        attempt.add_callers_time((now - head_at).saturating_sub(waited));
        if let BodyEnd::Grpc(code) = end {
            attempt.grpc_status = Some(code);
        }
        let (verdict, reason) = match end {
            BodyEnd::Failed(kind) => (Verdict::Failed(kind), StopReason::of_body(kind)),
            BodyEnd::TimedOut => (Verdict::TimedOut, StopReason::TotalTimeout),
            BodyEnd::Shutdown => (Verdict::Failed(FailureKind::Local), StopReason::Shutdown),
            BodyEnd::Dropped if silence.is_some() => (Verdict::CallerLeft, StopReason::Cancelled),
            // A caller that does not want the rest has had all that it asked for.
            _ => {
                let status = attempt.status().unwrap_or_default();
                (blame::verdict_on(status, attempt.grpc_status), self.reason)
            }
        };
        let looks_hung = || self.shared.with_state(now, |state| state.balancer.looks_hung(attempt));
        let has_left = verdict == Verdict::CallerLeft;
        let has_expired = (has_left || deadline::is_grpc_expiry(verdict, attempt.grpc_status))
            && deadline::is_due(self.grpc_deadline, self.began, now);
        // A response without a message by its deadline is no stream. One with messages may be a
        // stream that its caller meant to end then.
        let was_overdue = (has_expired && body.waited_for_first.is_none())
            || ((has_left || has_expired) && body.was_overdue(attempt, silence, looks_hung));
        let (verdict, reason) = match (has_expired, was_overdue) {
            (true, true) => (Verdict::TimedOut, StopReason::TotalTimeout),
            (true, false) => (Verdict::CallerLeft, StopReason::Cancelled),
            (false, _) => (verdict, reason),
        };
        blame::decide(attempt, verdict, || self.own_timeouts, now);
        if verdict == Verdict::CallerLeft && !was_overdue {
            attempt.blame = Some(Party::Caller);
        }
        blame::blame_riband_for_late_start(attempt, self.began, self.injection.is_some());

        let (attempts, answer) = (&self.attempts[..], self.answer);
        let outcome = CallOutcome::new(attempts, Some(answer), reason, self.began, head_at, now);
        let streamed_for = waited.saturating_sub(body.wait_for_answer(waited));
        if let Some(admission) = self.admission.take() {
            self.shared.with_state(now, |state| {
                feedback::attempt_ended(state, &attempts[answer], None, now);
                admission.end(request, &outcome, attempts, streamed_for, now, state);
            });
        }
        outcome
    }
}

impl BodyProgress {
    pub(super) fn new(has_length: bool, is_duplex: bool) -> Self {
        Self { has_length, is_duplex, ..Self::default() }
    }

    /// The part of all that the caller `waited` which can make a call a slow one. A body without a
    /// length may be a stream of events, which has answered once it has begun.
    fn wait_for_answer(&self, waited: Duration) -> Duration {
        if self.has_length { waited } else { self.waited_for_first.unwrap_or_default() }
    }

    /// Whether a caller that left during this `silence` had been kept waiting. Leaving is how a
    /// stream ordinarily ends, so it blames nobody if the body may be one.
    fn was_overdue(
        &self,
        attempt: &Attempt,
        silence: Option<Duration>,
        looks_hung: impl FnOnce() -> bool,
    ) -> bool {
        let is_overdue = |wait| blame::is_overdue(wait, &attempt.ticket);
        if self.is_duplex || !silence.is_some_and(is_overdue) {
            return false;
        }
        // No stream states its length.
        if self.has_length {
            return true;
        }
        match self.waited_for_first {
            // A stream may be slow to begin, but not on a route whose bodies are known to end.
            None => attempt.ticket.usual_time().is_some(),
            // A body that has flowed for longer than its route's calls take is a stream.
            Some(first) => !is_overdue(self.waited - first) && looks_hung(),
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.admission.is_some() {
            let last_seen = self.body.waiting_since.unwrap_or(self.attempts[self.answer].ended);
            let (method, headers) = (Method::default(), HeaderMap::new());
            self.settle(BodyEnd::Dropped, &CallRequest::new(&method, "", &headers), last_seen);
        }
    }
}
