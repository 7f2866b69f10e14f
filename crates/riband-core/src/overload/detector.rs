//! Looks for proof that calls are queueing in the service.
//!
//! High latency is no proof: the work may just be slow. Nor are many calls in flight, which follow
//! from it. But where work is merely slow, the *quickest* calls take as long from one moment to the
//! next. Behind a growing queue even they take longer and longer, while the calls in flight pile up.

use crate::Instant;
use crate::units::{Ratio, Seconds};

/// A window lasts at least this part of the callers' patience, so that several fit in before calls
/// expire, and until it has this many answers.
const WINDOW: Ratio = Ratio(1.0 / 16.0);
const FEWEST_ANSWERS: u32 = 5;
/// A window is a step up if both its quickest answer and its calls in flight are this many times
/// the last step's.
const STEP: Ratio = Ratio(1.15);
/// The quickest answer must also have risen by this part of the patience, which jitter does not.
const LEAST_STEP: Ratio = Ratio(1.0 / 32.0);
/// The climb is over if either falls to this part of the last step's,
const FALL: Ratio = Ratio(0.67);
/// or if there is no step for this many times the patience.
const STALE: Ratio = Ratio(4.0);
/// The steps that are proof. A lasting change of latency makes one, or two if it falls within a window.
const STEPS: u32 = 3;
/// The windows that the usual calls in flight and the usual latency average over. They follow a
/// rise in latency more slowly, or a slow climb would come to look usual.
const USUAL_MEMORY: f32 = 8.0;
const RISE_MEMORY: f32 = 64.0;
/// A queue that costs less than this part of the patience is left where it is.
const HARMLESS: Ratio = Ratio(1.0 / 8.0);
/// So is one that, growing as it has, would cost less than this part once the patience has passed.
const THREAT: Ratio = Ratio(0.8);

#[derive(Debug, Default)]
pub(super) struct Detector {
    window_began: Instant,
    answers: u32,
    quickest: Seconds,
    /// The sum of the window's latencies.
    total: Seconds,
    /// The last step, or the window before the climb.
    last: Option<Window>,
    first_step: Window,
    steps: u32,
    /// The means outside climbs.
    usual: Option<Usual>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Window {
    ended: Instant,
    quickest: Seconds,
    mean: Seconds,
    in_flight: f32,
}

#[derive(Debug, Clone, Copy)]
struct Usual {
    in_flight: f32,
    latency: Seconds,
    windows: f32,
}

impl Detector {
    /// The mean latency outside climbs.
    #[inline]
    pub(super) fn usual_latency(&self) -> Option<Seconds> {
        self.usual.map(|usual| usual.latency)
    }

    /// The mean calls in flight outside climbs.
    pub(super) fn usual_load(&self) -> f32 {
        self.usual.map_or(0.0, |usual| usual.in_flight)
    }

    /// Whether far more calls are in flight than usual.
    pub(super) fn has_piled_up(&self, in_flight: u32) -> bool {
        in_flight as f32 > 2.0 * self.usual_load() + FEWEST_ANSWERS as f32
    }

    /// Forgets the climb.
    pub(super) fn restart(&mut self) {
        *self = Self { usual: self.usual, ..Self::default() };
    }

    /// Lets the next calm window replace what is usual, since the service seems to have changed.
    /// Until then the old figures hold, in case it is overloaded after all.
    pub(super) fn relearn_usual(&mut self) {
        self.usual.iter_mut().for_each(|usual| usual.windows = 0.0);
    }

    /// Takes an answer, and returns whether there is now proof of queueing.
    #[inline]
    pub(super) fn on_answer(
        &mut self,
        latency: Seconds,
        in_flight: u32,
        patience: Seconds,
        now: Instant,
    ) -> bool {
        if self.answers == 0 {
            (self.quickest, self.total) = (latency, Seconds::ZERO);
        }
        self.quickest = self.quickest.min(latency);
        // The end of one long stream must not pass for the service's latency.
        self.total = self.total + latency.min(patience);
        self.answers = self.answers.saturating_add(1);
        if self.answers < FEWEST_ANSWERS || now.since(self.window_began) < patience * WINDOW {
            return false;
        }
        let (quickest, mean) = (self.quickest, self.total / Ratio(self.answers as f32));
        (self.window_began, self.answers) = (now, 0);
        self.on_window(Window { ended: now, quickest, mean, in_flight: in_flight as f32 }, patience)
    }

    fn on_window(&mut self, window: Window, patience: Seconds) -> bool {
        let usual = self.usual.get_or_insert(Usual {
            in_flight: window.in_flight,
            latency: window.mean,
            windows: 1.0,
        });
        let Some(last) = self.last else {
            self.last = Some(window);
            return false;
        };
        let exceeds = |factor: Ratio| {
            window.quickest > last.quickest * factor && window.in_flight > last.in_flight * factor.0
        };
        let is_recent = window.ended.since(last.ended) < patience * STALE;
        if is_recent && exceeds(STEP) && window.quickest > last.quickest + patience * LEAST_STEP {
            if self.steps == 0 {
                self.first_step = window;
            }
            (self.last, self.steps) = (Some(window), self.steps + 1);
            return self.steps >= STEPS && threatens(self.first_step, window, patience);
        }
        if !is_recent || !exceeds(FALL) || window.quickest < patience * LEAST_STEP {
            // This window may be where a climb begins, so it only counts once another follows it.
            if self.steps == 0 {
                usual.take_in(last);
            }
            (self.last, self.steps) = (Some(window), 0);
        }
        false
    }
}

impl Usual {
    fn take_in(&mut self, window: Window) {
        self.windows += 1.0;
        let memory = if window.mean > self.latency { RISE_MEMORY } else { USUAL_MEMORY };
        let memory = self.windows.min(memory);
        self.in_flight += (window.in_flight - self.in_flight) / memory;
        self.latency.average_in(window.mean, memory);
    }
}

/// Whether a climb from `first` to `last` is on course to make calls expire.
fn threatens(first: Window, last: Window, patience: Seconds) -> bool {
    let slope = (last.quickest - first.quickest) / last.ended.since(first.ended);
    last.quickest >= patience * HARMLESS && last.quickest + patience * slope >= patience * THREAT
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::at;

    /// Whether there is proof within 2 s, if each millisecond has an answer of this many.
    fn finds_queueing(latency: impl Fn(u64) -> u64) -> bool {
        let mut detector = Detector::default();
        (0..2000).any(|now| {
            let millis = latency(now);
            detector.on_answer(Seconds(millis as f32 / 1e3), millis as u32, Seconds(1.0), at(now))
        })
    }

    #[test]
    fn a_steep_climb_is_proof_but_a_step_or_a_climb_that_threatens_nobody_is_not() {
        assert!(finds_queueing(|now| 10 + now.saturating_sub(1000) * 3 / 4));
        assert!(!finds_queueing(|now| if now < 1000 { 10 } else { 700 }));
        assert!(!finds_queueing(|now| 10 + now.saturating_sub(1000) / 5));
    }
}
