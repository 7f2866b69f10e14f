//! Sets the gauges among the metrics. They are computed on request, so they cost calls nothing.

use riband_core::{BreakerState, ServiceStatus};

use super::Client;
use crate::telemetry::labeller::Labeller;
use crate::telemetry::{Metrics, names};

impl Metrics {
    /// Sets the gauges from the state of `client` now. Call it before each scrape, or on a timer.
    pub fn set_gauges(&self, client: &Client) {
        for (name, status) in client.status() {
            if let Some(service) = self.labeller(&name) {
                set(&service, &status);
            }
        }
        for status in client.discovery_status() {
            if let Some(service) = self.labeller(&status.service) {
                service.gauge(names::DISCOVERY_FAILING).set(u8::from(status.last_error.is_some()));
            }
        }
        set_reloads_and_registration(&self.root(), client);
    }
}

fn set_reloads_and_registration(series: &Labeller, client: &Client) {
    series.with_recorder(names::describe);
    let reloads = client.reload_status();
    for (outcome, count) in [("success", reloads.succeeded), ("failure", reloads.failed)] {
        series.with("outcome", outcome).counter(names::CONFIG_RELOADS).absolute(count);
    }
    series.gauge(names::CONFIG_RELOAD_FAILING).set(u8::from(reloads.last_failed));
    series.gauge(names::CONFIG_SERVER_FAILING).set(u8::from(reloads.poll_error.is_some()));
    if let Some((listed, failing)) = client.registrations().summary() {
        series.gauge(names::REGISTERED).set(u8::from(listed));
        series.gauge(names::REGISTRATION_FAILING).set(u8::from(failing));
    }
}

fn set(service: &Labeller, status: &ServiceStatus) {
    let callable = || status.instances.iter().filter(|one| !one.member.is_excluded());
    let out = callable().filter(|one| one.out_of_service.is_some()).count();
    let (in_service, excluded) =
        (callable().count() - out, status.instances.len() - callable().count());
    for (state, count) in
        [("in_service", in_service), ("out_of_service", out), ("excluded", excluded)]
    {
        service.with("state", state).gauge(names::INSTANCES).set(count as f64);
    }
    for group in &status.groups {
        let labeller = service.with("group", &group.name);
        labeller.gauge(names::GROUP_SHARE).set(group.percent / 100.0);
        labeller.gauge(names::GROUP_INSTANCES).set(group.instances as f64);
    }
    service.gauge(names::INJECTING).set(u8::from(!status.injections.is_empty()));
    service.gauge(names::CALLS_IN_FLIGHT).set(status.calls_in_flight);
    service.gauge(names::CALLS_QUEUED).set(status.calls_queued as f64);
    service.gauge(names::CALL_LIMIT).set(status.limit.unwrap_or(0));
    if let Some(retries) = status.retry_budget {
        service.gauge(names::RETRY_BUDGET).set(retries);
    }
    for state in [BreakerState::Open, BreakerState::HalfOpen] {
        let routes = status.route_breakers.iter().filter(|route| route.state == state).count();
        service.with("state", &state.to_string()).gauge(names::ROUTE_BREAKERS).set(routes as f64);
    }
    if let Some(current) = status.breaker {
        for state in [BreakerState::Closed, BreakerState::Open, BreakerState::HalfOpen] {
            let gauge = service.with("state", &state.to_string()).gauge(names::BREAKER_STATE);
            gauge.set(u8::from(state == current));
        }
    }
}
