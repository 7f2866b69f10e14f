//! The adaptive rule's choice among one tier's instances.

use std::array;

use super::PickContext;
use super::adaptive::{Adaptive, Strain};
use super::rules::Choice;
use super::scope::SAMPLE;
use super::table::Filter;
use super::walk::Walk;
use crate::rng::Rng;
use crate::units::lesser;

/// How far a pick looks for instances that are under no suspicion. It bounds the work when most of a
/// fleet is sick.
const FURTHEST: usize = 8 * SAMPLE;
/// A cost this much above the calls in flight is a suspicion.
const SUSPICION: f32 = 1.0;
/// A little under 1, so that rounding never lets in an instance with one call more.
const ONE_CALL: f32 = 0.99;

#[derive(Clone, Copy)]
struct Offer {
    slot: u32,
    /// In calls in flight, the new one included.
    cost: f32,
    weight: f32,
}

/// The instances that one pick compares. Each field of theirs has an array, so that the processor
/// can work on several at once. A place that is not in use has an infinite cost.
struct Offers {
    slots: [u32; SAMPLE],
    costs: [f32; SAMPLE],
    weights: [f32; SAMPLE],
    count: usize,
    /// The least busy instance that is being avoided, but could be given another chance.
    to_probe: Option<u32>,
}

/// One pick by the adaptive rule.
pub(super) struct Cheapest<'a> {
    pub(super) choice: &'a Choice<'a>,
    pub(super) adaptive: &'a Adaptive,
    pub(super) context: &'a PickContext<'a>,
    pub(super) ignores_streams: bool,
}

