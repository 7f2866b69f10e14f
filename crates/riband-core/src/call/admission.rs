//! Gives back what a call holds of its service, and tells the breakers how the call went.

use std::time::Duration;

use super::feedback;
use crate::breaker::{Permit, Sample};
use crate::overload::AdmissionState;
use crate::service::State;
use crate::{Attempt, CallOutcome, CallRequest, Instant, Party, Verdict};

/// What a call holds of its service until it ends.
#[derive(Debug)]
pub(super) struct Admission {
    /// Set if the call counts as in flight.
    pub(super) permit: Option<Permit>,
    pub(super) admission_state: AdmissionState,
}

impl Admission {
    /// Gives it all back. `streamed_for` is how long the caller waited for the later parts of a
    /// stream, which does not make the call a slow one.
    #[inline(always)]
    pub(super) fn end(
        self,
        request: &CallRequest<'_>,
        outcome: &CallOutcome,
        attempts: &[Attempt],
        streamed_for: Duration,
        now: Instant,
        state: &mut State,
    ) {
        feedback::call_ended(state, self.admission_state, outcome, attempts, now);
        let Some(permit) = self.permit else { return };
        state.calls_in_flight -= 1;
        if state.breakers.is_off() {
            return;
        }
        // A route that is not yet known may simply take longer than this caller would wait.
        let may_be_impatient = outcome.verdict == Verdict::CallerLeft
            && attempts.iter().all(|attempt| attempt.ticket.usual_time().is_none());
        let failed = match outcome.blame {
            None => false,
            Some(Party::Instance) if may_be_impatient => return state.breakers.release(permit),
            Some(Party::Instance) => true,
            // It was served for as long as it cared to read.
            Some(_) if outcome.verdict == Verdict::CallerLeft && outcome.status.is_some() => false,
            Some(_) => return state.breakers.release(permit),
        };
        let route = attempts.first().map(|attempt| attempt.ticket.route).unwrap_or_default();
        let latency =
            (outcome.total.saturating_sub(outcome.callers_time)).saturating_sub(streamed_for);
        let sample = Sample { failed, latency, route, request };
        state.breakers.record(permit, &sample, now, &mut state.events);
    }
}
