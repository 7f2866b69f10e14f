//! When one route hedges, and what it may spend on that.
//!
//! The budget is in work, not in calls: the calls that get hedged are the slow ones, and where they
//! are slow because they are heavy, a few copies add much work. Amounts here are multiples of the
//! route's mean latency.

use crate::units::Ratio;

/// A hedge is due after this many times the route's 85th percentile. That is past the body of the
/// distribution, and unmoved by a tail of up to 15%.
const DELAY: Ratio = Ratio(1.8);
/// As savings run out, the delay grows by up to this part. Where there are more slow calls than the
/// budget covers, it then goes to the slowest, not to those that happen to come first.
const SCARCITY_DELAY: Ratio = Ratio(0.25);
/// With no more than this in flight on other instances, a hedge needs no sign that they are well.
pub(super) const QUIET: u32 = 2;
/// A hedge goes to no instance that has over this many times the route's usual load.
pub(super) const MOST_CROWDING: Ratio = Ratio(2.0);
/// It goes to one that is marked as slow only after this many times that instance's own latency.
pub(super) const SLOW_DELAY: Ratio = Ratio(4.0);
/// The share of its own work that a route may add. Work is only estimated, so this leaves room
/// under the 6% that the tests allow.
const SHARE: Ratio = Ratio(0.048);
/// The savings that a route starts with and the most it can have: enough for every call in flight
/// on an instance that stops.
const FIRST_CREDIT: Ratio = Ratio(4.0);
const MOST_CREDIT: Ratio = Ratio(32.0);
/// The races that the share of losses averages over. It starts with few, so that a route of heavy
/// calls soon stops. It grows by one for every two races, so that a run of bad luck stops no other.
const FIRST_MEMORY: f32 = 8.0;
const MEMORY: f32 = 32.0;
/// Where hedges lose more often than this, the call is slow rather than the instance.
const FUTILE: Ratio = Ratio(0.7);
/// There, an attempt is still hedged once it has taken this many times as long as those that won.
const OUTLASTED: Ratio = Ratio(1.5);
/// What such a route still earns, to find out if that has changed.
const FUTILE_SHARE: Ratio = Ratio(0.01);

#[derive(Debug, Clone)]
pub(super) struct Hedging {
    credit: Ratio,
    /// The share of recent races that the hedge lost.
    losses: Ratio,
    /// How many races that averages over.
    memory: f32,
    /// How long first attempts take when they beat their hedge.
    slow_winner: Ratio,
}

impl Default for Hedging {
    fn default() -> Self {
        Self {
            credit: FIRST_CREDIT,
            losses: Ratio(0.5),
            memory: FIRST_MEMORY,
            slow_winner: Ratio::ZERO,
        }
    }
}

impl Hedging {
    /// The wait before a hedge, as a multiple of the route's 85th percentile.
    pub(super) fn delay(&self) -> Ratio {
        let scarcity = Ratio::ONE - self.credit.max(Ratio::ZERO) / MOST_CREDIT;
        DELAY * (Ratio::ONE + SCARCITY_DELAY * scarcity)
    }

    /// Credits one answered call.
    #[inline]
    pub(super) fn earn(&mut self) {
        if self.credit < MOST_CREDIT {
            let earned = if self.losses > FUTILE { FUTILE_SHARE } else { SHARE };
            self.credit = (self.credit + earned).min(MOST_CREDIT);
        }
    }

    /// Credits a first attempt that `ran` so long before a hedge beat it. It is never answered, yet
    /// such attempts are a large part of the route's own work.
    pub(super) fn earn_for_loser(&mut self, ran: Ratio) {
        self.credit = (self.credit + SHARE * ran).min(MOST_CREDIT);
    }

    /// Whether to pay for hedging an attempt that has `waited` so long. Where hedges tend to lose,
    /// that takes full savings, a suspect instance or a longer wait than those attempts needed.
    pub(super) fn can_pay(&self, waited: Ratio, is_suspect: bool) -> bool {
        let is_promising =
            self.losses <= FUTILE || is_suspect || waited > self.slow_winner * OUTLASTED;
        self.credit >= if is_promising { Ratio::ONE } else { MOST_CREDIT }
    }

    /// Pays for a hedge as if it were a mean call.
    pub(super) fn pay(&mut self) {
        self.credit = self.credit - Ratio::ONE;
    }

    /// Corrects that payment for a hedge that `ran` so long. If it lost, `winner` is how long the
    /// attempt that won took.
    pub(super) fn settle(&mut self, ran: Ratio, winner: Option<Ratio>) {
        self.losses.average_in(Ratio::of(winner.is_some()), self.memory);
        self.memory = (self.memory + 0.5).min(MEMORY);
        let mut work = ran;
        if let Some(winner) = winner {
            self.slow_winner.average_in(winner, FIRST_MEMORY / 2.0);
            // An instance finishes a cancelled copy. Where hedges often win, that takes about one
            // mean call more. Where they seldom do, the call is heavy, and the copy takes as long.
            let heaviness = (self.losses / FUTILE).min(Ratio::ONE);
            let unlucky = (ran + Ratio::ONE).min(winner);
            work = unlucky + (winner - unlucky) * Ratio(heaviness.0.powi(4));
        }
        // A debt is capped, so that one freak call cannot stop hedging for long.
        self.credit = (self.credit + Ratio::ONE - work).max(Ratio::ZERO - MOST_CREDIT);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 10,000 calls are hedged if every one wants it. Each hedge runs one mean call long.
    fn hedges(winner: Option<Ratio>) -> usize {
        let mut hedging = Hedging::default();
        let races = |_: &u32| {
            hedging.earn();
            let can_pay = hedging.can_pay(Ratio(3.0), false);
            if can_pay {
                hedging.pay();
                hedging.settle(Ratio::ONE, winner);
            }
            can_pay
        };
        (0..10_000).filter(races).count()
    }

    #[test]
    fn hedges_that_win_spend_the_budget_and_those_on_heavy_calls_far_less() {
        assert!((470..490).contains(&hedges(None)), "{}", hedges(None));
        assert!(hedges(Some(Ratio(4.0))) < 30, "{}", hedges(Some(Ratio(4.0))));
    }

    #[test]
    fn a_run_of_losses_stops_hedging_on_a_new_route_but_not_where_hedges_have_long_won() {
        for (wins, goes_on) in [(0, false), (100, true)] {
            let mut hedging = Hedging::default();
            (0..wins).for_each(|_| hedging.settle(Ratio::ONE, None));
            (0..12).for_each(|_| hedging.settle(Ratio::ONE, Some(Ratio(4.0))));
            assert_eq!(hedging.losses <= FUTILE, goes_on);
        }
    }

    #[test]
    fn the_delay_shortens_as_savings_grow() {
        let mut hedging = Hedging::default();
        assert!(hedging.delay() > DELAY);
        (0..1000).for_each(|_| hedging.earn());
        assert_eq!(hedging.delay(), DELAY);
    }
}
