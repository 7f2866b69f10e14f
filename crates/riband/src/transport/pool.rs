//! One instance's open connections.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use riband_core::Instant;
use tokio::runtime::Handle;

use super::connection_limit::ConnectionLimit;
use super::http1::{Connection, IdleConnections};
use super::http2::{Http2Connection, StreamSlot};
use super::pool_key::PoolKey;
use crate::clock;

/// How many times in one idle timeout the pool drops connections that have expired or been closed.
/// The interval stays within the two bounds below. Between sweeps, checkout skips such connections.
const SWEEPS: u32 = 16;
const SHORTEST_SWEEP: Duration = Duration::from_millis(250);
const LONGEST_SWEEP: Duration = Duration::from_secs(2);

/// If a request is abandoned after this long without a response, the idle connections may be dead
/// too.
const UNANSWERED_THRESHOLD: Duration = Duration::from_millis(250);

/// Every pool, so that idle connections can be closed when file descriptors run short. A call that
/// reuses a connection never takes this lock.
static ALL_POOLS: Mutex<Vec<Weak<Pool>>> = Mutex::new(Vec::new());

/// The idle HTTP/1.1 connections and the HTTP/2 connections to one instance. The pool is dropped
/// when its instance leaves the list, and each connection then closes once it has no request.
#[derive(Default)]
pub(crate) struct Pool {
    groups: Mutex<Vec<(PoolKey, Group)>>,
    pub(super) limit: Arc<ConnectionLimit>,
    /// Held while an HTTP/2 connection is being opened, so that other requests wait to share it.
    pub(super) opening: tokio::sync::Mutex<()>,
    is_registered: AtomicBool,
    chose_http1: AtomicBool,
    requires_http1: AtomicBool,
}

/// The connections of one key.
#[derive(Default)]
struct Group {
    /// The most recently used is last: taking from there lets the surplus expire.
    #[allow(clippy::vec_box, reason = "a connection is large, and moves in and out on every call")]
    idle: Vec<Box<Connection>>,
    /// New streams go to the first connection with room, so that surplus ones expire too.
    http2: Vec<Http2Connection>,
}

impl Pool {
    pub(super) fn take(&self, key: &PoolKey, now: Instant) -> Option<Box<Connection>> {
        loop {
            let mut connection = group_of(&mut self.groups.lock(), key)?.idle.pop()?;
            if connection.is_usable(now) {
                return Some(connection);
            }
            tracing::trace!(
                "closing an idle connection that expired, was closed or got stray bytes"
            );
        }
    }

    /// Reserves a stream on an HTTP/2 connection. `newest` prefers the latest connection, which is
    /// the least likely to have reached a server's limit on requests for each connection.
    pub(super) fn take_slot(
        &self,
        key: &PoolKey,
        newest: bool,
        now: Instant,
    ) -> Option<Box<StreamSlot>> {
        let mut groups = self.groups.lock();
        let http2 = group_of(&mut groups, key)?.http2.iter_mut();
        let mut slots =
            http2.filter_map(|it| (it.has_room() && it.is_usable(now)).then(|| it.slot()));
        if newest { slots.next_back() } else { slots.next() }
    }

    pub(super) fn add_http2(self: &Arc<Self>, key: &PoolKey, connection: Http2Connection) {
        self.add(key, connection.idle_timeout, |group| group.http2.push(connection));
        self.limit.notify_capacity();
    }

    #[cold]
    fn add(self: &Arc<Self>, key: &PoolKey, idle_timeout: Duration, add: impl FnOnce(&mut Group)) {
        let mut groups = self.groups.lock();
        if let Some(group) = group_of(&mut groups, key) {
            return add(group);
        }
        // A group lasts as long as its sweeper, which must run where the connections do.
        let Some(runtime) = Handle::try_current().ok().filter(|here| here.id() == key.runtime)
        else {
            return;
        };
        let mut group = Group::default();
        add(&mut group);
        groups.push((key.clone(), group));
        drop(groups);
        if !self.is_registered.swap(true, Relaxed) {
            self.register();
        }
        let interval = (idle_timeout / SWEEPS).clamp(SHORTEST_SWEEP, LONGEST_SWEEP);
        runtime.spawn(Sweeper { pool: Arc::downgrade(self), key: key.clone() }.run(interval));
    }

    /// Closes the oldest idle connection, if there is one, to make room under
    /// `pool_max_connections`.
    pub(super) fn close_one_idle(&self) {
        let mut idle_since = Vec::new();
        self.list_idle(&mut idle_since);
        if let Some(&oldest) = idle_since.iter().min() {
            self.close_idle_until(oldest);
        }
    }

