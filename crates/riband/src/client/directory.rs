//! Finds the destination that a URL's host stands for.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use foldhash::HashMap;
use parking_lot::Mutex;
use riband_core::settings::{ServiceSettings, Settings};
use riband_core::{Instance, ServiceName};

use super::destination::{Checked, Destination, Supply};
use super::origin::Origin;
use crate::url::Address;
use crate::{Error, ErrorKind, Hooks, clock};

/// The most ordinary origins whose health and connections are remembered.
const MAX_ORIGINS: usize = 1024;

/// The hooks given in code, which outlast reloads.
#[derive(Debug, Clone, Default)]
pub(super) struct AllHooks {
    pub(super) default: Hooks,
    pub(super) services: BTreeMap<ServiceName, Hooks>,
}

/// Calls read it without a lock. Each change swaps in a new table.
pub(super) struct Directory {
    hooks: AllHooks,
    configured: ArcSwap<Configured>,
    origins: ArcSwap<Origins>,
    /// Held while a new table is made.
    changing: Mutex<()>,
}

#[derive(Default)]
struct Configured {
    settings: Arc<Settings>,
    services: HashMap<ServiceName, Arc<Destination>>,
}

/// By host, then by whether it is secure and its port.
#[derive(Clone, Default)]
struct Origins(HashMap<Arc<str>, Vec<(Socket, Arc<Destination>)>>);

type Socket = (bool, u16);

impl Directory {
    pub(super) fn new(settings: Settings, hooks: AllHooks) -> Result<Self, Error> {
        let (configured, origins) = (ArcSwap::default(), ArcSwap::default());
        let directory = Self { hooks, configured, origins, changing: Mutex::new(()) };
        directory.configure(settings)?;
        Ok(directory)
    }

    /// Takes up new settings, all of them or none.
    pub(super) fn configure(&self, settings: Settings) -> Result<(), Error> {
        let _changing = self.changing.lock();
        let old = self.configured.load_full();
        let default = "default".parse().expect("a valid name");
        self.check(&default, &settings.default, None)?;
        let mut checked = Vec::new();
        for name in settings.services.keys() {
            let effective = settings.effective(name.as_str());
            let service = self.check(name, &effective, old.services.get(name).cloned())?;
            checked.push((name.clone(), service, effective.instances.unwrap_or_default()));
        }
        let services = (checked.into_iter())
            .map(|(name, service, instances)| (name, service.commit(Supply::Fixed(instances))))
            .collect();
        if settings.default != old.settings.default {
            self.origins.store(Arc::default());
        }
        self.configured.store(Arc::new(Configured { settings: Arc::new(settings), services }));
        Ok(())
    }

    fn check(
        &self,
        name: &ServiceName,
        settings: &ServiceSettings,
        old: Option<Arc<Destination>>,
    ) -> Result<Checked, Error> {
        let own = self.hooks.services.get(name).cloned().unwrap_or_default();
        Checked::new(name.clone(), settings, own.or(&self.hooks.default), old).map_err(|error| {
            let hint = error.hint().unwrap_or("`riband check` shows where each setting comes from");
            Error::config(format!("the settings of {name} are unusable: {error}"))
                .with_hint(hint.to_owned())
        })
    }

    pub(super) fn settings(&self) -> Arc<Settings> {
        self.configured.load().settings.clone()
    }

    /// Every service, by name.
    pub(super) fn services(&self) -> Vec<Arc<Destination>> {
        let mut services: Vec<_> = self.configured.load().services.values().cloned().collect();
        services.sort_by(|a, b| a.service.name().cmp(b.service.name()));
        services
    }

    /// The service called `name`, in any case.
    pub(super) fn service(&self, name: &str) -> Result<Arc<Destination>, Error> {
        self.known(&lower_case(name)).ok_or_else(|| self.unknown(name))
    }

