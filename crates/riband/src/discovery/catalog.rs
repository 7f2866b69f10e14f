//! Tells whether a registry has a name. The requests that this makes are limited, however many
//! unknown names are called.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use riband_core::{Instant, ServiceName};
use tokio::sync::watch;

use super::background::retry_delay;
use super::source::Report;
use super::{Backend, BackgroundThread, Task, Updates};
use crate::clock;

/// For this long after the names were fetched, a name that is missing does not cause another fetch.
const FRESH: Duration = Duration::from_secs(1);
/// How old the list may get before [`Catalog::peek`] has it fetched again.
const PEEK_FRESH: Duration = Duration::from_secs(30);
/// A source that cannot list its names is asked about at most this many in [`LOOKUP_LIFETIME`].
const MAX_LOOKUPS: usize = 64;
const LOOKUP_LIFETIME: Duration = Duration::from_secs(5);

pub(super) const NO_ANSWER_YET: &str = "it has not answered yet";

/// Whether a registry has a name.
#[derive(Debug, Clone)]
pub(crate) enum Presence {
    /// With the registry's own spelling.
    Listed(String),
    NotListed,
    /// With the reason why the registry cannot say.
    Unknown(String),
}

/// A registry's service names, fetched when they are needed.
pub(super) struct Catalog {
    backend: Arc<dyn Backend>,
    background: Arc<BackgroundThread>,
    known: watch::Sender<KnownNames>,
    lookups: Mutex<HashMap<String, NameLookup>>,
}

#[derive(Default)]
struct KnownNames {
    /// `None` until the first answer, and if the source cannot list its names.
    spellings: Option<HashMap<ServiceName, String>>,
    answered: Option<Instant>,
    error: Option<String>,
    failures: u32,
    fetching: bool,
}

/// A look-up of one name, and for a while its result.
struct NameLookup {
    began: Instant,
    presence: watch::Receiver<Option<Presence>>,
    _task: Task,
}

impl Catalog {
    pub(super) fn new(backend: Arc<dyn Backend>, background: Arc<BackgroundThread>) -> Self {
        Self { backend, background, known: watch::Sender::default(), lookups: Mutex::default() }
    }

    /// `spelt` is `name` as the caller wrote it.
    pub(super) async fn look_up(
        &self,
        name: &ServiceName,
        spelt: &str,
        timeout: Duration,
    ) -> Presence {
        let search = async {
            match self.search(name).await {
                Some(presence) => presence,
                None => self.look_up_alone(spelt).await,
            }
        };
        tokio::time::timeout(timeout, search)
            .await
            .unwrap_or_else(|_| Presence::Unknown(self.failure_cause()))
    }

    /// The name's spelling, if it is among the names last fetched. It never waits.
    pub(super) fn peek(&self, name: &str) -> Option<String> {
        let known = self.known.borrow();
        let spelling = known.spellings.as_ref().and_then(|all| all.get(name).cloned());
        let is_due =
            !known.fetching && known.answered.is_none_or(|at| clock::now() - at > PEEK_FRESH);
        drop(known);
        if is_due {
            self.refresh();
        }
        spelling
    }

    /// Whether the source has ever answered. If not, it is asked.
    pub(super) fn is_loaded(&self) -> bool {
        let loaded = self.known.borrow().answered.is_some();
        if !loaded {
            self.refresh();
        }
        loaded
    }

    pub(super) async fn load(&self, timeout: Duration) -> Result<(), String> {
        let mut known = self.known.subscribe();
        let loading = async { while !self.is_loaded() && known.changed().await.is_ok() {} };
        tokio::time::timeout(timeout, loading).await.map_err(|_| self.failure_cause())
    }

    /// The names in the source's own spelling. Unlike [`load`](Self::load), it gives up at the first
    /// failure.
    pub(super) async fn spellings(&self, timeout: Duration) -> Result<Vec<String>, String> {
        let mut known = self.known.subscribe();
        let has_news = |known: &KnownNames| known.answered.is_some() || known.error.is_some();
        if !self.is_loaded() {
            _ = tokio::time::timeout(timeout, known.wait_for(has_news)).await;
        }
        let all = known.borrow().spellings.iter().flat_map(HashMap::values).cloned().collect();
        if self.is_loaded() { Ok(all) } else { Err(self.failure_cause()) }
    }

