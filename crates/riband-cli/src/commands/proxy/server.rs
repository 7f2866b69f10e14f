//! A sidecar with its client, its monitoring and its reloads, as `proxy` and `run` both need it.

use std::convert::Infallible;
use std::net::TcpListener;
use std::sync::Arc;

use riband::settings::Listen;
use riband::{Client, ServiceName};
use riband_config::{Loaded, Loader};
use tokio::sync::Mutex;

use super::reload::Reloader;
use super::signals::SignalSet;
use crate::admin::{Monitor, RunningMonitor};
use crate::failure::Failure;
use crate::format::count;
use crate::java;
use crate::logging;
use crate::sidecar::{Access, ServedProgram, Sidecar};

/// Dropping it closes every connection at once, and writes out what the logs hold.
pub(crate) struct ProxyServer {
    client: Client,
    sidecar: Sidecar,
    reloader: Mutex<Reloader>,
    /// Dropped last, so that the calls which dropping the sidecar cuts off are still logged.
    monitoring: RunningMonitor,
}

impl ProxyServer {
    /// Starts serving `loaded`, which `loader` gave. `adjust` is applied to the settings now and
    /// after each reload.
    pub(crate) fn start(
        loader: Loader,
        mut loaded: Loaded,
        adjust: impl Fn(&mut Loaded) + Send + Sync + 'static,
        program: ServedProgram,
    ) -> Result<Self, Failure> {
        logging::start();
        adjust(&mut loaded);
        let stream_policies = program.spring.as_ref().map(|it| it.stream_policies.clone());
        if let Some(policies) = &stream_policies {
            policies.store(Arc::new(java::stream_policies(&loaded)));
        }
        let monitor = Monitor::new(&loaded.settings)?;
        let builder = Client::builder().settings(loaded.settings);
        let client = builder.telemetry(monitor.telemetry()).build()?;
        // The sidecar starts before the admin port, so a readiness probe cannot pass before calls
        // are accepted.
        let sidecar = Sidecar::start(client.clone(), monitor.rejections(), Some(program))?;
        let monitoring = monitor.start(&client)?;
        if let Some(address) = monitoring.address() {
            tracing::info!("admin port at http://{address}/");
        }
        let reloader =
            Reloader::new(loader, loaded.files, loaded.remote, Arc::new(adjust), stream_policies);
        // This starts discovery for the configured services, so that first calls need not wait for
        // it.
        client.is_ready();
        Ok(Self { client, sidecar, reloader: Mutex::new(reloader), monitoring })
    }

    pub(crate) fn client(&self) -> &Client {
        &self.client
    }

    /// Where the main port listens.
    pub(crate) fn address(&self) -> &Listen {
        self.sidecar.address()
    }

    /// Where the services that have a `listen` setting are served.
    pub(crate) fn service_addresses(&self) -> Vec<(ServiceName, Listen)> {
        self.sidecar.service_addresses()
    }

    /// Serves `service` on a loopback `listener` as well. A service may have any number of these,
    /// and reloads leave them open.
    pub(crate) fn add_service_port(
        &self,
        service: ServiceName,
        listener: TcpListener,
        access: Access,
    ) -> Result<(), Failure> {
        Ok(self.sidecar.add_service_port(service, listener, access)?)
    }

    /// Reloads on each `signal` and on each change to the configuration, for as long as it is polled.
    pub(crate) async fn follow_configuration(&self, signal: &mut SignalSet) -> Infallible {
        self.reloader.lock().await.run(&self.client, &self.sidecar, signal).await
    }

    /// Makes `/readyz` answer 503 from now on. Calls are still accepted.
    pub(crate) fn announce_drain(&self) {
        self.monitoring.drain();
    }

    /// Stops listening and lets calls finish, for at most the shutdown grace.
    pub(crate) async fn shut_down(self) {
        if let cut @ 1.. = self.sidecar.shut_down().await {
            let cut = count(cut, "connection");
            tracing::warn!("the shutdown grace ran out: cut {cut}");
        }
    }
}