    /// The service that `address` names or, if it can be an ordinary URL's, its origin.
    pub(super) fn find(&self, address: Address<'_>) -> Result<Arc<Destination>, Error> {
        let host = lower_case(address.host);
        if let Some(service) = self.known(&host) {
            return Ok(service);
        }
        if !(address.port.is_some() || host.contains(['.', ':']) || host == "localhost") {
            return Err(self.unknown(&host));
        }
        let port = address.port.unwrap_or(if address.secure { 443 } else { 80 });
        let socket = (address.secure, port);
        self.origins.load().get(&host, socket).map_or_else(|| self.add_origin(&host, socket), Ok)
    }

    fn known(&self, name: &str) -> Option<Arc<Destination>> {
        self.configured.load().services.get(name).cloned()
    }

    #[cold]
    fn add_origin(&self, host: &str, (secure, port): Socket) -> Result<Arc<Destination>, Error> {
        let _changing = self.changing.lock();
        let mut origins = Origins::clone(&self.origins.load());
        if let Some(found) = origins.get(host, (secure, port)) {
            return Ok(found);
        }
        let malformed = |_| Error::request("the URL's host is neither a name nor an IP address");
        let instance = Instance::parse(&format!("{host}:{port}"), secure).map_err(malformed)?;
        let name =
            instance.host.replace(':', "-").parse().expect("a host is a name but for colons");
        let settings = for_ordinary_urls(&self.settings().default);
        let origin = Arc::new(Origin::new(instance, clock::now()));
        let destination = self.check(&name, &settings, None)?.commit(Supply::Origin(origin));

        origins.make_room();
        origins.0.entry(host.into()).or_default().push(((secure, port), destination.clone()));
        self.origins.store(Arc::new(origins));
        Ok(destination)
    }

    #[cold]
    fn unknown(&self, name: &str) -> Error {
        let shown: String = name.chars().take(64).collect();
        let configured = self.configured.load();
        let distance = |known: &ServiceName| strsim::osa_distance(&shown, known.as_str());
        let nearest = configured.services.keys().min_by_key(|&known| (distance(known), known));
        let (message, hint) = (
            format!("there is no service named {shown:?}"),
            format!("give it instances with `{}.ribbon.listOfServers`", shown.escape_debug()),
        );
        let message = match nearest {
            Some(nearest) => format!("{message}; the nearest is \"{nearest}\""),
            None => message,
        };
        Error::new(ErrorKind::UnknownService, message).with_hint(hint)
    }
}

impl Origins {
    fn get(&self, host: &str, socket: Socket) -> Option<Arc<Destination>> {
        let (_, found) = self.0.get(host)?.iter().find(|(key, _)| *key == socket)?;
        Some(found.clone())
    }

    /// Forgets the origin that has gone unused for longest, if the table is full.
    fn make_room(&mut self) {
        let all = || self.0.values().flatten().map(|(_, destination)| destination);
        let oldest = all().min_by_key(|destination| destination.origin().map(|o| o.last_used()));
        let Some(oldest) = oldest.filter(|_| all().count() >= MAX_ORIGINS).cloned() else { return };
        self.0.retain(|_, sockets| {
            sockets.retain(|(_, destination)| !Arc::ptr_eq(destination, &oldest));
            !sockets.is_empty()
        });
    }
}

/// The defaults as they hold for ordinary URLs. Headers can be credentials meant for the user's own
/// services, and a base path, a host or a fixed fallback would fit no other.
fn for_ordinary_urls(default: &ServiceSettings) -> ServiceSettings {
    let mut settings = default.clone();
    (settings.headers, settings.base_path, settings.host) = (None, None, None);
    (settings.fallback_status, settings.fallback_body) = (None, None);
    settings.or(&ServiceSettings::new().connect_timeout(Duration::from_secs(10)))
}

fn lower_case(name: &str) -> Cow<'_, str> {
    if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        name.to_ascii_lowercase().into()
    } else {
        name.into()
    }
}
