//! The state machine of one call.
//!
//! [`launch`] starts attempts. When one ends, [`resend`] says whether the request may be repeated and
//! [`plan`] whether it is. [`ending`] then settles what the caller gets, and a [`Lease`] follows a
//! body that is still arriving. [`blame`] and [`outcome`] judge the call, and [`feedback`] passes
//! that on.

mod admission;
mod blame;
mod deadline;
mod ending;
mod feedback;
mod injection;
mod launch;
mod lease;
mod outcome;
mod plan;
mod resend;
mod step;
mod strategies;

use std::task::Waker;
use std::time::Duration;

use smallvec::SmallVec;

pub use lease::{BodyEnd, Lease};
pub use step::{Ending, Step};

use injection::Injection;
use lease::BodyProgress;
use plan::{PlanContext, PlanProgress};
use resend::{Resend, Safety};

use crate::breaker::Permit;
use crate::overload::AdmissionState;
use crate::policy::{CallPolicy, Plan};
use crate::service::State;
use crate::{
    Attempt, CallOutcome, CallRequest, Event, Failure, Instant, Outcome, Reply, Service,
    StopReason, Verdict,
};

/// One call, from its admission to its last attempt.
///
/// The driver calls [`poll`](Self::poll) and does what it says. For each attempt it reports
/// [`on_sent`](Self::on_sent) when the request begins to leave, then either
/// [`on_reply`](Self::on_reply) or [`on_failure`](Self::on_failure), and polls again. Several
/// attempts can run at once. After [`Step::Done`], [`finish`](Self::finish) hands over the record.
///
/// If the caller leaves, the driver says when with [`leave`](Self::leave). Dropping a call does the
/// same as of the last time that it was given, so nothing it holds can leak.
///
/// ```
/// # use std::task::Waker;
/// # use std::time::SystemTime;
/// # use http::{HeaderMap, Method, StatusCode};
/// # use riband_core::{policy::Policy, settings::ServiceSettings, *};
/// let policy = Policy::new(&ServiceSettings::new())?;
/// let service = Service::new("hello".parse()?, policy, 7, None);
/// let (now, headers) = (Instant::ZERO, HeaderMap::new());
/// service.set_instances(vec!["a:80".parse()?, "b:80".parse()?], now);
///
/// let request = CallRequest::new(&Method::POST, "/orders", &headers);
/// let mut call = Call::new(&service, &service.policy().call, request, now);
/// assert_eq!(call.poll(now, Waker::noop()), Step::Send(0));
/// call.on_failure(0, Failure::unsent(FailureKind::Connect), now);
///
/// // Nothing was sent, so even a POST moves on.
/// assert_eq!(call.poll(now, Waker::noop()), Step::Send(1));
/// call.on_reply(1, &Reply::new(StatusCode::OK, &headers, SystemTime::now), now);
/// assert!(matches!(call.poll(now, Waker::noop()), Step::Done(Ending { answer: Some(1), .. })));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Call<'a> {
    service: &'a Service,
    policy: &'a CallPolicy,
    request: CallRequest<'a>,
    safety: Safety,
    /// Whether the request is a read, and its plan has more than one attempt.
    is_retried: bool,
    began: Instant,
    /// The latest time that the driver has given, for when the call is dropped.
    now: Instant,
    deadline: Option<Instant>,
    phase: Phase,
    progress: PlanProgress,
    attempts: SmallVec<[Attempt; 1]>,
    /// The attempt that responded last.
    last_reply: Option<usize>,
    /// Whether the request body can still be sent from its start.
    replayable: bool,
    /// Set while the call counts as in flight.
    permit: Option<Permit>,
    admission_state: AdmissionState,
    /// How long the request body has kept attempts waiting for the caller.
    upload_wait: Duration,
    is_uploading: bool,
    /// Set while the answer's body is arriving, until a lease takes over.
    body: Option<BodyProgress>,
    injection: Option<Injection>,
}

#[derive(Debug, Clone, Copy)]
enum Phase {
    /// Faults are being injected, and this call has yet to be spared or to wait out its delay.
    Injecting,
    /// Nothing is running, and an attempt is to start.
    Due(Due),
    Running {
        /// When to consider racing what is running against another attempt.
        hedge_at: Option<Instant>,
    },
    Ended(Ending),
}

/// When and where the next attempt is to start.
#[derive(Debug, Clone, Copy, Default)]
struct Due {
    at: Instant,
    /// Whether it goes to the last attempt's instance.
    stay: bool,
}

