//! How one instance has done lately, and how it did when it was last called.

use std::time::SystemTime;

use riband::{AttemptCounts, InstanceStatus};

use super::samples::{RingBuffer, WINDOW};

#[derive(Default)]
pub(super) struct InstanceHistory {
    /// Each tick's attempts, and how many of them failed.
    ticks: RingBuffer<(u64, u64), WINDOW>,
    /// The instance's counts at the previous tick.
    before: AttemptCounts,
    /// The balancer's latest estimates of the slowdown. Several are kept, because a single slow
    /// call raises the estimate and is not worth showing.
    slowdowns: RingBuffer<f32, 5>,
    last_known: Option<LastKnown>,
}

/// The window that ended with an instance's latest attempt. Only another attempt changes it, so an
/// instance does not come to look healthy just because nothing has called it.
#[derive(Clone, Copy)]
pub(super) struct LastKnown {
    pub(super) time: SystemTime,
    pub(super) attempts: u64,
    pub(super) failures: u64,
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
        self.ticks.push((now.attempts - before.attempts, now.failures - before.failures));
        self.slowdowns.push(status.slowdown());
        if now.attempts > before.attempts {
            let (attempts, failures) = (self.attempts(), self.failures());
            let wrong_answers = status.wrong_answers();
            self.last_known =
                Some(LastKnown { time, attempts, failures, wrong_answers, slowdown: 1.0 });
        }
        let (slowdown, is_quiet) = (self.lasting_slowdown(), self.attempts() == 0);
        if let Some(known) = self.last_known.as_mut().filter(|_| !is_quiet) {
            known.slowdown = slowdown;
        }
    }

    /// The attempts in the window.
    pub(super) fn attempts(&self) -> u64 {
        self.ticks.iter().map(|(attempts, _)| attempts).sum()
    }

    /// Those of them that the instance failed.
    pub(super) fn failures(&self) -> u64 {
        self.ticks.iter().map(|(_, failures)| failures).sum()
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
