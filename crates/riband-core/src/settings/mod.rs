//! What users can set, in files or in code.
//!
//! Settings come in layers: the defaults, a service, a route, a request. Every field of a layer is
//! optional, because what a user did not say matters: a stated value is obeyed, and riband adapts
//! where none is stated. [`Settings::effective`] stacks the layers for one service.

#[macro_use]
mod layer;
mod breaker;
#[macro_use]
mod call;
mod discovery;
mod ordinary_urls;
mod path_pattern;
mod registration;
mod remote_config;
mod route;
mod server_url;
mod service;
mod sidecar;
mod stack;
mod telemetry;

use std::collections::BTreeMap;

pub use crate::mask;
pub use crate::secret::Secret;
pub use breaker::{BreakerScope, BreakerStyle, BreakerWindow};
pub use call::CallSettings;
pub use discovery::{
    ConsulSettings, DiscoverySettings, DnsSettings, EurekaSettings, KubernetesSettings,
    NacosSettings,
};
pub use path_pattern::{InvalidPattern, PathPattern};
pub use registration::RegistrationSettings;
pub use remote_config::RemoteConfigSettings;
pub use route::RouteSettings;
pub use server_url::{InvalidUrl, ServerUrl};
pub use service::{HashKey, Protocol, RuleKind, ServiceSettings, Source};
pub use sidecar::{InvalidListen, Listen, SidecarSettings};
pub use telemetry::{LogDestination, LogFormat, TelemetrySettings};

use crate::ServiceName;

/// All the settings of a client or a sidecar.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// What holds for every service, unless its own settings say otherwise. Ordinary URLs get only
    /// the harmless part of it, such as the timeouts.
    pub default: ServiceSettings,
    /// The configured services, with only what was said about each.
    pub services: BTreeMap<ServiceName, ServiceSettings>,
    /// The registries, and how their lists are kept.
    pub discovery: DiscoverySettings,
    /// How this application is listed in a registry, once it asks to be.
    pub registration: RegistrationSettings,
    /// How configuration on a server is followed.
    pub remote_config: RemoteConfigSettings,
    /// The sidecar's listeners and limits. The library ignores them.
    #[doc(hidden)]
    pub sidecar: SidecarSettings,
    /// The access log and trace export.
    #[doc(hidden)]
    pub telemetry: TelemetrySettings,
}

impl Settings {
    /// Where this application would be listed: the registry that its settings name, or else the
    /// first source that takes registrations.
    pub fn registry_to_register_with(&self) -> Option<Source> {
        let takes_listings =
            |source: &Source| matches!(source, Source::Eureka | Source::Nacos | Source::Consul);
        let first = || self.discovery.sources().find(takes_listings);
        self.registration.registry.or_else(first).filter(takes_listings)
    }

    /// The settings of the service `name` (in lower case), with the defaults filling its gaps.
    pub fn effective(&self, name: &str) -> ServiceSettings {
        self.services.get(name).cloned().unwrap_or_default().inheriting(&self.default)
    }

    /// Where the instances of a service with these [`effective`](Self::effective) settings are
    /// looked up, if it has no static list.
    pub fn source_for(&self, service: &ServiceSettings) -> Source {
        service.source.unwrap_or_else(|| self.discovery.default_source())
    }
}
