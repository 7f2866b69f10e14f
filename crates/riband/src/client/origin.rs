//! The host of an ordinary URL, whose addresses are its instances.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use riband_core::{Instance, Instant, Service};
use tokio::sync::OnceCell;

/// How long a host's addresses are used before they are looked up again.
const REFRESH: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Origin {
    /// The host itself, without addresses.
    host: Instance,
    listed: OnceCell<()>,
    /// When the last look-up began, in the core's nanoseconds.
    looked_up: AtomicU64,
}

impl Origin {
    pub(super) fn new(host: Instance, now: Instant) -> Self {
        Self { host, listed: OnceCell::new(), looked_up: now.as_nanos().into() }
    }

    /// Roughly when it was last called.
    pub(super) fn last_used(&self) -> u64 {
        self.looked_up.load(Ordering::Relaxed)
    }

    /// Returns the first look-up, which a call must wait for. Later ones run in the background.
    pub(super) fn keep_fresh<'a>(
        self: &'a Arc<Self>,
        service: &'a Arc<Service>,
        now: Instant,
    ) -> Option<BoxFuture<'a, ()>> {
        if !self.listed.initialized() {
            return Some(Box::pin(async {
                self.listed.get_or_init(|| self.look_up(service)).await;
            }));
        }
        if now >= Instant::from_nanos(self.last_used()) + REFRESH {
            self.looked_up.store(now.as_nanos(), Ordering::Relaxed);
            let (origin, service) = (self.clone(), service.clone());
            tokio::spawn(async move { origin.look_up(&service).await });
        }
        None
    }

    async fn look_up(&self, service: &Service) {
        let patience = service.policy().call.connect_timeout.unwrap_or(Duration::MAX);
        let lookup = tokio::net::lookup_host((self.host.host.as_str(), self.host.port));
        let instances = match tokio::time::timeout(patience, lookup).await {
            Ok(Ok(found)) => self.instances(found.map(|address| address.ip()).collect()),
            _ if self.listed.initialized() => return,
            // Attempts then look the host up themselves, and report why that fails.
            _ => vec![self.host.clone()],
        };
        service.set_instances(instances, crate::clock::now());
    }

    /// One instance for each address of the family that the resolver prefers. Each is backed by an
    /// address of the other family, so that a network which lacks one family costs no attempt.
    fn instances(&self, addresses: Vec<IpAddr>) -> Vec<Instance> {
        let prefers_v4 = addresses.first().is_some_and(IpAddr::is_ipv4);
        let (mut preferred, mut others): (Vec<_>, Vec<_>) =
            addresses.into_iter().partition(|address| address.is_ipv4() == prefers_v4);
        for family in [&mut preferred, &mut others] {
            family.sort_unstable();
            family.dedup();
        }
        let nth = |family: &[IpAddr], n: usize| family.iter().cycle().nth(n).copied();
        (0..preferred.len().max(others.len()))
            .map(|n| {
                let mut instance = self.host.clone();
                instance.addresses.extend(nth(&preferred, n).into_iter().chain(nth(&others, n)));
                instance
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_each_address_with_one_of_the_other_family() {
        let origin = Origin::new(Instance::new("example.test", 80), Instant::ZERO);
        let found = ["::1", "127.0.0.2", "127.0.0.1", "127.0.0.1"].map(|ip| ip.parse().unwrap());
        let pairs: Vec<_> =
            origin.instances(found.into()).into_iter().map(|i| i.addresses).collect();
        assert_eq!(format!("{pairs:?}"), "[[::1, 127.0.0.1], [::1, 127.0.0.2]]");
    }
}
