//! Keeps one service's list in step with its source.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use riband_core::{Instance, Instant, Service};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::address_log::AddressLog;
use super::background::{Task, retry_delay};
use super::catalog::NO_ANSWER_YET;
use super::disk_copy::DiskCopy;
use super::filter::ListQuery;
use super::list_cache::{DiscoveryStatus, ListCache, ListState};
use super::registry::{Registry, Subscription};
use super::source::{Backend, HasLeft, Report, Updates};
use crate::{Error, clock};

/// How long to wait for a source's first answer before the on-disk copy is used.
const COPY_AFTER: Duration = Duration::from_secs(1);

/// One service's list. The source is followed from first use until this is dropped.
pub(crate) struct Feed {
    list: Arc<SharedList>,
    registry: Arc<Registry>,
    task: OnceLock<Task>,
}

/// What the background task shares with calls.
struct SharedList {
    service: Arc<Service>,
    query: ListQuery,
    source: &'static str,
    /// The copy, and what tells this registry's lists in it from another's.
    copy: Option<(Arc<DiskCopy>, String)>,
    addresses: Arc<AddressLog>,
    loaded: AtomicBool,
    cache: watch::Sender<ListCache>,
    /// Whether a reload has given the service to another feed. It is held while the list is changed.
    retired: Mutex<bool>,
}

impl Feed {
    /// Instances that `service` already has stay in use until the source answers.
    pub(crate) fn new(
        subscription: Subscription,
        service: Arc<Service>,
        old: Option<&Self>,
    ) -> Self {
        let Subscription { registry, query, .. } = subscription;
        let now = clock::now();
        let mut cache = ListCache::new(registry.grace);
        let members = service.members();
        let kept = query.choose(members.iter().map(|member| member.instance().clone()).collect());
        if !kept.is_empty() {
            let age = old.and_then(|old| old.status().age).unwrap_or_default();
            cache.on_substitute_list(ListState::Stale, age, now);
        }
        if !members.is_empty() {
            service.set_instances(kept, now);
        }
        let list = Arc::new(SharedList {
            service,
            query,
            source: registry.label,
            copy: registry.copy.clone().map(|copy| (copy, registry.scope.clone())),
            addresses: registry.addresses.clone(),
            loaded: AtomicBool::new(false),
            cache: watch::Sender::new(cache),
            retired: Mutex::new(false),
        });
        let feed = Self { list, registry, task: OnceLock::new() };
        if !members.is_empty() || old.is_some_and(|old| old.task.get().is_some()) {
            feed.start();
        }
        feed
    }

    pub(crate) fn follows(&self, other: &Subscription) -> bool {
        Arc::ptr_eq(&self.registry, &other.registry) && self.list.query == other.query
    }

    /// Makes sure that this feed never touches the service again.
    pub(crate) fn retire(&self) {
        *self.list.retired.lock() = true;
    }

    #[inline]
    pub(crate) fn is_loaded(&self) -> bool {
        self.list.loaded.load(Ordering::Acquire)
    }

    pub(crate) fn start(&self) {
        self.task.get_or_init(|| {
            self.list.publish(ListCache::on_start);
            let (list, backend) = (self.list.clone(), self.registry.backend.clone());
            let copy_after = COPY_AFTER.min(self.registry.first_load_wait / 2);
            self.registry.background.spawn(async move {
                let fall_back = async {
                    let mut cache = list.cache.subscribe();
                    timeout(copy_after, cache.wait_for(|it| it.last_error.is_some())).await.ok();
                    list.restore();
                };
                tokio::join!(list.follow(&*backend), list.expire_grace_periods(), fall_back);
            })
        });
    }

    /// Waits a bounded time for the first list.
    pub(crate) async fn first_list(&self) {
        self.start();
        let mut cache = self.list.cache.subscribe();
        let loaded = cache.wait_for(|cache| cache.state.is_loaded());
        timeout(self.registry.first_load_wait, loaded).await.ok();
    }

    /// Tells of each report from the source, whether or not it changes the list.
    pub(crate) fn reports(&self) -> Reports {
        Reports(self.list.cache.subscribe())
    }

