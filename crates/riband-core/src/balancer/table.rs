//! The numbers that are kept for each instance, by slot.

use std::time::Duration;

use super::adaptive::Record;
use super::counts::AttemptCounts;
use super::health::Health;
use super::instance_set::Change;
use crate::units::{Ratio, Seconds};
use crate::{Attempt, Instant, Member, OutOfService};

/// How long a new instance takes to reach its full share: about what a JVM needs to warm up.
const WARM_UP: Duration = Duration::from_secs(30);
/// The part of its share that a new instance gets at once.
const FIRST_SHARE: f32 = 0.2;
/// The part of a fleet's capacity that slow start may withhold, if that is more than one instance.
/// When many join, they are needed, and the others must not carry their load.
const MOST_WITHHELD: f32 = 0.04;

#[derive(Debug, Default)]
pub(super) struct Table {
    pub(super) loads: Vec<Load>,
    pub(super) stats: Vec<Stats>,
    /// How many of the attempts in flight are streams.
    pub(super) streams: Vec<u32>,
    /// The instances' worth of capacity that slow start withheld, and since when.
    withheld: (f32, Instant),
}

/// All that a pick reads of an instance with a clean record. Eight fit in three cache lines.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Load {
    /// Until then it is in service, warm and under no suspicion.
    pub(super) clear_until: Instant,
    /// From then on it counts as having one more call in flight. That is too little to starve it, but
    /// spares the calls that a hang or a pause would catch before it is overdue.
    pub(super) lags_at: Instant,
    pub(super) in_flight: u32,
    /// Positive, however small.
    pub(super) weight: f32,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Stats {
    /// Whose numbers these are. Attempts on an earlier holder of the slot are ignored.
    pub(super) serial: u64,
    pub(super) mean_latency: Option<Seconds>,
    pub(super) health: Health,
    pub(super) record: Record,
    pub(super) counts: AttemptCounts,
    /// While it warms up: when it joined, and the part of its share that it got then.
    warming: Option<(Instant, f32)>,
}

/// The instances that an attempt may go to.
#[derive(Clone, Copy)]
pub(super) struct Filter<'a> {
    pub(super) table: &'a Table,
    pub(super) tried: &'a [Attempt],
    /// Whether instances that are out of service pass too.
    pub(super) last_resort: bool,
    pub(super) now: Instant,
}

impl Table {
    /// Takes up a new list: its weights, and empty statistics for the members that it adds.
    pub(super) fn update(&mut self, change: &Change, now: Instant) {
        self.stats.resize_with(change.weights.len(), Stats::default);
        self.loads.resize_with(change.weights.len(), Load::default);
        self.streams.resize(change.weights.len(), 0);
        let first_share = self.first_share(change.added.len(), change.view.slots.len(), now);
        for member in &change.added {
            let (slot, serial) = (member.slot as usize, member.serial);
            let warming = first_share.map(|share| (now, share));
            self.stats[slot] = Stats { serial, warming, ..Stats::default() };
            (self.loads[slot], self.streams[slot]) = (Load::default(), 0);
            self.refresh(slot, now);
        }
        for (load, weight) in self.loads.iter_mut().zip(&change.weights) {
            load.weight = *weight;
        }
    }

    /// The part of their share that `added` instances start with, unless it is all of it.
    fn first_share(&mut self, added: usize, total: usize, now: Instant) -> Option<f32> {
        if added == 0 || added == total {
            return None;
        }
        let (withheld, since) = self.withheld;
        let still_withheld = withheld * (1.0 - warm_up_progress(since, now));
        let allowed = ((total as f32 * MOST_WITHHELD).max(1.0) - still_withheld).max(0.0);
        let each = (allowed / added as f32).min(1.0 - FIRST_SHARE);
        self.withheld = (still_withheld + each * added as f32, now);
        Some(1.0 - each)
    }

    /// The slot of `member`, unless a later instance has taken it over.
    #[inline]
    pub(super) fn slot_of(&self, member: &Member) -> Option<usize> {
        self.slot_held_by(member.slot, member.serial)
    }

    /// `slot` as an index, if the instance with this `serial` number still has it.
    #[inline]
    pub(super) fn slot_held_by(&self, slot: u32, serial: u64) -> Option<usize> {
        (self.stats[slot as usize].serial == serial).then_some(slot as usize)
    }

    /// Brings a slot's [`Load`] up to date with its [`Stats`].
    #[inline]
    pub(super) fn refresh(&mut self, slot: usize, now: Instant) {
        let stats = &mut self.stats[slot];
        stats.warming.take_if(|(joined, _)| now >= *joined + WARM_UP);
        let is_usual = stats.warming.is_none() && stats.health.out_of_service(now).is_none();
        self.loads[slot].lags_at = stats.record.lags_at();
        self.loads[slot].clear_until =
            if is_usual { stats.record.clear_until(now) } else { Instant::ZERO };
    }

    pub(super) fn in_flight(&self, slot: u32) -> u32 {
        self.loads[slot as usize].in_flight
    }

    /// The attempts in flight that are not streams.
    #[inline]
    pub(super) fn calls(&self, slot: u32) -> u32 {
        self.in_flight(slot) - self.streams[slot as usize]
    }

    #[inline]
    pub(super) fn out_of_service(&self, slot: u32, now: Instant) -> Option<OutOfService> {
        if now < self.loads[slot as usize].clear_until {
            return None;
        }
        self.stats[slot as usize].health.out_of_service(now)
    }

    #[inline]
    pub(super) fn is_untried(&self, slot: u32, tried: &[Attempt]) -> bool {
        tried.iter().all(|attempt| attempt.member.serial != self.stats[slot as usize].serial)
    }
}

impl Stats {
    /// The part of its share that slow start lets it have.
    pub(super) fn warm_share(&self, now: Instant) -> Ratio {
        let share =
            |(joined, first): (Instant, f32)| first + (1.0 - first) * warm_up_progress(joined, now);
        Ratio(self.warming.map_or(1.0, share))
    }
}

impl Filter<'_> {
    #[inline]
    pub(super) fn allows(&self, slot: u32) -> bool {
        (self.last_resort || self.table.out_of_service(slot, self.now).is_none())
            && self.table.is_untried(slot, self.tried)
    }
}

/// How far through its warm-up an instance is, from 0 to 1.
fn warm_up_progress(joined: Instant, now: Instant) -> f32 {
    (now - joined).div_duration_f32(WARM_UP).min(1.0)
}
