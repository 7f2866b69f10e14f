//! Enforces `pool_max_connections` for one instance.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Mutex, Notify};

#[derive(Debug, Default)]
pub(super) struct ConnectionLimit {
    taken: AtomicUsize,
    /// Orders the waiting requests. Only the one that holds it waits for `change`.
    pub(super) queue: Mutex<()>,
    change: Notify,
}

/// Held for as long as a socket is open.
#[derive(Debug)]
pub(super) struct ConnectionPermit(pub(super) Arc<ConnectionLimit>);

impl ConnectionLimit {
    pub(super) fn take(self: &Arc<Self>, cap: usize) -> Option<ConnectionPermit> {
        let one_more = |taken| (taken < cap).then_some(taken + 1);
        self.taken.fetch_update(Ordering::AcqRel, Ordering::Acquire, one_more).ok()?;
        Some(ConnectionPermit(self.clone()))
    }

    /// Returns once there may be capacity. A notification that came while nobody was waiting is not
    /// lost.
    pub(super) async fn changed(&self) {
        self.change.notified().await;
    }

    /// Wakes the first waiting request, because an open connection can take another.
    pub(super) fn notify_capacity(&self) {
        if self.taken.load(Ordering::Relaxed) > 0 {
            self.change.notify_one();
        }
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        self.0.taken.fetch_sub(1, Ordering::AcqRel);
        self.0.change.notify_one();
    }
}
