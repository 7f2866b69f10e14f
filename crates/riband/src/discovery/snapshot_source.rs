//! Sources that are fetched whole, once for all their services.

use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use riband_core::{Instance, Instant};
use tokio::sync::watch;

use super::address_log::{Address, address_of};
use super::background::Task;
use super::entry::Entry;
use super::source::{Discovery, Updates};
use crate::{BoxError, clock};

/// A [`Discovery`] that serves every service from the latest [`Snapshot`].
pub(crate) struct SnapshotSource {
    snapshot: watch::Receiver<Snapshot>,
    /// What keeps the snapshot fresh, until it is first needed.
    unstarted: Mutex<Option<BoxFuture<'static, ()>>>,
    task: OnceLock<Option<Task>>,
}

/// The last services that were fetched, and why fetching has failed since, if it has.
#[derive(Clone, Default)]
pub(crate) struct Snapshot {
    /// By lower-case name, with the time they were fetched.
    services: Option<(Arc<HashMap<String, Service>>, Instant)>,
    error: Option<String>,
    pub(crate) addresses: Arc<Addresses>,
}

/// What a source knows of addresses, whichever service they belong to.
#[derive(Default)]
pub(crate) struct Addresses {
    /// How many instances have each, whether or not they are up.
    pub(crate) listed: HashMap<Address, usize>,
    /// Those that were lately deleted, and are not listed again.
    pub(crate) deleted: HashSet<Address>,
}

impl Addresses {
    /// Whether an instance of a service that has no entries now is gone for certain. `before` is
    /// from when it last had some: an address that it shared then has not moved.
    fn has_left(&self, instance: &Instance, before: &Self) -> bool {
        let address = address_of(instance);
        let was_shared = before.listed.get(&address).is_some_and(|&count| count > 1);
        self.deleted.contains(&address) || (self.listed.contains_key(&address) && !was_shared)
    }
}

pub(crate) struct Service {
    pub(crate) name: String,
    pub(crate) entries: Vec<Arc<Entry>>,
}

impl Snapshot {
    /// Records the result of a fetch. Names that differ only in case are one service.
    pub(crate) fn update(&mut self, fetched: Result<Vec<Service>, String>) {
        self.error = fetched.as_ref().err().cloned();
        let Ok(fetched) = fetched else { return };
        let mut services = HashMap::<_, Service>::default();
        for Service { name, entries } in fetched {
            let key = name.to_ascii_lowercase();
            let service = services.entry(key).or_insert(Service { name, entries: Vec::new() });
            service.entries.extend(entries);
        }
        self.services = Some((Arc::new(services), clock::now()));
    }
}

impl SnapshotSource {
    pub(crate) fn new<F>(follow: impl FnOnce(watch::Sender<Snapshot>) -> F) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (sender, snapshot) = watch::channel(Snapshot::default());
        let unstarted = Mutex::new(Some(Box::pin(follow(sender)) as BoxFuture<'static, ()>));
        Self { snapshot, unstarted, task: OnceLock::new() }
    }

    /// Starts fetching if need be, and waits for the first result or failure.
    async fn snapshots(&self) -> Result<watch::Receiver<Snapshot>, BoxError> {
        self.task.get_or_init(|| self.unstarted.lock().take().map(Task::spawn_here));
        let mut snapshots = self.snapshot.clone();
        snapshots.wait_for(|it| it.services.is_some() || it.error.is_some()).await?;
        Ok(snapshots)
    }
}

impl Discovery for SnapshotSource {
    /// `name` may be several, with commas between, as Ribbon's VIP addresses are.
    async fn watch(&self, name: &str, updates: &Updates) -> Result<(), BoxError> {
        let names = name.to_ascii_lowercase();
        let mut snapshots = self.snapshots().await?;
        let mut reported = false;
        let mut when_listed = Arc::default();
        loop {
            let Snapshot { services, error, addresses } = snapshots.borrow_and_update().clone();
            if let Some((services, fetched)) = services.filter(|_| error.is_none() || !reported) {
                let listed = names.split(',').filter_map(|name| services.get(name.trim()));
                let entries = listed.flat_map(|service| &service.entries);
                let mut entries = entries.map(|entry| Entry::clone(entry)).peekable();
                if entries.peek().is_some() {
                    when_listed = Arc::clone(&addresses);
                }
                let has_left = |instance: &Instance| addresses.has_left(instance, &when_listed);
                updates.entries_with(entries, clock::now() - fetched, &has_left);
                reported = true;
            }
            if let Some(cause) = error {
                updates.failed(cause);
            }
            snapshots.changed().await?;
        }
    }

    async fn names(&self) -> Result<Option<Vec<String>>, BoxError> {
        let Snapshot { services, error, .. } = self.snapshots().await?.borrow().clone();
        let (services, _) = services.ok_or_else(|| error.unwrap_or_default())?;
        Ok(Some(services.values().map(|service| service.name.clone()).collect()))
    }
}
