//! The calls that wait in the client for an overloaded service.

use std::collections::BTreeMap;
use std::task::Waker;

use crate::Instant;

/// Past either bound, no call joins the queue.
const MOST_CALLS: usize = 16_384;
const MOST_BYTES: u64 = 64 << 20;
/// Serving the newest call first may lose every older one. That is worth it only once the calls that
/// have been lost anyway are this part of the queue.
const LOSSES_TO_REVERSE: f32 = 0.25;

/// A call's place in the queue. Later calls have higher ones.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place(u64);

/// Serves the oldest call first, which fails nobody as long as the backlog clears in time. Once that
/// call has waited a whole timeout, or many calls have been lost, it serves the newest first. Some
/// calls are then quick instead of all being nearly too late, and so are new ones after a recovery.
#[derive(Debug, Default)]
pub(super) struct Queue {
    waiting: BTreeMap<Place, Waiter>,
    bytes: u64,
    last_place: Place,
    newest_first: bool,
    /// The calls that have run out of time since the queue was last empty.
    lost: u32,
}

#[derive(Debug)]
struct Waiter {
    waker: Waker,
    bytes: u64,
    /// When it would have timed out, had it been waiting in the service.
    stale_at: Instant,
}

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.waiting.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(super) fn has_most_calls(&self) -> bool {
        self.len() >= MOST_CALLS
    }

    pub(super) fn has_memory_for(&self, bytes: u64) -> bool {
        self.bytes.saturating_add(bytes) <= MOST_BYTES
    }

    /// Adds a call that holds `bytes` of memory, unless the queue is full.
    pub(super) fn join(&mut self, bytes: u64, stale_at: Instant, waker: &Waker) -> Option<Place> {
        if self.has_most_calls() || !self.has_memory_for(bytes) {
            self.newest_first = !self.is_empty();
            return None;
        }
        self.bytes += bytes;
        self.last_place.0 += 1;
        self.waiting.insert(self.last_place, Waiter { waker: waker.clone(), bytes, stale_at });
        Some(self.last_place)
    }

    /// Whether the call at `place` still waits. If so, `waker` is the one to wake.
    pub(super) fn holds(&mut self, place: Place, waker: &Waker) -> bool {
        self.waiting.get_mut(&place).map(|waiter| waiter.waker.clone_from(waker)).is_some()
    }

    /// Takes a call that has run out of time, here or in the service.
    pub(super) fn on_lost(&mut self) {
        if !self.is_empty() {
            self.lost = self.lost.saturating_add(1);
            self.newest_first |= self.has_lost_many();
        }
    }

    /// Whether many calls have been lost, for the length of the queue.
    pub(super) fn has_lost_many(&self) -> bool {
        self.lost as f32 > self.len() as f32 * LOSSES_TO_REVERSE
    }

    /// Whether the oldest call will have waited a whole timeout by `moment`.
    pub(super) fn is_stale(&self, moment: Instant) -> bool {
        self.waiting.first_key_value().is_some_and(|(_, oldest)| moment >= oldest.stale_at)
    }

    /// Takes out the call whose turn it is.
    pub(super) fn next(&mut self, now: Instant) -> Option<Waker> {
        self.newest_first |= self.is_stale(now);
        let entry = if self.newest_first {
            self.waiting.last_key_value()
        } else {
            self.waiting.first_key_value()
        };
        self.leave(*entry?.0)
    }

    /// Takes out a call that has stopped waiting, unless it has had its turn.
    pub(super) fn leave(&mut self, place: Place) -> Option<Waker> {
        let waiter = self.waiting.remove(&place)?;
        self.bytes -= waiter.bytes;
        if self.is_empty() {
            (self.newest_first, self.lost) = (false, 0);
        }
        Some(waiter.waker)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::at;

    #[test]
    fn the_oldest_call_goes_first_until_many_have_been_lost() {
        for (lost, expected) in [(10, 0), (30, 99)] {
            let mut queue = Queue::default();
            let join = |_| queue.join(0, at(1000), Waker::noop()).unwrap();
            let places: Vec<_> = (0..100).map(join).collect();
            (0..lost).for_each(|_| queue.on_lost());
            queue.next(at(0));
            assert!(!queue.holds(places[expected], Waker::noop()));
        }
    }
}
