//! Whether one instance has work outstanding and has said nothing for too long.
//!
//! This shows a hang or a pause long before any timeout, and before any slow answer arrives.

use super::latency::Limits;
use crate::Instant;
use crate::units::{Ratio, Seconds};

/// Watches the oldest and the newest attempt that no later one has overtaken.
#[derive(Debug, Clone, Default)]
pub(super) struct StallDetector {
    oldest: Option<Watch>,
    newest: Option<Watch>,
}

#[derive(Debug, Clone, Copy)]
struct Watch {
    began: Instant,
    /// When it began or the instance last answered, whichever is later.
    since: Instant,
    typical: Seconds,
    /// Its route's typical latency and a rare one in nanoseconds, which are quick to add to a moment.
    typical_nanos: u64,
    rare_nanos: u64,
}

impl StallDetector {
    #[inline]
    pub(super) fn on_send(&mut self, Limits { typical, rare, .. }: Limits, now: Instant) {
        let place = if self.oldest.is_none() { &mut self.oldest } else { &mut self.newest };
        let (typical_nanos, rare_nanos) = (typical.as_nanos(), rare.as_nanos());
        *place = Some(Watch { began: now, since: now, typical, typical_nanos, rare_nanos });
    }

    /// Takes a good answer to the attempt that `began` then. Any older attempt is merely a straggler.
    #[inline]
    pub(super) fn on_answer(&mut self, began: Instant, now: Instant) {
        self.remove(|watch| watch.began <= began);
        self.oldest.iter_mut().chain(&mut self.newest).for_each(|watch| watch.since = now);
    }

    /// Forgets the attempt that `began` then, from which no good answer is to be expected.
    pub(super) fn forget(&mut self, began: Instant) {
        self.remove(|watch| watch.began == began);
    }

    /// When the oldest attempt will have waited longer than is typical.
    #[inline]
    pub(super) fn lags_at(&self) -> Instant {
        self.oldest.map_or(Instant::NEVER, |watch| watch.since.add_nanos(watch.typical_nanos))
    }

    /// When an attempt will have waited rarely long.
    #[inline]
    pub(super) fn overdue_at(&self) -> Instant {
        let rare = |watch: Watch| watch.since.add_nanos(watch.rare_nanos);
        self.oldest.map_or(Instant::NEVER, rare).min(self.newest.map_or(Instant::NEVER, rare))
    }

    /// How many times slower than usual the instance has at least been by `clock`, if it is overdue.
    pub(super) fn ratio(&self, clock: Instant) -> Ratio {
        if clock < self.overdue_at() {
            return Ratio::ONE;
        }
        let watches = self.oldest.iter().chain(&self.newest);
        watches.map(|watch| clock.since(watch.since) / watch.typical).fold(Ratio::ONE, Ratio::max)
    }

    /// Since when the instance has been silent, if it is overdue.
    pub(super) fn since(&self, now: Instant) -> Option<Instant> {
        self.oldest.map(|watch| watch.since).filter(|_| now >= self.overdue_at())
    }

    #[inline]
    fn remove(&mut self, is_over: impl Fn(&mut Watch) -> bool) {
        self.oldest.take_if(&is_over);
        self.newest.take_if(&is_over);
        if self.oldest.is_none() {
            self.oldest = self.newest.take();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::at;

    const LIMITS: Limits = Limits {
        typical: Seconds(0.01),
        prompt: Seconds(0.015),
        odd: Seconds(0.02),
        rare: Seconds(0.04),
    };

    #[test]
    fn an_instance_lags_after_the_typical_time_and_is_overdue_after_a_rare_one() {
        let mut stall = StallDetector::default();
        stall.on_send(LIMITS, at(0));
        assert!(stall.lags_at() < at(11));
        assert!(stall.ratio(at(39)) == Ratio::ONE && stall.ratio(at(41)) > Ratio(4.0));
    }

    #[test]
    fn an_answer_to_a_later_attempt_excuses_the_earlier_ones() {
        let mut stall = StallDetector::default();
        stall.on_send(LIMITS, at(0));
        stall.on_send(LIMITS, at(5));
        stall.on_answer(at(5), at(15));
        assert_eq!(stall.overdue_at(), Instant::NEVER);
    }
}
