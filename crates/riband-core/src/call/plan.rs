//! Follows a [`Plan`]: whether there is another attempt, where it goes and after what pause.

use std::sync::Arc;
use std::time::Duration;

use super::resend::Resend;
use crate::balancer::Balancer;
use crate::policy::{CallPolicy, Plan};
use crate::rng::Rng;
use crate::{Attempt, Member};

/// Unsent attempts are not counted by the adaptive plan, so this bounds a call's walk through a
/// huge fleet that is wholly unreachable.
const MAX_UNSENT: usize = 256;

/// How often a call may find one instance's shared connections closing. Servers end each after so
/// many requests, and under load the connection that a call moves to can be the next to go.
const MAX_TURNOVERS: usize = 16;

/// A call's place in its plan.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Progress {
    /// Ribbon's retries used on the current instance.
    same: u32,
    /// Ribbon's moves to another instance.
    moves: u32,
    /// Pauses taken, which make the next one longer.
    pauses: u32,
}

/// The next attempt.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Next {
    /// It goes to the last attempt's instance, if that is still listed.
    pub(super) stay: bool,
    pub(super) wait: Duration,
}

/// What the plan needs to know of the call and the service.
pub(super) struct Situation<'a> {
    pub(super) policy: &'a CallPolicy,
    pub(super) attempts: &'a [Attempt],
    pub(super) balancer: &'a Balancer,
    pub(super) elapsed: Duration,
}

impl Progress {
    /// Moves on to the next attempt, if the plan has one.
    pub(super) fn advance(
        &mut self,
        resend: Resend,
        situation: &Situation<'_>,
        rng: &mut Rng,
    ) -> Option<Next> {
        let Situation { policy, attempts, balancer, .. } = *situation;
        let has_untried = balancer.has_untried(attempts);
        if resend.untried_only && !has_untried {
            return None;
        }
        let stay = match policy.plan {
            Plan::Once => return None,
            _ if resend.by_strategy => return Some(Next { stay: false, wait: resend.wait }),
            Plan::Adaptive { max_sent } => situation.allows_adaptive(max_sent).then_some(false)?,
            _ if attempts.len() >= policy.plan.max_attempts() as usize => return None,
            Plan::Paced { .. } => false,
            Plan::Ribbon { same, next } => {
                let leaves = resend.untried_only || (resend.rest.is_some() && has_untried);
                self.advance_ribbon(same, next, leaves, resend.untried_only)?
            }
        };
        let goes_back = stay || !has_untried;
        let rest = resend.rest.filter(|_| goes_back);
        let revisit = (matches!(policy.plan, Plan::Adaptive { .. }) && goes_back)
            .then_some(CallPolicy::REVISIT)
            .filter(|_| rest.is_none() && !resend.new_connection);
        let pause = policy.backoff.or(revisit).map_or(Duration::ZERO, |backoff| {
            self.pauses += 1;
            backoff.pause(self.pauses - 1, rng.unit())
        });
        Some(Next { stay, wait: pause.max(resend.wait).max(rest.unwrap_or_default()) })
    }

    /// Returns whether the attempt stays on the same instance.
    fn advance_ribbon(&mut self, same: u32, next: u32, leaves: bool, must: bool) -> Option<bool> {
        let can_move = self.moves < next;
        if self.same < same && !must && !(leaves && can_move) {
            self.same += 1;
            return Some(true);
        }
        self.same = 0;
        self.moves += 1;
        can_move.then_some(false)
    }
}

impl Situation<'_> {
    fn allows_adaptive(&self, max_sent: u32) -> bool {
        let sent = self.attempts.iter().filter(|attempt| attempt.sent).count();
        // A walk through instances that never answer a connect must end too, timeout or none.
        let is_walking = self.attempts.last().is_some_and(|attempt| !attempt.sent);
        let walked_long = self.policy.total_timeout.is_none()
            && is_walking
            && self.elapsed >= CallPolicy::MAX_WAIT * (1 + sent as u32);
        sent < max_sent as usize
            && self.attempts.len() - sent < MAX_UNSENT
            && !walked_long
            && (self.balancer.has_untried(self.attempts)
                || revisit(self.attempts, self.balancer).is_some_and(|(_, reachable)| reachable))
    }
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
            || (attempt.met_turnover()
                && here.filter(|other| other.met_turnover()).count() < MAX_TURNOVERS);
        if reachable || !matches!(best, Some((_, true))) {
            best = Some((&attempt.member, reachable));
        }
    }
    best
}
