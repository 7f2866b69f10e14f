//! One circuit breaker: the state machine of Hystrix and resilience4j.

use std::time::Duration;

use super::window::{CallCounts, Window};
use crate::policy::BreakerPolicy;
use crate::{BreakerState, Instant};

/// A trial whose response body has flowed for this long has succeeded. It may be a stream that
/// never ends.
const LONG_BODY: Duration = Duration::from_secs(1);
/// Only a call can close a breaker. One that has waited this long for a trial is left out of the
/// status.
const UNUSED: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct Circuit {
    phase: Phase,
    epoch: Epoch,
}

/// Rises with each phase, so that a call admitted in one cannot decide the next.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Epoch(u32);

#[derive(Debug)]
enum Phase {
    Closed(Window),
    Open { until: Instant },
    HalfOpen(Trials),
}

#[derive(Debug, Default)]
pub(super) struct Trials {
    /// Those that wait for a response head.
    running: u32,
    /// Those whose response body is arriving.
    answered: u32,
    done: CallCounts,
    last_admitted: Instant,
    first_answered: Instant,
}

impl Default for Phase {
    fn default() -> Self {
        Self::Closed(Window::default())
    }
}

impl Circuit {
    #[inline]
    pub(super) fn state(&self, policy: &BreakerPolicy) -> BreakerState {
        match self.phase {
            _ if policy.force_open => BreakerState::Open,
            Phase::Closed(_) => BreakerState::Closed,
            Phase::Open { .. } => BreakerState::Open,
            Phase::HalfOpen(_) => BreakerState::HalfOpen,
        }
    }

    /// Whether it has long been ready for a trial, and no call has come.
    pub(super) fn is_unused(&self, now: Instant) -> bool {
        match &self.phase {
            Phase::Closed(_) => false,
            Phase::Open { until } => now >= *until + UNUSED,
            Phase::HalfOpen(trials) => trials.running == 0 && now >= trials.last_admitted + UNUSED,
        }
    }

    /// The calls in the window, while it is closed.
    pub(super) fn recent(&self) -> Option<CallCounts> {
        match &self.phase {
            Phase::Closed(window) => Some(window.sum()),
            _ => None,
        }
    }

    pub(super) fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// Whether a call admitted in `epoch` is one of the present trials.
    pub(super) fn is_trying(&self, epoch: Epoch) -> bool {
        epoch == self.epoch && matches!(self.phase, Phase::HalfOpen(_))
    }

    /// Lets a call in, or not.
    #[inline]
    pub(super) fn admit(&mut self, policy: &BreakerPolicy, now: Instant) -> Option<Epoch> {
        if let Phase::HalfOpen(trials) = &mut self.phase
            && now >= trials.first_answered + LONG_BODY
        {
            trials.done.calls += std::mem::take(&mut trials.answered);
            self.judge_trials(policy, now);
        }
        match &mut self.phase {
            _ if policy.force_open => return None,
            Phase::Closed(_) => {}
            Phase::Open { until } if now < *until => return None,
            Phase::Open { .. } => {
                let trials = Trials { running: 1, last_admitted: now, ..Trials::default() };
                self.enter(Phase::HalfOpen(trials));
            }
            Phase::HalfOpen(trials) => {
                // Trials that hang must not hold the breaker for ever: each further cool-down
                // admits one more.
                let begun = trials.running + trials.answered + trials.done.calls;
                if begun >= policy.trial_calls && now < trials.last_admitted + policy.open_time {
                    return None;
                }
                trials.running += 1;
                trials.last_admitted = now;
            }
        }
        Some(self.epoch)
    }

    /// Notes that a call has its response head.
    pub(super) fn on_answer(&mut self, epoch: Epoch, now: Instant) {
        if let Some(trials) = self.release(epoch, false) {
            if trials.answered == 0 {
                trials.first_answered = now;
            }
            trials.answered += 1;
        }
    }

    /// Frees a call's place. Returns the trials, if it was one of them and had not yet counted.
    pub(super) fn release(&mut self, epoch: Epoch, is_answered: bool) -> Option<&mut Trials> {
        let (true, Phase::HalfOpen(trials)) = (epoch == self.epoch, &mut self.phase) else {
            return None;
        };
        let count = if is_answered { &mut trials.answered } else { &mut trials.running };
        *count = count.checked_sub(1)?;
        Some(trials)
    }

    /// Counts a call. Returns whether the breaker is closed and its window says that it should
    /// [`open`](Self::open).
    #[inline]
    pub(super) fn record(
        &mut self,
        policy: &BreakerPolicy,
        epoch: Epoch,
        is_answered: bool,
        call: CallCounts,
        now: Instant,
    ) -> bool {
        if let (true, Phase::Closed(window)) = (epoch == self.epoch, &mut self.phase) {
            let recent = window.record(policy.window, call, now);
            return recent.calls >= policy.min_calls && recent.trips(policy);
        }
        if let Some(trials) = self.release(epoch, is_answered) {
            trials.done.add(call);
            self.judge_trials(policy, now);
        }
        false
    }

    pub(super) fn open(&mut self, policy: &BreakerPolicy, now: Instant) {
        self.enter(Phase::Open { until: now + policy.open_time });
    }

    /// Forgets everything, and voids the calls that were let in.
    pub(super) fn reset(&mut self) {
        self.enter(Phase::default());
    }

    fn judge_trials(&mut self, policy: &BreakerPolicy, now: Instant) {
        match &self.phase {
            Phase::HalfOpen(trials) if trials.done.calls < policy.trial_calls => {}
            Phase::HalfOpen(trials) if trials.done.trips(policy) => self.open(policy, now),
            _ => self.reset(),
        }
    }

    fn enter(&mut self, phase: Phase) {
        (self.phase, self.epoch) = (phase, Epoch(self.epoch.0.wrapping_add(1)));
    }
}
