//! Follows a [`Plan`]: whether there is another attempt, where it goes and after what pause.

use std::sync::Arc;
use std::time::Duration;

use super::StopReason::{self, AttemptsExhausted, WaitTooLong};
use super::resend::Resend;
use crate::balancer::Balancer;
use crate::policy::{Backoff, CallPolicy, Plan};
use crate::rng::Rng;
use crate::{Attempt, FailureKind, Member, Outcome};

/// Unsent attempts are not counted by the adaptive plan, so this bounds a call's walk through a
/// huge fleet that is wholly unreachable.
const MAX_UNSENT: usize = 256;

/// How often one instance may refuse a call with HTTP/2's GOAWAY. Servers close each connection after
/// so many requests, and under load the connection that a call moves to can be the next to close.
const MAX_GOAWAYS: usize = 16;

/// A call's place in its plan.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct PlanProgress {
    /// Ribbon's retries used on the current instance.
    same: u32,
    /// Ribbon's moves to another instance.
    moves: u32,
    /// Attempts that were not counted, because a closing HTTP/2 connection refused them.
    goaways: usize,
    /// Pauses taken, which make the next one longer.
    pauses: u32,
    /// The sum of the plan's waits so far.
    waited: Duration,
    /// Whether the next attempt must not use a pooled connection.
    pub(super) reconnect: bool,
}

/// The next attempt.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct NextAttempt {
    /// It goes to the last attempt's instance, if that is still listed.
    pub(super) stay: bool,
    pub(super) wait: Duration,
}

/// What the plan needs to know of the call and the service.
pub(super) struct PlanContext<'a> {
    pub(super) policy: &'a CallPolicy,
    pub(super) attempts: &'a [Attempt],
    pub(super) balancer: &'a Balancer,
    pub(super) elapsed: Duration,
}

impl PlanProgress {
    /// Moves on to the next attempt, or says why the plan has none.
    pub(super) fn advance(
        &mut self,
        resend: Resend,
        context: &PlanContext<'_>,
        rng: &mut Rng,
    ) -> Result<NextAttempt, StopReason> {
        let plan = context.policy.plan;
        self.reconnect = false;

        // Retrying is switched off.
        if plan == Plan::Once {
            return Err(AttemptsExhausted);
        }
        // A strategy keeps its own count and chooses its own wait.
        if resend.by_strategy {
            return Ok(NextAttempt { stay: false, wait: resend.wait });
        }
        // Only another instance's answer is worth having, and there is no other.
        let has_untried = context.balancer.has_untried(context.attempts);
        if resend.untried_only && !has_untried {
            return Err(AttemptsExhausted);
        }
        // An HTTP/2 connection was closing, as at a GOAWAY. That uses up no count.
        let attempts = context.attempts;
        let is_counted = !matches!(plan, Plan::Adaptive { .. });
        if is_counted
            && attempts.last().is_some_and(Attempt::met_goaway)
            && self.goaways < MAX_GOAWAYS
        {
            self.goaways += 1;
            return Ok(NextAttempt { stay: true, wait: Duration::ZERO });
        }
        let sent = attempts.iter().filter(|attempt| attempt.sent).count();
        let counted = if is_counted { attempts.len() - self.goaways } else { sent };
        // Only the connection was at fault, and the plan has an attempt left.
        if resend.reconnect && counted < plan.max_attempts() as usize {
            self.reconnect = true;
            return Ok(NextAttempt { stay: true, wait: Duration::ZERO });
        }
        // The default plan counts only the attempts that were sent.
        if let Plan::Adaptive { max_sent } = plan {
            context.check_adaptive(max_sent, has_untried)?;
            return self.advance_adaptive(resend, context, has_untried, rng);
        }
        // The other plans count every other attempt.
        if counted >= plan.max_attempts() as usize {
            return Err(AttemptsExhausted);
        }
        let stay = match plan {
            Plan::Ribbon { same, next } => self.advance_ribbon(same, next, resend, has_untried)?,
            _ => false,
        };
        let pause = self.pause(context.policy.backoff, rng);
        let wait = pause.max(resend.asked_wait(stay || !has_untried));
        // A stated plan agrees to its own pauses and to what a service asks for, but not a third party.
        self.add_wait(wait, !context.policy.is_ordinary_url || wait == pause, context.policy)?;
        Ok(NextAttempt { stay, wait })
    }

    fn advance_adaptive(
        &mut self,
        resend: Resend,
        context: &PlanContext<'_>,
        has_untried: bool,
        rng: &mut Rng,
    ) -> Result<NextAttempt, StopReason> {
        let policy = context.policy;
        let goes_back = !has_untried;
        let backs_off = goes_back && resend.rest.is_none() && !resend.new_connection;
        let pause = self.pause(backs_off.then_some(CallPolicy::REVISIT), rng);
        let asked = resend.asked_wait(goes_back);
        let wait = pause.max(asked);
        // A stated count agrees to the plan's own pauses, but not to those that a server asks for.
        self.add_wait(wait, policy.states_count && wait == pause, policy)?;
        // A lone address is often a load balancer, such as a Kubernetes ClusterIP, which picks a
        // server for each connection. A pooled connection would lead to the one that just failed.
        self.reconnect = goes_back && context.has_tried_one_address() && resend.wait.is_zero();
        Ok(NextAttempt { stay: false, wait })
    }

