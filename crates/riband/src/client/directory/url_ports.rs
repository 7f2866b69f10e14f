//! Services that are called at the port of the URL.
//!
//! DNS address records have no port. A service that has none in its settings either takes the
//! URL's, and gets a destination of its own for each port.

use std::sync::Arc;

use riband_core::ServiceName;
use riband_core::settings::Settings;

use super::{Directory, ServiceTable};
use crate::Error;
use crate::destination::{Destination, InstanceSource};
use crate::registries::Registries;
use crate::url::Address;

/// The most pairs of a service and a URL's port that are followed.
const MAX_URL_PORTS: usize = 1024;

impl Directory {
    /// The destination that calls `service` at the port of `address`. It is `service` itself unless
    /// its port is only assumed.
    #[inline]
    pub(super) fn at_url_port(
        &self,
        service: Arc<Destination>,
        address: Address<'_>,
    ) -> Result<Arc<Destination>, Error> {
        let Some(assumed) = service.assumed_port() else { return Ok(service) };
        let port = address.port.or(address.secure.then_some(443));
        let Some(port) = port.filter(|&port| port != assumed) else { return Ok(service) };
        let key = (service.service.name().clone(), port);
        let known = self.table.load().at_url_ports.get(&key).cloned();
        known.map_or_else(|| self.add_url_port(key), Ok)
    }

    #[cold]
    fn add_url_port(&self, key: (ServiceName, u16)) -> Result<Arc<Destination>, Error> {
        let _changing = self.changing.lock();
        let mut table = ServiceTable::clone(&self.table.load());
        if let Some(found) = table.at_url_ports.get(&key) {
            return Ok(found.clone());
        }
        let registries = table.registries.as_deref().expect("the directory has been configured");
        let destination = self.at_port(&key, &table.settings, registries, None)?;
        if table.at_url_ports.len() >= MAX_URL_PORTS {
            table.at_url_ports.clear();
        }
        table.at_url_ports.insert(key, destination.clone());
        self.table.store(Arc::new(table));
        Ok(destination)
    }

    pub(super) fn at_port(
        &self,
        (name, port): &(ServiceName, u16),
        all: &Settings,
        registries: &Registries,
        old: Option<Arc<Destination>>,
    ) -> Result<Arc<Destination>, Error> {
        let (checked, mut source) = self.check_service(name, None, all, registries, old)?;
        if let InstanceSource::Follow(subscription) = &mut source {
            subscription.assume_port(*port);
        }
        Ok(checked.commit(source, &self.telemetry))
    }
}
