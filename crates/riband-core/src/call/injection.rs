//! Gives some calls a fault on purpose, before they reach the breaker or any instance.

use std::task::Waker;
use std::time::Duration;

use super::{Call, CallOutcome, Due, Phase, Step, StopReason};
use crate::policy::InjectedFault;
use crate::{Party, Verdict};

/// The fault that one call has been given.
#[derive(Debug, Clone, Copy)]
pub(super) struct Injection {
    fault: InjectedFault,
    /// The delay, once it is over. The call is then judged as if it had begun at that moment, so
    /// that neither the breaker nor overload control takes the delay for slowness.
    delayed: Duration,
}

impl Call<'_> {
    /// The fault that this call was picked for, if any.
    pub fn injected(&self) -> Option<InjectedFault> {
        self.injection.map(|injection| injection.fault)
    }

    /// Decides whether the call gets the fault. Only its first poll asks.
    fn draw_fault(&self) -> Option<Injection> {
        let policy = self.policy.injection?;
        let draw = self.service.shared.with_state(self.now, |state| state.rng.unit());
        let injection = Injection { fault: policy.fault, delayed: Duration::ZERO };
        (draw * 100.0 < policy.percent).then_some(injection)
    }

    /// Waits out the delay. Then the call ends with the status or, if there is none, goes on.
    #[cold]
    pub(super) fn inject(&mut self, waker: &Waker) -> Step {
        self.injection = self.injection.or_else(|| self.draw_fault());
        let Some(injection) = &mut self.injection else {
            self.phase = Phase::Due(Due::default());
            return self.poll(self.now, waker);
        };
        let until = self.began + injection.fault.delay.unwrap_or_default();
        if self.now < until {
            return self.wait_until(Some(until));
        }
        if injection.fault.status.is_some() {
            return Step::Done(self.stop(StopReason::Injected));
        }
        injection.delayed = self.now - self.began;
        (self.began, self.phase) = (self.now, Phase::Due(Due::default()));
        self.poll(self.now, waker)
    }
}

impl Injection {
    /// Whether the fault makes a call that ends for `reason` fail, so that a fallback should answer.
    pub(super) fn fails_call(self, reason: StopReason) -> bool {
        match reason {
            StopReason::Injected => self.fault.status.is_some_and(|it| it.is_server_error()),
            reason => reason == StopReason::TotalTimeout,
        }
    }

    /// Puts the fault's status in the outcome, and takes the blame for whatever it caused.
    #[inline]
    pub(super) fn take_blame(self, mut outcome: CallOutcome) -> CallOutcome {
        if outcome.reason == StopReason::Injected {
            let failed = self.fails_call(outcome.reason);
            outcome.verdict = if failed { Verdict::ServerError } else { Verdict::WrongAnswer };
            outcome.status = self.fault.status;
        }
        let ran_out_of_time = matches!(outcome.verdict, Verdict::TimedOut | Verdict::CallerLeft);
        if outcome.reason == StopReason::Injected || ran_out_of_time {
            outcome.blame = Some(Party::Riband);
        }
        outcome
    }

    /// The outcome as observers get it: marked, and with the times that the caller saw.
    #[inline]
    pub(super) fn mark(injection: Option<Self>, mut outcome: CallOutcome) -> CallOutcome {
        if let Some(Self { fault, delayed }) = injection {
            outcome.injected = Some(fault);
            outcome.elapsed += delayed;
            outcome.total += delayed;
        }
        outcome
    }
}
