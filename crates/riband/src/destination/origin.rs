//! The host of an ordinary URL, whose addresses are its instances.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use riband_core::{Instance, Instant, Service};
use tokio::sync::OnceCell;

use crate::discovery::instances_by_address;
use crate::transport::Transport;

/// How long a host's addresses are used before they are looked up again.
const REFRESH: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(crate) struct Origin {
    /// The host itself, without addresses.
    host: Instance,
    /// Whether riband resolves the host. An external client does that by itself.
    resolves: bool,
    listed: OnceCell<()>,
    /// When the last look-up began, in the core's nanoseconds.
    looked_up: AtomicU64,
}

impl Origin {
    pub(crate) fn new(host: Instance, resolves: bool, now: Instant) -> Self {
        Self { host, resolves, listed: OnceCell::new(), looked_up: now.as_nanos().into() }
    }

    /// Roughly when it was last called.
    pub(crate) fn last_used(&self) -> u64 {
        self.looked_up.load(Ordering::Relaxed)
    }

    /// Returns the first look-up, which a call must wait for. Later ones run in the background.
    pub(super) fn keep_fresh<'a>(
        self: &'a Arc<Self>,
        service: &'a Arc<Service>,
        transport: &Transport,
        now: Instant,
    ) -> Option<BoxFuture<'a, ()>> {
        if !self.listed.initialized() {
            let resolves = self.resolves_for(transport);
            return Some(Box::pin(async move {
                self.listed.get_or_init(|| self.look_up(service, resolves)).await;
            }));
        }
        if now >= Instant::from_nanos(self.last_used()) + REFRESH {
            self.looked_up.store(now.as_nanos(), Ordering::Relaxed);
            let (origin, service) = (self.clone(), service.clone());
            let resolves = self.resolves_for(transport);
            tokio::spawn(async move { origin.look_up(&service, resolves).await });
        }
        None
    }

    /// A proxy resolves the host too, which this machine may be unable to.
    fn resolves_for(&self, transport: &Transport) -> bool {
        self.resolves && !transport.uses_proxy(&self.host)
    }

    async fn look_up(&self, service: &Service, resolves: bool) {
        if !resolves {
            return service.set_instances(vec![self.host.clone()], crate::clock::now());
        }
        let timeout = service.policy().call.connect_timeout.unwrap_or(Duration::MAX);
        let lookup = tokio::net::lookup_host((self.host.host.as_str(), self.host.port));
        let instances = match tokio::time::timeout(timeout, lookup).await {
            Ok(Ok(found)) => {
                instances_by_address(&self.host, found.map(|address| address.ip()).collect())
            }
            _ if self.listed.initialized() => return,
            // Attempts then look the host up themselves, and report why that fails.
            _ => vec![self.host.clone()],
        };
        service.set_instances(instances, crate::clock::now());
    }
}
