//! One source of instances, as a client uses it.

use std::sync::Arc;
use std::time::Duration;

use riband_core::ServiceName;
use riband_core::settings::{DiscoverySettings, ServiceSettings};

use super::address_log::AddressLog;
use super::background::BackgroundThread;
use super::catalog::{Catalog, Presence};
use super::disk_copy::DiskCopy;
use super::filter::{InstanceFilter, ListQuery};
use super::source::Backend;
use crate::{Error, ErrorKind};

/// One source, and how its lists are kept.
pub(crate) struct Registry {
    pub(crate) label: &'static str,
    pub(crate) first_load_wait: Duration,
    pub(super) grace: Duration,
    /// Tells its lists from those of another server or namespace. It holds no secret.
    pub(super) scope: String,
    pub(super) backend: Arc<dyn Backend>,
    pub(super) background: Arc<BackgroundThread>,
    pub(super) copy: Option<Arc<DiskCopy>>,
    pub(super) addresses: Arc<AddressLog>,
    /// Added to a service's own name when it is looked up.
    suffix: String,
    catalog: Catalog,
}

/// What a [`Registry`] needs to know about one kind of source.
pub(crate) struct SourceSpec {
    pub(crate) label: &'static str,
    /// How long it may take to list a service again after it has lost its data.
    pub(crate) grace: Duration,
    pub(crate) scope: String,
    pub(crate) backend: Arc<dyn Backend>,
}

/// What a service asks of its source.
#[derive(Clone)]
pub(crate) struct Subscription {
    pub(crate) registry: Arc<Registry>,
    pub(crate) query: ListQuery,
    /// Whether it asks DNS for a host, with no port given for that host's addresses.
    lacks_port: bool,
}

impl Subscription {
    /// The port given to instances that have none, if the settings do not state it.
    pub(crate) fn assumed_port(&self) -> Option<u16> {
        self.lacks_port.then_some(self.query.port)
    }

    pub(crate) fn assume_port(&mut self, port: u16) {
        (self.query.port, self.query.is_url_port) = (port, true);
    }
}

impl Registry {
    pub(crate) fn new(
        spec: SourceSpec,
        settings: &DiscoverySettings,
        background: Arc<BackgroundThread>,
        copy: Option<Arc<DiskCopy>>,
    ) -> Self {
        let SourceSpec { label, grace, scope, backend } = spec;
        let domain = settings.dns.domain.as_ref().filter(|_| label == "dns");
        let grace = settings.empty_grace.unwrap_or(grace);
        Self {
            label,
            first_load_wait: settings.first_load_wait,
            grace,
            addresses: Arc::new(AddressLog::new(grace)),
            scope: format!("{label} {scope}"),
            catalog: Catalog::new(backend.clone(), background.clone()),
            backend,
            background,
            copy,
            suffix: domain
                .map_or_else(String::new, |it| format!(".{}", it.trim_start_matches('.'))),
        }
    }

    /// What the service `name` asks of it. `spelling` is the registry's own, if that is known.
    pub(crate) fn subscribe(
        self: Arc<Self>,
        name: &ServiceName,
        spelling: Option<&str>,
        settings: &ServiceSettings,
        filter: InstanceFilter,
    ) -> Subscription {
        let mut name = match settings.source_name.as_deref().or(spelling) {
            // Another spelling of the service's own name is not a whole DNS name.
            Some(given) if !given.eq_ignore_ascii_case(name.as_str()) => given.to_owned(),
            own => self.qualify(own.unwrap_or(name.as_str())),
        };
        // With a port, a DNS name stands for its address records and not its SRV records.
        let is_bare_host = self.is_dns() && !name.starts_with('_') && !name.contains(':');
        if let Some(port) = settings.source_port.filter(|_| is_bare_host) {
            name = format!("{name}:{port}");
        }
        let secure = settings.secure == Some(true);
        let port = settings.source_port.unwrap_or(if secure { 443 } else { 80 });
        let lacks_port = is_bare_host && settings.source_port.is_none();
        Subscription {
            registry: self,
            lacks_port,
            query: ListQuery { name, port, is_url_port: false, secure, filter },
        }
    }

    /// Whether it has the service `name`, which the caller spelt as `spelt`.
    pub(crate) async fn look_up(
        &self,
        name: &ServiceName,
        spelt: &str,
        limit: Duration,
    ) -> Presence {
        match self.copy.as_ref().and_then(|copy| copy.spelling(&self.scope, name.as_str())) {
            Some(spelling) => Presence::Listed(spelling),
            None => {
                let timeout = self.first_load_wait.min(limit);
                self.catalog.look_up(name, &self.qualify(spelt), timeout).await
            }
        }
    }

    /// Whether it is DNS, which knows plain hosts too. A name that it has need not be a service.
    pub(crate) fn is_dns(&self) -> bool {
        self.label == "dns"
    }

    /// The spelling of `name`, if it is among the names last fetched.
    pub(crate) fn peek(&self, name: &str) -> Option<String> {
        self.catalog.peek(name)
    }

    pub(crate) fn names(&self) -> Vec<ServiceName> {
        self.catalog.names()
    }

    /// Whether it has answered, or the on-disk copy has lists from it. If not, it is asked.
    pub(crate) fn is_loaded(&self) -> bool {
        self.catalog.is_loaded() || self.copy.as_ref().is_some_and(|copy| copy.knows(&self.scope))
    }

    /// Waits a bounded time for [`is_loaded`](Self::is_loaded), and otherwise says why not.
    pub(crate) async fn load(&self) -> Result<(), Error> {
        if self.is_loaded() {
            return Ok(());
        }
        let loaded = self.catalog.load(self.first_load_wait).await;
        loaded.map_err(|cause| self.not_loaded("its services", &cause))
    }

    pub(crate) async fn spellings(&self) -> Result<Vec<String>, Error> {
        let spellings = self.catalog.spellings(self.first_load_wait).await;
        spellings.map_err(|cause| self.not_loaded("its services", &cause))
    }

    pub(crate) fn not_loaded(&self, what: &str, cause: &str) -> Error {
        let message = format!("{} has given no list of {what}: {cause}", self.label);
        Error::new(ErrorKind::NoInstance, message)
            .with_hint("`riband check` shows the registry's settings and where they come from")
    }

    fn qualify(&self, name: &str) -> String {
        format!("{name}{}", self.suffix)
    }
}
