//! Running totals of each instance's attempts, for whoever watches a service.

use http::StatusCode;

use crate::{Attempt, Party, Verdict};

/// The attempts that have ended on an instance since it joined the list.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AttemptCounts {
    /// All of them.
    pub attempts: u64,
    /// Those that went badly through the instance's fault.
    pub failures: u64,
    /// Of the failures, those on a route that other instances were failing as well, and none serving.
    pub route_failures: u64,
    /// Those that were given up before a response came, though not through the instance's fault.
    pub cancelled: u64,
    /// The verdict on the latest failure, and the status of its response if it had one.
    pub last_failure: Option<(Verdict, Option<StatusCode>)>,
}

impl AttemptCounts {
    #[inline]
    pub(super) fn add(&mut self, attempt: &Attempt, is_route_failing: impl FnOnce() -> bool) {
        self.attempts += 1;
        if attempt.blame == Some(Party::Instance) {
            self.failures += 1;
            self.last_failure = Some((attempt.verdict, attempt.status()));
            self.route_failures += u64::from(attempt.sent && is_route_failing());
        } else if attempt.was_given_up() && attempt.status().is_none() {
            self.cancelled += 1;
        }
    }
}
