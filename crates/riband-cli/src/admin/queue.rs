//! A bounded queue whose writers never wait.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::mpsc;

#[derive(Clone)]
pub(super) struct Inlet<T> {
    items: mpsc::Sender<T>,
    lost: Arc<AtomicU64>,
}

pub(super) struct Outlet<T> {
    pub(super) items: mpsc::Receiver<T>,
    lost: Arc<AtomicU64>,
}

pub(super) fn new<T>(capacity: usize) -> (Inlet<T>, Outlet<T>) {
    let ((sender, receiver), lost) = (mpsc::channel(capacity), Arc::<AtomicU64>::default());
    (Inlet { items: sender, lost: lost.clone() }, Outlet { items: receiver, lost })
}

impl<T> Inlet<T> {
    /// Drops `item` if the queue is full.
    pub(super) fn offer(&self, item: T) {
        if self.items.try_send(item).is_err() {
            self.lost.fetch_add(1, Relaxed);
        }
    }
}

impl<T> Outlet<T> {
    /// How many items have been dropped since this was last asked.
    pub(super) fn take_lost(&self) -> u64 {
        self.lost.swap(0, Relaxed)
    }
}
