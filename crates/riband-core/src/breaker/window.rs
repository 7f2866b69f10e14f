//! The recent calls that a breaker judges by.

use std::collections::VecDeque;

use crate::policy::BreakerPolicy;
use crate::settings::BreakerWindow;
use crate::{Instant, time};

/// A window in time slides in this many steps, as Hystrix's does.
const BUCKETS: u64 = 20;
/// A window of more calls than this slides by several calls at a time, which bounds its memory.
const MAX_BUCKETS: u64 = 1000;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct CallCounts {
    pub(super) calls: u32,
    pub(super) failed: u32,
    pub(super) slow: u32,
}

impl CallCounts {
    pub(super) fn of(failed: bool, slow: bool) -> Self {
        Self { calls: 1, failed: failed.into(), slow: slow.into() }
    }

    /// The calls that failed or those that were slow, whichever are more.
    pub(super) fn bad(self) -> u32 {
        self.failed.max(self.slow)
    }

    /// Whether too many of the calls failed, or too many were slow.
    pub(super) fn trips(self, policy: &BreakerPolicy) -> bool {
        let reaches = |count: u32, percent: f64| {
            count > 0 && f64::from(count) * 100.0 >= percent * f64::from(self.calls)
        };
        reaches(self.failed, policy.error_percent) || reaches(self.slow, policy.slow_percent)
    }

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

/// Numbered buckets and their sum. A bucket is one step of calls or of time.
#[derive(Debug, Default)]
pub(super) struct Window {
    buckets: VecDeque<(u64, CallCounts)>,
    sum: CallCounts,
    /// In a window in time, when the newest bucket ends.
    newest_ends: Instant,
}

impl Window {
    pub(super) fn sum(&self) -> CallCounts {
        self.sum
    }

    /// Adds one call and returns the sum of what is then in the window.
    #[inline]
    pub(super) fn record(
        &mut self,
        shape: BreakerWindow,
        call: CallCounts,
        now: Instant,
    ) -> CallCounts {
        if now >= self.newest_ends {
            self.slide(shape, now);
        }
        if let Some((_, newest)) = self.buckets.back_mut() {
            newest.add(call);
        }
        self.sum.add(call);
        self.sum
    }

    /// Drops the buckets that have left the window, and adds the one for the next call if it is new.
    fn slide(&mut self, shape: BreakerWindow, now: Instant) {
        let newest = self.buckets.back().map_or(0, |&(number, _)| number);
        let (number, span) = match shape {
            BreakerWindow::Calls(calls) => {
                let step = u64::from(calls).div_ceil(MAX_BUCKETS);
                let is_full =
                    self.buckets.back().is_none_or(|(_, last)| u64::from(last.calls) >= step);
                // One more bucket for the one that is filling, so that the window is never short.
                (newest + u64::from(is_full), u64::from(calls).div_ceil(step) + u64::from(step > 1))
            }
            BreakerWindow::Time(length) => {
                let step = (time::nanos(length) / BUCKETS).max(1);
                let number = newest.max(now.as_nanos() / step);
                self.newest_ends = Instant::from_nanos(number * step).add_nanos(step);
                (number, BUCKETS)
            }
        };
        while self.buckets.front().is_some_and(|(old, _)| *old + span <= number)
            && let Some((_, expired)) = self.buckets.pop_front()
        {
            self.sum.remove(expired);
        }
        if self.buckets.back().is_none_or(|&(newest, _)| newest != number) {
            self.buckets.push_back((number, CallCounts::default()));
        }
    }
}