    /// Returns whether the attempt stays on the same instance.
    fn advance_ribbon(
        &mut self,
        same: u32,
        next: u32,
        resend: Resend,
        has_untried: bool,
    ) -> Result<bool, StopReason> {
        let can_move = self.moves < next;
        // An instance that asked for a rest is left early, if there is somewhere else to go.
        let leaves = resend.untried_only || (resend.rest.is_some() && has_untried && can_move);

        // This instance has retries left.
        if self.same < same && !leaves {
            self.same += 1;
            return Ok(true);
        }
        // The call has been to as many instances as it may.
        if !can_move {
            return Err(AttemptsExhausted);
        }
        (self.same, self.moves) = (0, self.moves + 1);
        Ok(false)
    }

    /// Refuses a long wait unless the settings agree to it, or a total timeout says that the caller
    /// has the time.
    fn add_wait(
        &mut self,
        wait: Duration,
        is_agreed: bool,
        policy: &CallPolicy,
    ) -> Result<(), StopReason> {
        self.waited = self.waited.saturating_add(wait);
        let is_limited = !is_agreed && policy.total_timeout.is_none();
        if is_limited && self.waited > CallPolicy::MAX_DEFAULT_WAIT {
            return Err(WaitTooLong);
        }
        Ok(())
    }

    fn pause(&mut self, backoff: Option<Backoff>, rng: &mut Rng) -> Duration {
        let Some(backoff) = backoff else { return Duration::ZERO };
        self.pauses += 1;
        backoff.pause(self.pauses - 1, rng.unit())
    }
}

impl PlanContext<'_> {
    /// Whether the adaptive plan has another attempt.
    fn check_adaptive(&self, max_sent: u32, has_untried: bool) -> Result<(), StopReason> {
        let sent = self.attempts.iter().filter(|attempt| attempt.sent).count();
        let last = self.attempts.last();

        // The request has been sent as often as it may be.
        if sent >= max_sent as usize {
            return Err(AttemptsExhausted);
        }
        // A huge fleet is wholly unreachable.
        if self.attempts.len() - sent >= MAX_UNSENT.max(max_sent as usize) {
            return Err(AttemptsExhausted);
        }
        // A walk through instances that never answer a connect must end too, timeout or none.
        if self.policy.total_timeout.is_none()
            && last.is_some_and(|attempt| !attempt.sent)
            && self.elapsed >= CallPolicy::MAX_WAIT * (1 + sent as u32)
        {
            return Err(AttemptsExhausted);
        }
        // There is an instance that the call has not tried.
        if has_untried {
            return Ok(());
        }
        // Every instance that the call tried has left the list.
        let Some((_, reachable)) = revisit(self.attempts, self.balancer) else {
            return Err(AttemptsExhausted);
        };
        // There is an instance that accepted a connection.
        if reachable {
            return Ok(());
        }
        // A whole fleet is unreachable, which a moment's wait is unlikely to change.
        if !self.has_tried_one_address() {
            return Err(AttemptsExhausted);
        }
        // The failure would happen again, as a bad certificate does.
        if !last.is_some_and(could_not_connect) {
            return Err(AttemptsExhausted);
        }
        // The lone address has had its count, which includes the attempts that were not sent.
        if self.attempts.len() >= max_sent as usize {
            return Err(AttemptsExhausted);
        }
        // It may be restarting, or be a load balancer that picks a live server next time.
        Ok(())
    }

    /// Whether every attempt went to the same host and port, whatever the host resolved to.
    fn has_tried_one_address(&self) -> bool {
        self.attempts.windows(2).all(|two| {
            let (one, other) = (two[0].instance(), two[1].instance());
            one.port == other.port && one.host == other.host
        })
    }
}

fn could_not_connect(attempt: &Attempt) -> bool {
    use FailureKind::{Connect, ConnectTimeout, ConnectionLost, StreamReset};
    matches!(attempt.outcome, Outcome::Failed(failure)
        if matches!(failure.kind, Connect | ConnectTimeout | ConnectionLost | StreamReset))
}

/// The listed instance to go back to, and whether the call has found it reachable: of those that
/// are, or else of all, the one tried longest ago.
pub(super) fn revisit<'a>(
    attempts: &'a [Attempt],
    balancer: &Balancer,
) -> Option<(&'a Arc<Member>, bool)> {
    let mut seen = smallvec::SmallVec::<[u64; 8]>::new();
    let mut best = None;
    for attempt in attempts.iter().rev().filter(|attempt| balancer.lists(&attempt.member)) {
        if seen.contains(&attempt.member.serial) {
            continue;
        }
        seen.push(attempt.member.serial);
        let here = attempts.iter().filter(|other| other.member.serial == attempt.member.serial);
        let reachable = !attempt.found_unreachable()
            || (attempt.met_goaway()
                && here.filter(|other| other.met_goaway()).count() < MAX_GOAWAYS);
        if reachable || !matches!(best, Some((_, true))) {
            best = Some((&attempt.member, reachable));
        }
    }
    best
}
