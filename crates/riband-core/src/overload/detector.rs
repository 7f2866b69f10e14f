//! Looks for proof that calls are queueing in the service.
//!
//! High latency is no proof: the work may just be slow. Nor are many calls in flight, which follow
//! from it. But where work is merely slow, the *quickest* calls take as long from one moment to the
//! next. Behind a growing queue even they take longer and longer, while the calls in flight pile up.

use crate::Instant;

/// A window lasts at least this part of the timeout, and until it has this many answers.
const WINDOW: f32 = 1.0 / 16.0;
const FEWEST_ANSWERS: u32 = 5;
/// A window is a step up if both its quickest answer and its calls in flight are this many times
/// the last step's.
const STEP: f32 = 1.15;
/// The quickest answer must also have risen by this part of the timeout, which jitter does not.
const LEAST_STEP: f32 = 1.0 / 32.0;
/// The climb is over if either falls to this part of the last step's,
const FALL: f32 = 0.67;
/// or if there is no step for this many timeouts.
const STALE: f32 = 4.0;
/// A lasting change of latency makes one step, or two if it falls within a window.
const STEPS: u32 = 3;
/// The windows that the usual calls in flight average over.
const USUAL_MEMORY: f32 = 8.0;
/// A queue that costs less than this part of the timeout is left where it is.
const HARMLESS: f32 = 1.0 / 8.0;
/// So is one that, growing as it has, would cost less than this part one timeout from now.
const THREAT: f32 = 0.6;

#[derive(Debug, Default)]
pub(super) struct Detector {
    window_began: Instant,
    answers: u32,
    quickest: f32,
    /// The last step, or the window before the climb.
    last: Window,
    first_step: Window,
    steps: u32,
    /// The mean calls in flight outside climbs.
    usual: Option<f32>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Window {
    ended: Instant,
    /// In seconds.
    quickest: f32,
    in_flight: f32,
}

impl Detector {
    /// Takes an answer that took `latency` seconds. `timeout` is in seconds too. On proof of
    /// queueing, returns how many calls used to be in flight.
    #[inline]
    pub(super) fn on_answer(
        &mut self,
        latency: f32,
        in_flight: u32,
        timeout: f32,
        now: Instant,
    ) -> Option<f32> {
        if self.answers == 0 || latency < self.quickest {
            self.quickest = latency;
        }
        self.answers = self.answers.saturating_add(1);
        if self.answers < FEWEST_ANSWERS || now.seconds_since(self.window_began) < WINDOW * timeout
        {
            return None;
        }
        (self.window_began, self.answers) = (now, 0);
        self.on_window(
            Window { ended: now, quickest: self.quickest, in_flight: in_flight as f32 },
            timeout,
        )
    }

    fn threatens(&self, timeout: f32) -> bool {
        let (first, last) = (self.first_step, self.last);
        let slope = (last.quickest - first.quickest) / last.ended.seconds_since(first.ended);
        last.quickest >= HARMLESS * timeout && last.quickest + slope * timeout >= THREAT * timeout
    }

    fn on_window(&mut self, window: Window, timeout: f32) -> Option<f32> {
        let last = self.last;
        let exceeds = |factor: f32| {
            window.quickest > last.quickest * factor && window.in_flight > last.in_flight * factor
        };
        let is_recent =
            self.usual.is_some() && window.ended.seconds_since(last.ended) < STALE * timeout;
        if is_recent && exceeds(STEP) && window.quickest > last.quickest + LEAST_STEP * timeout {
            if self.steps == 0 {
                self.first_step = window;
            }
            (self.last, self.steps) = (window, self.steps + 1);
            return self.usual.filter(|_| self.steps >= STEPS && self.threatens(timeout));
        }
        if !is_recent || !exceeds(FALL) || window.quickest < LEAST_STEP * timeout {
            // This window may be where a climb begins, so it only counts once another follows it.
            let usual = self.usual.get_or_insert(window.in_flight);
            if self.steps == 0 && last.in_flight > 0.0 {
                *usual += (last.in_flight - *usual) / USUAL_MEMORY;
            }
            (self.last, self.steps) = (window, 0);
        }
        None
    }
}
