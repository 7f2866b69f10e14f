//! Starts attempts: admits the call, chooses the instance, and races a hedge.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use super::{Call, Due, Phase, Step, StopReason, plan};
use crate::balancer::{PickContext, RouteKey};
use crate::overload::{AdmissionRequest, Decision};
use crate::service::State;
use crate::ticket::Retryability;
use crate::{Attempt, Candidate, Event, Member, Outcome, Rule};

impl Call<'_> {
    /// Starts an attempt, once the call has been admitted and has had its turn. Ends the call if
    /// that cannot be done.
    #[inline(never)]
    pub(super) fn launch(&mut self, due: Due, waker: &Waker) -> Step {
        self.try_launch(due, waker).unwrap_or_else(|reason| Step::Done(self.stop(reason)))
    }

    #[inline]
    fn try_launch(&mut self, due: Due, waker: &Waker) -> Result<Step, StopReason> {
        if !self.replayable {
            return Err(StopReason::BodyNotReplayable);
        }
        let (service, route) = (self.service, RouteKey::of(&self.request));
        let by_rule = service.rule.as_deref().filter(|_| !due.stay).and_then(|r| self.ask_rule(r));
        let configured = service.policy.route_breaker(self.request.method, self.request.path);
        let queued_until = service.shared.with_state(self.now, |state| {
            if self.permit.is_none() {
                self.admit(route, configured, state)?;
            }
            match self.ask_overload_control(state, waker) {
                Decision::Admit => {}
                Decision::Wait(until) => return Ok(Some(until)),
                Decision::Shed => return Err(StopReason::Shed),
            }
            let member =
                by_rule.or_else(|| self.choose(due, state)).ok_or(StopReason::NoInstance)?;
            self.begin(member, route, false, state);
            Ok(None)
        })?;
        Ok(if queued_until.is_some() { Step::Wait(queued_until) } else { self.send() })
    }

    /// Races the attempts that are running against one more, if that looks worthwhile now.
    #[inline(never)]
    pub(super) fn hedge(&mut self) -> Step {
        let (service, now, route) = (self.service, self.now, RouteKey::of(&self.request));
        let by_rule = service.rule.as_deref().and_then(|rule| self.ask_rule(rule));
        let Some(slow) = self.attempts.iter().rposition(Attempt::is_running) else {
            return Step::Wait(self.deadline);
        };
        let has_begun = service.shared.with_state(now, |state| {
            let member = self.choose_for_hedge(&self.attempts[slow], by_rule, state);
            member.map(|member| self.begin(member, route, true, state)).is_some()
        });
        if has_begun {
            return self.send();
        }
        // Looking again each time the wait has grown by half takes few timers, however long it gets.
        let waited = now - self.attempts[slow].began;
        let hedge_at = now + (waited / 2).max(Duration::from_micros(100));
        self.phase = Phase::Running { hedge_at: Some(hedge_at) };
        self.wait_until(Some(hedge_at))
    }

    /// Asks the breakers and the limit on concurrent calls, and counts the call as in flight.
    fn admit(
        &mut self,
        route: RouteKey,
        configured: Option<usize>,
        state: &mut State,
    ) -> Result<(), StopReason> {
        let permit = state.breakers.admit(route, configured, self.now, &mut state.events);
        let permit = permit.ok_or(StopReason::BreakerOpen)?;
        let limit = self.service.policy.max_concurrent_calls;
        if limit.is_some_and(|limit| state.calls_in_flight >= limit) {
            state.breakers.release(permit);
            return Err(StopReason::Shed);
        }
        state.calls_in_flight += 1;
        state.budget.deposit();
        self.permit = Some(permit);
        Ok(())
    }

    /// Asks overload control whether the call may go on.
    #[inline]
    fn ask_overload_control(&mut self, state: &mut State, waker: &Waker) -> Decision {
        let (policy, began, deadline) = (self.policy, self.began, self.deadline);
        let (is_retried, bytes) = (self.is_retried, self.request.body_bytes);
        let call = AdmissionRequest { policy, began, deadline, is_retried, bytes, waker };
        state.overload.ask(&mut self.admission_state, &call, self.now, &mut state.events)
    }

    #[inline]
    fn context(&self, state: &State) -> PickContext<'_> {
        // Only a first attempt is sure to be followed by another, however it fails.
        let retryability = if self.is_retried && self.attempts.is_empty() {
            Retryability::Retryable
        } else {
            Retryability::NotRetryable
        };
        let overloaded = state.overload.queued() > 0;
        PickContext {
            request: &self.request,
            tried: &self.attempts,
            retryability,
            overloaded,
            now: self.now,
        }
    }

    /// The last attempt's instance if the plan stays there, or else an untried one, or else one
    /// that the call has tried.
    #[inline]
    fn choose(&self, due: Due, state: &mut State) -> Option<Arc<Member>> {
        let last = due.stay.then(|| self.attempts.last()).flatten().map(Attempt::member);
        (last.filter(|member| state.balancer.lists(member)).cloned())
            .or_else(|| state.balancer.pick(&self.context(state), &mut state.rng))
            .or_else(|| Some(plan::revisit(&self.attempts, &state.balancer)?.0.clone()))
    }

    /// The instance on which to race a `slow` attempt, if there is one. The hedge is then paid for.
    fn choose_for_hedge(
        &self,
        slow: &Attempt,
        by_rule: Option<Arc<Member>>,
        state: &mut State,
    ) -> Option<Arc<Member>> {
        if state.overload.limit().is_some() || !state.balancer.wants_hedge(slow, self.now) {
            return None;
        }
        let member = by_rule.or_else(|| state.balancer.pick(&self.context(state), &mut state.rng));
        member.filter(|member| state.balancer.try_hedge(slow, member, self.now))
    }

    /// Lets a user's rule choose, with the lock released.
    #[inline(never)]
    fn ask_rule(&self, rule: &dyn Rule) -> Option<Arc<Member>> {
        let mut offered = self.service.shared.with_state(self.now, |state| {
            state.balancer.candidates(&self.context(state), &mut state.rng)
        });
        let candidates: Vec<_> = (offered.iter())
            .map(|status| Candidate {
                instance: status.member.instance(),
                in_flight: status.in_flight,
                mean_latency: status.mean_latency,
            })
            .collect();
        if candidates.is_empty() {
            return None;
        }
        let chosen = rule.choose(&candidates, &self.request) % candidates.len();
        Some(offered.swap_remove(chosen).member)
    }

    /// Adds an attempt on `member`, and has the balancer count it.
    #[inline]
    fn begin(&mut self, member: Arc<Member>, route: RouteKey, hedge: bool, state: &mut State) {
        let (index, now) = (self.attempts.len(), self.now);
        let lost_here = |earlier: &Attempt| {
            earlier.member.serial == member.serial
                && matches!(earlier.outcome, Outcome::Failed(f) if f.blames_connection())
        };
        let needs_new_connection =
            index > 0 && (self.progress.reconnect || self.attempts.iter().any(lost_here));
        let ticket = state.balancer.acquire(&member, route, &self.context(state));
        let may_hedge = self.policy.hedge
            && self.is_retried
            && !self.request.streamed
            && index + 1 < self.policy.plan.max_attempts() as usize;
        let hedge_at = may_hedge.then(|| state.balancer.hedge_time(ticket, now)).flatten();
        self.phase = Phase::Running { hedge_at };
        self.attempts.push(Attempt {
            needs_new_connection,
            hedge,
            ..Attempt::new(index, member, ticket, now)
        });
    }

    /// Hands the attempt that has just begun to the observer and the driver. The lock is not held.
    #[inline]
    fn send(&self) -> Step {
        let index = self.attempts.len() - 1;
        self.service.shared.notify(self.now, &Event::AttemptBegun(&self.attempts[index]));
        Step::Send(index)
    }
}
