//! Asks a service's retry strategies about a response.

use http::StatusCode;

use super::resend::{Resend, Safety};
use super::{Call, Reply, StopReason};
use crate::policy::Plan;
use crate::{Attempt, CallContext, Instant, Outcome, RetryStrategy};

impl Call<'_> {
    /// The verdict of the first strategy that has one. Those given in code are asked before the 503
    /// strategy of the settings. `None` leaves the response to the retry plan.
    #[inline]
    pub(super) fn ask_strategies(
        &self,
        attempt: usize,
        reply: &Reply<'_>,
        now: Instant,
    ) -> Option<Result<Resend, StopReason>> {
        let (policy, in_code) = (self.policy, &self.service.strategies);
        if in_code.is_empty() && policy.unavailable.is_none() {
            return None;
        }
        if self.safety == Safety::Never || policy.plan == Plan::Once {
            return None;
        }
        let configured = (policy.unavailable.as_ref())
            .filter(|_| policy.unavailable_resends_writes || self.safety != Safety::Write);
        let count = self.attempts.iter().filter(|attempt| attempt.sent).count() as u32;
        let is_alike = |earlier: &&Attempt| earlier.outcome == Outcome::Status(reply.status);
        let context = CallContext {
            service: self.service.name(),
            instance: self.attempts[attempt].instance(),
            method: self.request.method,
            path: self.request.path,
            headers: self.request.headers,
            extensions: self.request.extensions,
            elapsed: now - self.began,
            repeats: self.attempts.iter().filter(is_alike).count() as u32,
        };
        let ask = |strategy: &dyn RetryStrategy, limit: Option<u32>| {
            if !strategy.should_retry(reply, count, &context) {
                return strategy.has_last_word(reply).then_some(Err(StopReason::AttemptsExhausted));
            }
            if limit.is_some_and(|limit| count >= limit) {
                return Some(Err(StopReason::AttemptsExhausted));
            }
            // When a token expires, every call in flight gets a 401 at once. That is no sign of a
            // failing service, and the budget would let only some of them try again.
            let free = reply.status == StatusCode::UNAUTHORIZED && context.repeats == 0;
            let wait = strategy.interval(reply, count);
            Some(Ok(Resend { wait, free, by_strategy: true, ..Resend::default() }))
        };
        let asks_hooks = policy.hooks_resend_writes || self.safety != Safety::Write;
        let mut hooks = in_code.iter().enumerate().filter(|_| asks_hooks);
        hooks
            .find_map(|(index, hook)| {
                ask(&**hook, policy.strategy_limit.and_then(|it| it.of(index)))
            })
            .or_else(|| ask(configured?, None))
    }
}
