//! Reports the state of a client's services.
//!
//! A service that DNS gives no port has a destination for each port that URLs have named. Reports
//! join those, so that each name appears once.

use riband_core::{BreakerState, ServiceName, ServiceStatus};

use super::Client;
use crate::clock;
use crate::discovery::DiscoveryStatus;

impl Client {
    /// The state of every service and its instances, by name.
    pub fn status(&self) -> Vec<(ServiceName, ServiceStatus)> {
        let (now, destinations) = (clock::now(), self.0.directory.services());
        let by_name = destinations.chunk_by(|a, b| a.service.name() == b.service.name());
        by_name
            .filter_map(|ports| {
                let status = ports.iter().map(|it| it.service.status(now)).reduce(join)?;
                Some((ports[0].service.name().clone(), status))
            })
            .collect()
    }

    /// How discovery stands for each service that has no static list, by name.
    pub fn discovery_status(&self) -> Vec<DiscoveryStatus> {
        let destinations = self.0.directory.services();
        let by_name = destinations.chunk_by(|a, b| a.service.name() == b.service.name());
        by_name
            .filter_map(|ports| {
                // All ports ask for the same records, so a failing or loaded list speaks for them.
                let lists = ports.iter().filter_map(|it| it.feed()).map(|feed| feed.status());
                lists.max_by_key(|list| (list.last_error.is_some(), list.state.is_loaded()))
            })
            .collect()
    }
}

/// Joins the states of one service at two ports. Instances and counts add up, and of two breakers
/// or budgets the worse is shown.
fn join(mut all: ServiceStatus, other: ServiceStatus) -> ServiceStatus {
    all.calls_in_flight += other.calls_in_flight;
    all.calls_queued += other.calls_queued;
    all.limit = all.limit.into_iter().chain(other.limit).reduce(u32::saturating_add);
    all.retry_budget = all.retry_budget.into_iter().chain(other.retry_budget).reduce(f64::min);
    all.breaker = all.breaker.into_iter().chain(other.breaker).max_by_key(|state| match state {
        BreakerState::Closed => 0,
        BreakerState::HalfOpen => 1,
        BreakerState::Open => 2,
    });
    all.route_breakers.extend(other.route_breakers);
    for group in other.groups {
        match all.groups.iter_mut().find(|known| known.name == group.name) {
            Some(known) => known.instances += group.instances,
            None => all.groups.push(group),
        }
    }
    // An entry of `exclude` is mistyped only if it names no instance at any port.
    match (all.instances.is_empty(), other.instances.is_empty()) {
        (true, _) => all.unmatched = other.unmatched,
        (false, false) => all.unmatched.retain(|entry| other.unmatched.contains(entry)),
        (false, true) => {}
    }
    all.instances.extend(other.instances);
    all
}
