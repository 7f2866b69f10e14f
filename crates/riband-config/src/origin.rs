//! Where each setting came from.

use std::collections::BTreeMap;

use crate::bind::{Binder, Level};
use crate::diagnostic::Location;
use crate::entry::Entry;
use crate::mask;

/// The key that decided a setting.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The key or environment variable, as it was written.
    pub key: String,
    /// Where it was written.
    pub location: Location,
}

impl Origin {
    pub(crate) fn of(entry: &Entry) -> Self {
        let location = Location::new(&entry.source, entry.key_span.start);
        Self { key: mask::printable(&entry.key), location }
    }

    /// The Java library that a timeout's key belongs to, or `None` for one of riband's own.
    #[doc(hidden)]
    pub fn java_library(&self) -> Option<&'static str> {
        let key = self.key.to_ascii_lowercase().replace('_', ".");
        if key.starts_with("feign.") || key.starts_with("spring.cloud.openfeign.") {
            Some("Feign")
        } else {
            let is_ribbon = !key.starts_with("riband.") && key.rsplit('.').nth(1) == Some("ribbon");
            is_ribbon.then_some("Ribbon")
        }
    }
}

/// The [`Origin`] of every setting that a configuration states.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Origins {
    default: BTreeMap<&'static str, Origin>,
    services: BTreeMap<String, BTreeMap<&'static str, Origin>>,
}

impl Origins {
    pub(crate) fn new(binder: &Binder<'_>) -> Self {
        let mut origins = Self::default();
        for ((level, key), node) in &binder.settled {
            let Some(node) = node else { continue };
            let by_key = match level {
                Level::Service(name) => origins.services.entry(name.to_string()).or_default(),
                _ => &mut origins.default,
            };
            by_key.insert(key, Origin::of(&node.entry));
        }
        origins
    }

    pub(crate) fn set_by_variable(&mut self, service: &str, key: &'static str, variable: &str) {
        let location = Location { source: "environment".to_owned(), line: None };
        let by_key = self.services.entry(service.to_owned()).or_default();
        by_key.insert(key, Origin { key: variable.to_owned(), location });
    }

    /// Records that the service `to` has taken `key` over from the service `from`.
    pub(crate) fn copy(&mut self, key: &'static str, from: &str, to: &str) {
        let origin = self.get(from, key).cloned();
        let by_key = self.services.entry(to.to_owned()).or_default();
        match origin {
            Some(origin) => by_key.insert(key, origin),
            None => by_key.remove(key),
        };
    }

    /// Whether Feign's keys alone decided the service's own settings.
    pub(crate) fn are_all_from_feign(&self, service: &str) -> bool {
        let own = self.services.get(service);
        own.is_some_and(|own| own.values().all(|origin| origin.java_library() == Some("Feign")))
    }

    pub(crate) fn remove_default(&mut self, key: &str) {
        self.default.remove(key);
    }

    /// What decided one of riband's own keys, such as `read-timeout` or `sidecar.listen`, for a
    /// service: its own setting, or else the default.
    pub fn get(&self, service: &str, key: &str) -> Option<&Origin> {
        let own = self.services.get(service).and_then(|by_key| by_key.get(key));
        own.or_else(|| self.default.get(key))
    }
}