    /// Why it has no usable list, if there is a reason.
    pub(crate) fn failure_cause(&self) -> Option<String> {
        let DiscoveryStatus { source, state, last_error, .. } = self.status();
        match last_error {
            Some(cause) => Some(format!("{source} is failing: {cause}")),
            None if !state.is_loaded() => Some(format!("{source} has not answered yet")),
            None if state == ListState::Absent => {
                Some(format!("{source} lists none for {:?}", self.list.query.name))
            }
            None => None,
        }
    }

    /// Waits as [`first_list`](Self::first_list) does.
    pub(crate) async fn load(&self) -> Result<(), Error> {
        self.first_list().await;
        if self.is_loaded() {
            return Ok(());
        }
        let cause = self.status().last_error.unwrap_or_else(|| NO_ANSWER_YET.to_owned());
        Err(self.registry.not_loaded(self.list.service.name().as_str(), &cause))
    }

    pub(crate) fn status(&self) -> DiscoveryStatus {
        let cache = self.list.cache.borrow();
        DiscoveryStatus {
            service: self.list.service.name().clone(),
            source: self.list.source,
            state: cache.state,
            age: cache.age(clock::now()),
            last_error: cache.last_error.clone(),
            skipped: cache.skipped,
        }
    }
}

/// Wakes its holder at each report from a feed's source.
#[derive(Debug)]
pub(crate) struct Reports(watch::Receiver<ListCache>);

impl Reports {
    /// Waits for the next report. Without a feed, as for a static list, there never is one.
    pub(crate) async fn next_of(reports: &mut Option<Self>) {
        if let Some(Self(cache)) = reports
            && cache.changed().await.is_ok()
        {
            return;
        }
        std::future::pending::<()>().await;
    }
}

impl SharedList {
    /// Watches the source for ever, and starts again after a pause whenever the watch ends.
    async fn follow(self: &Arc<Self>, backend: &dyn Backend) {
        /// A watch that lasted this long was working, so its end starts the backoff afresh.
        const SETTLED: Duration = Duration::from_secs(10);
        let list = self.clone();
        let updates = Updates::new(move |report| list.apply(report));
        let mut failures = 0_u32;
        loop {
            let (began, answers) = (clock::now(), self.cache.borrow().answers);
            let result = backend.follow(&self.query.name, &updates).await;
            let worked = self.cache.borrow().answers > answers && clock::now() - began > SETTLED;
            failures = if worked { 1 } else { failures.saturating_add(1) };
            if let Err(cause) = result {
                updates.failed(cause);
            }
            sleep(retry_delay(failures)).await;
        }
    }

    /// Empties a held list when its grace period ends. It returns once the feed is retired, since
    /// nothing would then clear a period that has ended, and the loop would spin.
    async fn expire_grace_periods(&self) {
        let (mut cache, mut addresses) = (self.cache.subscribe(), self.addresses.changes());
        while !*self.retired.lock() {
            let left = cache.borrow_and_update().grace_left(clock::now());
            tokio::select! {
                biased;
                _ = cache.changed() => continue,
                _ = addresses.changed(), if left.is_some() => {}
                () = sleep(left.unwrap_or_default()), if left.is_some() => {}
            }
            self.apply(Report::Unchanged);
        }
    }

    /// Applies a report to the cache, to the service and to the on-disk copy.
    fn apply(&self, report: Report<'_>) {
        let retired = self.retired.lock();
        if *retired {
            return;
        }
        let now = clock::now();
        let (service, source) = (self.service.name(), self.source);
        let before = self.cache.borrow().clone();
        let mut cache = before.clone();
        let mut is_new_list = false;
        let mut has_left: HasLeft<'_> = &|_| false;
        match report {
            Report::List { instances, skipped, age } => {
                let instances = self.query.choose(instances);
                tracing::trace!(%service, source, count = instances.len(), "got a list");
                cache.on_list(instances.len(), skipped.count, age, now);
                let members = self.service.members();
                let old = members.iter().map(|member| member.instance());
                self.addresses.record(&self.query.name, old, &instances, now);
                self.service.set_instances(instances, now);
                is_new_list = true;
                if skipped.count > before.skipped {
                    let (count, cause) = (skipped.count, skipped.first_cause);
                    tracing::warn!(%service, source, count, cause, "skipped malformed instances");
                }
            }
            Report::Absent(known_to_have_left) => {
                cache.on_absent(now);
                has_left = known_to_have_left;
            }
            Report::Unchanged => cache.on_unchanged(now),
            Report::Failed(cause) => cache.on_failure(cause),
        }
        if cache.state == ListState::Held {
            is_new_list = self.drop_departed(&mut cache, has_left, now);
        }
        if cache.state == ListState::Absent && before.state != ListState::Absent {
            self.service.set_instances(Vec::new(), now);
            is_new_list = true;
        }
        self.log(&before, &cache);
        self.publish(|published| *published = cache);
        if let Some((copy, scope)) = self.copy.as_ref().filter(|_| is_new_list) {
            copy.store(scope, &self.query, &self.service);
        }
    }

