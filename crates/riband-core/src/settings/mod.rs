//! What users can set, in files or in code.
//!
//! Settings come in layers: the defaults, a service, a route, a request. Every field of a layer is
//! optional, because what a user did not say matters: a stated value is obeyed, and silence lets
//! riband adapt. [`Settings::effective`] stacks the layers for one service.

#[macro_use]
mod layer;
mod call;
mod route;
mod secret;
mod service;

use std::collections::BTreeMap;

pub use call::CallSettings;
pub use route::{InvalidPattern, PathPattern, RouteSettings};
pub use secret::Secret;
pub use service::{
    BreakerStyle, BreakerWindow, HashKey, Protocol, RuleKind, ServiceSettings, Source,
};

use crate::ServiceName;

/// All the settings of a client or a sidecar.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// What holds for every service and ordinary URL, unless its own settings say otherwise.
    pub default: ServiceSettings,
    /// The configured services, with only what was said about each.
    pub services: BTreeMap<ServiceName, ServiceSettings>,
}

impl Settings {
    /// The settings of the service `name` (in lower case), with the defaults filling its gaps.
    pub fn effective(&self, name: &str) -> ServiceSettings {
        self.services.get(name).cloned().unwrap_or_default().or(&self.default)
    }
}
