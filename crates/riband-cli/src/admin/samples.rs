//! Building blocks for the history: its tick, a ring buffer, and the change in a metric between
//! ticks.

use std::collections::{BTreeMap, VecDeque, vec_deque};
use std::time::Duration;

use super::histogram::BucketCounts;
use super::recorder::{Labels, Recorder};

pub(super) const TICK: Duration = Duration::from_secs(1);
/// The ticks that rates, shares and percentiles cover.
pub(super) const WINDOW: usize = 10;

/// The last `N` items, oldest first.
pub(super) struct RingBuffer<T, const N: usize>(VecDeque<T>);

impl<T, const N: usize> Default for RingBuffer<T, N> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T, const N: usize> RingBuffer<T, N> {
    pub(super) fn iter(&self) -> vec_deque::Iter<'_, T> {
        self.0.iter()
    }

    /// The latest `count` items, oldest first.
    pub(super) fn last(&self, count: usize) -> vec_deque::Iter<'_, T> {
        self.0.range(self.0.len().saturating_sub(count)..)
    }

    pub(super) fn latest_mut(&mut self) -> Option<&mut T> {
        self.0.back_mut()
    }

    pub(super) fn push(&mut self, item: T) {
        if self.0.len() == N {
            self.0.pop_front();
        }
        self.0.push_back(item);
    }
}

/// Tells how much each series of a metric has risen since the last tick.
///
/// The previous values are kept by series, not by service or instance, because a series outlives
/// what it counts. An instance that is removed and put back would otherwise seem to have had all
/// its calls in one tick.
#[derive(Default)]
pub(super) struct MetricDeltas {
    counters: BTreeMap<&'static str, BTreeMap<Labels, u64>>,
    histograms: BTreeMap<&'static str, BTreeMap<Labels, BucketCounts>>,
}

impl MetricDeltas {
    pub(super) fn of_counter(&mut self, name: &'static str, from: &Recorder) -> Vec<(Labels, u64)> {
        let earlier = self.counters.entry(name).or_default();
        subtract(from.counters(name), earlier, |now, before| now.saturating_sub(*before))
    }

    pub(super) fn of_histogram(
        &mut self,
        name: &'static str,
        from: &Recorder,
    ) -> Vec<(Labels, BucketCounts)> {
        let now = from.histograms(name).into_iter().map(|(labels, it)| (labels, it.counts()));
        subtract(now, self.histograms.entry(name).or_default(), BucketCounts::since)
    }
}

/// Subtracts from each reading the `earlier` one of its series, and stores the readings as the new
/// `earlier`.
fn subtract<T: Clone>(
    readings: impl IntoIterator<Item = (Labels, T)>,
    earlier: &mut BTreeMap<Labels, T>,
    difference: impl Fn(&T, &T) -> T,
) -> Vec<(Labels, T)> {
    let before = std::mem::replace(earlier, readings.into_iter().collect());
    let increase = |(labels, now): (&Labels, &T)| {
        (labels.clone(), before.get(labels).map_or_else(|| now.clone(), |it| difference(now, it)))
    };
    earlier.iter().map(increase).collect()
}
