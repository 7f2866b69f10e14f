//! Whose fault failures are: the instance's, or the route's wherever it is served.

use super::fleet_stats::FleetStats;
use crate::Instant;
use crate::ticket::Retryability;
use crate::units::{Ratio, Seconds};

/// The attempts that an instance's failure rate averages over.
const MEMORY: f32 = 16.0;
/// The same for a route's. It is longer, so one instance shows before its failures pass for the
/// route's.
const ROUTE_MEMORY: f32 = 32.0;
/// How many standard deviations an instance may fail more than the fleet by chance, so that errors
/// which strike everywhere at random do not shift load.
const CHANCE: f32 = 1.5;
/// A route that fails this often is broken, and a retry on another instance is of little use.
const BROKEN: Ratio = Ratio(0.9);
/// Avoiding an instance that always fails is worth this many doublings of latency on the others. For
/// one that fails less, it falls with the square of its share of failures.
const WORTH_OF_FAILING: f32 = 1.0;
/// Latency that has risen by fewer doublings than this shows no queue.
const LEAST_QUEUEING: f32 = 0.04;
/// There is a *shortage* if the whole service's share of failures is still this part of the instance's.
/// The others then cannot carry the load, and a queue on them saves no more calls. What avoiding the
/// instance is worth falls to nothing as a shortage nears.
const SHORT_OF_CAPACITY: Ratio = Ratio(0.25);
/// In that test an instance's share counts as at least this, since its estimate starts low and fades.
const LEAST_SHARE: Ratio = Ratio(0.3);
/// In a shortage, the others get at most this many times the load that they have just served, plus two.
/// It must be well over 1, or a busy fleet could never show that it has room.
const LOAD_STEP: f32 = 2.0;
/// Once queueing costs more than avoiding an instance is worth, its penalty fades over this many further
/// doublings of latency, or over the second number in a shortage.
const FADE: f32 = 0.2;
const QUICK_FADE: f32 = 0.05;
/// The least that is left of a faded penalty, in calls in flight, so that ties go to the sound
/// instances.
const LEAST_CALLS: f32 = 0.5;
/// Rates below this are taken as zero, before they decay into subnormal numbers.
const NEGLIGIBLE: Ratio = Ratio(1e-4);

/// How an instance's excess failures weigh on one kind of attempt.
struct Penalty {
    /// The calls in flight that a failure rate of 100% would count as.
    calls_per_share: f32,
    /// The most calls in flight that failures count as.
    most_calls: f32,
    /// How long the penalty takes to halve: this time, or that many calls if they take longer.
    half_life: Seconds,
    half_life_calls: Ratio,
}

/// A failure costs the attempt only a retry, so it can test a doubtful instance and use its
/// capacity. One failure counts as half a call in flight.
const RETRIED: Penalty = Penalty {
    calls_per_share: 8.0,
    most_calls: 4.0,
    half_life: Seconds(0.5),
    half_life_calls: Ratio(16.0),
};
/// A failure would be its caller's, so it goes where the evidence is good, until those instances
/// queue. One failure counts as four calls in flight.
const FINAL: Penalty = Penalty {
    calls_per_share: 64.0,
    most_calls: 8.0,
    half_life: Seconds(5.0),
    half_life_calls: Ratio(64.0),
};

/// How an attempt failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Failed {
    /// No connection could be made. Any call gets another attempt, and one success clears the record.
    Unreached,
    /// Before its response began, so a read gets another attempt.
    BeforeResponse,
    /// In a way that no retry mends: its body was cut off, or its caller's time ran out.
    ForGood,
}

/// How often a route fails, whichever instance serves it.
#[derive(Debug, Clone, Default)]
pub(super) struct RouteErrors {
    rate: Ratio,
    /// The serial number of the instance that failed it last.
    last_failed_by: Option<u64>,
    last_success: Instant,
    /// The failures since then that `rate` has learnt from.
    failures_in_a_row: u8,
}

