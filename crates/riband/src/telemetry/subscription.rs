//! Bounded queues of events, which calls fill and never wait for.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use riband_core::{Instant, ServiceName};

use super::{Event, queue};

/// Which events a subscription gets. Each level includes those above it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// Ejections, returns, and changes of the breaker, of overload and of the list of instances.
    Changes = 1,
    /// Calls that [failed](crate::CallOutcome::is_failure).
    Failures,
    /// All calls.
    Calls,
    /// Attempts as they begin and end, hedges and retries.
    Attempts,
}

impl Detail {
    /// The least detail that includes `event`.
    #[inline]
    pub(super) fn of(event: &riband_core::Event<'_>) -> Self {
        use riband_core::Event::{AttemptBegun, AttemptEnded, CallEnded, Retry};
        match event {
            AttemptBegun(_) | AttemptEnded { .. } | Retry { .. } => Self::Attempts,
            CallEnded { outcome, .. } if outcome.is_failure() => Self::Failures,
            CallEnded { .. } => Self::Calls,
            _ => Self::Changes,
        }
    }
}

/// A queue of events, from [`Telemetry::subscribe`](super::Telemetry::subscribe). Drop it to
/// unsubscribe.
#[derive(Debug)]
pub struct Subscription {
    queue: queue::Receiver<Event>,
}

impl Subscription {
    /// Waits for the next event. `None` means that the client and its `Telemetry` are gone.
    ///
    /// Cancelling the wait loses no event.
    pub async fn recv(&mut self) -> Option<Event> {
        self.queue.items.recv().await
    }

    /// The next event, if one is waiting. It needs no runtime.
    pub fn try_recv(&mut self) -> Option<Event> {
        self.queue.items.try_recv().ok()
    }

    /// How many events have been dropped so far because the queue was full.
    pub fn lost(&self) -> u64 {
        self.queue.lost()
    }
}

#[derive(Default)]
pub(super) struct Subscribers {
    /// The highest [`Detail`] of any subscriber, or 0 if there is none.
    wanted: AtomicU8,
    list: ArcSwap<Vec<Subscriber>>,
    /// Held while a new list is made.
    changing: Mutex<()>,
}

#[derive(Clone)]
struct Subscriber {
    detail: Detail,
    queue: queue::Sender<Event>,
}

impl Subscribers {
    pub(super) fn add(&self, detail: Detail, capacity: usize) -> Subscription {
        let (sender, queue) = queue::new(capacity);
        self.rebuild(Some(Subscriber { detail, queue: sender }));
        Subscription { queue }
    }

    #[inline]
    pub(super) fn offer(
        &self,
        service: &ServiceName,
        now: Instant,
        event: &riband_core::Event<'_>,
    ) {
        if self.wanted.load(Relaxed) >= Detail::of(event) as u8 {
            self.deliver(service, now, event);
        }
    }

    #[inline(never)]
    fn deliver(&self, service: &ServiceName, now: Instant, event: &riband_core::Event<'_>) {
        let detail = Detail::of(event);
        for subscriber in self.list.load().iter().filter(|s| s.detail >= detail) {
            if !subscriber.queue.offer_with(|| Event::new(service, now, event)) {
                self.rebuild(None);
            }
        }
    }

    /// Replaces the list with one that has `added`, and no subscription that was dropped.
    fn rebuild(&self, added: Option<Subscriber>) {
        let _changing = self.changing.lock();
        let mut list = Vec::clone(&self.list.load());
        list.retain(|subscriber| !subscriber.queue.is_closed());
        list.extend(added);
        let wanted = list.iter().map(|subscriber| subscriber.detail as u8).max();
        self.list.store(Arc::new(list));
        self.wanted.store(wanted.unwrap_or(0), Relaxed);
    }
}
