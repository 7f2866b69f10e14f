//! Keeps a listing in the registry for as long as it should be there.

use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::timeout;

use super::health::HealthCheck;
use super::listing::Listing;
use super::registrar::RegistrarSpec;
use crate::BoxError;
use crate::discovery::retry_delay;

/// How long the registry has to hear that the instance is leaving.
const DEREGISTER_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct RegistrationState {
    pub(super) listed: bool,
    /// When it last was listed, if it ever was.
    pub(super) last_listed: Option<Instant>,
    pub(super) last_error: Option<String>,
}

pub(super) struct RegistrationTask {
    spec: RegistrarSpec,
    listing: Listing,
    /// Whether the registry may hold the listing: a request that failed may still have arrived,
    /// and an earlier run may have left it there.
    may_be_listed: bool,
    /// Whether the registry was last told, or may have been, that the application is down.
    is_reported_down: bool,
    progress: watch::Sender<RegistrationState>,
}

impl RegistrationTask {
    pub(super) fn new(
        spec: RegistrarSpec,
        draft: Listing,
        progress: watch::Sender<RegistrationState>,
    ) -> Self {
        Self { spec, listing: draft, may_be_listed: true, is_reported_down: false, progress }
    }

    pub(super) async fn run(
        mut self,
        health: Option<HealthCheck>,
        mut leave: watch::Receiver<bool>,
    ) {
        let (results, healthy) = watch::channel(health.is_none().then_some(true));
        let check = async {
            match health {
                Some(health) => health.follow(&results).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = check => {}
            () = self.maintain(healthy) => {}
            _ = leave.wait_for(|&leave| leave) => {}
        }
        let left = timeout(DEREGISTER_TIMEOUT, self.deregister()).await;
        self.set_listed(false);
        self.record_result(left.unwrap_or_else(|_| Err("it did not answer in time".into())));
    }

    async fn maintain(&mut self, mut healthy: watch::Receiver<Option<bool>>) {
        let mut failures = 0_u32;
        loop {
            let is_healthy = *healthy.borrow_and_update();
            let result = match is_healthy {
                Some(true) => self.register_or_renew().await,
                Some(false) if self.progress.borrow().last_listed.is_some() => {
                    self.report_down().await
                }
                Some(false) => self.deregister().await,
                None => Ok(()),
            };
            failures = if result.is_ok() { 0 } else { failures.saturating_add(1) };
            self.record_result(result);
            let heartbeat = self.listing.heartbeat;
            let pause =
                if failures == 0 { heartbeat } else { retry_delay(failures).min(heartbeat) };
            timeout(pause, healthy.changed()).await.ok();
        }
    }

    async fn register_or_renew(&mut self) -> Result<(), BoxError> {
        self.complete().await?;
        self.may_be_listed = true;
        if self.is_reported_down {
            let is_back = self.spec.registrar.renew(&self.listing).await?;
            self.is_reported_down = false;
            if is_back {
                tracing::info!(registry = self.spec.label, "reported healthy again");
                self.set_listed(true);
                return Ok(());
            }
        }
        let Self { spec: RegistrarSpec { registrar, label, .. }, listing, .. } = &*self;
        if self.progress.borrow().listed {
            if registrar.renew(listing).await? {
                return Ok(());
            }
            tracing::warn!(registry = label, "the registry has forgotten this instance");
            self.set_listed(false);
        }
        registrar.register(listing).await?;
        tracing::info!(registry = label, name = listing.name, id = listing.id(), "registered");
        self.set_listed(true);
        Ok(())
    }

    async fn report_down(&mut self) -> Result<(), BoxError> {
        self.is_reported_down = true;
        self.set_listed(false);
        self.spec.registrar.report_down(&self.listing).await
    }

    async fn deregister(&mut self) -> Result<(), BoxError> {
        if !self.may_be_listed {
            return Ok(());
        }
        self.complete().await?;
        let result = self.spec.registrar.deregister(&self.listing).await;
        if self.progress.borrow().last_listed.is_some() && result.is_ok() {
            tracing::info!(registry = self.spec.label, name = self.listing.name, "deregistered");
        }
        self.may_be_listed = result.is_err();
        self.set_listed(false);
        result
    }

    async fn complete(&mut self) -> Result<(), BoxError> {
        if self.listing.host.is_empty() {
            self.listing = self.listing.complete(&self.spec.server).await?;
        }
        Ok(())
    }

    fn set_listed(&self, listed: bool) {
        self.progress.send_modify(|progress| {
            if progress.listed || listed {
                progress.last_listed = Some(Instant::now());
            }
            progress.listed = listed;
        });
    }

    fn record_result(&self, result: Result<(), BoxError>) {
        let error = result.err().map(|cause| format!("{cause:#}"));
        let registry = self.spec.label;
        if self.progress.borrow().last_error == error {
            return;
        }
        match &error {
            Some(cause) => tracing::warn!(registry, cause, "registration is failing"),
            None => tracing::info!(registry, "registration works again"),
        }
        self.progress.send_modify(|progress| progress.last_error = error);
    }
}
