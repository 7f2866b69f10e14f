//! Passes outcomes on to the balancer and to overload control. Everything here runs under the
//! service's lock.

use std::time::Duration;

use super::{CallOutcome, blame};
use crate::balancer::Evidence;
use crate::overload::{AdmissionState, Exit};
use crate::service::State;
use crate::{Attempt, Instant, Outcome, Party, Verdict};

/// An upload that has waited this long for its caller goes at the caller's pace.
pub(super) const SLOW_UPLOAD: Duration = Duration::from_millis(2);
/// A request's own deadline counts against an instance if it allowed this many times what is usual.
const OWN_DEADLINE_FACTOR: u32 = 4;

/// Takes the end of an attempt, exactly once. `retry_after` is the wait that its response asked for.
#[inline]
pub(super) fn attempt_ended(
    state: &mut State,
    attempt: &Attempt,
    retry_after: Option<Duration>,
    now: Instant,
) {
    state.balancer.count(attempt);
    state.balancer.release(attempt, evidence(attempt, retry_after), now, &mut state.events);
}

/// Takes the end of a call, exactly once.
#[inline]
pub(super) fn call_ended(
    state: &mut State,
    admission_state: AdmissionState,
    outcome: &CallOutcome,
    attempts: &[Attempt],
    now: Instant,
) {
    state.overload.leave(admission_state, exit(outcome, attempts), now, &mut state.events);
}

/// What the end of a call shows about how loaded its service is.
#[inline]
fn exit(outcome: &CallOutcome, attempts: &[Attempt]) -> Exit {
    let is_good = |attempt: &Attempt| attempt.verdict == Verdict::Success;
    // A response that is left unfinished, on a route that has never finished one, is a stream.
    let is_stream =
        || outcome.status.is_some() && attempts.iter().all(|it| it.ticket.usual_time().is_none());
    match outcome.verdict {
        Verdict::Success if attempts.iter().all(is_good) => {
            let has_early_head = attempts.last().is_some_and(|last| {
                let body =
                    || (outcome.total - outcome.elapsed).saturating_sub(outcome.callers_time);
                outcome.total > outcome.elapsed && body() > last.duration()
            });
            Exit::Served { callers_time: outcome.callers_time.into(), has_early_head }
        }
        verdict if (verdict == Verdict::CallerLeft || verdict.is_timeout()) && !is_stream() => {
            Exit::Expired { waited: outcome.total.saturating_sub(outcome.callers_time).into() }
        }
        _ => Exit::Other,
    }
}

/// What the end of an attempt shows about its instance.
#[inline]
fn evidence(attempt: &Attempt, retry_after: Option<Duration>) -> Evidence {
    let status = attempt.status().map_or(0, |status| status.as_u16());
    let blames_instance = attempt.blame == Some(Party::Instance);
    let caller_gave_up = attempt.verdict == Verdict::CallerLeft || attempt.hit_own_timeout;
    match (attempt.verdict, attempt.outcome) {
        (Verdict::Success, _) if matches!(status, 301..=303 | 307 | 308) => Evidence::Redirected,
        (Verdict::Success, _) => Evidence::Good,
        (Verdict::WrongAnswer, _) if status == 429 => Evidence::Unclear,
        (Verdict::WrongAnswer, _) => Evidence::Wrong,
        _ if caller_gave_up && blames_instance && is_overdue(attempt) => Evidence::Overdue,
        _ if caller_gave_up => Evidence::Abandoned,
        (Verdict::Superseded, _) => Evidence::Abandoned,
        (Verdict::TimedOut, _) if !blames_instance => Evidence::Abandoned,
        _ if !blames_instance => Evidence::Unclear,
        (Verdict::ServerError, _) => match (status, retry_after) {
            (503, Some(wait)) if !wait.is_zero() => Evidence::Rest(wait),
            (502..=504 | ..500, _) => Evidence::Bad,
            _ => Evidence::Erred,
        },
        (_, Outcome::Failed(failure)) if failure.blames_connection() => Evidence::Unclear,
        (_, Outcome::Failed(failure)) if !failure.sent => Evidence::Unreachable,
        (verdict, _) if verdict.is_timeout() => Evidence::TimedOut,
        _ => Evidence::Bad,
    }
}

/// A request's own deadline may be only just over what is usual, and is then often missed by chance.
fn is_overdue(attempt: &Attempt) -> bool {
    let (waited, usual) = (attempt.instance_time(), attempt.ticket.usual_time());
    blame::is_overdue(waited, &attempt.ticket)
        || (attempt.hit_own_timeout
            && usual.is_some_and(|usual| waited > usual * OWN_DEADLINE_FACTOR))
}
