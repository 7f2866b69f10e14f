//! The sidecar: an HTTP server that hands each request to [`Client::forward`].
//!
//! ```text
//! ports -> accept -> connection -> handler -> admission -> Client::forward -> locations
//!                                     \-> relay (only under `riband run`)
//! ```
//!
//! Each thread has a runtime of its own, and a connection stays on the thread it was given.

mod accept;
mod admission;
mod batch_gate;
mod caller;
mod connection;
mod control;
mod download;
mod error;
mod handler;
mod listener;
mod local_reply;
mod locations;
mod no_response;
mod port;
mod ports;
mod relay;
mod request_info;
mod routing;
mod shared;
mod socket;
mod spring;
mod stream;
#[cfg(test)]
mod tests;
mod tunnel;
mod upload;
mod via;
mod workers;

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use riband::{Client, ServiceName};
use riband_core::settings::{Listen, Settings, SidecarSettings};

pub(crate) use error::SidecarError;
pub(crate) use listener::bind_tcp;
pub(crate) use port::Access;
pub(crate) use relay::Relay;
pub(crate) use spring::{SpringCaller, StreamPolicies};

use ports::{PortChanges, Ports};
use shared::{Shared, timeout_or_never};
use workers::Workers;

use crate::admin::RejectionReporter;

/// A running sidecar. Dropping it closes every connection at once.
pub(crate) struct Sidecar {
    address: Listen,
    shared: Arc<Shared>,
    ports: Ports,
    workers: Workers,
}

/// The one program that a sidecar serves, under `riband run` or `riband proxy --spring`.
#[derive(Default)]
pub(crate) struct ServedProgram {
    /// Only with a relay are other hosts than services reached.
    pub(crate) relay: Option<Relay>,
    pub(crate) spring: Option<SpringCaller>,
}

/// New settings that have been checked, with their ports bound but not yet served. Dropping this
/// leaves the sidecar as it was.
pub(crate) struct Reconfiguration {
    settings: SidecarSettings,
    ports: PortChanges,
}

impl Sidecar {
    /// Listens where the client's settings say, and serves on threads of its own. It needs no
    /// runtime.
    pub(crate) fn start(
        client: Client,
        rejections: Option<RejectionReporter>,
        program: Option<ServedProgram>,
    ) -> Result<Self, SidecarError> {
        let ServedProgram { relay, spring } = program.unwrap_or_default();
        let settings = client.settings();
        let listen = &settings.sidecar.listen;
        if relay.is_some() && !listen.is_local() {
            return Err(SidecarError::ExposedRelay(listen.clone()));
        }
        check_exposure(listen, &settings.sidecar)?;
        let workers = Workers::start(settings.sidecar.threads).map_err(SidecarError::Thread)?;
        let shared = Arc::new(Shared::new(client, rejections, relay));
        let ports = Ports::new(shared.clone(), workers.all(), spring);
        let address = ports.open_main(listen)?;
        let sidecar = Self { address, shared, ports, workers };
        sidecar.apply(sidecar.prepare(&settings)?);
        Ok(sidecar)
    }

    /// Where the main port listens, with the port that the system chose if it was asked to.
    pub(crate) fn address(&self) -> &Listen {
        &self.address
    }

    /// Where the services that have a `listen` setting are served.
    pub(crate) fn service_addresses(&self) -> Vec<(ServiceName, Listen)> {
        self.ports.configured()
    }

    /// Serves `service` on a loopback `listener` as well, whatever later settings say.
    pub(crate) fn add_service_port(
        &self,
        service: ServiceName,
        listener: TcpListener,
        access: Access,
    ) -> Result<(), SidecarError> {
        self.ports.add(service, listener, access)
    }

    /// Does the part of a reload that can fail.
    pub(crate) fn prepare(&self, settings: &Settings) -> Result<Reconfiguration, SidecarError> {
        if settings.default.listen.is_some() {
            return Err(SidecarError::DefaultPort);
        }
        let services = settings.services.iter();
        let wanted: Vec<_> =
            services.filter_map(|(name, own)| Some((name.clone(), own.listen.clone()?))).collect();
        for address in wanted.iter().map(|(_, address)| address).chain([&self.address]) {
            check_exposure(address, &settings.sidecar)?;
        }
        let ports = self.ports.prepare(wanted)?;
        Ok(Reconfiguration { settings: settings.sidecar.clone(), ports })
    }

    /// Takes up new rules, limits and service ports. The main port and the threads stay as they are.
    pub(crate) fn apply(&self, new: Reconfiguration) {
        self.shared.settings.store(Arc::new(new.settings));
        self.ports.apply(new.ports);
    }

    /// Stops accepting and lets calls finish, for at most the shutdown grace. Returns the number of
    /// connections that then had to be cut.
    pub(crate) async fn shut_down(self) -> usize {
        let grace = timeout_or_never(self.shared.settings.load().shutdown_grace);
        let drained = async {
            self.ports.close_all().await;
            while self.workers.connections() > 0 {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        let _ = tokio::time::timeout(grace, drained).await;
        self.workers.connections()
    }
}

fn check_exposure(address: &Listen, settings: &SidecarSettings) -> Result<(), SidecarError> {
    if address.is_local() || !settings.allowed_services.is_empty() {
        return Ok(());
    }
    Err(SidecarError::Exposed(address.clone()))
}
