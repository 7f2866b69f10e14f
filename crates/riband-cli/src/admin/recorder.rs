//! Keeps the metrics, and writes them in Prometheus's text format.
//!
//! This replaces `metrics-exporter-prometheus`, which queues every sample of a histogram and sorts
//! it into buckets later. This recorder counts in place, lets the status page read the same
//! numbers, and drops the series of instances that are gone.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use metrics::{Key, KeyName, Metadata, SharedString, Unit};
use parking_lot::Mutex;

use super::histogram::Histogram;

/// How long a series that can no longer change is kept, so that its last value is scraped.
const RETENTION: Duration = Duration::from_secs(300);

#[derive(Clone, Default)]
pub(super) struct Recorder(Arc<Mutex<Registry>>);

#[derive(Default)]
struct Registry {
    help: BTreeMap<String, String>,
    counters: Families<AtomicU64>,
    /// Each holds the bits of an `f64`.
    gauges: Families<AtomicU64>,
    histograms: Families<Histogram>,
}

#[derive(Default)]
struct Families<T>(BTreeMap<String, BTreeMap<Labels, Series<T>>>);

#[derive(Default)]
struct Series<T> {
    value: Arc<T>,
    /// Since when nobody has had a handle to it.
    abandoned: Option<Instant>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Labels(Arc<[(String, String)]>);

impl Recorder {
    /// Every series of one counter.
    pub(super) fn counters(&self, name: &str) -> Vec<(Labels, u64)> {
        let series = self.0.lock().counters.series(name);
        series.into_iter().map(|(labels, value)| (labels, value.load(Ordering::Relaxed))).collect()
    }

    /// Every series of one histogram.
    pub(super) fn histograms(&self, name: &str) -> Vec<(Labels, Arc<Histogram>)> {
        self.0.lock().histograms.series(name)
    }

    pub(super) fn forget_abandoned(&self, now: Instant) {
        let mut registry = self.0.lock();
        registry.counters.forget_abandoned(now);
        registry.histograms.forget_abandoned(now);
    }

    /// The text of a scrape. It removes the gauges, because they are all set again before each
    /// scrape.
    pub(super) fn scrape(&self) -> String {
        // The lock is held only for the copy, so a call that registers a series does not wait for
        // the formatting.
        let copy = {
            let mut registry = self.0.lock();
            Registry {
                help: registry.help.clone(),
                counters: registry.counters.copy(),
                gauges: std::mem::take(&mut registry.gauges),
                histograms: registry.histograms.copy(),
            }
        };
        copy.to_string()
    }

    fn describe(&self, name: &KeyName, help: &str) {
        self.0.lock().help.entry(name.as_str().to_owned()).or_insert_with(|| help.to_owned());
    }
}

impl metrics::Recorder for Recorder {
    fn describe_counter(&self, name: KeyName, _: Option<Unit>, help: SharedString) {
        self.describe(&name, &help);
    }

    fn describe_gauge(&self, name: KeyName, _: Option<Unit>, help: SharedString) {
        self.describe(&name, &help);
    }

