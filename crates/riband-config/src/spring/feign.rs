//! An application's Feign clients, and the read timeout that they come to share.

use std::time::Duration;

use riband_core::ServiceName;
use riband_core::settings::Settings;

use super::SpringProperties;
use crate::origin::Origins;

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

    /// riband cannot tell a service's clients apart. So if this one has a longer read timeout than
    /// Java's keys give its service, the service gets it.
    pub(super) fn lengthen_read_timeout(&self, settings: &mut Settings, origins: &mut Origins) {
        let Ok(service) = self.service.parse::<ServiceName>() else { return };
        let origin = origins.get(service.as_str(), READ_TIMEOUT);
        if self.url.is_some() || origin.is_none_or(|it| it.java_library().is_none()) {
            return;
        }
        let id = self.id.to_ascii_lowercase();
        let own = settings.services.get(id.as_str()).and_then(|it| it.call.read_timeout);
        let current = settings.effective(service.as_str()).call.read_timeout;
        let length = |timeout: Duration| if timeout.is_zero() { Duration::MAX } else { timeout };
        if own.map(length) > current.map(length) {
            origins.copy(READ_TIMEOUT, &id, service.as_str());
            settings.services.entry(service).or_default().call.read_timeout = own;
        }
    }
}
