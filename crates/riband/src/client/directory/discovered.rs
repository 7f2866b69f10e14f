//! Services that the settings do not name, but the default registry has.

use std::sync::Arc;
use std::time::Duration;

use riband_core::ServiceName;
use riband_core::policy::Policy;

use super::{Directory, ServiceTable};
use crate::destination::{Destination, InstanceSource};
use crate::discovery::Presence;
use crate::{Error, ErrorKind};

/// The most services that are followed without being named in the settings.
const MAX_DISCOVERED: usize = 1024;

/// Whether a registry may answer for `host`. It may not for one that could be on the internet, or
/// whoever can register a name could take the calls meant for that host.
pub(in crate::client) fn is_bare_name(host: &str) -> bool {
    !host.contains(['.', ':']) && host != "localhost"
}

impl Directory {
    /// If the registry cannot say whether it has `name`, makes it a service without instances for
    /// one call. That call then fails, falls back and is reported as any other is.
    #[cold]
    pub(super) fn unconfirmed_service(
        &self,
        name: &str,
        error: Error,
    ) -> Result<Arc<Destination>, Error> {
        let Some(name) = name.parse().ok().filter(|_| error.kind() == ErrorKind::NoInstance) else {
            return Err(error);
        };
        // It connects to nothing, so it need not read these files.
        let mut settings = self.settings().default.clone();
        (settings.tls_ca_file, settings.tls_cert_file, settings.tls_key_file) = (None, None, None);
        let checked = self.check(&name, Policy::new(&settings.health_check(false)), None)?;
        Ok(checked.commit(InstanceSource::Unconfirmed(error.to_string()), &self.telemetry))
    }

    /// Asks the default registry for a name that the settings lack.
    #[cold]
    pub(super) async fn discover(
        &self,
        spelt: &str,
        limit: Duration,
    ) -> Result<Arc<Destination>, Error> {
        let name = spelt.parse::<ServiceName>().ok().filter(|name| is_bare_name(name.as_str()));
        let (Some(name), Some(registry)) = (name, self.default_registry()) else {
            return Err(self.unknown(spelt));
        };
        match registry.look_up(&name, spelt, limit).await {
            Presence::Listed(spelling) => self.add_discovered(name, spelling),
            Presence::NotListed => Err(self.unknown(spelt)),
            Presence::Unknown(cause) => Err(registry.not_loaded(name.as_str(), &cause)),
        }
    }

    fn add_discovered(
        &self,
        name: ServiceName,
        spelling: String,
    ) -> Result<Arc<Destination>, Error> {
        let _changing = self.changing.lock();
        if let Some(found) = self.known(name.as_str()) {
            return Ok(found);
        }
        let mut table = ServiceTable::clone(&self.table.load());
        let registries = table.registries.as_deref().filter(|_| table.default_registry.is_some());
        let registries = registries.ok_or_else(|| self.unknown(name.as_str()))?;
        let (checked, source) =
            self.check_service(&name, Some(&spelling), &table.settings, registries, None)?;
        let destination = checked.commit(source, &self.telemetry);

        tracing::debug!(service = name.as_str(), "found a service in the registry");
        table.make_room();
        table.services.insert(name.clone(), destination.clone());
        table.discovered.push((name, spelling));
        self.table.store(Arc::new(table));
        self.warn_of_unknown_hooks();
        Ok(destination)
    }

    /// The error for a name that is no service, with the nearest name that is one.
    #[cold]
    fn unknown(&self, name: &str) -> Error {
        let shown: String = name.to_ascii_lowercase().chars().take(64).collect();
        let table = self.table.load();
        let registry = table.default_registry.as_ref();
        let mut registered = registry.map(|registry| registry.names()).unwrap_or_default();
        registered.retain(|name| is_bare_name(name.as_str()));
        let distance = |known: &ServiceName| strsim::osa_distance(&shown, known.as_str());
        let known = table.services.keys().chain(&registered);
        let mut message = format!("there is no service named {shown:?}");
        if let Some(nearest) = known.min_by_key(|&known| (distance(known), known)) {
            message = format!("{message}; the nearest is \"{nearest}\"");
        }
        let list =
            format!("give it instances with `{}.ribbon.listOfServers`", shown.escape_debug());
        let hint = match registry.filter(|_| is_bare_name(&shown)) {
            Some(registry) => {
                format!("check the spelling and that {} lists it, or {list}", registry.label)
            }
            None => format!("check the spelling, or {list}"),
        };
        Error::new(ErrorKind::UnknownService, message).with_hint(hint)
    }
}

impl ServiceTable {
    /// If the table is full, forgets a discovered service: one without instances, or the oldest.
    fn make_room(&mut self) {
        if self.discovered.len() < MAX_DISCOVERED {
            return;
        }
        let is_empty = |name| self.services[name].service.members().is_empty();
        let index = self.discovered.iter().position(|(name, _)| is_empty(name));
        let (name, _) = self.discovered.remove(index.unwrap_or(0));
        self.services.remove(&name);
    }
}
