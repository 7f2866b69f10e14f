//! The destinations of ordinary URLs: one for each scheme, host and port.

use std::sync::Arc;

use foldhash::HashMap;
use riband_core::Instance;
use riband_core::policy::Policy;

use super::Directory;
use crate::destination::{CheckedDestination, Destination, InstanceSource, Origin};
use crate::{Error, clock};

/// The most ordinary origins whose health and connections are remembered.
const MAX_ORIGINS: usize = 1024;

/// The statuses after which a wrapped reqwest client retries an ordinary URL, unless the settings
/// list others. riband takes the place of reqwest-retry there, which retries all of these.
const EXTERNAL_RETRY_STATUSES: [u16; 6] = [408, 429, 500, 502, 503, 504];

/// What sends a call's attempts.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::client) enum SentBy {
    /// riband's own transport, for which a host's addresses are its instances.
    Transport,
    /// Another HTTP client, which resolves the host by itself.
    ExternalClient,
}

/// What tells the destinations of one host apart.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct OriginKey {
    pub(super) secure: bool,
    pub(super) port: u16,
    pub(super) sent_by: SentBy,
}

/// The destinations, by host.
#[derive(Clone, Default)]
pub(super) struct Origins(HashMap<Arc<str>, Vec<(OriginKey, Arc<Destination>)>>);

impl Origins {
    pub(super) fn get(&self, host: &str, key: OriginKey) -> Option<Arc<Destination>> {
        let (_, found) = self.0.get(host)?.iter().find(|(other, _)| *other == key)?;
        Some(found.clone())
    }

    fn insert(&mut self, host: &str, key: OriginKey, destination: Arc<Destination>) {
        self.make_room();
        self.0.entry(host.into()).or_default().push((key, destination));
    }

    /// Forgets the origin that has gone unused for longest, if the table is full.
    fn make_room(&mut self) {
        let all = || self.0.values().flatten().map(|(_, destination)| destination);
        let oldest = all().min_by_key(|destination| destination.origin().map(|o| o.last_used()));
        let Some(oldest) = oldest.filter(|_| all().count() >= MAX_ORIGINS).cloned() else { return };
        self.0.retain(|_, of_host| {
            of_host.retain(|(_, destination)| !Arc::ptr_eq(destination, &oldest));
            !of_host.is_empty()
        });
    }
}

impl Directory {
    #[cold]
    pub(super) fn add_origin(&self, host: &str, key: OriginKey) -> Result<Arc<Destination>, Error> {
        let _changing = self.changing.lock();
        let mut origins = Origins::clone(&self.origins.load());
        if let Some(found) = origins.get(host, key) {
            return Ok(found);
        }
        let malformed = |_| Error::request("the URL's host is neither a name nor an IP address");
        let instance =
            Instance::parse(&format!("{host}:{}", key.port), key.secure).map_err(malformed)?;
        let name =
            instance.host.replace(':', "-").parse().expect("a host is a name but for colons");
        let (policy, hooks) = (self.origin_policy(key)?, self.hooks.default.for_ordinary_urls());
        let resolves = key.sent_by == SentBy::Transport;
        let origin = Arc::new(Origin::new(instance, resolves, clock::now()));
        let destination =
            CheckedDestination::new(name, policy, hooks, None, &self.discovery.background)?
                .commit(InstanceSource::Origin(origin), &self.telemetry);

        origins.insert(host, key, destination.clone());
        self.origins.store(Arc::new(origins));
        Ok(destination)
    }

    fn origin_policy(&self, key: OriginKey) -> Result<Policy, Error> {
        let table = self.table.load();
        let mut defaults = table.settings.default.clone();
        if key.sent_by == SentBy::ExternalClient {
            defaults.call.retry_statuses.get_or_insert_with(|| EXTERNAL_RETRY_STATUSES.into());
        }
        let mut policy = Policy::for_ordinary_urls(&defaults, table.has_services())?;
        policy.limit_strategies(self.attempt_limits.on_strategies(None, 0));
        Ok(policy)
    }
}
