//! Recognises that a caller's own deadline has passed, whoever notices it first.
//!
//! The caller, riband and a gRPC instance each run a timer for the same deadline. Which of them
//! fires first is chance, and must not change how the call is judged.

use std::time::Duration;

use super::Call;
use crate::{FailureKind, Instant, Verdict, grpc};

/// Another's timer may be ahead of riband's by one part in this many of the timeout. It began
/// before the request arrived, and the header that states it is rounded.
const LEAD_DIVISOR: u32 = 10;
const LONGEST_LEAD: Duration = Duration::from_secs(1);

/// Whether some timer for `deadline` may have fired by `now`, in a call that `began` then.
#[inline]
pub(super) fn is_due(deadline: Option<Instant>, began: Instant, now: Instant) -> bool {
    deadline.is_some_and(|at| now + ((at - began) / LEAD_DIVISOR).min(LONGEST_LEAD) >= at)
}

/// Whether this is how some gRPC server ends a call whose deadline has passed: with
/// `DEADLINE_EXCEEDED`, with `CANCELLED`, or by resetting the stream. None closes the connection.
#[inline]
pub(super) fn is_grpc_expiry(verdict: Verdict, grpc_status: Option<u8>) -> bool {
    matches!(grpc_status, Some(grpc::CANCELLED | grpc::DEADLINE_EXCEEDED))
        || verdict == Verdict::Failed(FailureKind::StreamReset)
}

impl Call<'_> {
    /// Whether a caller that leaves now does so at a deadline that it has stated.
    pub(super) fn is_at_callers_deadline(&self) -> bool {
        let own = self.deadline.filter(|_| self.policy.callers_deadline);
        is_due(own.or(self.request.grpc_deadline), self.began, self.now)
    }

    /// Whether an attempt that has just ended with `verdict` was ended by its instance's timer.
    #[inline]
    pub(super) fn has_expired_at_instance(&self, attempt: usize, verdict: Verdict) -> bool {
        let attempt = &self.attempts[attempt];
        is_grpc_expiry(verdict, attempt.grpc_status)
            && attempt.sent
            && is_due(self.request.grpc_deadline, self.began, self.now)
    }
}
