//! Counts attempts by the group of their instance, when a service's traffic is split.

use std::sync::Arc;

use arc_swap::ArcSwap;
use metrics::{Counter, Histogram};
use riband_core::policy::SplitPolicy;
use riband_core::{Attempt, Party, Verdict};

use super::labeller::Labeller;
use super::names;

/// Reloads can keep adding group names, so only this many of the latest are cached.
const MAX_GROUPS: usize = 2 * SplitPolicy::MAX_GROUPS;

pub(super) struct GroupSeries {
    labeller: Labeller,
    /// The latest first.
    known: ArcSwap<Vec<Series>>,
}

#[derive(Clone)]
struct Series {
    group: Arc<str>,
    attempts: Counter,
    failures: Counter,
    wrong_answers: Counter,
    duration: Histogram,
}

impl GroupSeries {
    pub(super) fn new(labeller: Labeller) -> Self {
        Self { labeller, known: ArcSwap::default() }
    }

    pub(super) fn count(&self, group: &Arc<str>, attempt: &Attempt) {
        match self.known.load().iter().find(|series| series.group == *group) {
            Some(series) => series.count(attempt),
            None => self.register(group).count(attempt),
        }
    }

    #[cold]
    fn register(&self, group: &Arc<str>) -> Series {
        let labeller = self.labeller.with("group", group);
        let series = Series {
            group: group.clone(),
            attempts: labeller.counter(names::GROUP_ATTEMPTS),
            failures: labeller.counter(names::GROUP_FAILURES),
            wrong_answers: labeller.counter(names::GROUP_WRONG_ANSWERS),
            duration: labeller.histogram(names::GROUP_DURATION),
        };
        self.known.rcu(|old| {
            std::iter::once(&series).chain(old.iter()).take(MAX_GROUPS).cloned().collect::<Vec<_>>()
        });
        series
    }
}

impl Series {
    fn count(&self, attempt: &Attempt) {
        self.attempts.increment(1);
        self.failures.increment((attempt.blame() == Some(Party::Instance)).into());
        self.wrong_answers.increment((attempt.verdict() == Verdict::WrongAnswer).into());
        self.duration.record(attempt.duration());
    }
}