impl<'a> Call<'a> {
    /// Begins a call. `policy` comes from the service's [`Policy`](crate::policy::Policy).
    #[inline]
    pub fn new(
        service: &'a Service,
        policy: &'a CallPolicy,
        request: CallRequest<'a>,
        now: Instant,
    ) -> Self {
        let safety = Safety::of(&request, policy);
        Self {
            service,
            policy,
            request,
            safety,
            is_retried: safety == Safety::Read && policy.plan.max_attempts() > 1,
            began: now,
            now,
            deadline: policy.total_timeout.map(|timeout| now + timeout),
            phase: if policy.injection.is_some() {
                Phase::Injecting
            } else {
                Phase::Due(Due::default())
            },
            progress: PlanProgress::default(),
            attempts: SmallVec::new(),
            last_reply: None,
            replayable: true,
            permit: None,
            admission_state: AdmissionState::NotAdmitted,
            upload_wait: Duration::ZERO,
            is_uploading: false,
            body: None,
            injection: None,
        }
    }

    /// Says what to do now. `waker` is woken if a call that waits for room may go on.
    #[inline]
    pub fn poll(&mut self, now: Instant, waker: &Waker) -> Step {
        self.now = now;
        match self.phase {
            Phase::Ended(ending) => Step::Done(ending),
            _ if self.deadline.is_some_and(|deadline| now >= deadline) => {
                Step::Done(self.stop(self.reason_for_expiry()))
            }
            Phase::Injecting => self.inject(waker),
            Phase::Running { hedge_at: Some(at) } if now >= at => self.hedge(),
            Phase::Running { hedge_at } => self.wait_until(hedge_at),
            Phase::Due(due) if now < due.at => Step::Wait(Some(due.at)),
            Phase::Due(due) => self.launch(due, waker),
        }
    }

    /// The service that is being called.
    pub fn service(&self) -> &Service {
        self.service
    }

    /// The attempts so far, in the order they began.
    pub fn attempts(&self) -> &[Attempt] {
        &self.attempts
    }

    /// When the total timeout passes, if there is one.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Notes that the request has begun to leave, and so may run even if the attempt is cancelled.
    pub fn on_sent(&mut self, attempt: usize) {
        self.attempts[attempt].sent = true;
    }

    /// Notes that the request body can no longer be read from its start.
    pub fn on_body_spent(&mut self) {
        self.replayable = false;
    }

    /// Notes how long, in all, a streamed request body has had nothing to send, and whether more of
    /// it is to come. That time is the caller's, and is not held against an instance.
    pub fn on_upload_wait(&mut self, total: Duration, is_uploading: bool) {
        let more = total.saturating_sub(std::mem::replace(&mut self.upload_wait, total));
        self.is_uploading = is_uploading;
        if let Some(attempt) = self.attempts.last_mut().filter(|last| last.is_running()) {
            let before = attempt.add_callers_time(more);
            if before < feedback::SLOW_UPLOAD && more >= feedback::SLOW_UPLOAD - before {
                let (shared, now) = (&self.service.shared, self.now);
                shared.with_state(now, |state| state.balancer.on_slow_upload(attempt, now));
            }
        }
    }

    /// Takes the head of an attempt's response.
    pub fn on_reply(&mut self, attempt: usize, reply: &Reply<'_>, now: Instant) {
        self.on_sent(attempt);
        // Asked while the attempt still runs, so that a strategy that panics leaks no count.
        let resend = self.ask_strategies(attempt, reply, now).unwrap_or_else(|| {
            resend::after_reply(reply, self.safety, self.policy, &self.attempts)
        });
        if !self.close(attempt, Outcome::Status(reply.status), true, now) {
            return;
        }
        self.last_reply = Some(attempt);
        self.attempts[attempt].grpc_status = reply.grpc_status;
        let verdict = match reply.reports_failure {
            true => Verdict::ServerError,
            false => blame::verdict_on(reply.status, reply.grpc_status),
        };
        self.retry_or_end(attempt, verdict, resend, Some(reply));
    }

    /// Takes an attempt's end without a response.
    pub fn on_failure(&mut self, attempt: usize, failure: Failure, now: Instant) {
        if self.close(attempt, Outcome::Failed(failure), failure.sent, now) {
            let resend = resend::after_failure(failure, self.safety, self.policy);
            self.retry_or_end(attempt, Verdict::Failed(failure.kind), resend, None);
        }
    }

    /// Ends the call if it has not ended. Hands over the attempts and, if the answer's body is still
    /// streaming, its lease.
    #[inline]
    pub fn finish(&mut self) -> (SmallVec<[Attempt; 1]>, Option<Lease>) {
        self.stop_unless_ended(StopReason::Cancelled);
        let lease = self.body.take().map(|body| self.lease(body));
        (std::mem::take(&mut self.attempts), lease)
    }

    /// Waits for `moment` or the deadline, whichever comes first.
    fn wait_until(&self, moment: Option<Instant>) -> Step {
        Step::Wait(moment.into_iter().chain(self.deadline).min())
    }

