//! How one instance has done lately, and how it did when it was last called.

use std::time::SystemTime;

use riband::{AttemptCounts, InstanceStatus};

use super::samples::{RingBuffer, WINDOW};

#[derive(Default)]
pub(super) struct InstanceHistory {
    /// The attempts that ended in each tick.
    ticks: RingBuffer<Counts, WINDOW>,
    /// The instance's counts at the previous tick.
    before: AttemptCounts,
    /// The balancer's latest estimates of the slowdown. Several are kept, because a single slow
    /// call raises the estimate and is not worth showing.
    slowdowns: RingBuffer<f32, 5>,
    last_known: Option<LastKnown>,
}

/// The [`AttemptCounts`] of a stretch of time.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) attempts: u64,
    pub(super) failures: u64,
    pub(super) route_failures: u64,
    pub(super) cancelled: u64,
}

/// The window that ended with an instance's latest attempt. Only another attempt changes it, so an
/// instance does not come to look healthy just because nothing has called it.
#[derive(Clone, Copy)]
pub(super) struct LastKnown {
    pub(super) time: SystemTime,
    pub(super) counts: Counts,
    /// By how much its share of 4xx responses exceeds that of the other instances.
    pub(super) wrong_answers: f32,
    slowdown: f32,
}

impl InstanceHistory {
    pub(super) fn sample(&mut self, status: &InstanceStatus, time: SystemTime) {
        let (now, mut before) = (status.counts, std::mem::replace(&mut self.before, status.counts));
        // The counts start again if the instance left the list and came back within this tick.
        if now.attempts < before.attempts || now.failures < before.failures {
            before = AttemptCounts::default();
        }
        self.ticks.push(Counts {
            attempts: now.attempts - before.attempts,
            failures: now.failures - before.failures,
            route_failures: now.route_failures.saturating_sub(before.route_failures),
            cancelled: now.cancelled.saturating_sub(before.cancelled),
        });
        self.slowdowns.push(status.slowdown());
        if now.attempts > before.attempts {
            let (counts, wrong_answers) = (self.window(), status.wrong_answers());
            self.last_known = Some(LastKnown { time, counts, wrong_answers, slowdown: 1.0 });
        }
        let (slowdown, is_quiet) = (self.lasting_slowdown(), self.attempts() == 0);
        if let Some(known) = self.last_known.as_mut().filter(|_| !is_quiet) {
            known.slowdown = slowdown;
        }
    }

    /// The attempts in the window.
    pub(super) fn attempts(&self) -> u64 {
        self.window().attempts
    }

    /// Those of them that the instance failed.
    pub(super) fn failures(&self) -> u64 {
        self.window().failures
    }

    fn window(&self) -> Counts {
        self.ticks.iter().fold(Counts::default(), |sum, tick| Counts {
            attempts: sum.attempts + tick.attempts,
            failures: sum.failures + tick.failures,
            route_failures: sum.route_failures + tick.route_failures,
            cancelled: sum.cancelled + tick.cancelled,
        })
    }

    pub(super) fn last_known(&self) -> Option<LastKnown> {
        self.last_known
    }

    /// How many times slower than the others it is, or was when it was last called.
    pub(super) fn slowdown(&self) -> f32 {
        self.lasting_slowdown().max(self.last_known.map_or(1.0, |known| known.slowdown))
    }

    /// The slowdown that at least three of the last samples show.
    fn lasting_slowdown(&self) -> f32 {
        let mut samples: Vec<_> = self.slowdowns.iter().copied().collect();
        samples.sort_by(|a, b| b.total_cmp(a));
        samples.get(2).copied().unwrap_or(1.0)
    }
}