    /// The grace period is for a registry that has lost its data, so it does not cover an instance that
    /// was deleted, or whose address is now another service's. Returns whether there was one.
    fn drop_departed(&self, cache: &mut ListCache, has_left: HasLeft<'_>, now: Instant) -> bool {
        let (members, age) = (self.service.members(), cache.age(now).unwrap_or_default());
        let is_kept = |instance: &&Instance| {
            !has_left(instance) && !self.addresses.has_moved(instance, &self.query.name, age, now)
        };
        let kept: Vec<_> =
            members.iter().map(|it| it.instance()).filter(is_kept).cloned().collect();
        let dropped = members.len() - kept.len();
        if dropped > 0 {
            tracing::debug!(service = %self.service.name(), dropped, "held instances have left");
            if kept.is_empty() {
                cache.end_grace(now);
            }
            self.service.set_instances(kept, now);
        }
        dropped > 0
    }

    /// Uses the on-disk copy, unless the source has answered meanwhile.
    fn restore(&self) {
        let retired = self.retired.lock();
        let Some((copy, scope)) = &self.copy else { return };
        if *retired || self.cache.borrow().state.is_loaded() {
            return;
        }
        let (service, source) = (self.service.name(), self.source);
        let saved_name = self.query.saved_name(service);
        let Some((instances, age)) = copy.instances(scope, &saved_name) else { return };
        let now = clock::now();
        self.service.set_instances(self.query.choose(instances), now);
        tracing::warn!(%service, source, age_s = age.as_secs(), "using the on-disk list");
        self.publish(|cache| cache.on_substitute_list(ListState::Restored, age, now));
    }

    /// Wakes waiting calls, so the service must have its list by now.
    fn publish(&self, change: impl FnOnce(&mut ListCache)) {
        self.cache.send_modify(|cache| {
            change(cache);
            self.loaded.store(cache.state.is_loaded(), Ordering::Release);
        });
    }

    fn log(&self, before: &ListCache, after: &ListCache) {
        let (service, source) = (self.service.name(), self.source);
        let age_s = after.age(clock::now()).map(|age| age.as_secs());
        match &after.last_error {
            Some(cause) if after.last_error != before.last_error => {
                tracing::warn!(%service, source, cause, age_s, "discovery is failing");
            }
            None if before.last_error.is_some() => {
                tracing::info!(%service, source, "discovery works again");
            }
            _ => {}
        }
        match after.state {
            state if state == before.state => {}
            ListState::Held => {
                tracing::warn!(%service, source, age_s, "no instance is listed; holding the last list");
            }
            ListState::Absent => tracing::warn!(%service, source, "no instance is listed"),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use riband_core::policy::Policy;

    use super::*;
    use crate::ServiceSettings;
    use crate::discovery::InstanceFilter;

    #[tokio::test]
    async fn a_retired_feed_stops_waking_for_its_grace() {
        let (now, grace) = (clock::now(), Duration::from_millis(5));
        let mut cache = ListCache::new(grace);
        cache.on_list(1, 0, Duration::ZERO, now);
        cache.on_absent(now);
        let policy = Policy::new(&ServiceSettings::new()).unwrap();
        let name = "orders".to_owned();
        let filter = InstanceFilter::new(&ServiceSettings::new(), 1);
        let list = SharedList {
            service: Arc::new(Service::new(name.parse().unwrap(), policy, 1, None)),
            query: ListQuery { name, port: 80, is_url_port: false, secure: false, filter },
            source: "custom",
            copy: None,
            addresses: Arc::new(AddressLog::new(grace)),
            loaded: AtomicBool::new(true),
            cache: watch::Sender::new(cache),
            retired: Mutex::new(false),
        };
        let retire = async { *list.retired.lock() = true };
        let both = futures_util::future::join(list.expire_grace_periods(), retire);
        timeout(Duration::from_secs(10), both).await.expect("it keeps waking");
    }
}
