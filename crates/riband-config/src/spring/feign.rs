//! An application's Feign clients, and the read timeout that they come to share.

use std::time::Duration;

use riband_core::ServiceName;
use riband_core::settings::Settings;

use super::SpringProperties;
use crate::origin::{Origin, Origins};

const READ_TIMEOUT: &str = "read-timeout";

/// A `@FeignClient` annotation. Its values may hold placeholders until it is
/// [resolved](Self::resolve).
#[derive(Debug, Clone)]
pub struct FeignClient {
    /// The service that it calls.
    pub service: String,
    /// The name that its properties are under: the `contextId`, or else the service.
    pub id: String,
    /// With a `url`, its calls pass neither a load balancer nor riband.
    pub url: Option<String>,
}

impl FeignClient {
    /// Fills in each value that is one placeholder, and takes `http://` off a name.
    #[must_use]
    pub fn resolve(&self, properties: &SpringProperties) -> Self {
        let resolve = |text: &str| {
            let inner = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
            let value = inner.map_or(text, |inner| {
                let (key, default) = inner.split_once(':').unwrap_or((inner, text));
                properties.get(key).unwrap_or(default)
            });
            value.trim_start_matches("http://").to_owned()
        };
        let url = self.url.as_deref().map(resolve).filter(|url| !url.is_empty());
        Self { service: resolve(&self.service), id: resolve(&self.id), url }
    }

    /// The service that it calls through a load balancer.
    fn balanced_service(&self) -> Option<ServiceName> {
        self.service.parse().ok().filter(|_| self.url.is_none())
    }

    /// riband cannot tell a service's clients apart. So if this one has a longer read timeout than
    /// Java's keys give its service, the service gets it. If no key gives this one any, the service
    /// has none, and Java keeps its own.
    pub(super) fn lengthen_read_timeout(&self, settings: &mut Settings, origins: &mut Origins) {
        let Some(service) = self.balanced_service() else { return };
        let id = self.id.to_ascii_lowercase();
        let library = |name: &str| origins.get(name, READ_TIMEOUT).and_then(Origin::java_library);
        // Ribbon's timeout covers each client of the service that has none of Feign's.
        if !matches!(
            (library(service.as_str()), library(&id)),
            (Some("Feign"), _) | (Some(_), Some("Feign"))
        ) {
            return;
        }
        let [own, current] =
            [&id, service.as_str()].map(|it| settings.effective(it).call.read_timeout);
        let length = |timeout: Duration| if timeout.is_zero() { Duration::MAX } else { timeout };
        if own.map(length) > current.map(length) {
            origins.copy(READ_TIMEOUT, &id, service.as_str());
            settings.services.entry(service).or_default().call.read_timeout = own;
        }
    }
}

/// Removes the services that are only a `contextId` with timeouts, so that nobody looks for their
/// instances.
pub(super) fn remove_context_ids(
    clients: &[FeignClient],
    settings: &mut Settings,
    origins: &Origins,
) {
    let is_called = |id: &str| clients.iter().any(|it| it.service.eq_ignore_ascii_case(id));
    for id in clients.iter().map(|it| it.id.to_ascii_lowercase()).filter(|id| !is_called(id)) {
        if origins.are_all_from_feign(&id) {
            settings.services.remove(id.as_str());
        }
    }
}

/// Moves Feign's default read timeout to the services that Feign calls, so that it does not cut off
/// the calls that other clients make to the rest.
pub(super) fn limit_default_read_timeout(
    clients: &[FeignClient],
    settings: &mut Settings,
    origins: &mut Origins,
) {
    if origins.get("", READ_TIMEOUT).and_then(Origin::java_library) != Some("Feign") {
        return;
    }
    let timeout = settings.default.call.read_timeout.replace(Duration::ZERO);
    for service in clients.iter().filter_map(FeignClient::balanced_service) {
        let own = &mut settings.services.entry(service.clone()).or_default().call.read_timeout;
        if own.is_none() {
            *own = timeout;
            origins.copy(READ_TIMEOUT, "", service.as_str());
        }
    }
    origins.remove_default(READ_TIMEOUT);
}
