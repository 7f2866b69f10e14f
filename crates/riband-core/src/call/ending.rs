//! Ends a call: what its caller gets, and what becomes of the attempts that are still running.

use std::time::Duration;

use smallvec::SmallVec;

use super::admission::Admission;
use super::blame::{self, OwnTimeouts};
use super::injection::Injection;
use super::lease::BodyProgress;
use super::{BodyEnd, Call, CallOutcome, Ending, Lease, Phase, StopReason, feedback};
use crate::overload::AdmissionState;
use crate::service::State;
use crate::{Attempt, Event, FailureKind, Instant, Outcome, Verdict};

impl Call<'_> {
    /// Notes that the caller has left, which ends the call unless it has ended. A caller that
    /// leaves at its own deadline has timed out.
    pub fn leave(&mut self, now: Instant) {
        self.now = now;
        let reason = match self.is_at_callers_deadline() {
            true => self.reason_for_expiry(),
            false => StopReason::Cancelled,
        };
        self.cut_short(reason, BodyEnd::Dropped);
    }

    /// Ends the call, unless it has ended, because this process is shutting down.
    pub fn shut_down(&mut self, now: Instant) {
        self.now = now;
        self.cut_short(StopReason::Shutdown, BodyEnd::Shutdown);
    }

    /// Ends the call for `reason` or, if it has its answer already, ends that body with `end`.
    fn cut_short(&mut self, reason: StopReason, end: BodyEnd) {
        self.stop_unless_ended(reason);
        if let Some(body) = self.body.take() {
            self.lease(body).end(end, &self.request, self.now);
        }
    }

    /// Why the call stops if its time runs out now.
    pub(super) fn reason_for_expiry(&self) -> StopReason {
        match self.admission_state {
            AdmissionState::Queued(_) => StopReason::Shed,
            _ => StopReason::TotalTimeout,
        }
    }

    /// Whether the call has ended or has handed its response body to a [`Lease`].
    #[inline]
    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended(_)) && self.body.is_none()
    }

    #[inline]
    pub(super) fn stop_unless_ended(&mut self, reason: StopReason) {
        if !matches!(self.phase, Phase::Ended(_)) {
            self.stop(reason);
        }
    }

    /// Ends the call for a reason other than an attempt's outcome.
    #[inline(never)]
    pub(super) fn stop(&mut self, reason: StopReason) -> Ending {
        let shared = &self.service.shared;
        let ending = shared.with_state(self.now, |state| self.settle(reason, None, state));
        self.notify_ended(ending);
        ending
    }

    /// The part of ending that needs the lock. `after` is the attempt whose outcome ends the call.
    /// If the answer's body is still arriving, the rest is left to a [`Lease`].
    #[inline]
    pub(super) fn settle(
        &mut self,
        reason: StopReason,
        after: Option<usize>,
        state: &mut State,
    ) -> Ending {
        let last_sent = || self.attempts.iter().rposition(|attempt| attempt.sent);
        let answer = match reason {
            StopReason::Cancelled | StopReason::CallerFailed | StopReason::Shutdown => None,
            _ => self.last_reply.filter(|&last| after == Some(last) || last_sent() == Some(last)),
        };
        // A lone attempt that has just ended leaves nothing running, and has raced no other.
        if after.is_none() || self.attempts.len() > 1 {
            self.cancel_running(reason, state);
            state.balancer.settle_hedges(&self.attempts, answer);
        }
        let ending = Ending { reason, answer, failed: self.has_failed(reason, answer) };
        self.phase = Phase::Ended(ending);
        if self.body.is_none() {
            let (admission, outcome) = (self.take_admission(), self.outcome(ending));
            admission.end(&self.request, &outcome, &self.attempts, Duration::ZERO, self.now, state);
        }
        ending
    }

    /// The part of ending that must not hold the lock.
    #[inline(always)]
    pub(super) fn notify_ended(&self, ending: Ending) {
        let (shared, now) = (&self.service.shared, self.now);
        let (request, attempts) = (&self.request, &self.attempts[..]);
        for attempt in attempts.iter().filter(|it| matches!(it.outcome, Outcome::Cancelled)) {
            shared.notify(now, &Event::AttemptEnded { request, attempt });
        }
        if self.body.is_none() {
            let outcome = Injection::mark(self.injection, self.outcome(ending));
            shared.notify(now, &Event::CallEnded { request, attempts, outcome });
        }
    }

    /// The outcome of a call that has just ended, with no body still to come. It follows from the
    /// attempts' verdicts, and is quicker to derive again than to keep.
    #[inline(always)]
    fn outcome(&self, Ending { answer, reason, .. }: Ending) -> CallOutcome {
        let (attempts, now) = (&self.attempts, self.now);
        let outcome = CallOutcome::new(attempts, answer, reason, self.began, now, now);
        self.injection.map_or(outcome, |injection| injection.take_blame(outcome))
    }

    /// Hands the rest of the call to a lease, as the answer's `body` is still arriving.
    #[inline]
    pub(super) fn lease(&mut self, body: BodyProgress) -> Lease {
        let Phase::Ended(Ending { reason, answer: Some(answer), .. }) = self.phase else {
            unreachable!("a body is followed only for the response that ends a call");
        };
        // `SmallVec::clone` goes through an iterator, which is slow for the usual lone attempt.
        let attempts = match &self.attempts[..] {
            [only] => SmallVec::from_buf([only.clone()]),
            _ => self.attempts.clone(),
        };
        Lease {
            shared: self.service.shared.clone(),
            attempts,
            answer,
            reason,
            began: self.began,
            grpc_deadline: self.request.grpc_deadline,
            injection: self.injection,
            own_timeouts: self.own_timeouts(),
            admission: Some(self.take_admission()),
            body,
        }
    }

    /// Gives an attempt its verdict.
    #[inline]
    pub(super) fn decide(&mut self, attempt: usize, verdict: Verdict) {
        let (service, policy, request) = (self.service, self.policy, &self.request);
        let own =
            || OwnTimeouts::new(policy, service.policy.for_route(request.method, request.path));
        let attempt = &mut self.attempts[attempt];
        blame::decide(attempt, verdict, own, self.now);
        blame::blame_riband_for_late_start(attempt, self.began, self.injection.is_some());
    }

    fn own_timeouts(&self) -> OwnTimeouts {
        let route = self.service.policy.for_route(self.request.method, self.request.path);
        OwnTimeouts::new(self.policy, route)
    }

    #[inline]
    fn take_admission(&mut self) -> Admission {
        let admission_state =
            std::mem::replace(&mut self.admission_state, AdmissionState::NotAdmitted);
        Admission { permit: self.permit.take(), admission_state }
    }

    fn cancel_running(&mut self, reason: StopReason, state: &mut State) {
        for index in 0..self.attempts.len() {
            if self.attempts[index].is_running() {
                self.cancel_attempt(index, reason, state);
            }
        }
    }

    fn cancel_attempt(&mut self, index: usize, reason: StopReason, state: &mut State) {
        let now = self.now;
        (self.attempts[index].outcome, self.attempts[index].ended) = (Outcome::Cancelled, now);
        let verdict = match reason {
            StopReason::TotalTimeout => Verdict::TimedOut,
            StopReason::Cancelled => Verdict::CallerLeft,
            StopReason::Shutdown => Verdict::Failed(FailureKind::Local),
            _ => Verdict::Superseded,
        };
        self.decide(index, verdict);
        feedback::attempt_ended(state, &self.attempts[index], None, now);
    }

    /// Whether the caller is to get a 5xx, or no response through the service's fault.
    #[inline]
    fn has_failed(&self, reason: StopReason, answer: Option<usize>) -> bool {
        match answer.and_then(|index| self.attempts[index].status()) {
            Some(status) => status.is_server_error(),
            None if self.injection.is_some_and(|it| it.fails_call(reason)) => true,
            None if matches!(reason, StopReason::Cancelled | StopReason::CallerFailed) => false,
            None => !self.attempts.iter().all(Attempt::is_local_failure),
        }
    }
}