/// How much more often than its routes explain an instance fails.
#[derive(Debug, Clone, Default)]
pub(super) struct Errors {
    excess: Ratio,
    /// The variance that `excess` would have by chance alone.
    variance: f32,
    /// How and when it last failed.
    last_failure: Option<(Failed, Instant)>,
    /// Since when it has had nothing but failures.
    failing_since: Option<Instant>,
}

impl RouteErrors {
    pub(super) fn rate(&self) -> Ratio {
        self.rate
    }

    pub(super) fn is_broken(&self) -> bool {
        self.rate > BROKEN
    }

    /// Whether several instances have failed it since any served it. This shows much sooner than
    /// [`is_broken`](Self::is_broken), and is less sure.
    pub(super) fn is_failing_everywhere(&self) -> bool {
        self.failures_in_a_row >= 2
    }

    /// How much a failure of this route counts towards an ejection, from 0 to 1. In full if it
    /// fails under 5% (e⁻³) of calls, so that three in a row are always a 1 in 8,000 chance.
    pub(super) fn blame_on_instance(&self) -> Ratio {
        Ratio(-self.rate.0.ln() / 3.0).min(Ratio::ONE)
    }

    #[inline]
    pub(super) fn on_success(&mut self, instance: &Errors, now: Instant) {
        if self.rate < NEGLIGIBLE {
            self.rate = Ratio::ZERO;
        } else if self.learns_from(instance) {
            self.rate.average_in(Ratio::ZERO, ROUTE_MEMORY);
        }
        (self.last_success, self.failures_in_a_row) = (now, 0);
    }

    /// One instance that fails again and again says nothing about the route.
    pub(super) fn on_failure(&mut self, instance: &Errors, serial: u64) {
        let is_another = self.last_failed_by.replace(serial).is_some_and(|last| last != serial);
        if is_another && self.learns_from(instance) {
            self.rate.average_in(Ratio::ONE, ROUTE_MEMORY);
            self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        }
    }

    /// Whether an instance's attempts say anything about the route. They do not if another has served
    /// it since this one began to fail: failing instances answer at once and so draw most calls, and
    /// would make the route look broken.
    fn learns_from(&self, instance: &Errors) -> bool {
        instance.failing_since.is_none_or(|since| self.last_success <= since)
    }
}

impl Errors {
    /// Takes a success of an attempt that had the chance `expected` of failing on any instance.
    #[inline]
    pub(super) fn on_success(&mut self, expected: Ratio) {
        let is_reachable_again =
            self.failing_since.take().is_some() && self.last_failed(Failed::Unreached);
        if is_reachable_again || (expected == Ratio::ZERO && self.excess.0.abs() < NEGLIGIBLE.0) {
            (self.excess, self.variance) = (Ratio::ZERO, 0.0);
        } else {
            self.note(false, expected);
        }
    }

    /// Takes a failure of an attempt that had the chance `expected` of failing on any instance.
    pub(super) fn on_failure(&mut self, failed: Failed, expected: Ratio, now: Instant) {
        self.last_failure = Some((failed, now));
        self.failing_since.get_or_insert(now);
        self.note(true, expected);
    }

    /// Since when the instance has only failed, if one more such failure would reach the caller.
    pub(super) fn costly_since(&self, retryability: Retryability) -> Option<Instant> {
        let is_costly = self.is_final(retryability) && !self.last_failed(Failed::Unreached);
        self.failing_since.filter(|_| is_costly)
    }

    /// Whether its last attempt found it unreachable.
    pub(super) fn is_unreached(&self) -> bool {
        self.failing_since.is_some() && self.last_failed(Failed::Unreached)
    }

    /// Whether the excess is large enough to change where any call goes.
    #[inline]
    pub(super) fn matters(&self) -> bool {
        self.excess.0 > 0.25 / FINAL.calls_per_share
    }

