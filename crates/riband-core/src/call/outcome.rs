//! Derives a call's outcome from the verdicts on its attempts.

use std::time::Duration;

use super::blame;
use crate::{
    Attempt, CallOutcome, FailureKind, Instant, Party, StopReason, Verdict, deciding_attempt,
};

impl CallOutcome {
    /// The outcome of a call whose attempts all have their verdicts. `answer` is the attempt whose
    /// response the caller got.
    #[inline]
    pub(super) fn new(
        attempts: &[Attempt],
        answer: Option<usize>,
        reason: StopReason,
        began: Instant,
        head_at: Instant,
        now: Instant,
    ) -> Self {
        let answer = answer.map(|index| &attempts[index]);
        let (verdict, blame) = match answer {
            Some(answer) => (answer.verdict, answer.blame),
            None => without_answer(attempts, reason, now - began),
        };
        Self {
            verdict,
            blame,
            reason,
            status: answer.and_then(Attempt::status),
            grpc_status: answer.and_then(Attempt::grpc_status),
            elapsed: head_at - began,
            total: now - began,
            callers_time: Attempt::sum_of_callers_time(attempts),
            injected: None,
        }
    }
}

#[cold]
fn without_answer(
    attempts: &[Attempt],
    reason: StopReason,
    elapsed: Duration,
) -> (Verdict, Option<Party>) {
    let deciding = deciding_attempt(attempts).map(|index| attempts[index].verdict);
    let (verdict, blame) = match (reason, deciding) {
        (StopReason::CallerFailed, _) => (Verdict::Failed(FailureKind::Caller), Party::Caller),
        (StopReason::Shutdown, _) => (Verdict::Failed(FailureKind::Local), Party::Riband),
        (StopReason::Cancelled, _) => (Verdict::CallerLeft, blame_for_leaving(attempts, elapsed)),
        (StopReason::TotalTimeout, _) => (Verdict::TimedOut, blame_for_failing(attempts)),
        (_, None) => (Verdict::Refused, Party::Riband),
        (_, Some(verdict @ Verdict::Failed(_))) => (verdict, blame_for_failing(attempts)),
        // The response that would have been the answer was not kept.
        (_, Some(_)) => (Verdict::ServerError, blame_for_failing(attempts)),
    };
    (verdict, Some(blame))
}

/// The caller waited for all the attempts together, so their sum is what can be overdue.
fn blame_for_leaving(attempts: &[Attempt], elapsed: Duration) -> Party {
    let callers_time = Attempt::sum_of_callers_time(attempts);
    let waited = elapsed.saturating_sub(callers_time);
    let ticket = attempts.last().map(|attempt| attempt.ticket).unwrap_or_default();
    if callers_time > waited || !blame::is_overdue(waited, &ticket) {
        Party::Caller
    } else if attempts.is_empty() {
        // It never left the queue.
        Party::Riband
    } else {
        Party::Instance
    }
}

fn blame_for_failing(attempts: &[Attempt]) -> Party {
    let blames = |party| move |attempt: &&Attempt| attempt.blame == Some(party);
    let mut of_instances = attempts.iter().filter(blames(Party::Instance));
    match attempts.last().and_then(|last| last.blame) {
        // With more time, the retry might well have succeeded. That is no excuse if an earlier
        // attempt used up one of the service's own timeouts.
        Some(Party::Caller) if !of_instances.any(|earlier| earlier.verdict.is_timeout()) => {
            Party::Caller
        }
        _ if attempts.iter().all(|attempt| attempt.is_local_failure()) => Party::Riband,
        _ => Party::Instance,
    }
}
