//! Points a Spring Cloud application at riband, with nothing but properties.

mod application;
mod eligibility;
mod injection;
mod overrides;

pub(super) use application::Application;
use application::Inspected;
pub(super) use injection::Injection;

use super::ports::{self, Addresses};
use super::services::Services;
use crate::failure::Failure;
use crate::format::count;

/// Works out what to tell `application`, and says what will change for it.
pub(super) fn configure(
    application: &Inspected,
    services: &Services,
    addresses: &Addresses,
) -> Result<Injection, Failure> {
    let mut addresses = addresses.clone();
    eligibility::retain(&mut addresses, services, application);
    if application.is_java {
        announce(application, &addresses);
    }
    Injection::new(application, &overrides::build(application, services, &addresses))
}

fn announce(application: &Inspected, addresses: &Addresses) {
    if addresses.is_empty() {
        return tracing::warn!("Spring calls no service through riband; name some with --only");
    }
    let total = count(addresses.len(), "service");
    tracing::info!("Spring calls {total} through riband: {}", eligibility::list(addresses.keys()));
    if !application.timeout_owners.is_empty() {
        let owners = application.timeout_owners.join(" and ");
        tracing::info!(
            "{owners} timeouts now apply to each attempt, for every client of a service"
        );
    }
    if !application.has_read_timeout && !application.may_use_load_balancer() {
        tracing::info!(
            "no key sets a read timeout, so an attempt may wait 60 s where Ribbon gave Feign and \
             Zuul 1 s; set `riband.default.read-timeout`"
        );
    }
    if let Some(class) = &application.classes.discovery_reader {
        tracing::warn!(
            "{} asks DiscoveryClient for instances, and may get riband's ports; \
             name the services whose real instances it needs in --except",
            class.escape_debug()
        );
    }
    let properties = &application.properties;
    if properties.is("zuul.add-host-header", "true")
        || properties.values().any(|value| value.contains("PreserveHostHeader"))
    {
        tracing::warn!(
            "riband replaces the Host that the gateway passes on; \
             name the services that need each caller's own in --except"
        );
    }
    if ports::share_a_host(addresses) {
        tracing::warn!(
            "services share an IP address, so a client that keeps cookies sends them to all; \
             give each its own in `riband.services.NAME.listen`, or switch the cookie store off"
        );
    }
}