    /// The share of attempts that the instance is thought to fail through its own fault.
    pub(super) fn excess(
        &self,
        retryability: Retryability,
        fleet_stats: &FleetStats,
        now: Instant,
    ) -> Ratio {
        let Some((_, failed_at)) = self.last_failure.filter(|_| self.matters()) else {
            return Ratio::ZERO;
        };
        let penalty = self.penalty(retryability);
        let half_life = penalty.half_life.max(fleet_stats.gap * penalty.half_life_calls);
        let fade = Ratio::from_log2(-(now.since(failed_at) / half_life).0);
        Ratio((self.excess.0 - CHANCE * self.variance.sqrt()).clamp(0.0, 0.99)) * fade
    }

    /// What the instance's failures make of `cost`.
    pub(super) fn weigh(
        &self,
        cost: f32,
        retryability: Retryability,
        fleet_stats: &FleetStats,
        now: Instant,
    ) -> f32 {
        self.penalty(retryability).apply(
            cost,
            self.excess(retryability, fleet_stats, now),
            fleet_stats,
        )
    }

    fn note(&mut self, failed: bool, expected: Ratio) {
        self.excess.average_in(Ratio::of(failed) - expected, MEMORY);
        let kept = 1.0 - 1.0 / MEMORY;
        self.variance =
            kept * kept * self.variance + expected.0 * (1.0 - expected.0) / (MEMORY * MEMORY);
    }

    fn last_failed(&self, how: Failed) -> bool {
        self.last_failure.is_some_and(|(failed, _)| failed == how)
    }

    fn is_final(&self, retryability: Retryability) -> bool {
        retryability == Retryability::NotRetryable || self.last_failed(Failed::ForGood)
    }

    fn penalty(&self, retryability: Retryability) -> &'static Penalty {
        if self.is_final(retryability) { &FINAL } else { &RETRIED }
    }
}

impl Penalty {
    /// The sum keeps calls away while other instances are idle. The divisor does so when they are
    /// busy, and an instance that fails at once looks idle.
    ///
    /// Avoiding an instance that is needed makes calls queue on the others. The penalty therefore
    /// fades once their latency has risen by more than this `share` of failures is worth.
    fn apply(&self, cost: f32, share: Ratio, fleet_stats: &FleetStats) -> f32 {
        let added = (share.0 * self.calls_per_share).min(self.most_calls);
        let full = cost / (1.0 - share.0).powi(2) + added;
        // A queue shows only in later answers. So while many calls go wrong, the others' load grows
        // in steps, or they would get the calls of a whole fleet before that.
        let step = LOAD_STEP * (fleet_stats.recent_load + 1.0);
        let full = full.min(cost + step / shortage(share, fleet_stats).powi(2));
        let fade = need(share, fleet_stats);
        // An instance that fails at once always looks idle. It must get only the calls that would
        // queue on the others, so it counts as having what they carry without a queue.
        let least = (cost + added.min(LEAST_CALLS)).max(fleet_stats.calm_load()).min(full);
        if fade > 0.0 { full * (least / full).powf(fade) } else { full }
    }
}

/// How sure it is, from nearly 0 to 1, that the sound instances cannot carry the load of those that
/// fail this `share` of attempts.
fn shortage(share: Ratio, fleet_stats: &FleetStats) -> f32 {
    let short = SHORT_OF_CAPACITY * share.max(LEAST_SHARE);
    (fleet_stats.failing / short).0.clamp(f32::EPSILON, 1.0)
}

/// How badly an instance that fails this `share` of attempts is needed, from 0 to 1.
pub(super) fn need(share: Ratio, fleet_stats: &FleetStats) -> f32 {
    let shortage = shortage(share, fleet_stats);
    let worth = LEAST_QUEUEING + WORTH_OF_FAILING * share.0.powi(2) * (1.0 - shortage);
    let fade = FADE + (QUICK_FADE - FADE) * shortage;
    // Using the instance drains the queue that showed the need. Were that forgotten at once, the
    // queue would build again and again.
    let queueing = fleet_stats.queueing().max(fleet_stats.past_queueing * shortage);
    ((queueing - worth) / fade).clamp(0.0, 1.0)
}

/// What it makes of `cost` that this `share` of attempts go wrong and are not retried.
pub(super) fn weigh_final(cost: f32, share: Ratio, fleet_stats: &FleetStats) -> f32 {
    FINAL.apply(cost, share, fleet_stats)
}

