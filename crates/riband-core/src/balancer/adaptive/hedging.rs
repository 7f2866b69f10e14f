//! What one route may spend on hedges.
//!
//! The budget is in work, not in calls: the calls that get hedged are the slow ones, and where they
//! are slow because they are heavy, a few copies add much work.

/// A hedge is due after this many times the route's 85th percentile.
pub(super) const DELAY: f32 = 2.0;
/// The share of its own work that a route may add.
const SHARE: f32 = 0.04;
/// The savings that a route starts with and the most it can have, in mean calls: enough for every
/// call in flight on an instance that stops.
const FIRST_CREDIT: f32 = 4.0;
const MOST_CREDIT: f32 = 32.0;
/// The races that the share of losses averages over.
const MEMORY: f32 = 4.0;
/// Where hedges lose more often than this, the call is slow rather than the instance.
const FUTILE: f32 = 0.6;
/// What such a route still earns, as a part of [`SHARE`], to find out if that has changed.
const FUTILE_EARNINGS: f32 = 0.25;

#[derive(Debug, Clone)]
pub(super) struct Hedging {
    /// In calls of the route's mean latency.
    credit: f32,
    losses: f32,
}

impl Default for Hedging {
    fn default() -> Self {
        Self { credit: FIRST_CREDIT, losses: 0.0 }
    }
}

impl Hedging {
    /// Credits one answered call.
    #[inline]
    pub(super) fn earn(&mut self) {
        let earned = if self.losses > FUTILE { SHARE * FUTILE_EARNINGS } else { SHARE };
        self.credit = (self.credit + earned).min(MOST_CREDIT);
    }

    /// Whether there is credit for a hedge. Where hedges tend to lose, half of the savings are kept
    /// for attempts on an instance that is `suspect`.
    pub(super) fn can_pay(&self, suspect: bool) -> bool {
        self.credit >= if self.losses > FUTILE && !suspect { MOST_CREDIT * 0.75 } else { 1.0 }
    }

    /// Pays for a hedge as if it were a mean call.
    pub(super) fn pay(&mut self) {
        self.credit -= 1.0;
    }

    /// Corrects that payment, now that the hedge is known to have cost `work` mean calls.
    pub(super) fn settle(&mut self, won: bool, work: f32) {
        // A debt is capped, so that one freak call cannot stop hedging for long.
        self.credit = (self.credit + 1.0 - work).max(-MOST_CREDIT);
        self.losses += (f32::from(!won) - self.losses) / MEMORY;
    }
}
