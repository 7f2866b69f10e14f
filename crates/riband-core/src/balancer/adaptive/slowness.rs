//! Whether one instance's answers show that it is slower than the rest.
//!
//! Each slow answer has a *surprise*: −ln of the share of its route's calls that are as slow. The
//! evidence is a cumulative sum (CUSUM) of these. Enough of it *marks* the instance, which is then
//! avoided for a *hold*. The first call after a hold is a *probe*, and a slow one lengthens the hold.

use super::fleet_stats::FleetStats;
use super::routes::Routes;
use crate::Instant;
use crate::ticket::{Retryability, RouteId};
use crate::units::{Ratio, Seconds};

/// A healthy instance's samples have a mean surprise of 1. Taking off 2 ln 2 is the best test
/// against an instance whose mean is 2, so the sum of a healthy one keeps falling back to zero.
pub(super) const DRIFT: f32 = 1.39;
/// The evidence that marks an instance. One sample reaches it if only 1 in 200 is as slow.
const THRESHOLD: f32 = 3.9;
/// The surprise of a sample that only 1 in 3,000 is as slow as.
const CERTAIN: f32 = 8.0;
/// A busy machine can hold up any process for about this long. A sample that is late by much less
/// adds little to the evidence however rare it is, so only a run of them marks an instance.
const SCHEDULING_DELAY: Seconds = Seconds(0.012);
/// What such a sample adds. The scheduler can hold up the same instance several times in a row, so
/// the run must be over a dozen long.
const BRIEF_EVIDENCE: f32 = 0.25;
/// An instance that is less than twice as slow is left to the in-flight counts.
pub(super) const LEAST_RATIO: Ratio = Ratio(2.0);
/// The most that slowness multiplies a cost by, so that a crowded fleet still uses every instance.
const GREATEST_FACTOR: Ratio = Ratio(1024.0);

/// The first hold, in slow latencies: a pause that has ended costs the instance little.
const FIRST_HOLD: Ratio = Ratio(4.0);
/// The first hold also spans at least this many calls, or a quiet client would forget too soon.
const FIRST_HOLD_CALLS: Ratio = Ratio(16.0);
/// Each slow probe multiplies the hold by this, as each costs a caller a slow call.
const HOLD_GROWTH: f32 = 8.0;
/// The longest hold: this time, or that many calls if they take longer. It is at least the first.
const LONGEST_HOLD: Seconds = Seconds(10.0);
const LONGEST_HOLD_CALLS: Ratio = Ratio(128.0);
/// If the scheduler could explain the lateness, that time is only this many times the lateness. A
/// probe then costs its caller little, and a few unlucky ones must not idle a healthy instance.
const BRIEF_HOLD: Ratio = Ratio(32.0);
/// A call that must not fail waits this many holds more, so that a read probes first.
const WRITE_HOLDS: Ratio = Ratio(3.0);
/// The unremarkable answers that wipe out one slow probe.
const ANSWERS_PER_STRIKE: f32 = 8.0;
/// With this many, even the quickest service has reached the longest hold.
const MOST_STRIKES: f32 = 6.0;

#[derive(Debug, Clone, Default)]
pub(super) struct Slowness {
    evidence: f32,
    /// How many doublings slower than typical the samples behind the evidence were.
    doublings: f32,
    /// The times it was marked, less what it has made up for since.
    strikes: f32,
    mark: Option<Mark>,
}

#[derive(Debug, Clone, Copy)]
struct Mark {
    /// The route of the last slow sample, and what the instance takes for it.
    route: RouteId,
    latency: Seconds,
    since: Instant,
    /// The time between probes, and when the next may be sent.
    hold: Seconds,
    until: Instant,
    /// When the probe that is to settle the matter was sent.
    probed: Option<Instant>,
}

/// An attempt that took longer than its route's typical one.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sample {
    pub(super) route: RouteId,
    pub(super) began: Instant,
    pub(super) ended: Instant,
    /// The route's typical latency.
    pub(super) typical: Seconds,
    /// log₂ of how many times longer than that it took.
    pub(super) doublings: f32,
    pub(super) surprise: f32,
    /// Whether another call was answered promptly meanwhile, so the client itself was running.
    pub(super) has_witness: bool,
}

impl Slowness {
    pub(super) fn is_marked(&self) -> bool {
        self.mark.is_some()
    }

