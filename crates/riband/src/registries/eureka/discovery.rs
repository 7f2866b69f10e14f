//! Fetches the whole registry and then its changes, and indexes the instances by VIP as Spring does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use riband_core::settings::{DiscoverySettings, EurekaSettings};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::reply::{ApplicationsReply, ListedInstance};
use super::servers;
use crate::discovery::address_log::Address;
use crate::discovery::http_client::{RegistryRequest, Servers};
use crate::discovery::snapshot_source::{Addresses, Service, Snapshot, SnapshotSource};
use crate::discovery::{MIN_POLL, SourceSpec, retry_delay};
use crate::{BoxError, Error};

/// After a restart: 30 s for heartbeats to bring instances back, 30 s for the server's response
/// cache and 30 s for the next fetch.
const GRACE: Duration = Duration::from_secs(90);
/// The server keeps three minutes of changes, so a longer gap than this could miss some.
const DELTA_WINDOW: Duration = Duration::from_secs(120);
/// Eureka's checksum only counts instances, so changes that cancel out would hide for ever.
const FULL_FETCH_EVERY: Duration = Duration::from_secs(600);

pub(crate) fn source(settings: &DiscoverySettings) -> Result<SourceSpec, Error> {
    let servers = servers(settings)?;
    let scope = servers.scope();
    let poller = Poller {
        servers,
        settings: settings.eureka.clone(),
        instances: BTreeMap::new(),
        deleted: HashMap::default(),
        last_loss: None,
    };
    let backend = Arc::new(SnapshotSource::new(|snapshot| poller.run(snapshot)));
    Ok(SourceSpec { label: "eureka", grace: GRACE, scope, backend })
}

struct Poller {
    servers: Servers,
    settings: EurekaSettings,
    /// By application and id.
    instances: BTreeMap<(String, String), ListedInstance>,
    /// The addresses of deleted instances, with when a delta last said so.
    deleted: HashMap<Address, Instant>,
    /// When a full fetch last lacked an instance that was there before.
    last_loss: Option<Instant>,
}

impl Poller {
    async fn run(mut self, snapshot: watch::Sender<Snapshot>) {
        let interval = self.settings.poll_interval.max(MIN_POLL);
        let uses_deltas = self.settings.delta && interval < DELTA_WINDOW;
        let mut last_full: Option<Instant> = None;
        let mut failures = 0_u32;
        loop {
            let in_step =
                uses_deltas && last_full.is_some_and(|at| at.elapsed() < FULL_FETCH_EVERY);
            let fetched = if in_step && self.apply_delta().await {
                Ok(())
            } else {
                let fetched = self.fetch_all().await;
                last_full = fetched.is_ok().then(Instant::now);
                fetched
            };
            failures = if fetched.is_ok() { 0 } else { failures.saturating_add(1) };
            let services = fetched.map(|()| self.by_vip()).map_err(|cause| format!("{cause:#}"));
            let addresses = Arc::new(self.addresses());
            snapshot.send_modify(|snapshot| {
                snapshot.update(services);
                snapshot.addresses = addresses;
            });
            sleep(if failures == 0 { interval } else { retry_delay(failures).min(interval) }).await;
        }
    }

    async fn fetch(&self, path: &str) -> Result<ApplicationsReply, BoxError> {
        let request = RegistryRequest::get(path).compressed();
        self.servers
            .send(&request, |response| ApplicationsReply::read(&response, &self.settings))
            .await
    }

    async fn fetch_all(&mut self) -> Result<(), BoxError> {
        let fetched: BTreeMap<_, _> = self.fetch("/apps/").await?.instances.into_iter().collect();
        if self.instances.keys().any(|key| !fetched.contains_key(key)) {
            self.last_loss = Some(Instant::now());
        }
        self.instances = fetched;
        // Only a delta tells a deletion from a restart that lost the data, and its cache may lag.
        if self.last_loss.is_some_and(|at| at.elapsed() < GRACE)
            && let Ok(delta) = self.fetch("/apps/delta").await
        {
            let deleted = delta.instances.into_iter().filter(|(_, listed)| listed.deleted);
            deleted.for_each(|(_, listed)| self.note_deleted(listed));
        }
        Ok(())
    }

    fn note_deleted(&mut self, listed: ListedInstance) {
        self.deleted.extend(listed.addresses.into_iter().map(|address| (address, Instant::now())));
    }

    fn addresses(&mut self) -> Addresses {
        let mut listed = HashMap::default();
        for address in self.instances.values().flat_map(|listed| &listed.addresses) {
            *listed.entry(address.clone()).or_default() += 1;
        }
        self.deleted.retain(|address, at| at.elapsed() < GRACE && !listed.contains_key(address));
        Addresses { listed, deleted: self.deleted.keys().cloned().collect() }
    }

    /// Returns whether the instances now agree with the server's.
    async fn apply_delta(&mut self) -> bool {
        let Ok(ApplicationsReply { instances, checksum }) = self.fetch("/apps/delta").await else {
            return false;
        };
        for (key, listed) in instances {
            if listed.deleted {
                let known = self.instances.remove(&key);
                self.note_deleted(known.unwrap_or(listed));
            } else {
                self.instances.insert(key, listed);
            }
        }
        checksum == Some(self.checksum())
    }

    /// The instances counted by status, such as `DOWN_1_UP_7_`.
    fn checksum(&self) -> String {
        let mut counts = BTreeMap::<&str, usize>::new();
        for listed in self.instances.values() {
            *counts.entry(&listed.status).or_default() += 1;
        }
        counts.iter().map(|(status, count)| format!("{status}_{count}_")).collect()
    }

    fn by_vip(&self) -> Vec<Service> {
        let mut services = BTreeMap::<&str, Vec<_>>::new();
        for listed in self.instances.values() {
            for vip in listed.vips.split(',').map(str::trim) {
                services.entry(vip).or_default().push(listed.entry.clone());
            }
        }
        let service = |(name, entries): (&str, _)| Service { name: name.to_owned(), entries };
        services.into_iter().map(service).collect()
    }
}
