//! What one route may spend on hedges.
//!
//! The budget is in work, not in calls: the calls that get hedged are the slow ones, and where they
//! are slow because they are heavy, a few copies add much work.

/// A hedge is due after this many times the route's 85th percentile.
pub(super) const DELAY: f32 = 2.0;
/// With no more than this in flight on other instances, a hedge needs no sign that they are well.
pub(super) const QUIET: u32 = 2;
/// A hedge goes to no instance that has over this many times the route's usual load.
pub(super) const MOST_CROWDING: f32 = 2.0;
/// It goes to one that is marked as slow only after this many times that instance's own latency.
pub(super) const SLOW_DELAY: f32 = 4.0;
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
/// There, an attempt is still hedged once it has taken this many times as long as those that won.
const OUTLASTED: f32 = 1.5;
/// What such a route still earns, as a part of [`SHARE`], to find out if that has changed.
const FUTILE_EARNINGS: f32 = 0.25;

#[derive(Debug, Clone)]
pub(super) struct Hedging {
    /// In calls of the route's mean latency.
    credit: f32,
    losses: f32,
    /// How long first attempts take, in mean calls, when they beat their hedge.
    slow_winner: f32,
}

impl Default for Hedging {
    fn default() -> Self {
        Self { credit: FIRST_CREDIT, losses: 0.0, slow_winner: 0.0 }
    }
}

impl Hedging {
    /// Credits one answered call.
    #[inline]
    pub(super) fn earn(&mut self) {
        let earned = if self.losses > FUTILE { SHARE * FUTILE_EARNINGS } else { SHARE };
        self.credit = (self.credit + earned).min(MOST_CREDIT);
    }

    /// Whether to pay for hedging an attempt that has `waited` so many mean calls. Where hedges tend
    /// to lose, that takes full savings, a `suspect` instance or an unheard-of wait.
    pub(super) fn can_pay(&self, waited: f32, suspect: bool) -> bool {
        let is_promising =
            self.losses <= FUTILE || suspect || waited > OUTLASTED * self.slow_winner;
        self.credit >= if is_promising { 1.0 } else { MOST_CREDIT }
    }

    /// Pays for a hedge as if it were a mean call.
    pub(super) fn pay(&mut self) {
        self.credit -= 1.0;
    }

    /// Corrects that payment, now that the hedge is known to have cost `work` mean calls.
    pub(super) fn settle(&mut self, won: bool, work: f32) {
        // A debt is capped, so that one freak call cannot stop hedging for long.
        self.credit = (self.credit + 1.0 - work).max(-MOST_CREDIT);
        if !won {
            self.slow_winner += (work - self.slow_winner) / MEMORY;
        }
        self.losses += (f32::from(!won) - self.losses) / MEMORY;
    }
}
