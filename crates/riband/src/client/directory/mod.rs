//! The table of destinations, and the look-up of the one that a URL's host stands for.
//!
//! This file holds the table and rebuilds it when the settings change. `lookup` finds a request's
//! destination, and the other modules add those that the settings do not name.

mod discovered;
mod lookup;
mod origins;
mod url_ports;

use std::sync::Arc;

use arc_swap::ArcSwap;
use foldhash::HashMap;
use parking_lot::Mutex;
use riband_core::ServiceName;
use riband_core::policy::{AttemptLimits, InvalidSetting, Policy};
use riband_core::settings::Settings;
use tokio::sync::watch;

pub(super) use discovered::is_bare_name;
pub(crate) use lookup::Found;
pub(super) use origins::SentBy;

use origins::Origins;

use super::all_hooks::AllHooks;
use crate::Error;
use crate::destination::{CheckedDestination, Destination, InstanceSource};
use crate::discovery::{InstanceFilter, Registry};
use crate::registries::{DiscoveryContext, Registries};
use crate::telemetry::Telemetry;

/// Every destination of a client. Calls read it without a lock, and each change swaps in a new table.
pub(super) struct Directory {
    hooks: AllHooks,
    attempt_limits: AttemptLimits,
    telemetry: Telemetry,
    discovery: Arc<DiscoveryContext>,
    table: ArcSwap<ServiceTable>,
    origins: ArcSwap<Origins>,
    /// Held while a new table is made.
    changing: Mutex<()>,
    reconfigured: watch::Sender<()>,
}

#[derive(Clone, Default)]
struct ServiceTable {
    settings: Arc<Settings>,
    services: HashMap<ServiceName, Arc<Destination>>,
    registries: Option<Arc<Registries>>,
    /// Where names that the settings lack are looked up.
    default_registry: Option<Arc<Registry>>,
    /// A destination with the default settings, whose timeout limits a call's wait for such a look-up.
    defaults: Option<Arc<Destination>>,
    /// The services that were found in that registry, oldest first, with the registry's spelling.
    discovered: Vec<(ServiceName, String)>,
    /// The services that DNS gives no port, at the ports that URLs have named.
    at_url_ports: HashMap<(ServiceName, u16), Arc<Destination>>,
}

impl ServiceTable {
    /// Whether the client can call any service, and not just ordinary URLs.
    fn has_services(&self) -> bool {
        !self.services.is_empty() || self.default_registry.is_some()
    }
}

impl Directory {
    pub(super) fn new(
        settings: Settings,
        hooks: AllHooks,
        attempt_limits: AttemptLimits,
        discovery: DiscoveryContext,
        telemetry: Telemetry,
    ) -> Result<Self, Error> {
        let directory = Self {
            hooks,
            attempt_limits,
            telemetry,
            discovery: Arc::new(discovery),
            table: ArcSwap::default(),
            origins: ArcSwap::default(),
            changing: Mutex::new(()),
            reconfigured: watch::Sender::new(()),
        };
        directory.configure(settings)?;
        Ok(directory)
    }

    /// Applies new settings. If any is unusable, nothing changes.
    pub(super) fn configure(&self, settings: Settings) -> Result<(), Error> {
        let _changing = self.changing.lock();
        let old = self.table.load_full();
        let registries =
            Registries::new(&settings.discovery, &self.discovery, old.registries.as_ref());
        let default = "default".parse().expect("a valid name");
        let defaults = self.check(&default, Policy::new(&settings.default), None)?;
        let defaults = Some(defaults.commit(InstanceSource::Fixed(Vec::new()), &Telemetry::new()));
        let default_registry = registries.of(&settings.default)?;
        let mut discovered = old.discovered.clone();
        discovered.retain(|(name, _)| {
            default_registry.is_some() && !settings.services.contains_key(name)
        });

        let named = settings.services.keys().map(|name| (name, None));
        let found = discovered.iter().map(|(name, spelling)| (name, Some(spelling.as_str())));
        let mut checked = Vec::new();
        for (name, spelling) in named.chain(found) {
            let old = old.services.get(name).cloned();
            checked.push((name, self.check_service(name, spelling, &settings, &registries, old)?));
        }
        let services: HashMap<_, _> = (checked.into_iter())
            .map(|(name, (service, source))| {
                (name.clone(), service.commit(source, &self.telemetry))
            })
            .collect();
        // These have the settings of their services, which have just been found usable.
        let at_url_ports = (old.at_url_ports.iter())
            .filter(|((name, _), _)| {
                services.get(name).is_some_and(|it| it.assumed_port().is_some())
            })
            .filter_map(|(key, old)| {
                let new = self.at_port(key, &settings, &registries, Some(old.clone()));
                Some((key.clone(), new.ok()?))
            })
            .collect();
        let (settings, registries) = (Arc::new(settings), Some(registries));
        let new = ServiceTable {
            settings,
            services,
            registries,
            default_registry,
            defaults,
            discovered,
            at_url_ports,
        };
        if new.settings.default != old.settings.default || new.has_services() != old.has_services()
        {
            self.origins.store(Arc::default());
        }
        self.table.store(Arc::new(new));
        self.reconfigured.send_replace(());
        self.warn_of_unknown_hooks();
        Ok(())
    }