    pub(super) fn names(&self) -> Vec<ServiceName> {
        self.known.borrow().spellings.iter().flat_map(|all| all.keys().cloned()).collect()
    }

    fn failure_cause(&self) -> String {
        self.known.borrow().error.clone().unwrap_or_else(|| NO_ANSWER_YET.to_owned())
    }

    /// `None` if the source cannot list its names.
    async fn search(&self, name: &ServiceName) -> Option<Presence> {
        let asked = clock::now();
        let mut changes = self.known.subscribe();
        loop {
            {
                let known = changes.borrow_and_update();
                if let Some(spelling) = known.spellings.as_ref().and_then(|all| all.get(name)) {
                    return Some(Presence::Listed(spelling.clone()));
                }
                if known.answered.is_some_and(|answered| answered + FRESH > asked) {
                    return known.spellings.as_ref().map(|_| Presence::NotListed);
                }
            }
            self.refresh();
            changes.changed().await.ok()?;
        }
    }

    /// Fetches the names, unless that is already under way.
    fn refresh(&self) {
        if !self.known.send_if_modified(|known| !std::mem::replace(&mut known.fetching, true)) {
            return;
        }
        let (known, backend) = (self.known.clone(), self.backend.clone());
        let fetch = async move {
            match backend.catalog().await {
                Ok(names) => {
                    let by_name = |spelling: String| Some((spelling.parse().ok()?, spelling));
                    let spellings = names.map(|all| all.into_iter().filter_map(by_name).collect());
                    let answered = Some(clock::now());
                    known.send_replace(KnownNames { spellings, answered, ..KnownNames::default() });
                }
                Err(cause) => {
                    let failures = known.borrow().failures.saturating_add(1);
                    if failures == 1 {
                        tracing::warn!(
                            cause = format!("{cause:#}"),
                            "cannot list the registry's services"
                        );
                    }
                    let error = Some(format!("{cause:#}"));
                    known.send_modify(|known| (known.error, known.failures) = (error, failures));
                    tokio::time::sleep(retry_delay(failures).min(2 * FRESH)).await;
                    known.send_modify(|known| known.fetching = false);
                }
            }
        };
        self.background.spawn(fetch).detach();
    }

    /// Asks about one name, for a source that cannot list its names.
    async fn look_up_alone(&self, spelt: &str) -> Presence {
        let Some(mut presence) = self.start_lookup(spelt) else {
            return Presence::Unknown("too many unknown names are being looked up".to_owned());
        };
        let presence = presence.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        presence.unwrap_or_else(|| Presence::Unknown(self.failure_cause()))
    }

    fn start_lookup(&self, spelt: &str) -> Option<watch::Receiver<Option<Presence>>> {
        let now = clock::now();
        let mut lookups = self.lookups.lock();
        lookups.retain(|_, lookup| now - lookup.began < LOOKUP_LIFETIME);
        if !lookups.contains_key(spelt) && lookups.len() >= MAX_LOOKUPS {
            return None;
        }
        let lookup = lookups.entry(spelt.to_owned()).or_insert_with(|| {
            let (sender, presence) = watch::channel(None);
            let report = first_report(self.backend.clone(), spelt.to_owned(), sender);
            NameLookup { began: now, presence, _task: self.background.spawn(report) }
        });
        Some(lookup.presence.clone())
    }
}

/// Watches `name` until the source has said something about it.
async fn first_report(
    backend: Arc<dyn Backend>,
    name: String,
    presence: watch::Sender<Option<Presence>>,
) {
    let mut answered = presence.subscribe();
    let spelling = name.clone();
    let updates = Updates::new(move |report| {
        presence.send_replace(Some(match report {
            Report::List { .. } | Report::Unchanged => Presence::Listed(spelling.clone()),
            Report::Absent(_) => Presence::NotListed,
            Report::Failed(cause) => Presence::Unknown(cause),
        }));
    });
    tokio::select! {
        Err(cause) = backend.follow(&name, &updates) => updates.failed(cause),
        _ = answered.changed() => {}
    }
}
