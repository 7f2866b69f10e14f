//! Tells streams from calls, by how they behave.
//!
//! An open event stream or long poll keeps no worker busy. If it counted as load, an instance
//! without streams would get every call. An attempt is a stream once it has been open far longer than
//! calls take, unless that looks like a hang.

use super::adaptive::Adaptive;
use super::table::Table;
use crate::Instant;
use crate::ticket::RouteId;
use crate::units::{Ratio, Seconds};

/// An attempt can be a stream once it is this old, and this many times as old as calls on the
/// service's quickest route get. Heavy calls that do keep a worker mostly end sooner.
const LEAST_AGE: Seconds = Seconds(1.0);
const LATENCIES: Ratio = Ratio(20.0);
/// A response without a length needs only this many times its route's latency, however short that is,
/// once its instance has answered a later call.
const OPEN_ENDED_LATENCIES: Ratio = Ratio(10.0);
/// A head alone does not show that its instance is well, since a slow one sends heads at once too.
/// Such a response must be this many times older, or one of more than a slow instance would be sent.
const HEAD_ONLY: Ratio = Ratio(10.0);
/// How often the open attempts are looked through.
const SWEEP_INTERVAL: Seconds = Seconds(0.05);

/// The attempts that are running, on all instances.
#[derive(Debug)]
pub(super) struct OpenAttempts {
    entries: Vec<Option<Entry>>,
    vacant: Vec<u32>,
    streams: u32,
    /// What calls take on the service's quickest route.
    quickest: Option<Seconds>,
    /// The age from which an attempt can be a stream.
    stream_age: Seconds,
    next_sweep: Instant,
}

#[derive(Debug, Clone, Copy)]
struct Entry {
    began: Instant,
    slot: u32,
    serial: u64,
    route: RouteId,
    has_head: bool,
    /// Whether that head did not say how long the body is.
    is_open_ended: bool,
    is_stream: bool,
}

impl Default for OpenAttempts {
    fn default() -> Self {
        let (entries, vacant, quickest) = Default::default();
        Self {
            entries,
            vacant,
            streams: 0,
            quickest,
            stream_age: LEAST_AGE,
            next_sweep: Instant::ZERO,
        }
    }
}

impl OpenAttempts {
    /// The attempts that are running and are not streams.
    #[inline]
    pub(super) fn calls(&self) -> u32 {
        (self.entries.len() - self.vacant.len()) as u32 - self.streams
    }

    #[inline]
    pub(super) fn has_streams(&self) -> bool {
        self.streams > 0
    }

    /// Whether a route whose calls take `typical` is one of calls, not of streams.
    pub(super) fn is_brief(&self, typical: Option<Seconds>) -> bool {
        typical.is_some_and(|typical| typical < self.stream_age)
    }

    /// Adds an attempt on the instance with this `slot` and `serial` number, and returns its index.
    #[inline]
    pub(super) fn open(&mut self, slot: u32, serial: u64, route: RouteId, now: Instant) -> u32 {
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.entries.push(None);
            self.entries.len() as u32 - 1
        });
        self.entries[index as usize] = Some(Entry {
            began: now,
            slot,
            serial,
            route,
            has_head: false,
            is_open_ended: false,
            is_stream: false,
        });
        index
    }

    /// Removes an attempt, and returns whether it was a stream.
    #[inline]
    pub(super) fn close(&mut self, index: u32, table: &mut Table) -> bool {
        let Some(entry) = self.entries[index as usize].take() else { return false };
        self.vacant.push(index);
        if entry.is_stream {
            self.streams -= 1;
            if let Some(slot) = table.slot_held_by(entry.slot, entry.serial) {
                table.streams[slot] -= 1;
            }
        }
        entry.is_stream
    }

    /// Takes the head of a response whose body is still arriving. Without a length, on a route that
    /// is not known to end soon, it is a stream from the start.
    pub(super) fn on_head(
        &mut self,
        index: u32,
        has_length: bool,
        adaptive: &Adaptive,
        table: &mut Table,
        now: Instant,
    ) {
        let Some(entry) = &mut self.entries[index as usize] else { return };
        (entry.has_head, entry.is_open_ended) = (true, !has_length);
        self.classify(index as usize, adaptive, table, now);
    }

    /// Finds the attempts that have become streams, if it is time to look.
    #[inline]
    pub(super) fn sweep(&mut self, adaptive: &Adaptive, table: &mut Table, now: Instant) {
        if now >= self.next_sweep {
            self.sweep_now(adaptive, table, now);
        }
    }

    #[cold]
    fn sweep_now(&mut self, adaptive: &Adaptive, table: &mut Table, now: Instant) {
        self.next_sweep = now + SWEEP_INTERVAL;
        self.quickest = adaptive.quickest();
        self.stream_age = LEAST_AGE.max(self.quickest.unwrap_or_default() * LATENCIES);
        for index in 0..self.entries.len() {
            self.classify(index, adaptive, table, now);
        }
    }

    /// Decides anew whether an attempt is a stream, since more may be known of its route by now.
    fn classify(&mut self, index: usize, adaptive: &Adaptive, table: &mut Table, now: Instant) {
        let Some(entry) = self.entries[index] else { return };
        let (age, typical) = (now.since(entry.began), adaptive.typical(entry.route));
        // Where every path is a new route, each slow or hung call would otherwise pass for a stream.
        let typical = typical.or(self.quickest.filter(|_| adaptive.is_one_off(entry.route)));
        let slot = table.slot_held_by(entry.slot, entry.serial);
        let is_stream = if self.is_brief(typical) {
            // On a route of calls, silence is a hang until the instance shows that it is well.
            let is_well = |slot: usize| table.stats[slot].record.has_overtaken(entry.began);
            let (is_well, typical) = (slot.is_some_and(is_well), typical.unwrap_or_default());
            if entry.is_open_ended && is_well {
                age > typical * OPEN_ENDED_LATENCIES
            } else {
                let least_age = self.stream_age.max(typical * LATENCIES);
                let has_many =
                    slot.is_some_and(|slot| adaptive.is_crowded(table.in_flight(slot as u32)));
                let is_no_call = has_many || age > least_age * HEAD_ONLY;
                age > least_age && (is_well || (entry.has_head && is_no_call))
            }
        } else {
            entry.is_open_ended || age > self.stream_age
        };
        if is_stream == entry.is_stream {
            return;
        }
        self.entries[index] = Some(Entry { is_stream, ..entry });
        let change = if is_stream { 1 } else { -1 };
        self.streams = self.streams.wrapping_add_signed(change);
        if let Some(slot) = slot {
            table.streams[slot] = table.streams[slot].wrapping_add_signed(change);
            table.stats[slot].record.stop_watching(entry.began);
            table.refresh(slot, now);
        }
    }
}