    /// The time that the instance takes, if it is marked.
    pub(super) fn marked_latency(&self) -> Option<Seconds> {
        self.mark.map(|mark| mark.latency)
    }

    /// How many times slower than the fleet the instance is taken to be for this call. It shrinks
    /// as the fleet slows down, so an instance that is needed is used.
    pub(super) fn ratio(
        &self,
        retryability: Retryability,
        routes: &Routes,
        fleet_stats: &FleetStats,
        now: Instant,
    ) -> Ratio {
        let Some(mark) = &self.mark else { return Ratio::ONE };
        let reads_will_probe =
            retryability == Retryability::NotRetryable && fleet_stats.last_retryable >= mark.since;
        let extra = if reads_will_probe { mark.hold * WRITE_HOLDS } else { Seconds::ZERO };
        if now >= mark.until + extra {
            return Ratio::ONE;
        }
        (mark.latency / routes[mark.route].latency.typical()).max(Ratio::ONE)
    }

    /// An attempt that is sent once the hold is over is the probe; the next hold starts with it.
    pub(super) fn on_send(&mut self, now: Instant) {
        if let Some(mark) = self.mark.as_mut().filter(|mark| now >= mark.until) {
            (mark.until, mark.probed) = (now + mark.hold, Some(now));
        }
    }

    /// Takes an answer that was no slower than usual.
    #[inline]
    pub(super) fn on_usual(&mut self) {
        // A mark never stands without evidence.
        if self.evidence + self.strikes > 0.0 {
            self.evidence = (self.evidence / 2.0 - DRIFT / 2.0).max(0.0);
            self.strikes = (self.strikes - 1.0 / ANSWERS_PER_STRIKE).max(0.0);
            self.mark = None;
        }
    }

    /// Takes an attempt that ended too soon to show anything. If it was the probe, another is due.
    pub(super) fn on_inconclusive(&mut self, began: Instant, now: Instant) {
        if let Some(mark) = self.mark.as_mut().filter(|mark| mark.probed == Some(began)) {
            mark.until = now;
        }
    }

    pub(super) fn on_slower(&mut self, sample: &Sample, fleet_stats: &FleetStats) {
        let weight = if self.evidence > 0.0 { 0.5 } else { 1.0 };
        self.doublings += weight * (sample.doublings - self.doublings);
        let surprise = sample.surprise.min(sample.most_surprise());
        // Capped, so that however long it was slow, a few good answers clear it.
        self.evidence = (self.evidence + surprise - DRIFT).clamp(0.0, 2.0 * THRESHOLD);
        if self.evidence < THRESHOLD || sample.doublings.min(self.doublings) < LEAST_RATIO.log2() {
            self.mark = None;
            return;
        }

        // Attempts that were in flight together count only once.
        let is_probe = |mark: &Mark| mark.probed.is_some_and(|sent| sample.began >= sent);
        let earlier = self.mark.filter(|mark| !is_probe(mark));
        if earlier.is_none() {
            // Where slow calls are common, as with cache misses, a slow probe confirms little.
            let rarity = ((surprise - DRIFT) / (THRESHOLD - DRIFT)).clamp(0.0, 1.0);
            let strike = if self.mark.is_some() { rarity } else { 1.0 };
            self.strikes = (self.strikes + strike).min(MOST_STRIKES);
        }
        let lateness = sample.lateness_at(self.doublings);
        let latency = sample.typical + lateness;
        let first = (latency * FIRST_HOLD).max(fleet_stats.gap * FIRST_HOLD_CALLS);
        // A sample that leaves no doubt needs no probe to confirm it.
        let growths =
            (self.strikes - 1.0).max(f32::from(surprise >= CERTAIN && sample.has_witness));
        let longest =
            if lateness < SCHEDULING_DELAY { lateness * BRIEF_HOLD } else { LONGEST_HOLD };
        let longest = longest.max(fleet_stats.gap * LONGEST_HOLD_CALLS).max(first);
        let hold = (first * Ratio(HOLD_GROWTH.powf(growths))).min(longest);
        let (since, probed) = (sample.ended, earlier.and_then(|mark| mark.probed));
        // Late answers that come together look like the end of a pause, so the first probe is at once.
        let has_resumed = earlier.is_some_and(|mark| since.since(mark.since) < sample.typical)
            && probed.is_none()
            && self.strikes <= 1.0;
        let until = if has_resumed { since } else { since + hold };
        self.mark = Some(Mark { route: sample.route, latency, since, hold, until, probed });
    }
}

