//! The recent calls that a breaker judges by.

use std::collections::VecDeque;

use crate::Instant;
use crate::settings::BreakerWindow;

/// A window in time slides in this many steps, as Hystrix's does.
const BUCKETS: u64 = 20;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) calls: u32,
    pub(super) failed: u32,
    pub(super) slow: u32,
}

impl Tally {
    pub(super) fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.failed += other.failed;
        self.slow += other.slow;
    }

    fn remove(&mut self, other: Self) {
        self.calls -= other.calls;
        self.failed -= other.failed;
        self.slow -= other.slow;
    }
}

/// Numbered buckets and their sum. A bucket is one call, or one step of time.
#[derive(Debug, Default)]
pub(super) struct Window {
    buckets: VecDeque<(u64, Tally)>,
    sum: Tally,
}

impl Window {
    /// Adds one call and returns the sum of what is then in the window.
    pub(super) fn record(&mut self, shape: BreakerWindow, call: Tally, now: Instant) -> Tally {
        let newest = self.buckets.back().map_or(0, |&(number, _)| number);
        let (number, span) = match shape {
            BreakerWindow::Calls(calls) => (newest + 1, u64::from(calls)),
            BreakerWindow::Time(time) => {
                let step = ((Instant::ZERO + time).as_nanos() / BUCKETS).max(1);
                (newest.max(now.as_nanos() / step), BUCKETS)
            }
        };
        while let Some((_, expired)) = self.buckets.pop_front_if(|(old, _)| *old + span <= number) {
            self.sum.remove(expired);
        }
        match self.buckets.back_mut() {
            Some((newest, bucket)) if *newest == number => bucket.add(call),
            _ => self.buckets.push_back((number, call)),
        }
        self.sum.add(call);
        self.sum
    }
}
