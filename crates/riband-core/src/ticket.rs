//! What the balancer notes of an attempt when it begins, and gets back when it ends.

use std::time::Duration;

use crate::units::Seconds;

/// What an attempt is judged against when it ends.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Ticket {
    pub(crate) route: RouteId,
    pub(crate) retryability: Retryability,
    /// Whether a hash, a cookie or a header chose its instance.
    pub(crate) is_pinned: bool,
    /// Whether its duration can be held against its instance.
    pub(crate) is_timed: bool,
    /// Whether it was one of the first that were sent on its route.
    pub(crate) is_among_first: bool,
    /// Its entry among the open attempts.
    pub(crate) entry: u32,
    /// The attempts that its instance already had in flight.
    pub(crate) load: u32,
    /// The route's typical latency when it began, or zero if that was unknown.
    pub(crate) typical: Seconds,
    /// The latency that only 7% of the route's calls exceeded, or zero if that was unknown.
    pub(crate) odd: Seconds,
}

impl Ticket {
    /// How long the route took as a rule, if that was known.
    pub(crate) fn usual_time(&self) -> Option<Duration> {
        (self.typical > Seconds::ZERO).then(|| self.typical.into())
    }
}

/// A route's place in the table.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct RouteId(pub(crate) u8);

impl RouteId {
    /// Stands for all the routes that the table has no room for.
    pub(crate) const OVERFLOW: Self = Self(0);

    /// A small number that no other route in the table has, unless this is the overflow.
    pub(crate) fn index(self) -> Option<usize> {
        usize::from(self.0).checked_sub(1)
    }
}

/// Whether an attempt would be retried, and so what its failure would cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Retryability {
    /// It will be retried if it fails, so it can serve as a probe.
    Retryable,
    /// It is a write, or it is a retry itself.
    #[default]
    NotRetryable,
}