    fn describe_histogram(&self, name: KeyName, _: Option<Unit>, help: SharedString) {
        self.describe(&name, &help);
    }

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> metrics::Counter {
        self.0.lock().counters.register(key).into()
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> metrics::Gauge {
        self.0.lock().gauges.register(key).into()
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> metrics::Histogram {
        self.0.lock().histograms.register(key).into()
    }
}

impl<T: Default> Families<T> {
    fn register(&mut self, key: &Key) -> Arc<T> {
        let labels = key.labels().map(|label| (label.key().to_owned(), label.value().to_owned()));
        let family = self.0.entry(key.name().to_owned()).or_default();
        let series = family.entry(Labels(labels.collect())).or_default();
        series.abandoned = None;
        series.value.clone()
    }

    fn series(&self, name: &str) -> Vec<(Labels, Arc<T>)> {
        let family = self.0.get(name).into_iter().flatten();
        family.map(|(labels, series)| (labels.clone(), series.value.clone())).collect()
    }

    fn copy(&self) -> Self {
        let series = |(labels, value)| (labels, Series { value, abandoned: None });
        let family = |name: &String| self.series(name).into_iter().map(series).collect();
        Self(self.0.keys().map(|name| (name.clone(), family(name))).collect())
    }

    fn forget_abandoned(&mut self, now: Instant) {
        for family in self.0.values_mut() {
            family.retain(|_, series| {
                Arc::strong_count(&series.value) > 1
                    || now - *series.abandoned.get_or_insert(now) < RETENTION
            });
        }
    }
}

impl Registry {
    fn write<T>(
        &self,
        f: &mut fmt::Formatter<'_>,
        kind: &str,
        families: &Families<T>,
        write_series: impl Fn(&mut fmt::Formatter<'_>, &str, &Labels, &T) -> fmt::Result,
    ) -> fmt::Result {
        for (name, family) in &families.0 {
            if let Some(help) = self.help.get(name) {
                writeln!(f, "# HELP {name} {help}")?;
            }
            writeln!(f, "# TYPE {name} {kind}")?;
            for (labels, series) in family {
                write_series(f, name, labels, &series.value)?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, "counter", &self.counters, |f, name, labels, count| {
            writeln!(f, "{name}{{{labels}}} {}", count.load(Ordering::Relaxed))
        })?;
        self.write(f, "gauge", &self.gauges, |f, name, labels, bits| {
            writeln!(f, "{name}{{{labels}}} {}", f64::from_bits(bits.load(Ordering::Relaxed)))
        })?;
        self.write(f, "histogram", &self.histograms, |f, name, labels, histogram| {
            let counts = histogram.counts();
            for (bound, count) in counts.exposed() {
                writeln!(f, "{name}_bucket{{{labels},le=\"{bound}\"}} {count}")?;
            }
            writeln!(f, "{name}_bucket{{{labels},le=\"+Inf\"}} {}", counts.total())?;
            writeln!(f, "{name}_sum{{{labels}}} {}", histogram.sum_seconds())?;
            writeln!(f, "{name}_count{{{labels}}} {}", counts.total())
        })
    }
}

impl Labels {
    /// The value of a label, which is empty if the series lacks it.
    pub(super) fn get(&self, name: &str) -> &str {
        self.0.iter().find(|(known, _)| known == name).map_or("", |(_, value)| value)
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, value)) in self.0.iter().enumerate() {
            write!(f, "{}{name}=\"", if index > 0 { "," } else { "" })?;
            for character in value.chars() {
                match character {
                    '\\' | '"' => write!(f, "\\{character}")?,
                    '\n' => f.write_str("\\n")?,
                    _ => f.write_char(character)?,
                }
            }
            f.write_char('"')?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counter(recorder: &Recorder, address: &'static str) -> metrics::Counter {
        metrics::with_local_recorder(recorder, || metrics::counter!("n", "address" => address))
    }

    #[test]
    fn a_label_stays_one_value() {
        let recorder = Recorder::default();
        counter(&recorder, "a\"} 1\nb\\").increment(2);
        assert_eq!(recorder.scrape(), "# TYPE n counter\nn{address=\"a\\\"} 1\\nb\\\\\"} 2\n");
    }

    #[test]
    fn only_a_series_without_a_handle_is_forgotten_and_not_at_once() {
        let (recorder, now) = (Recorder::default(), Instant::now());
        let _held = counter(&recorder, "held");
        drop(counter(&recorder, "departed"));
        recorder.forget_abandoned(now);
        assert_eq!(recorder.counters("n").len(), 2);
        recorder.forget_abandoned(now + RETENTION);
        assert_eq!(recorder.scrape(), "# TYPE n counter\nn{address=\"held\"} 0\n");
    }
}
