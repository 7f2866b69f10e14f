//! The on-disk copy of the last lists, for a restart while the registry is down.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use riband_core::{Instance, Service};
use serde::{Deserialize, Serialize};

use super::entry::instance_at;
use super::filter::ListQuery;

const VERSION: u32 = 1;
/// The shortest time between writes.
const WRITE_PAUSE: Duration = Duration::from_secs(1);
/// How often a list that stays the same is written, to keep its age true.
const RESTAMP_SECONDS: u64 = 300;
const MAX_SERVICES: usize = 4096;
/// Metadata can hold passwords, so only these entries and the ones that choose instances are written.
const KEPT_METADATA: [&str; 5] = ["hint", "version", "zone", "gRPC_port", "gRPC.port"];

pub(crate) struct DiskCopy {
    path: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    services: BTreeMap<String, SavedList>,
    unwritten: bool,
    writing: bool,
}

#[derive(Serialize, Deserialize)]
struct Contents<S> {
    version: u32,
    services: S,
}

#[derive(Serialize, Deserialize, PartialEq)]
struct SavedList {
    registry: String,
    name: String,
    /// In seconds since 1970.
    saved: u64,
    instances: Vec<SavedInstance>,
}

#[derive(Serialize, Deserialize, PartialEq)]
struct SavedInstance {
    host: String,
    port: u16,
    secure: bool,
    addresses: Vec<IpAddr>,
    id: Option<String>,
    weight: f64,
    priority: u16,
    zone: Option<String>,
    metadata: BTreeMap<String, String>,
}

impl DiskCopy {
    /// A file that cannot be used is reported and later replaced.
    pub(crate) fn open(path: &Path) -> Self {
        let services = read(path).unwrap_or_else(|error| {
            if error.kind() != io::ErrorKind::NotFound {
                tracing::warn!(path = %path.display(), %error, "ignoring the on-disk lists");
            }
            BTreeMap::new()
        });
        Self { path: path.to_owned(), state: Mutex::new(State { services, ..State::default() }) }
    }

    /// Whether it has any list from `registry`.
    pub(super) fn knows(&self, registry: &str) -> bool {
        self.state.lock().services.values().any(|list| list.registry == registry)
    }

    pub(super) fn spelling(&self, registry: &str, service: &str) -> Option<String> {
        self.state.lock().list(registry, service).map(|list| list.name.clone())
    }

    /// The saved list and its age.
    pub(super) fn instances(
        &self,
        registry: &str,
        service: &str,
    ) -> Option<(Vec<Instance>, Duration)> {
        let state = self.state.lock();
        let list = state.list(registry, service)?;
        let age = Duration::from_secs(unix_seconds().saturating_sub(list.saved));
        Some((list.instances.iter().filter_map(SavedInstance::restore).collect(), age))
    }

    /// Has `service`'s list written soon. It must be called on the discovery thread.
    pub(super) fn store(self: &Arc<Self>, registry: &str, query: &ListQuery, service: &Service) {
        let members = service.members();
        let instances = members.iter().map(|it| SavedInstance::of(it.instance(), query)).collect();
        let (registry, name) = (registry.to_owned(), query.name.clone());
        let list = SavedList { registry, name, saved: unix_seconds(), instances };

        let mut state = self.state.lock();
        state.unwritten |= state.replace(&query.saved_name(service.name()), list);
        if state.unwritten && !std::mem::replace(&mut state.writing, true) {
            tokio::spawn(self.clone().write_changes());
        }
    }

    async fn write_changes(self: Arc<Self>) {
        while let Some(bytes) = self.take_unwritten() {
            let path = self.path.clone();
            let written = tokio::task::spawn_blocking(move || write_atomically(&path, &bytes));
            if let Ok(Err(error)) = written.await {
                let path = self.path.display();
                tracing::warn!(%path, %error, "cannot write the on-disk lists");
            }
            tokio::time::sleep(WRITE_PAUSE).await;
        }
    }

    fn take_unwritten(&self) -> Option<Vec<u8>> {
        let mut state = self.state.lock();
        state.writing = std::mem::take(&mut state.unwritten);
        let contents = Contents { version: VERSION, services: &state.services };
        state.writing.then(|| serde_json::to_vec(&contents).expect("its keys are all strings"))
    }
}

impl State {
    fn list(&self, registry: &str, service: &str) -> Option<&SavedList> {
        self.services.get(service).filter(|list| list.registry == registry)
    }

    /// Replaces a service's list, and returns whether the file needs to be written for it.
    fn replace(&mut self, service: &str, list: SavedList) -> bool {
        if list.instances.is_empty() {
            return self.services.remove(service).is_some();
        }
        let is_saved = self.list(&list.registry, service).is_some_and(|old| {
            old.instances == list.instances && old.saved.abs_diff(list.saved) < RESTAMP_SECONDS
        });
        if is_saved {
            return false;
        }
        self.services.insert(service.to_owned(), list);
        if self.services.len() > MAX_SERVICES {
            let oldest = self.services.iter().min_by_key(|(_, list)| list.saved);
            let oldest = oldest.map(|(name, _)| name.clone()).unwrap_or_default();
            self.services.remove(&oldest);
        }
        true
    }
}

impl SavedInstance {
    fn of(instance: &Instance, query: &ListQuery) -> Self {
        let Instance {
            host,
            port,
            secure,
            addresses,
            id,
            weight,
            priority,
            zone,
            mut metadata,
            ..
        } = instance.clone();
        metadata
            .retain(|key, _| KEPT_METADATA.contains(&key.as_str()) || query.filter.depends_on(key));
        let weight = if weight.is_finite() { weight } else { 1.0 };
        Self { host, port, secure, addresses, id, weight, priority, zone, metadata }
    }

    fn restore(&self) -> Option<Instance> {
        let mut instance = instance_at(&self.host, self.port).ok()?;
        (instance.secure, instance.weight) = (self.secure, self.weight);
        (instance.addresses, instance.priority) = (self.addresses.clone(), self.priority);
        (instance.id, instance.zone) = (self.id.clone(), self.zone.clone());
        instance.metadata = self.metadata.clone();
        Some(instance)
    }
}

fn read(path: &Path) -> io::Result<BTreeMap<String, SavedList>> {
    let bytes = std::fs::read(path)?;
    let Contents { version, services: serde::de::IgnoredAny } = serde_json::from_slice(&bytes)?;
    if version != VERSION {
        return Err(io::Error::other(format!("its format is version {version}, not {VERSION}")));
    }
    Ok(serde_json::from_slice::<Contents<_>>(&bytes)?.services)
}

/// A reader, or a start after a crash, finds the old file or the new one, and never part of one.
fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

fn unix_seconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