#[cfg(test)]
mod tests {
    use super::super::latency::Inflation;
    use super::*;
    use crate::time::at;

    #[test]
    fn instances_that_keep_failing_a_route_that_another_serves_do_not_make_it_look_broken() {
        for (is_served, is_broken) in [(true, false), (false, true)] {
            let (mut route, mut failing) = (RouteErrors::default(), vec![Errors::default(); 4]);
            for call in 1..1000 {
                let instance = &mut failing[call as usize % 4];
                route.on_failure(instance, call % 4);
                instance.on_failure(Failed::BeforeResponse, route.rate(), at(call));
                if is_served && call % 50 == 0 {
                    route.on_success(&Errors::default(), at(call));
                }
            }
            assert_eq!(route.is_broken(), is_broken);
        }
    }

    #[test]
    fn a_failure_weighs_more_where_no_retry_mends_it() {
        let cost = |failed, retryability| {
            let mut errors = Errors::default();
            errors.on_failure(failed, Ratio::ZERO, at(0));
            (errors.weigh(1.0, retryability, &FleetStats::default(), at(0)) * 2.0).round() / 2.0
        };
        assert_eq!(cost(Failed::BeforeResponse, Retryability::Retryable), 1.5);
        assert_eq!(cost(Failed::BeforeResponse, Retryability::NotRetryable), 5.0);
        assert_eq!(cost(Failed::ForGood, Retryability::Retryable), 5.0);
    }

    #[test]
    fn queueing_on_the_others_lifts_the_penalty_for_few_failures_sooner_than_for_many() {
        let mut fleet_stats = FleetStats::default();
        let inflation = Inflation { route: 0.5, answer: 0.0 };
        (0..100).for_each(|_| fleet_stats.on_served(inflation, 0));
        assert!(weigh_final(1.0, Ratio(0.2), &fleet_stats) > 7.0, "idle instances have no queue");
        (0..100).for_each(|_| fleet_stats.on_served(inflation, 3));
        assert!(weigh_final(1.0, Ratio(0.2), &fleet_stats) < 3.0);
        assert!(weigh_final(1.0, Ratio(0.9), &fleet_stats) > 100.0);
        (0..100).for_each(|call| fleet_stats.on_end(call % 2 == 0, Ratio::default));
        assert!(weigh_final(1.0, Ratio(0.9), &fleet_stats) < 3.0, "the queue saves no calls");
    }

    #[test]
    fn a_needed_instance_counts_as_having_what_the_others_carry_without_a_queue() {
        let mut fleet_stats = FleetStats::default();
        (0..200).for_each(|_| fleet_stats.on_served(Inflation { route: 2.0, answer: 0.0 }, 200));
        assert_eq!(weigh_final(1.0, Ratio(0.9), &fleet_stats).round(), 50.0);
    }

    #[test]
    fn a_need_outlasts_the_queue_that_showed_it_but_only_for_so_many_attempts() {
        let need_after = |route, attempts| {
            let mut fleet_stats = FleetStats::default();
            for (route, attempts) in [(route, 100), (0.0, attempts)] {
                (0..32).for_each(|_| fleet_stats.on_served(Inflation { route, answer: 0.0 }, 3));
                (0..attempts).for_each(|_| fleet_stats.on_end(true, Ratio::default));
            }
            need(Ratio(0.9), &fleet_stats)
        };
        assert_eq!([need_after(0.8, 200), need_after(0.8, 2000)], [1.0, 0.0]);
        assert_eq!(need_after(0.3, 200), 0.0, "a short queue may be chance");
    }

    #[test]
    fn a_shortage_is_measured_against_how_often_the_instance_fails() {
        let mut fleet_stats = FleetStats::default();
        fleet_stats.failing = Ratio(0.1);
        assert_eq!(shortage(Ratio(0.35), &fleet_stats), 1.0);
        assert!(shortage(Ratio::ONE, &fleet_stats) < 0.5);
    }
}
