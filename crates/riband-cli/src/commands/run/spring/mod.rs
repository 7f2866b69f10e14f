//! Points a Spring Cloud application at riband, with nothing but properties.

mod application;
mod eligibility;
mod injection;
mod overrides;

use application::Application;
pub(super) use application::Configured;
pub(super) use eligibility::first_names;
pub(super) use injection::Injection;

use super::ports::{self, Addresses};
use super::services::Services;
use crate::failure::Failure;
use crate::format::count;

/// Works out what to tell `application`, and says what will change for it.
pub(super) fn configure(
    application: &Application,
    services: &Services,
    addresses: &Addresses,
) -> Result<Injection, Failure> {
    let (has_ports, mut addresses) = (!addresses.is_empty(), addresses.clone());
    eligibility::keep_eligible(&mut addresses, services, application);
    if application.is_java() && (has_ports || services.is_empty()) {
        announce(application, services, &addresses);
    }
    Injection::new(application, &overrides::build(application, services, &addresses))
}

fn announce(application: &Application, services: &Services, addresses: &Addresses) {
    if addresses.is_empty() {
        return tracing::warn!("Spring calls no service through riband; name some with --only");
    }
    let total = count(addresses.len(), "service");
    tracing::info!("Spring calls {total} through riband: {}", first_names(addresses.keys()));
    for library in &application.timeout_libraries {
        tracing::info!(
            "{library}'s timeouts now apply to each attempt, for every client of a service"
        );
    }
    if application.command.classes.has_load_balanced_client
        && !application.timeout_libraries.is_empty()
    {
        tracing::warn!(
            "those timeouts can cut off calls that the @LoadBalanced client used to wait for; give \
             slow calls and quiet streams a longer `riband.services.NAME.routes[0].read-timeout`"
        );
    }
    let unlimited: Vec<_> = addresses.keys().filter(|it| !services[*it].has_read_timeout).collect();
    if !unlimited.is_empty() {
        tracing::info!(
            "no key gives riband a read timeout for {}, so Java keeps its own timeouts; set \
             `riband.default.read-timeout` to have riband retry a call that hangs",
            first_names(unlimited.into_iter())
        );
    }
    let unretried: Vec<_> = addresses.keys().filter(|it| services[*it].has_retries_off).collect();
    if !unretried.is_empty() {
        tracing::info!(
            "retries are off for {}, so only a Feign Retryer repeats a failed call; set \
             `riband.default.retry.enabled=true` to have riband retry",
            first_names(unretried.into_iter())
        );
    }
    if let Some(class) = &application.command.classes.discovery_reader {
        tracing::warn!(
            "{} asks DiscoveryClient for instances, and may get riband's ports; \
             name the services whose real instances it needs in --except",
            class.escape_debug()
        );
    }
    if ports::share_a_host(addresses) {
        tracing::warn!(
            "services share an IP address, so a client that keeps cookies sends them to all; \
             give each its own in `riband.services.NAME.listen`, or switch the cookie store off"
        );
    }
}
