//! A latency histogram with fixed buckets. Recording a sample takes two atomic additions.

use std::array;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Ten steps a decade, so an estimated percentile is within 28% of the true one.
const STEPS: [u64; 10] = [100, 125, 160, 200, 250, 320, 400, 500, 630, 800];
/// Prometheus gets only the steps 1, 2.5 and 5, because each bucket is one more time series.
const EXPOSED_STEPS: [usize; 3] = [0, 4, 7];
/// The buckets' upper bounds in nanoseconds, from 100 µs to 80 s.
const BOUNDS: [u64; 60] = {
    let mut bounds = [0; 60];
    let mut index = 0;
    while index < bounds.len() {
        bounds[index] = STEPS[index % STEPS.len()] * 10_u64.pow(3 + (index / STEPS.len()) as u32);
        index += 1;
    }
    bounds
};
/// The last bucket has no bound.
const BUCKETS: usize = BOUNDS.len() + 1;

pub(super) struct Histogram {
    buckets: [AtomicU64; BUCKETS],
    /// In microseconds: at a thousand calls in flight, nanoseconds would overflow within a year.
    sum: AtomicU64,
}

/// A histogram's samples by bucket.
#[derive(Debug, Clone)]
pub(super) struct BucketCounts([u64; BUCKETS]);

impl Default for Histogram {
    fn default() -> Self {
        Self { buckets: array::from_fn(|_| AtomicU64::new(0)), sum: AtomicU64::new(0) }
    }
}

impl metrics::HistogramFn for Histogram {
    fn record(&self, seconds: f64) {
        let nanos = (seconds * 1e9) as u64;
        self.buckets[BOUNDS.partition_point(|bound| *bound < nanos)].fetch_add(1, Relaxed);
        self.sum.fetch_add(nanos.saturating_add(500) / 1000, Relaxed);
    }
}

impl Histogram {
    pub(super) fn counts(&self) -> BucketCounts {
        BucketCounts(array::from_fn(|index| self.buckets[index].load(Relaxed)))
    }

    pub(super) fn sum_seconds(&self) -> f64 {
        self.sum.load(Relaxed) as f64 / 1e6
    }
}

impl Default for BucketCounts {
    fn default() -> Self {
        Self([0; BUCKETS])
    }
}

impl<'a> std::iter::Sum<&'a Self> for BucketCounts {
    fn sum<I: Iterator<Item = &'a Self>>(all: I) -> Self {
        all.fold(Self::default(), |sum, more| Self(array::from_fn(|at| sum.0[at] + more.0[at])))
    }
}

impl BucketCounts {
    pub(super) fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    /// The samples that have come since `earlier`.
    pub(super) fn since(&self, earlier: &Self) -> Self {
        Self(array::from_fn(|index| self.0[index].saturating_sub(earlier.0[index])))
    }

    /// Each bound that Prometheus gets, in seconds, with the samples up to it.
    pub(super) fn exposed(&self) -> impl Iterator<Item = (f64, u64)> {
        let is_exposed = |index: &usize| EXPOSED_STEPS.contains(&(index % STEPS.len()));
        let bucket = |index| (BOUNDS[index] as f64 / 1e9, self.0[..=index].iter().sum());
        (0..BOUNDS.len()).filter(is_exposed).map(bucket)
    }

    /// Estimates the quantile `share`, from 0 to 1, in milliseconds. `None` if there are no
    /// samples.
    pub(super) fn quantile_millis(&self, share: f64) -> Option<f64> {
        let mut rank = self.total() as f64 * share;
        for (index, &count) in self.0.iter().enumerate().filter(|(_, count)| **count > 0) {
            if rank <= count as f64 {
                let low = index.checked_sub(1).map_or(0, |below| BOUNDS[below]);
                let high = BOUNDS.get(index).unwrap_or(&low);
                return Some((low as f64 + (high - low) as f64 * rank / count as f64) / 1e6);
            }
            rank -= count as f64;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use metrics::HistogramFn;

    use super::*;

    #[test]
    fn percentiles_and_buckets_follow_the_samples() {
        let histogram = Histogram::default();
        assert_eq!(histogram.counts().quantile_millis(0.5), None);
        (1..=1000).for_each(|millis| histogram.record(f64::from(millis) / 1e3));
        let counts = histogram.counts();
        assert_eq!(counts.quantile_millis(0.5).map(f64::round), Some(500.0));
        assert_eq!(counts.quantile_millis(0.99).map(f64::round), Some(990.0));
        assert!(counts.exposed().any(|bucket| bucket == (0.25, 250)));
        assert_eq!(histogram.sum_seconds(), 500.5);

        histogram.record(3600.0);
        assert_eq!(histogram.counts().since(&counts).quantile_millis(0.5), Some(80_000.0));
    }
}
