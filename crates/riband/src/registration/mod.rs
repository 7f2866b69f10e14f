//! Lists this application in a registry, so that others can call it by name.

#![cfg_attr(
    not(all(feature = "eureka", feature = "nacos", feature = "consul")),
    allow(dead_code, unused_imports, unused_variables)
)]

mod health;
mod listing;
mod registrar;
mod task;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use parking_lot::Mutex;
use riband_core::settings::Settings;
use tokio::sync::watch;

pub(crate) use health::HealthCheck;
pub(crate) use listing::Listing;
pub(crate) use registrar::{Registrar, RegistrarSpec, RegistryFuture};
use task::{RegistrationState, RegistrationTask};

use crate::Error;
use crate::discovery::BackgroundThread;

/// A socket that is already listening, so that no caller arrives too early.
pub trait Listener {
    /// The address it is bound to.
    ///
    /// # Errors
    /// If the system cannot say.
    fn bound_to(&self) -> io::Result<SocketAddr>;
}

impl Listener for std::net::TcpListener {
    fn bound_to(&self) -> io::Result<SocketAddr> {
        self.local_addr()
    }
}

impl Listener for tokio::net::TcpListener {
    fn bound_to(&self) -> io::Result<SocketAddr> {
        self.local_addr()
    }
}

/// For servers that bind by themselves.
impl Listener for SocketAddr {
    fn bound_to(&self) -> io::Result<SocketAddr> {
        Ok(*self)
    }
}

/// One client's registrations, for its metrics.
#[derive(Default)]
pub(crate) struct Registrations(Mutex<Vec<watch::Receiver<RegistrationState>>>);

impl Registrations {
    pub(crate) fn start(
        &self,
        spec: RegistrarSpec,
        settings: &Settings,
        bound: SocketAddr,
        health: Option<HealthCheck>,
    ) -> Result<Registration, Error> {
        let registration = Registration::start(spec, settings, bound, health)?;
        let mut all = self.0.lock();
        // One that has ended shows as unlisted until another begins.
        all.retain(|progress| progress.has_changed().is_ok());
        all.push(registration.progress.clone());
        Ok(registration)
    }

    /// Whether all are listed, and whether any is failing. `None` if there has been none.
    #[cfg(feature = "metrics")]
    pub(crate) fn summary(&self) -> Option<(bool, bool)> {
        let all = self.0.lock();
        let states =
            all.iter().map(|it| it.borrow()).map(|it| (it.listed, it.last_error.is_some()));
        states.reduce(|(listed, failing), next| (listed && next.0, failing || next.1))
    }
}

/// A listing in a registry. Dropping it deregisters too, if the process lives long enough.
#[must_use = "dropping a registration ends it"]
pub struct Registration {
    /// The task leaves once this is true or dropped.
    leave: watch::Sender<bool>,
    progress: watch::Receiver<RegistrationState>,
    drain_time: Duration,
}

impl Registration {
    fn start(
        spec: RegistrarSpec,
        settings: &Settings,
        bound: SocketAddr,
        health: Option<HealthCheck>,
    ) -> Result<Self, Error> {
        let draft = Listing::draft(&settings.registration, bound, spec.heartbeat)?;
        let drain_time = settings.registration.drain_time.unwrap_or(spec.drain_time);
        let (leave, leaving) = watch::channel(false);
        let (reports, progress) = watch::channel(RegistrationState::default());
        let task = RegistrationTask::new(spec, draft, reports);
        // The task owns its thread, so it can still deregister after the handle is gone.
        let background = Arc::new(BackgroundThread::default());
        let thread = background.clone();
        let maintain = async move {
            task.run(health, leaving).await;
            drop(thread);
        };
        background.spawn(maintain).detach();
        Ok(Self { leave, progress, drain_time })
    }

    /// Whether the registry took the listing, and it has not been withdrawn or marked down since.
    pub fn is_listed(&self) -> bool {
        self.progress.borrow().listed
    }

    /// Why the last exchange with the registry failed, until one succeeds.
    pub fn last_error(&self) -> Option<String> {
        self.progress.borrow().last_error.clone()
    }

    /// Waits until it is listed, which lasts for as long as the registry is down.
    pub async fn listed(&self) {
        self.progress.clone().wait_for(|progress| progress.listed).await.ok();
    }

    /// How long [`drain`](Self::drain) waits for callers' caches.
    pub fn drain_time(&self) -> Duration {
        self.drain_time
    }

    /// Leaves the registry, giving it a few seconds to answer. If it does not, the lease runs out.
    pub async fn deregister(mut self) {
        self.leave().await;
    }

    /// Leaves the registry, then waits while callers' caches catch up. Keep serving meanwhile.
    pub async fn drain(mut self) {
        self.leave().await;
        let last_listed = self.progress.borrow().last_listed;
        if let Some(since) = last_listed {
            tokio::time::sleep(self.drain_time.saturating_sub(since.elapsed())).await;
        }
    }

    async fn leave(&mut self) {
        self.leave.send_replace(true);
        while self.progress.changed().await.is_ok() {}
    }
}

impl fmt::Debug for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registration").field("listed", &self.is_listed()).finish_non_exhaustive()
    }
}
