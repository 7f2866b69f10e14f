//! The calls that wait in the client for an overloaded service.

use std::collections::BTreeMap;
use std::task::Waker;

use crate::Instant;

/// Past either bound, a call is refused at once.
const MOST_CALLS: usize = 16_384;
const MOST_BYTES: u64 = 64 << 20;

/// A call's place in the queue. Later calls have higher ones.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place(u64);

/// Serves the oldest call first, which fails nobody as long as the backlog clears in time. Once that
/// call has waited a whole timeout or given up, it serves the newest first, so that some calls are
/// quick instead of all being nearly too late, and new ones are quick once the service recovers.
#[derive(Debug, Default)]
pub(super) struct Queue {
    waiting: BTreeMap<Place, Waiter>,
    bytes: u64,
    last_place: Place,
    newest_first: bool,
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

    /// Adds a call that holds `bytes` of memory, unless the queue is full.
    pub(super) fn join(&mut self, bytes: u64, stale_at: Instant, waker: &Waker) -> Option<Place> {
        if self.len() >= MOST_CALLS || self.bytes.saturating_add(bytes) > MOST_BYTES {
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

    /// Takes out the call whose turn it is.
    pub(super) fn next(&mut self, now: Instant) -> Option<Waker> {
        self.newest_first |= now >= self.waiting.first_key_value()?.1.stale_at;
        let entry = if self.newest_first {
            self.waiting.last_key_value()
        } else {
            self.waiting.first_key_value()
        };
        self.remove(*entry?.0)
    }

    /// Takes out a call that has stopped waiting, unless it has had its turn.
    pub(super) fn leave(&mut self, place: Place) -> Option<Waker> {
        // A call that gives up while older ones wait on is just impatient.
        self.newest_first |=
            self.waiting.first_key_value().is_some_and(|(first, _)| *first == place);
        self.remove(place)
    }

    fn remove(&mut self, place: Place) -> Option<Waker> {
        let waiter = self.waiting.remove(&place)?;
        self.bytes -= waiter.bytes;
        self.newest_first &= !self.is_empty();
        Some(waiter.waker)
    }
}