    /// Appends when each idle connection was last used.
    pub(super) fn list_idle(&self, idle_since: &mut Vec<Instant>) {
        for (_, group) in self.groups.lock().iter() {
            idle_since.extend(group.idle.iter().map(|connection| connection.idle_since));
            idle_since.extend(group.http2.iter().filter_map(Http2Connection::idle_since));
        }
    }

    /// Closes the connections that have been idle since `latest` or longer, and counts them. Their
    /// sockets are closed on return, whichever runtime they belong to.
    pub(super) fn close_idle_until(&self, latest: Instant) -> usize {
        let (mut idle, mut http2) = (Vec::new(), Vec::new());
        for (_, group) in self.groups.lock().iter_mut() {
            idle.extend(group.idle.extract_if(.., |it| it.idle_since <= latest));
            let is_old =
                |it: &mut Http2Connection| it.idle_since().is_some_and(|since| since <= latest);
            http2.extend(group.http2.extract_if(.., is_old));
        }
        http2.iter().for_each(Http2Connection::close);
        idle.len() + http2.len()
    }

    /// Every pool in the process that has held a connection.
    pub(super) fn all() -> Vec<Arc<Self>> {
        ALL_POOLS.lock().iter().filter_map(Weak::upgrade).collect()
    }

    fn register(self: &Arc<Self>) {
        let mut all = ALL_POOLS.lock();
        if all.len() == all.capacity() {
            all.retain(|pool| pool.strong_count() > 0);
            let live = all.len();
            all.reserve(live);
        }
        all.push(Arc::downgrade(self));
    }

    /// Whether the instance took HTTP/1.1 when it was last offered both versions.
    pub(super) fn has_chosen_http1(&self) -> bool {
        self.chose_http1.load(Relaxed)
    }

    pub(super) fn record_alpn(&self, is_http2: bool) {
        self.chose_http1.store(!is_http2, Relaxed);
    }

    /// Whether the instance has turned a stream away with `HTTP_1_1_REQUIRED`.
    pub(super) fn requires_http1(&self) -> bool {
        self.requires_http1.load(Relaxed)
    }

    pub(super) fn require_http1(&self) {
        self.requires_http1.store(true, Relaxed);
    }
}

impl IdleConnections for Arc<Pool> {
    #[inline]
    fn put(&self, connection: Box<Connection>) {
        let mut groups = self.groups.lock();
        if let Some(group) = group_of(&mut groups, &connection.key) {
            group.idle.push(connection);
            drop(groups);
        } else {
            drop(groups);
            let (key, idle_timeout) = (connection.key.clone(), connection.idle_timeout);
            self.add(&key, idle_timeout, |group| group.idle.push(connection));
        }
        self.limit.notify_capacity();
    }

    fn close_all(&self) {
        let count = self.close_idle_until(clock::now());
        tracing::debug!(count, "closed an instance's idle connections, as one of them was dead");
    }

    /// A firewall that has dropped one connection has usually dropped the others, and each would
    /// fail a call. So they are closed, unless one has carried a response after `since`.
    fn on_unanswered(&self, since: Instant) {
        if clock::now() - since >= UNANSWERED_THRESHOLD {
            let mut idle_since = Vec::new();
            self.list_idle(&mut idle_since);
            if idle_since.iter().max().is_some_and(|&newest| newest <= since) {
                self.close_all();
            }
        }
    }
}

fn group_of<'a>(groups: &'a mut [(PoolKey, Group)], key: &PoolKey) -> Option<&'a mut Group> {
    groups.iter_mut().find(|(own, _)| own == key).map(|(_, group)| group)
}

/// The task that drops one key's stale connections. When it ends, or its runtime shuts down, it
/// removes that key's whole group.
struct Sweeper {
    pool: Weak<Pool>,
    key: PoolKey,
}

impl Sweeper {
    async fn run(self, interval: Duration) {
        loop {
            tokio::time::sleep(interval).await;
            let Some(pool) = self.pool.upgrade() else { return };
            let now = clock::now();
            let mut groups = pool.groups.lock();
            let Some(group) = group_of(&mut groups, &self.key) else { return };
            let stale: Vec<_> = group.idle.extract_if(.., |idle| !idle.is_usable(now)).collect();
            group.http2.retain_mut(|http2| http2.is_usable(now));
            let is_empty = group.idle.is_empty() && group.http2.is_empty();
            drop(groups);
            if !stale.is_empty() {
                tracing::trace!(count = stale.len(), "closing idle connections that are of no use");
            }
            if is_empty {
                return;
            }
        }
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade() {
            let mut groups = pool.groups.lock();
            let mine: Vec<_> = groups.extract_if(.., |(key, _)| *key == self.key).collect();
            drop((groups, mine));
        }
    }
}