    /// Gives a running attempt its outcome. Returns `false` if it has one already.
    fn close(&mut self, index: usize, outcome: Outcome, sent: bool, now: Instant) -> bool {
        let attempt = &mut self.attempts[index];
        if !attempt.is_running() {
            return false;
        }
        (attempt.outcome, attempt.sent) = (outcome, sent);
        (attempt.ended, attempt.finished) = (now, now);
        self.now = now;
        true
    }

    /// Schedules the next attempt or ends the call, now that one has failed or has its `reply`.
    /// `verdict` is that attempt's, unless the rest of its body is to decide.
    fn retry_or_end(
        &mut self,
        attempt: usize,
        verdict: Verdict,
        resend: Result<Resend, StopReason>,
        reply: Option<&Reply<'_>>,
    ) {
        let (shared, now) = (&self.service.shared, self.now);
        let (verdict, resend) = match self.has_expired_at_instance(attempt, verdict) {
            true => (Verdict::TimedOut, resend.or(Err(StopReason::TotalTimeout))),
            false => (verdict, resend),
        };
        // Nothing in its body can make a failure better or worse, so that is not waited for.
        let has_failed = matches!(verdict, Verdict::ServerError | Verdict::TimedOut);
        let streaming = reply.filter(|reply| reply.streaming && !has_failed);
        let wait = shared.with_state(now, |state| {
            let next = match resend {
                Err(reason @ (StopReason::Answered | StopReason::CallerFailed)) => Err(reason),
                _ if self.attempts.iter().any(Attempt::is_running) => Ok(None),
                resend => resend.and_then(|resend| self.schedule(resend, state)).map(Some),
            };
            if let Some(reply) = streaming.filter(|_| next.is_err()) {
                self.follow_body(attempt, reply, state);
            } else {
                self.decide(attempt, verdict);
                let retry_after = reply.and_then(|reply| reply.retry_after);
                feedback::attempt_ended(state, &self.attempts[attempt], retry_after, now);
            }
            next.unwrap_or_else(|reason| {
                self.settle(reason, Some(attempt), state);
                None
            })
        });
        if self.body.is_none() {
            let (request, attempt) = (&self.request, &self.attempts[attempt]);
            shared.notify(now, &Event::AttemptEnded { request, attempt });
        }
        if let Some(wait) = wait {
            shared.notify(now, &Event::Retry { after: &self.attempts[attempt], wait });
        } else if let Phase::Ended(ending) = self.phase {
            self.notify_ended(ending);
        }
    }

    /// Keeps the call open while the body of the response that answers it arrives.
    fn follow_body(&mut self, attempt: usize, reply: &Reply<'_>, state: &mut State) {
        self.attempts[attempt].has_streamed = true;
        self.body = Some(BodyProgress::new(reply.has_length, self.is_uploading));
        if let Some(permit) = &mut self.permit {
            state.breakers.on_answer(permit, self.now);
        }
        state.balancer.on_head(&self.attempts[attempt], reply.has_length, self.now);
    }

    /// Makes the next attempt due, and returns the wait before it.
    #[cold]
    fn schedule(&mut self, resend: Resend, state: &mut State) -> Result<Duration, StopReason> {
        let context = PlanContext {
            policy: self.policy,
            attempts: &self.attempts,
            balancer: &state.balancer,
            elapsed: self.now - self.began,
        };
        let next = self.progress.advance(resend, &context, &mut state.rng)?;
        if !self.replayable {
            return Err(StopReason::BodyNotReplayable);
        }
        let at = self.now + next.wait;
        match self.deadline {
            Some(deadline) if self.now >= deadline => return Err(StopReason::TotalTimeout),
            Some(deadline) if at >= deadline => return Err(StopReason::WaitTooLong),
            None if next.wait > CallPolicy::MAX_WAIT => return Err(StopReason::WaitTooLong),
            _ => {}
        }
        // Asked last, so that a retry refused for another reason spends nothing.
        if !resend.free && !self.pay_for_retry(state) {
            return Err(StopReason::BudgetEmpty);
        }
        self.phase = Phase::Due(Due { at, stay: next.stay });
        Ok(next.wait)
    }

    /// Charges the retry budget for one retry. Returns whether the retry may be made.
    fn pay_for_retry(&self, state: &mut State) -> bool {
        let is_broken_route_retry = matches!(self.policy.plan, Plan::Adaptive { .. })
            && self.attempts.last().is_some_and(|last| state.balancer.blames_route(last));
        // A group keeps its share however it fails, and that share can be more than the budget.
        if matches!(&self.attempts[..], [first] if state.balancer.fails_in_group(first, self.now)) {
            true
        } else if is_broken_route_retry {
            state.budget.try_withdraw_for_broken_route(self.now)
        } else {
            state.budget.try_withdraw(self.now)
        }
    }
}

impl Drop for Call<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.has_ended() {
            self.leave(self.now);
        }
    }
}
