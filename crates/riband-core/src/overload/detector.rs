//! Looks for proof that calls are queueing in the service.
//!
//! High latency is no proof: the work may just be slow. Nor are many calls in flight, which follow
//! from it. But where work is merely slow, the *quickest* calls take as long from one moment to the
//! next. Behind a growing queue even they take longer and longer, while the calls in flight pile up.

use crate::Instant;

/// A window lasts at least this part of the timeout, and until it has this many answers.
const WINDOW: f32 = 1.0 / 16.0;
const FEWEST_ANSWERS: u32 = 8;
/// A window is a step up if both its quickest answer and its calls in flight are this many times
/// the last step's.
const STEP: f32 = 1.15;
/// The climb is over if either falls to this part of the last step's,
const FALL: f32 = 0.67;
/// or if there is no step for this many timeouts.
const STALE: f32 = 4.0;
/// A lasting change of latency makes one step, or two if it falls within a window.
const STEPS: usize = 3;
/// A queue that costs less than this part of the timeout is left where it is.
const HARMLESS: f32 = 1.0 / 8.0;

#[derive(Debug, Default)]
pub(super) struct Detector {
    window_began: Instant,
    answers: u32,
    quickest: f32,
    /// The window before the climb.
    foot: Window,
    /// The latest steps, newest first, and how many there have been.
    steps: [Window; STEPS],
    climbed: usize,
}

#[derive(Debug, Clone, Copy, Default)]
struct Window {
    ended: Instant,
    /// In seconds.
    quickest: f32,
    in_flight: f32,
}

/// What was in flight on the way to an overload.
#[derive(Debug, Clone, Copy)]
pub(super) struct Proof {
    /// Before the climb.
    pub(super) usual: f32,
    /// Early in it, when the service was already full.
    pub(super) full: f32,
}

impl Detector {
    /// Takes an answer that took `latency` seconds. `timeout` is in seconds too.
    #[inline]
    pub(super) fn on_answer(
        &mut self,
        latency: f32,
        in_flight: u32,
        timeout: f32,
        now: Instant,
    ) -> Option<Proof> {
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

    fn on_window(&mut self, window: Window, timeout: f32) -> Option<Proof> {
        let last = if self.climbed == 0 { self.foot } else { self.steps[0] };
        let exceeds = |factor: f32| {
            window.quickest > last.quickest * factor && window.in_flight > last.in_flight * factor
        };
        let is_recent = window.ended.seconds_since(last.ended) < STALE * timeout;
        if exceeds(STEP) && is_recent && last.quickest > 0.0 {
            self.steps.rotate_right(1);
            self.steps[0] = window;
            self.climbed += 1;
            let proof = Proof { usual: self.foot.in_flight, full: self.steps[STEPS - 1].in_flight };
            return (self.climbed >= STEPS && window.quickest >= HARMLESS * timeout)
                .then_some(proof);
        }
        if !exceeds(FALL) || !is_recent || window.quickest < WINDOW * timeout / 2.0 {
            (self.foot, self.climbed) = (window, 0);
        }
        None
    }
}