impl Sample {
    /// How much later than is typical a call on its route ends that is this many `doublings` slow.
    fn lateness_at(&self, doublings: f32) -> Seconds {
        self.typical * (Ratio::from_log2(doublings) - Ratio::ONE)
    }

    /// The most that it can surprise, given that the scheduler may have held it up.
    fn most_surprise(&self) -> f32 {
        DRIFT + BRIEF_EVIDENCE + (self.lateness_at(self.doublings) / SCHEDULING_DELAY).0.powi(2)
    }
}

/// What being `ratio` times slower multiplies a cost by. It is squared because instances have
/// several workers, so one more call in flight on a healthy one costs less than its count suggests.
pub(super) fn factor(ratio: Ratio) -> Ratio {
    (ratio * ratio).min(GREATEST_FACTOR)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::at;

    /// A rare answer that was 16 times slower than `typical`, to an attempt that `began` then.
    fn sample(typical: Seconds, began: Instant) -> Sample {
        let (route, ended) = (RouteId::OVERFLOW, began + typical * Ratio(16.0));
        Sample { route, began, ended, typical, doublings: 4.0, surprise: 6.0, has_witness: true }
    }

    fn slow(slowness: &mut Slowness, typical: Seconds, began: Instant) {
        slowness.on_send(began);
        slowness.on_slower(&sample(typical, began), &FleetStats::default());
    }

    #[test]
    fn one_rare_answer_marks_an_instance_unless_the_scheduler_could_explain_it() {
        for (typical, needed) in [(Seconds(0.01), 1), (Seconds(0.0002), 13)] {
            let mut slowness = Slowness::default();
            let marks = |call: &u64| {
                slow(&mut slowness, typical, at(call * 1000));
                slowness.is_marked()
            };
            assert_eq!((1..20).find(marks), Some(needed));
            slowness.on_usual();
            assert!(!slowness.is_marked());
        }
    }

    #[test]
    fn each_slow_probe_lengthens_the_hold_up_to_a_bound() {
        let (mut slowness, mut now) = (Slowness::default(), at(0));
        for expected in [0.64, 5.12, 10.0, 10.0] {
            slow(&mut slowness, Seconds(0.01), now);
            let mark = slowness.mark.unwrap();
            assert!((mark.hold.0 - expected).abs() < 0.01, "{:?}", mark.hold);
            now = mark.until;
        }
    }

    #[test]
    fn lateness_that_the_scheduler_could_explain_never_earns_a_long_hold() {
        let (mut slowness, mut now) = (Slowness::default(), at(0));
        for _ in 0..20 {
            slow(&mut slowness, Seconds(0.0002), now);
            now = slowness.mark.map_or(now + Seconds(0.01), |mark| mark.until);
        }
        assert!(slowness.mark.unwrap().hold < Seconds(0.1));
    }

    #[test]
    fn probes_that_are_only_as_slow_as_many_calls_do_not_lengthen_the_hold() {
        let (mut slowness, typical) = (Slowness::default(), Seconds(0.01));
        slow(&mut slowness, typical, at(0));
        slow(&mut slowness, typical, at(100));
        for _ in 0..3 {
            let began = slowness.mark.unwrap().until;
            slowness.on_send(began);
            let common = Sample { surprise: 1.2, ..sample(typical, began) };
            slowness.on_slower(&common, &FleetStats::default());
            assert!(slowness.mark.unwrap().hold < Seconds(0.65));
        }
    }

    #[test]
    fn late_answers_that_come_together_are_the_end_of_a_pause() {
        let mut slowness = Slowness::default();
        slow(&mut slowness, Seconds(0.01), at(0));
        slow(&mut slowness, Seconds(0.01), at(1));
        assert!(slowness.mark.unwrap().until < at(200));
    }

    #[test]
    fn a_probe_that_shows_nothing_is_repeated_at_once() {
        let mut slowness = Slowness::default();
        slow(&mut slowness, Seconds(0.01), at(0));
        slowness.on_send(at(1000));
        slowness.on_inconclusive(at(1000), at(1001));
        assert_eq!(slowness.mark.unwrap().until, at(1001));
    }
}
