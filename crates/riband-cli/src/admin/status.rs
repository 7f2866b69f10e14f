//! `/status.json`: the engine's state now, joined with the last seconds of its metrics.

use std::collections::HashMap;

use riband::discovery::DiscoveryStatus;
use riband::{Client, GroupStatus, InstanceStatus, ServiceName, ServiceStatus};
use serde::Serialize;

use super::call_view::timestamp;
use super::failed_calls::FailedCall;
use super::health::{self, InstanceState, ServiceHealth};
use super::histogram::BucketCounts;
use super::history::{Change, History, ServiceHistory, Tick};
use super::instance_history::InstanceHistory;
use super::samples::WINDOW;
use crate::format::millis;

/// The ticks of history that a service without detail gets.
const BRIEF_HISTORY: usize = 60;

#[derive(Serialize)]
pub(super) struct Status {
    version: &'static str,
    uptime_seconds: u64,
    window_seconds: usize,
    not_ready: Option<&'static str>,
    services: Vec<Service>,
    /// Newest first.
    turned_away: Vec<FailedCall>,
}

#[derive(Serialize)]
struct Service {
    name: String,
    health: ServiceHealth,
    summary: String,
    /// When the last call ended, if that was before the window.
    quiet_since: Option<String>,
    /// The faults that are being injected, in words.
    injections: Vec<String>,
    #[serde(flatten)]
    metrics: ServiceMetrics,
    history: Series,
    #[serde(flatten)]
    detail: Option<Detail>,
}

#[derive(Serialize)]
struct ServiceMetrics {
    calls_per_second: f64,
    failed_share: Option<f64>,
    attempts_per_call: Option<f64>,
    p50_ms: Option<f64>,
    p99_ms: Option<f64>,
    calls_in_flight: u32,
    calls_queued: usize,
    limit: Option<u32>,
    retry_budget: Option<f64>,
    breaker: Option<String>,
    /// The state of each route whose own breaker is not closed.
    route_breakers: std::collections::BTreeMap<String, String>,
}

/// One value a second, oldest first.
#[derive(Serialize)]
struct Series {
    calls: Vec<u64>,
    failed: Vec<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts: Option<Vec<u64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    p99_ms: Option<Vec<Option<f64>>>,
}

#[derive(Serialize)]
struct Detail {
    rule: &'static str,
    discovery: Option<Discovery>,
    /// What `split` and `exclude` name that no instance has.
    unmatched: Vec<String>,
    groups: Vec<Group>,
    instances: Vec<Instance>,
    /// Newest first, as are the changes.
    failed_calls: Vec<FailedCall>,
    changes: Vec<Change>,
}

#[derive(Serialize)]
struct Discovery {
    source: &'static str,
    age_seconds: Option<u64>,
    error: Option<String>,
}

/// The attempts on one group's instances.
#[derive(Serialize)]
struct Group {
    name: String,
    instances: usize,
    share_set: f64,
    share: Option<f64>,
    failed_share: Option<f64>,
    wrong_answer_share: Option<f64>,
    p50_ms: Option<f64>,
    p99_ms: Option<f64>,
}

#[derive(Serialize)]
struct Instance {
    address: String,
    id: Option<String>,
    zone: Option<String>,
    group: Option<String>,
    state: InstanceState,
    reason: Option<String>,
    /// When its last attempt ended, if that was before the window.
    quiet_since: Option<String>,
    share: Option<f64>,
    failed_share: Option<f64>,
    in_flight: u32,
    mean_latency_ms: Option<f64>,
}

impl Status {
    /// If `only` is given, no service but the one of that name has its detail.
    pub(super) fn new(
        client: &Client,
        history: &History,
        only: Option<&str>,
        not_ready: Option<&'static str>,
    ) -> Self {
        let (settings, blank) = (client.settings(), ServiceHistory::default());
        let lookups = client.discovery_status().into_iter();
        let lookups: HashMap<_, _> = lookups.map(|one| (one.service.clone(), one)).collect();
        let service = |(name, status): &(ServiceName, ServiceStatus)| {
            let past = history.service(name).unwrap_or(&blank);
            let instances = instances(status, past);
            let metrics = ServiceMetrics::new(status, past);
            let states: Vec<_> = instances.iter().map(|it| (&*it.address, it.state)).collect();
            let (health, summary) = health::of_service(status, lookups.get(name), past, &states);
            let last_call = past.last_known.filter(|_| past.window().calls == 0);
            let in_detail = only.is_none_or(|only| only.eq_ignore_ascii_case(name.as_str()));
            let detail = in_detail.then(|| Detail {
                rule: settings.effective(name.as_str()).rule.unwrap_or_default().name(),
                discovery: lookups.get(name).map(Discovery::new),
                unmatched: status.unmatched.clone(),
                groups: groups(&status.groups, past),
                instances,
                failed_calls: past.failed_calls.newest_first(),
                changes: past.changes.iter().rev().cloned().collect(),
            });
            Service {
                name: name.to_string(),
                health,
                summary,
                quiet_since: last_call.map(|(time, _)| timestamp(time)),
                injections: status.injections.clone(),
                metrics,
                history: Series::new(past, in_detail),
                detail,
            }
        };
        Self {
            version: env!("CARGO_PKG_VERSION"),
            uptime_seconds: history.uptime().as_secs(),
            window_seconds: WINDOW,
            not_ready,
            services: client.status().iter().map(service).collect(),
            turned_away: history.rejected.newest_first(),
        }
    }
}

