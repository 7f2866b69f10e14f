//! The last few minutes of each service, sampled from the metrics once a second.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use riband::telemetry::queue::{self, Receiver, Sender};
use riband::telemetry::{Detail, Event, EventKind, Subscription, Telemetry, names};
use riband::{Instance, ServiceName, ServiceStatus};

use super::call_view::{CallView, RejectedRequest, timestamp};
use super::failed_calls::FailedCalls;
use super::histogram::BucketCounts;
use super::instance_history::InstanceHistory;
use super::recorder::Recorder;
use super::samples::{MetricDeltas, RingBuffer, WINDOW};

/// The ticks that a chart covers.
const CHART_TICKS: usize = 300;
const CHANGES: usize = 12;
/// The most events of each kind that one tick takes in.
const QUEUE_CAPACITY: usize = 4096;

pub(super) struct History {
    failures: Subscription,
    /// Changes have a queue of their own, so that a flood of failures cannot crowd them out.
    changes: Subscription,
    rejection_sender: Sender<RejectedRequest>,
    rejections: Receiver<RejectedRequest>,
    deltas: MetricDeltas,
    started: Instant,
    services: HashMap<String, ServiceHistory>,
    /// The requests that never became calls, such as those to unknown names.
    pub(super) rejected: FailedCalls,
}

#[derive(Default)]
pub(super) struct ServiceHistory {
    pub(super) ticks: RingBuffer<Tick, CHART_TICKS>,
    latencies: RingBuffer<BucketCounts, WINDOW>,
    /// When the latest call ended, and the sums over the window at that time. The page shows these
    /// for a service that is no longer being called.
    pub(super) last_known: Option<(SystemTime, Tick)>,
    /// By URL.
    instances: HashMap<String, InstanceHistory>,
    pub(super) groups: BTreeMap<Arc<str>, RingBuffer<GroupTick, WINDOW>>,
    pub(super) failed_calls: FailedCalls,
    pub(super) changes: RingBuffer<Change, CHANGES>,
}

/// The calls and attempts that ended in one tick.
#[derive(Clone, Copy, Default)]
pub(super) struct Tick {
    pub(super) calls: u64,
    pub(super) failed: u64,
    /// The calls whose callers left without their answer, whether or not it was overdue.
    pub(super) cancelled: u64,
    pub(super) attempts: u64,
    pub(super) p99_millis: Option<f64>,
}

/// The attempts on one group's instances that ended in one tick.
#[derive(Default)]
pub(super) struct GroupTick {
    pub(super) latencies: BucketCounts,
    pub(super) failed: u64,
    pub(super) wrong_answers: u64,
}

/// An event such as a new list of instances, an ejection or an opening breaker.
#[derive(Clone, serde::Serialize)]
pub(super) struct Change {
    time: String,
    what: String,
    /// How many times in a row it has happened.
    times: u32,
}

impl History {
    pub(super) fn new(telemetry: &Telemetry) -> Self {
        let (rejection_sender, rejections) = queue::new(QUEUE_CAPACITY);
        Self {
            failures: telemetry.subscribe(Detail::Failures, QUEUE_CAPACITY),
            changes: telemetry.subscribe(Detail::Changes, QUEUE_CAPACITY),
            rejection_sender,
            rejections,
            deltas: MetricDeltas::default(),
            started: Instant::now(),
            services: HashMap::new(),
            rejected: FailedCalls::default(),
        }
    }

    /// The queue for the requests that the sidecar rejects.
    pub(super) fn sender(&self) -> Sender<RejectedRequest> {
        self.rejection_sender.clone()
    }

    pub(super) fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub(super) fn service(&self, service: &ServiceName) -> Option<&ServiceHistory> {
        self.services.get(service.as_str())
    }

    /// Takes one tick's sample.
    pub(super) fn sample(&mut self, statuses: &[(ServiceName, ServiceStatus)], from: &Recorder) {
        let (mut old, time) = (std::mem::take(&mut self.services), SystemTime::now());
        for (name, status) in statuses {
            let mut past = old.remove(name.as_str()).unwrap_or_default();
            past.begin_tick(status, time);
            self.services.insert(name.to_string(), past);
        }
        self.read_metrics(from);
        self.services.values_mut().for_each(|past| past.end_tick(time));
        self.read_events();
    }

    fn read_metrics(&mut self, recorder: &Recorder) {
        let Self { services, deltas, .. } = self;
        for (labels, latencies) in deltas.of_histogram(names::CALL_DURATION, recorder) {
            let Some(past) = services.get_mut(labels.get("service")) else { continue };
            past.tick().calls = latencies.total();
            past.tick().p99_millis = latencies.quantile_millis(0.99);
            past.latencies.push(latencies);
        }
        for (labels, count) in deltas.of_counter(names::FAILED_CALLS, recorder) {
            let Some(past) = services.get_mut(labels.get("service")) else { continue };
            past.tick().failed += count;
        }
        for (labels, count) in deltas.of_counter(names::CALLS, recorder) {
            let Some(past) = services.get_mut(labels.get("service")) else { continue };
            if labels.get("outcome") == "cancelled" {
                past.tick().cancelled += count;
            }
        }
        for (labels, count) in deltas.of_counter(names::ATTEMPTS, recorder) {
            let Some(past) = services.get_mut(labels.get("service")) else { continue };
            past.tick().attempts += count;
        }
        for (labels, latencies) in deltas.of_histogram(names::GROUP_DURATION, recorder) {
            let past = services.get_mut(labels.get("service"));
            let Some(tick) = past.and_then(|it| it.group(labels.get("group"))) else { continue };
            tick.latencies = latencies;
        }
        for name in [names::GROUP_FAILURES, names::GROUP_WRONG_ANSWERS] {
            for (labels, count) in deltas.of_counter(name, recorder) {
                let past = services.get_mut(labels.get("service"));
                match past.and_then(|it| it.group(labels.get("group"))) {
                    Some(tick) if name == names::GROUP_FAILURES => tick.failed = count,
                    Some(tick) => tick.wrong_answers = count,
                    None => {}
                }
            }
        }
    }