impl Cheapest<'_> {
    /// Draws by weight among the instances that are within one call of the cheapest.
    ///
    /// With equal weights and no evidence, that is least-in-flight with ties falling at random. An
    /// idle fleet is shared by weight, and so are the calls in flight of a busy one.
    #[inline]
    pub(super) fn pick(&self, rng: &mut Rng) -> Option<u32> {
        let mut offers = Offers::NONE;
        self.gather(&mut offers, rng);
        let slot = offers.draw(rng)?;
        Some(offers.to_probe.filter(|&avoided| self.should_probe(avoided, slot)).unwrap_or(slot))
    }

    /// Marks may be out of date. That costs nothing while the other instances cope, but once the
    /// `best` of them is struggling, it is time to find out.
    #[cold]
    fn should_probe(&self, avoided: u32, best: u32) -> bool {
        let (table, PickContext { tried, overloaded, now, .. }) =
            (self.choice.filter.table, *self.context);
        let (record, load) = (&table.stats[best as usize].record, table.calls(best));
        let strain =
            if overloaded { Strain::Severe } else { self.adaptive.strain(record, load, now) };
        tried.is_empty()
            && strain != Strain::None
            && table.calls(avoided) < load.max(1)
            && self.may_probe(avoided, strain)
    }

    fn may_probe(&self, slot: u32, strain: Strain) -> bool {
        let (table, PickContext { retryability, now, .. }) =
            (self.choice.filter.table, *self.context);
        let record = &table.stats[slot as usize].record;
        self.adaptive.may_probe(record, table.calls(slot), retryability, strain, now)
    }

    /// Fills `offers` from where the tier's walk has got to, and walks on.
    #[inline]
    fn gather(&self, offers: &mut Offers, rng: &mut Rng) {
        let Choice { tier, view, filter, .. } = *self.choice;
        let mut walk = tier.walk.get().unwrap_or_else(|| Walk::start(tier.slots.len(), rng));
        let (start, slots) = (walk.at, tier.mixed_from(walk.at));
        walk.pay(tier.mean_weight);
        if filter.tried.is_empty() {
            self.add_while_clear(offers, slots);
        }
        let clear = offers.count;
        for (place, &weight) in (start..).zip(&offers.weights[..clear]) {
            if !walk.pass(place, weight) {
                break;
            }
        }
        if clear < slots.len().min(SAMPLE) {
            self.add_examined(offers, &slots[clear..], start + clear, &mut walk);
        }
        tier.walk.set(Some(walk.wrapped(slots.len(), tier.max_weight)));
        if let Some(&next) = slots.get(SAMPLE) {
            // That instance joins the next pick. Reading it now hides the wait for memory.
            std::hint::black_box(std::sync::Arc::strong_count(view.member(next)));
        }
    }

    /// Fills `offers` from the start of `slots`, and stops at an instance whose record is not clean.
    #[inline]
    fn add_while_clear(&self, offers: &mut Offers, slots: &[u32]) {
        let Filter { table, now, .. } = self.choice.filter;
        let mut count = 0;
        for &slot in slots.iter().take(SAMPLE) {
            if now >= table.loads[slot as usize].clear_until {
                break;
            }
            offers.set(count, self.offer(slot).0);
            count += 1;
        }
        offers.count = count;
    }

    /// Goes on through `slots`, which begin at the place `start`, until `offers` has enough instances
    /// that are under no suspicion.
    #[cold]
    fn add_examined(&self, offers: &mut Offers, slots: &[u32], start: usize, walk: &mut Walk) {
        let Filter { table, tried, now, .. } = self.choice.filter;
        let (mut wanted, mut seen) = (SAMPLE, offers.count);
        let mut any_is_allowed = offers.count > 0;
        for (place, &slot) in (start..).zip(slots) {
            let (mut offer, calls) = self.offer(slot);
            let suitability = if !table.is_untried(slot, tried) {
                Suitability::Out
            } else if now < table.loads[slot as usize].clear_until {
                Suitability::Fair
            } else {
                self.examine(&mut offer, calls, &mut offers.to_probe)
            };
            walk.pass(place, if suitability == Suitability::Fair { offer.weight } else { 0.0 });
            if suitability != Suitability::Out {
                offers.add(offer);
                seen += 1;
                wanted = (wanted + usize::from(suitability == Suitability::Suspect)).min(FURTHEST);
                any_is_allowed |= self.choice.filter.allows(slot);
                if seen >= wanted && any_is_allowed {
                    break;
                }
            }
        }
        // An ejected instance may help those in service, but must not keep calls from the next tier.
        if !any_is_allowed {
            *offers = Offers::NONE;
        }
    }

    /// An instance's offer if its record is clean, and the calls that it counts as having in flight.
    #[inline]
    fn offer(&self, slot: u32) -> (Offer, u32) {
        let table = self.choice.filter.table;
        let load = &table.loads[slot as usize];
        let calls = if self.ignores_streams { table.calls(slot) } else { load.in_flight };
        let calls = calls + u32::from(self.adaptive.clock() >= load.lags_at);
        (Offer { slot, cost: (calls + 1) as f32, weight: load.weight }, calls)
    }

    /// Corrects the offer of an instance with `load` in flight whose record is not clean, and notes
    /// it if it could be probed.
    fn examine(&self, offer: &mut Offer, load: u32, to_probe: &mut Option<u32>) -> Suitability {
        let PickContext { request, retryability, now, .. } = *self.context;
        let (table, slot) = (self.choice.filter.table, offer.slot);
        let stats = &table.stats[slot as usize];
        let cost = self.adaptive.cost(&stats.record, load, request, retryability, now);
        let can_return = self.choice.adapts_ejection && stats.health.is_only_ejected(now);
        let is_offered = self.choice.filter.allows(slot)
            || (can_return && self.adaptive.is_needed(&stats.record, now));
        let suitability = match is_offered {
            false => Suitability::Out,
            true if cost >= offer.cost + SUSPICION => Suitability::Suspect,
            true => Suitability::Fair,
        };
        let may_return = match suitability {
            Suitability::Out => can_return,
            Suitability::Suspect => true,
            Suitability::Fair => false,
        };
        if may_return
            && to_probe.is_none_or(|other| table.calls(slot) < table.calls(other))
            && self.may_probe(slot, Strain::Severe)
        {
            *to_probe = Some(slot);
        }
        (offer.cost, offer.weight) = (cost, offer.weight * stats.warm_share(now).0);
        suitability
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Suitability {
    Fair,
    Suspect,
    /// Out of service.
    Out,
}

impl Offers {
    const NONE: Self = Self {
        slots: [0; SAMPLE],
        costs: [f32::INFINITY; SAMPLE],
        weights: [1.0; SAMPLE],
        count: 0,
        to_probe: None,
    };

    #[inline]
    fn set(&mut self, place: usize, Offer { slot, cost, weight }: Offer) {
        (self.slots[place], self.costs[place], self.weights[place]) = (slot, cost, weight);
    }

    /// Takes an offer, in place of the costliest if there is no room.
    fn add(&mut self, offer: Offer) {
        if self.count < SAMPLE {
            self.set(self.count, offer);
            self.count += 1;
        } else if let Some(costliest) =
            (0..SAMPLE).max_by(|&a, &b| self.costs[a].total_cmp(&self.costs[b]))
            && offer.cost < self.costs[costliest]
        {
            self.set(costliest, offer);
        }
    }

    #[inline]
    fn draw(&self, rng: &mut Rng) -> Option<u32> {
        let mut total = 0.0;
        let ends = self.shares().map(|share| {
            total += share;
            total
        });
        let point = rng.unit_f32() * total;
        let passed: u32 = ends.iter().map(|&end| u32::from(end <= point)).sum();
        Some(self.slots[(passed as usize).min(self.count.checked_sub(1)?)])
    }

    /// Each offer's weight if it is within one call of the cheapest, and otherwise zero.
    // On its own it is compiled to vector instructions without branches.
    #[inline(never)]
    fn shares(&self) -> [f32; SAMPLE] {
        let Self { costs, weights, .. } = self;
        let (cheapest, lowest) = (least(*costs), least(array::from_fn(|i| costs[i] / weights[i])));
        array::from_fn(|i| {
            // A costlier instance is let in only for a weight that earns it half a call more.
            let slack = if costs[i] - ONE_CALL < cheapest { ONE_CALL } else { 0.5 };
            if costs[i] - slack < lowest * weights[i] { weights[i] } else { 0.0 }
        })
    }
}

/// The least of `values`, found in pairs so that the comparisons need not wait for each other.
#[inline]
fn least(values: [f32; 8]) -> f32 {
    let pairs: [f32; 4] = array::from_fn(|i| lesser(values[i], values[i + 4]));
    lesser(lesser(pairs[0], pairs[2]), lesser(pairs[1], pairs[3]))
}
