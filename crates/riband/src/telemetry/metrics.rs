//! Counts events through the `metrics` facade. Every handle is registered once and kept, so a
//! healthy call formats nothing and looks up no name.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock, Weak};

use arc_swap::ArcSwap;
use foldhash::{HashMap, HashSet};
use http::StatusCode;
use metrics::{Counter, Histogram, Recorder};
use parking_lot::Mutex;
use riband_core::{
    Attempt, BreakerState, CallOutcome, Event, Member, Party, RouteBreaker, ServiceName,
    StopReason, Verdict,
};

use super::group_metrics::GroupSeries;
use super::labeller::Labeller;
use super::{Subject, names};

/// The most services that ever get a label of their own.
const MAX_SERVICES: usize = 1000;
/// The label of whatever is past a limit. No service or instance can have this name.
const OTHER: &str = "(other)";
/// The one label of all ordinary URLs, since the number of their hosts is unbounded.
const ORDINARY_URLS: &str = "(url)";
const CLASSES: [&str; 5] = ["1xx", "2xx", "3xx", "4xx", "5xx"];

/// Where a client's metrics go. [`names`] lists them.
///
/// ```
/// use riband::telemetry::{Metrics, Telemetry};
///
/// // Install the global recorder first.
/// let metrics = Metrics::new();
/// let telemetry = Telemetry::new().metrics(metrics.clone());
/// let client = riband::Client::builder().telemetry(telemetry).build()?;
/// // Before each scrape, or on a timer:
/// metrics.set_gauges(&client);
/// # Ok::<(), riband::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Metrics {
    recorder: Option<Arc<dyn Recorder + Send + Sync>>,
    instance_labels: usize,
    labelled: Arc<Mutex<HashSet<ServiceName>>>,
}

impl Metrics {
    /// Reports to the global recorder, which must be installed before the client is built.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reports to `recorder` instead.
    #[must_use]
    pub fn recorder(mut self, recorder: impl Recorder + Send + Sync + 'static) -> Self {
        self.recorder = Some(Arc::new(recorder));
        self
    }

    /// Counts attempts by instance, for up to `limit` instances of a service at a time; the rest
    /// are `(other)`. Defaults to 0, which leaves the label out.
    ///
    /// An instance that has left the list frees its place, so where addresses change, use a
    /// recorder that forgets idle series.
    #[must_use]
    pub fn instance_labels(mut self, limit: usize) -> Self {
        self.instance_labels = limit;
        self
    }

    pub(super) fn series(&self, subject: Subject<'_>) -> ServiceSeries {
        self.root().with_recorder(names::describe);
        let (own, shared) = match subject {
            Subject::Service(name) => (self.labeller(name), OTHER),
            Subject::OrdinaryUrl => (None, ORDINARY_URLS),
            Subject::UnconfirmedName => (None, OTHER),
        };
        let limit = if own.is_some() { self.instance_labels } else { 0 };
        let instance_limit = (self.instance_labels > 0).then_some(limit);
        let labeller = own.unwrap_or_else(|| self.root().with("service", shared));
        ServiceSeries::new(labeller, instance_limit)
    }

    /// Registers series under the service's own label, unless too many have one.
    pub(crate) fn labeller(&self, service: &ServiceName) -> Option<Labeller> {
        let mut labelled = self.labelled.lock();
        if labelled.len() < MAX_SERVICES {
            labelled.insert(service.clone());
        }
        labelled.contains(service).then(|| self.root().with("service", service.as_str()))
    }

    pub(crate) fn root(&self) -> Labeller {
        Labeller::new(self.recorder.clone())
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").finish_non_exhaustive()
    }
}