    fn read_events(&mut self) {
        // Each queue is read up to a limit, so that this ends even while failures keep coming.
        let failures = std::iter::from_fn(|| self.failures.try_recv()).take(QUEUE_CAPACITY);
        let failures = failures.filter(|event| matches!(event.kind, EventKind::CallEnded(_)));
        let changes = std::iter::from_fn(|| self.changes.try_recv()).take(QUEUE_CAPACITY);
        for event in failures.chain(changes) {
            match (self.services.get_mut(event.service.as_str()), &event.kind) {
                (Some(past), _) => past.record_event(&event),
                // The name is not a known service yet, because its registry could not be asked.
                (None, EventKind::CallEnded(call)) => {
                    self.rejected.add(CallView::new(&event, call));
                }
                (None, _) => {}
            }
        }
        for request in
            std::iter::from_fn(|| self.rejections.items.try_recv().ok()).take(QUEUE_CAPACITY)
        {
            self.rejected.add(request.view().clone());
        }
    }
}

impl ServiceHistory {
    /// The sums over the window.
    pub(super) fn window(&self) -> Tick {
        self.ticks.last(WINDOW).fold(Tick::default(), |sum, tick| Tick {
            calls: sum.calls + tick.calls,
            failed: sum.failed + tick.failed,
            cancelled: sum.cancelled + tick.cancelled,
            attempts: sum.attempts + tick.attempts,
            p99_millis: None,
        })
    }

    /// The latencies of the calls in the window.
    pub(super) fn latencies(&self) -> BucketCounts {
        self.latencies.iter().sum()
    }

    pub(super) fn instance(&self, instance: &Instance) -> Option<&InstanceHistory> {
        self.instances.get(&instance.to_string())
    }

    fn tick(&mut self) -> &mut Tick {
        self.ticks.latest_mut().expect("a tick has begun")
    }

    fn group(&mut self, name: &str) -> Option<&mut GroupTick> {
        self.groups.get_mut(name)?.latest_mut()
    }

    fn begin_tick(&mut self, status: &ServiceStatus, time: SystemTime) {
        self.ticks.push(Tick::default());
        let mut old = std::mem::take(&mut self.instances);
        for instance in &status.instances {
            let url = instance.member.instance().to_string();
            let mut past = old.remove(&url).unwrap_or_default();
            past.sample(instance, time);
            self.instances.entry(url).or_insert(past);
        }
        self.groups.retain(|name, _| status.groups.iter().any(|group| group.name == *name));
        for group in &status.groups {
            self.groups.entry(group.name.clone()).or_default().push(GroupTick::default());
        }
    }

    fn end_tick(&mut self, time: SystemTime) {
        if self.tick().calls > 0 {
            self.last_known = Some((time, self.window()));
        }
    }

    fn record_event(&mut self, event: &Event) {
        if let EventKind::CallEnded(call) = &event.kind {
            return self.failed_calls.add(CallView::new(event, call));
        }
        let (time, what) = (timestamp(event.time), event.kind.to_string());
        match self.changes.latest_mut().filter(|last| last.what == what) {
            Some(last) => (last.time, last.times) = (time, last.times.saturating_add(1)),
            None => self.changes.push(Change { time, what, times: 1 }),
        }
    }
}

#[cfg(test)]
mod tests {
    use riband::settings::Settings;
    use riband::{Client, ServiceSettings};

    use super::*;

    #[tokio::test]
    async fn a_flood_of_failures_hides_no_change() {
        let (telemetry, name) = (Telemetry::new(), "orders".parse::<ServiceName>().unwrap());
        let mut history = History::new(&telemetry);
        let builder = Client::builder().service("orders", ServiceSettings::new());
        let client = builder.telemetry(telemetry).build().unwrap();
        for _ in 0..=QUEUE_CAPACITY {
            client.get("http://orders/").send().await.unwrap_err();
        }
        let mut settings = Settings::default();
        let listed = ServiceSettings::new().instances([Instance::new("localhost", 1)]);
        settings.services.insert(name.clone(), listed);
        client.reconfigure(settings).unwrap();

        history.sample(&client.status(), &Recorder::default());
        let changes = &history.service(&name).unwrap().changes;
        let changes: Vec<_> = changes.iter().map(|it| (it.what.as_str(), it.times)).collect();
        assert_eq!(changes, [("instances listed: 1 (1 new, 0 gone)", 1)]);
    }
}