    pub(super) fn warn_of_unknown_hooks(&self) {
        if !self.hooks.services.is_empty() {
            let registered = self.default_registry().map(|registry| registry.names());
            self.hooks.warn_of_unknown(&self.settings(), registered.as_deref());
        }
    }

    /// Checks all of a service's settings, and says where its instances are to come from.
    fn check_service(
        &self,
        name: &ServiceName,
        spelling: Option<&str>,
        all: &Settings,
        registries: &Registries,
        old: Option<Arc<Destination>>,
    ) -> Result<(CheckedDestination, InstanceSource), Error> {
        let mut settings = all.effective(name.as_str());
        if let Some(limit) = self.attempt_limits.apply(name, &mut settings) {
            let service = name.as_str();
            tracing::warn!(
                service,
                "`max_attempts({limit})` in code lowers a count in the configuration"
            );
        }
        let (policy, mut filter) =
            (Policy::new(&settings), InstanceFilter::new(&settings, self.discovery.seed));
        if let Ok(policy) = &policy {
            filter = filter.balanced_by(&policy.balancing);
        }
        let checked = self.check(name, policy, old)?;
        let source = match registries.of(&settings).map_err(|error| unusable(name, &error))? {
            Some(registry) => {
                InstanceSource::Follow(registry.subscribe(name, spelling, &settings, filter))
            }
            None => InstanceSource::Fixed(filter.apply(settings.instances.unwrap_or_default())),
        };
        Ok((checked, source))
    }

    fn check(
        &self,
        name: &ServiceName,
        policy: Result<Policy, InvalidSetting>,
        old: Option<Arc<Destination>>,
    ) -> Result<CheckedDestination, Error> {
        let mut policy = policy.map_err(|invalid| unusable(name, &invalid.into()))?;
        let own_strategies = self.hooks.services.get(name).map_or(0, |own| own.strategies.len());
        policy.limit_strategies(self.attempt_limits.on_strategies(Some(name), own_strategies));
        let hooks = self.hooks.of(name, &policy);
        CheckedDestination::new(name.clone(), policy, hooks, old, &self.discovery.background)
            .map_err(|error| unusable(name, &error))
    }

    pub(super) fn default_registry(&self) -> Option<Arc<Registry>> {
        self.table.load().default_registry.clone()
    }

    /// Tells of each change of settings.
    pub(super) fn reconfigurations(&self) -> watch::Receiver<()> {
        self.reconfigured.subscribe()
    }

    pub(super) fn settings(&self) -> Arc<Settings> {
        self.table.load().settings.clone()
    }

    /// Every service, by name. One that is called at several ports of URLs is there once for each.
    pub(super) fn services(&self) -> Vec<Arc<Destination>> {
        let table = self.table.load();
        let all = table.services.values().chain(table.at_url_ports.values());
        let mut services: Vec<_> = all.cloned().collect();
        services.sort_by_cached_key(|it| (it.service.name().clone(), it.assumed_port()));
        services
    }

    /// The service called `name`, in lower case, if it is in the table.
    pub(super) fn known(&self, name: &str) -> Option<Arc<Destination>> {
        self.table.load().services.get(name).cloned()
    }
}

fn unusable(name: &ServiceName, error: &Error) -> Error {
    let hint = error.hint().unwrap_or("`riband check` shows where each setting comes from");
    Error::config(format!("the settings of {name} are unusable: {error:#}"))
        .with_hint(hint.to_owned())
}