/// Counters that differ in one label. Each is registered when its value is first seen.
struct Counters {
    labeller: Labeller,
    name: &'static str,
    label: &'static str,
    /// Filled from the front. It has room for every value that a label can take.
    known: [OnceLock<(&'static str, Counter)>; 20],
}

impl Counters {
    /// The `expected` values are registered at zero, so that Prometheus's `rate` sees their first
    /// increase.
    fn new(
        labeller: &Labeller,
        name: &'static str,
        label: &'static str,
        expected: &[&'static str],
    ) -> Self {
        let counters = Self { labeller: labeller.clone(), name, label, known: Default::default() };
        expected.iter().for_each(|value| counters.add(value, 0));
        counters
    }

    #[inline]
    fn add(&self, value: &'static str, count: u64) {
        let register = || (value, self.labeller.with(self.label, value).counter(self.name));
        let mut known = self.known.iter().map(|place| place.get_or_init(register));
        if let Some((_, counter)) = known.find(|(known, _)| *known == value) {
            counter.increment(count);
        }
    }
}

pub(super) struct ServiceSeries {
    calls: Counters,
    failed_calls: Counters,
    call_duration: Histogram,
    body_duration: Histogram,
    attempts: AttemptSeries,
    attempt_duration: Histogram,
    groups: GroupSeries,
    injected_calls: Counters,
    retries: Counter,
    hedges: Counter,
    ejections: Counters,
    breaker_openings: Counter,
    list_changes: Counter,
}

impl ServiceSeries {
    fn new(labeller: Labeller, instance_limit: Option<usize>) -> Self {
        let stops =
            [StopReason::AttemptsExhausted, StopReason::NotRepeatable, StopReason::BudgetEmpty];
        let stops = stops.map(StopReason::name);
        Self {
            calls: Counters::new(&labeller, names::CALLS, "outcome", &["2xx", "5xx"]),
            failed_calls: Counters::new(&labeller, names::FAILED_CALLS, "reason", &stops),
            call_duration: labeller.histogram(names::CALL_DURATION),
            body_duration: labeller.histogram(names::BODY_DURATION),
            attempt_duration: labeller.histogram(names::ATTEMPT_DURATION),
            groups: GroupSeries::new(labeller.clone()),
            injected_calls: Counters::new(&labeller, names::INJECTED_CALLS, "fault", &[]),
            retries: labeller.counter(names::RETRIES),
            hedges: labeller.counter(names::HEDGES),
            ejections: Counters::new(&labeller, names::EJECTIONS, "cause", &["failing"]),
            breaker_openings: labeller.counter(names::BREAKER_OPENINGS),
            list_changes: labeller.counter(names::LIST_CHANGES),
            attempts: AttemptSeries::new(labeller, instance_limit),
        }
    }

    #[inline]
    pub(super) fn record(&self, event: &Event<'_>) {
        match event {
            Event::AttemptBegun(attempt) if attempt.is_hedge() => self.hedges.increment(1),
            Event::AttemptEnded { attempt, .. } => {
                self.attempts.count(attempt);
                if let Some(group) = attempt.member().group() {
                    self.groups.count(group, attempt);
                }
                self.attempt_duration.record(attempt.duration());
            }
            Event::CallEnded { outcome, .. } => {
                self.calls.add(call_label(outcome), 1);
                self.call_duration.record(outcome.elapsed);
                if outcome.total > outcome.elapsed {
                    self.body_duration.record(outcome.total - outcome.elapsed);
                }
                if let Some(fault) = outcome.injected {
                    self.injected_calls
                        .add(if fault.status.is_some() { "status" } else { "delay" }, 1);
                }
                if outcome.is_failure() {
                    self.failed_calls.add(outcome.reason.name(), 1);
                }
            }
            Event::Retry { .. } => self.retries.increment(1),
            Event::Ejected { cause, .. } => self.ejections.add(cause.name(), 1),
            Event::BreakerChanged(BreakerState::Open)
            | Event::RouteBreakerChanged(RouteBreaker { state: BreakerState::Open, .. }) => {
                self.breaker_openings.increment(1);
            }
            Event::InstancesChanged { .. } => {
                self.list_changes.increment(1);
                self.attempts.remove_unlisted();
            }
            _ => {}
        }
    }
}

struct AttemptSeries {
    labeller: Labeller,
    limit: usize,
    /// By a hash of host and port.
    by_instance: ArcSwap<HashMap<u64, Arc<InstanceSeries>>>,
    hasher: foldhash::quality::RandomState,
    others: Counters,
}

struct InstanceSeries {
    member: Weak<Member>,
    attempts: Counters,
}

impl AttemptSeries {
    /// Without a `limit`, there is no `address` label at all.
    fn new(labeller: Labeller, limit: Option<usize>) -> Self {
        let others = limit.map_or_else(|| labeller.clone(), |_| labeller.with("address", OTHER));
        Self {
            others: Counters::new(&others, names::ATTEMPTS, "outcome", &[]),
            labeller,
            limit: limit.unwrap_or(0),
            by_instance: ArcSwap::default(),
            hasher: foldhash::quality::RandomState::default(),
        }
    }

    #[inline]
    fn count(&self, attempt: &Attempt) {
        let (outcome, instance) = (attempt_label(attempt), attempt.instance());
        let key = self.hasher.hash_one((&instance.host, instance.port));
        let by_instance = self.by_instance.load();
        match by_instance.get(&key) {
            Some(series) => series.attempts.add(outcome, 1),
            None if by_instance.len() >= self.limit => self.others.add(outcome, 1),
            None => self.register(key, attempt.member()).attempts.add(outcome, 1),
        }
    }

    #[cold]
    fn register(&self, key: u64, member: &Arc<Member>) -> Arc<InstanceSeries> {
        let labeller = self.labeller.with("address", &member.instance().authority());
        let attempts = Counters::new(&labeller, names::ATTEMPTS, "outcome", &["2xx", "5xx"]);
        let series = Arc::new(InstanceSeries { member: Arc::downgrade(member), attempts });
        self.by_instance.rcu(|old| {
            let mut table = HashMap::clone(old);
            table.insert(key, series.clone());
            table
        });
        series
    }

    fn remove_unlisted(&self) {
        self.by_instance.rcu(|old| {
            let mut table = HashMap::clone(old);
            table.retain(|_, series| series.member.strong_count() > 0);
            table
        });
    }
}

#[inline]
fn class(status: StatusCode) -> &'static str {
    CLASSES.get(usize::from(status.as_u16() / 100 - 1)).unwrap_or(&"other")
}

/// The label of a whole response. A gRPC status counts as the class that gRPC maps it to.
#[inline]
fn answer_label(verdict: Verdict, status: StatusCode, grpc_status: Option<u8>) -> &'static str {
    match (verdict, grpc_status) {
        (Verdict::WrongAnswer, _) => "4xx",
        (Verdict::ServerError, Some(1..)) => "5xx",
        (Verdict::ServerError, _) if status.as_u16() < 500 => "reported_failure",
        _ => class(status),
    }
}

#[inline]
fn attempt_label(attempt: &Attempt) -> &'static str {
    match (attempt.verdict(), attempt.blame(), attempt.status()) {
        (Verdict::Failed(_), Some(Party::Caller), _) => "caller",
        (Verdict::Failed(kind), ..) => kind.name(),
        _ if attempt.is_unanswered() => "unanswered",
        (verdict, _, Some(status)) => answer_label(verdict, status, attempt.grpc_status()),
        _ => "cancelled",
    }
}

#[inline]
fn call_label(outcome: &CallOutcome) -> &'static str {
    match (outcome.verdict, outcome.status) {
        (Verdict::Refused, _) => "refused",
        (verdict, _) if verdict.is_timeout() => "timeout",
        (Verdict::CallerLeft, status) if status.is_none() || outcome.is_failure() => "cancelled",
        (Verdict::Failed(_), _) | (_, None) => "error",
        (verdict, Some(status)) => answer_label(verdict, status, outcome.grpc_status),
    }
}