impl ServiceMetrics {
    fn new(status: &ServiceStatus, past: &ServiceHistory) -> Self {
        let (Tick { calls, failed, attempts, .. }, latencies) = (past.window(), past.latencies());
        Self {
            calls_per_second: ratio(calls, past.ticks.last(WINDOW).len() as u64).unwrap_or(0.0),
            failed_share: ratio(failed.min(calls), calls),
            attempts_per_call: ratio(attempts, calls),
            p50_ms: latencies.quantile_millis(0.5).map(rounded),
            p99_ms: latencies.quantile_millis(0.99).map(rounded),
            calls_in_flight: status.calls_in_flight,
            calls_queued: status.calls_queued,
            limit: status.limit,
            retry_budget: status.retry_budget.map(f64::floor),
            breaker: status.breaker.map(|state| state.to_string()),
            route_breakers: (status.route_breakers.iter())
                .map(|breaker| (breaker.route.to_string(), breaker.state.to_string()))
                .collect(),
        }
    }
}

impl Discovery {
    fn new(status: &DiscoveryStatus) -> Self {
        let age_seconds = status.age.map(|age| age.as_secs());
        Self { source: status.source, age_seconds, error: status.last_error.clone() }
    }
}

impl Series {
    fn new(past: &ServiceHistory, in_detail: bool) -> Self {
        let ticks = || past.ticks.last(if in_detail { usize::MAX } else { BRIEF_HISTORY });
        Self {
            calls: ticks().map(|tick| tick.calls).collect(),
            failed: ticks().map(|tick| tick.failed).collect(),
            attempts: in_detail.then(|| ticks().map(|tick| tick.attempts).collect()),
            p99_ms: in_detail.then(|| ticks().map(|tick| tick.p99_millis.map(rounded)).collect()),
        }
    }
}

fn groups(statuses: &[GroupStatus], past: &ServiceHistory) -> Vec<Group> {
    let all_ticks = past.groups.values().flat_map(|ticks| ticks.iter());
    let all_attempts = all_ticks.map(|tick| tick.latencies.total()).sum();
    let group = |status: &GroupStatus| {
        let ticks = || past.groups.get(&status.name).into_iter().flat_map(|ticks| ticks.iter());
        let latencies: BucketCounts = ticks().map(|tick| &tick.latencies).sum();
        let (attempts, failed) = (latencies.total(), ticks().map(|tick| tick.failed).sum::<u64>());
        Group {
            name: status.name.to_string(),
            instances: status.instances,
            share_set: rounded(status.percent / 100.0),
            share: ratio(attempts, all_attempts),
            failed_share: ratio(failed.min(attempts), attempts),
            wrong_answer_share: ratio(
                ticks().map(|tick| tick.wrong_answers).sum::<u64>().min(attempts),
                attempts,
            ),
            p50_ms: latencies.quantile_millis(0.5).map(rounded),
            p99_ms: latencies.quantile_millis(0.99).map(rounded),
        }
    };
    statuses.iter().map(group).collect()
}

fn instances(status: &ServiceStatus, past: &ServiceHistory) -> Vec<Instance> {
    let blank = InstanceHistory::default();
    let past_of =
        |status: &InstanceStatus| past.instance(status.member.instance()).unwrap_or(&blank);
    let all: Vec<_> = status.instances.iter().map(|status| (status, past_of(status))).collect();
    let all_attempts = all.iter().map(|(_, past)| past.attempts()).sum();
    let callable = status.instances.iter().filter(|one| !one.member.is_excluded());
    let first_priority = callable.map(|one| one.member.instance().priority).min();
    let instance = |(status, past): (&InstanceStatus, &InstanceHistory)| {
        let listed = status.member.instance();
        let stands_by = Some(listed.priority) != first_priority;
        let (state, reason) = health::of_instance(status, past, stands_by);
        let last_attempt = past.last_known().filter(|_| past.attempts() == 0);
        Instance {
            address: listed.authority(),
            id: listed.id.clone(),
            zone: listed.zone.clone(),
            group: status.member.group().map(|name| name.to_string()),
            state,
            reason,
            quiet_since: last_attempt.map(|known| timestamp(known.time)),
            share: ratio(past.attempts(), all_attempts),
            failed_share: ratio(past.failures(), past.attempts()),
            in_flight: status.in_flight,
            mean_latency_ms: status.mean_latency.map(millis),
        }
    };
    all.into_iter().map(instance).collect()
}

fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| rounded(part as f64 / whole as f64))
}

fn rounded(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}
