//! Things that are to happen, in order of virtual time.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::time::Duration;

/// A queue of future events. Those due at the same time come out in the order they went in.
#[derive(Debug)]
pub(crate) struct Agenda<T> {
    entries: BinaryHeap<Entry<T>>,
    added: u64,
}

#[derive(Debug)]
struct Entry<T> {
    nanos: u64,
    serial: u64,
    event: T,
}

impl<T> Agenda<T> {
    pub(crate) fn new() -> Self {
        Self { entries: BinaryHeap::new(), added: 0 }
    }

    pub(crate) fn add(&mut self, at: Duration, event: T) {
        self.added += 1;
        let nanos = u64::try_from(at.as_nanos()).unwrap_or(u64::MAX);
        self.entries.push(Entry { nanos, serial: self.added, event });
    }

    /// Takes the next event, if it is due by `limit`.
    pub(crate) fn take_due(&mut self, limit: Duration) -> Option<(Duration, T)> {
        let at = Duration::from_nanos(self.entries.peek()?.nanos);
        if at > limit {
            return None;
        }
        self.entries.pop().map(|entry| (at, entry.event))
    }
}

impl<T> Ord for Entry<T> {
    /// Reversed, as the heap yields its greatest entry first.
    fn cmp(&self, other: &Self) -> Ordering {
        (other.nanos, other.serial).cmp(&(self.nanos, self.serial))
    }
}

impl<T> PartialOrd for Entry<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Entry<T> {
    fn eq(&self, other: &Self) -> bool {
        self.serial == other.serial
    }
}

impl<T> Eq for Entry<T> {}
