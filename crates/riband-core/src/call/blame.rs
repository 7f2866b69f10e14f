//! Gives an attempt its verdict, and decides whom to blame for it.

use std::time::Duration;

use http::StatusCode;

use crate::policy::CallPolicy;
use crate::ticket::Ticket;
use crate::{Attempt, FailureKind, Instant, Party, Verdict, grpc};

/// A caller that leaves blames the instance once it has waited this many times what is usual.
const OVERDUE_FACTOR: u32 = 2;
/// Or this many times the route's 93rd percentile, which comes first if its latency varies little.
/// Otherwise callers that leave at 1 s would never reveal a hang on a route that takes 600 ms.
const OVERDUE_PAST_ODD: f32 = 1.25;
/// A shorter wait blames nobody, however quick the route is: the scheduler alone can cause it.
const SHORTEST_OVERDUE: Duration = Duration::from_millis(100);
/// The wait that is overdue on a route that has not yet answered often enough to be known.
const UNKNOWN_OVERDUE: Duration = Duration::from_secs(1);
/// An instance may close a connection or reset a stream on which it has waited this long for the
/// request body.
const STALLED_UPLOAD: Duration = Duration::from_secs(1);

/// The timeouts that a request has made shorter than its route's.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct OwnTimeouts {
    total: Option<Duration>,
    read: Option<Duration>,
    connect: Option<Duration>,
}

impl OwnTimeouts {
    pub(super) fn new(request: &CallPolicy, route: &CallPolicy) -> Self {
        let shorter = |own: Option<Duration>, usual: Option<Duration>| {
            own.filter(|&own| usual.is_none_or(|usual| own < usual))
        };
        Self {
            total: shorter(request.total_timeout, route.total_timeout)
                .filter(|_| request.callers_deadline),
            read: shorter(request.read_timeout, route.read_timeout),
            connect: shorter(request.connect_timeout, route.connect_timeout),
        }
    }

    /// The one of these that ended an attempt, if any did.
    fn that_ended(self, attempt: &Attempt) -> Option<Duration> {
        match attempt.verdict {
            Verdict::TimedOut => self.total,
            Verdict::ServerError if attempt.grpc_status == Some(grpc::DEADLINE_EXCEEDED) => {
                self.total
            }
            Verdict::Failed(FailureKind::ReadTimeout) => self.read,
            Verdict::Failed(FailureKind::ConnectTimeout) => self.connect,
            _ => None,
        }
    }
}

/// The verdict on a response that has arrived whole.
#[inline]
pub(super) fn verdict_on(status: StatusCode, grpc_status: Option<u8>) -> Verdict {
    match (status.as_u16(), grpc_status) {
        (500.., _) => Verdict::ServerError,
        (_, Some(code)) if grpc::is_server_error(code) => Verdict::ServerError,
        (400.., _) | (_, Some(1..)) => Verdict::WrongAnswer,
        _ => Verdict::Success,
    }
}

/// Ends an attempt. `own` is asked only if the attempt went badly.
#[inline]
pub(super) fn decide(
    attempt: &mut Attempt,
    verdict: Verdict,
    own: impl FnOnce() -> OwnTimeouts,
    now: Instant,
) {
    (attempt.verdict, attempt.finished) = (verdict, now);
    if !matches!(verdict, Verdict::Success | Verdict::WrongAnswer | Verdict::Superseded) {
        let own_timeout = own().that_ended(attempt);
        attempt.hit_own_timeout = own_timeout.is_some();
        attempt.blame = Some(party_to_blame(attempt, own_timeout));
    }
}

/// Takes the blame off an instance that ran out of time which riband had used up: on earlier
/// attempts or in the queue since `call_began`, or on an injected delay.
#[inline]
pub(super) fn blame_riband_for_late_start(
    attempt: &mut Attempt,
    call_began: Instant,
    was_delayed: bool,
) {
    let is_excused = match attempt.verdict {
        Verdict::TimedOut => {
            was_delayed || attempt.total_duration() * 2 < attempt.finished - call_began
        }
        Verdict::CallerLeft => was_delayed,
        _ => false,
    };
    if is_excused && attempt.blame == Some(Party::Instance) {
        attempt.blame = Some(Party::Riband);
    }
}

fn party_to_blame(attempt: &Attempt, own_timeout: Option<Duration>) -> Party {
    // Only answers teach what is usual, so a hang never comes to excuse a timeout.
    let usual = attempt.ticket.usual_time();
    let timeout_was_too_short = own_timeout.zip(usual).is_some_and(|(own, usual)| own < usual);
    let waited_for_caller = attempt.callers_time() > attempt.instance_time();
    let waited_for_upload = waited_for_caller && !attempt.has_streamed;
    let is_callers = match attempt.verdict {
        Verdict::Failed(FailureKind::Local) => return Party::Riband,
        Verdict::Failed(FailureKind::Caller) => true,
        Verdict::Failed(FailureKind::ConnectionLost | FailureKind::StreamReset) => {
            waited_for_upload && attempt.callers_time() >= STALLED_UPLOAD
        }
        Verdict::TimedOut => timeout_was_too_short || waited_for_caller,
        Verdict::CallerLeft => {
            waited_for_upload || !is_overdue(attempt.instance_time(), &attempt.ticket)
        }
        _ => timeout_was_too_short,
    };
    if is_callers { Party::Caller } else { Party::Instance }
}

/// Whether a caller that has `waited` so long for the attempt with this ticket was right to leave.
pub(super) fn is_overdue(waited: Duration, ticket: &Ticket) -> bool {
    let Some(usual) = ticket.usual_time() else { return waited >= UNKNOWN_OVERDUE };
    let past_nearly_all = Duration::from(ticket.odd).mul_f32(OVERDUE_PAST_ODD);
    let is_past_nearly_all = !past_nearly_all.is_zero() && waited >= past_nearly_all;
    waited >= SHORTEST_OVERDUE && (waited >= usual * OVERDUE_FACTOR || is_past_nearly_all)
}
