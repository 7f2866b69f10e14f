//! One instance's idle connections.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use riband_core::Instant;
use tokio::runtime::{self, Handle};

use super::http1::Http1;
use crate::clock;

/// How often connections that have expired, or that the instance has closed, are let go.
const SWEEP: Duration = Duration::from_millis(250);

/// Idle connections. They close when the pool is dropped, as it is once its instance is unlisted.
#[derive(Default)]
pub(crate) struct Pool {
    lanes: Mutex<Vec<(Lane, Idle)>>,
}

/// The most recently used is last: taking from there lets the surplus expire.
#[allow(clippy::vec_box, reason = "a connection is large, and moves in and out on every call")]
type Idle = Vec<Box<Http1>>;

/// Connections that can stand in for one another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Lane {
    /// A socket makes progress only while the runtime that opened it runs.
    runtime: runtime::Id,
    transport: u64,
    secure: bool,
}

impl Lane {
    pub(super) fn new(transport: u64, secure: bool) -> Self {
        Self { runtime: Handle::current().id(), transport, secure }
    }
}

impl Pool {
    pub(super) fn take(&self, lane: Lane, now: Instant) -> Option<Box<Http1>> {
        loop {
            let mut connection = idle(&mut self.lanes.lock(), lane)?.pop()?;
            if connection.is_usable(now) {
                return Some(connection);
            }
        }
    }

    pub(super) fn put(self: Arc<Self>, mut connection: Box<Http1>) {
        if !connection.rest(clock::now()) {
            return;
        }
        let lane = connection.lane;
        let mut lanes = self.lanes.lock();
        if let Some(idle) = idle(&mut lanes, lane) {
            return idle.push(connection);
        }
        // A lane lasts as long as its sweeper, which must run where the connections do.
        let Some(runtime) = Handle::try_current().ok().filter(|here| here.id() == lane.runtime)
        else {
            return;
        };
        lanes.push((lane, vec![connection]));
        drop(lanes);
        runtime.spawn(Sweeper { pool: Arc::downgrade(&self), lane }.run());
    }

    /// Closes every idle connection, because one of their kind turned out to be dead.
    pub(super) fn close_idle(&self) {
        let mut closing = Vec::new();
        self.lanes.lock().iter_mut().for_each(|(_, idle)| closing.append(idle));
    }
}

fn idle(lanes: &mut [(Lane, Idle)], lane: Lane) -> Option<&mut Idle> {
    lanes.iter_mut().find(|(key, _)| *key == lane).map(|(_, idle)| idle)
}

/// Looks after one lane, and takes it away on ending or when its runtime shuts down.
struct Sweeper {
    pool: Weak<Pool>,
    lane: Lane,
}

impl Sweeper {
    async fn run(self) {
        loop {
            tokio::time::sleep(SWEEP).await;
            let Some(pool) = self.pool.upgrade() else { return };
            let now = clock::now();
            let mut lanes = pool.lanes.lock();
            let Some(idle) = idle(&mut lanes, self.lane) else { return };
            let stale: Vec<_> = idle.extract_if(.., |idle| !idle.is_usable(now)).collect();
            let is_empty = idle.is_empty();
            drop((lanes, stale));
            if is_empty {
                return;
            }
        }
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        if let Some(pool) = self.pool.upgrade() {
            let mut lanes = pool.lanes.lock();
            let mine: Vec<_> = lanes.extract_if(.., |(lane, _)| *lane == self.lane).collect();
            drop((lanes, mine));
        }
    }
}
