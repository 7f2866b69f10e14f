//! The adaptive rule's choice among one tier's instances.

use super::Errand;
use super::adaptive::{Adaptive, Caution};
use super::rules::{Choice, SAMPLE};
use crate::rng::Rng;

/// How far a pick looks for instances that are under no suspicion. Neighbours in a list often share
/// a rack or a fault.
const FURTHEST: usize = 8 * SAMPLE;
/// A cost this much above the calls in flight is a suspicion.
const SUSPICION: f32 = 1.0;

#[derive(Clone, Copy, Default)]
struct Offer {
    slot: u32,
    /// In calls in flight, the new one included.
    cost: f32,
    weight: f32,
}

/// The instances that one pick compares.
#[derive(Default)]
struct Offers {
    offers: [Offer; SAMPLE],
    count: usize,
    /// An idle instance that is being avoided, but could be given another chance.
    spare: Option<u32>,
}

impl Choice<'_> {
    /// Draws by weight among the instances that are within one call of the cheapest.
    ///
    /// With equal weights and no evidence, that is least-in-flight with ties falling at random. An
    /// idle fleet is shared by weight, and so are the calls in flight of a busy one.
    #[inline]
    pub(super) fn adaptive(
        &self,
        adaptive: &Adaptive,
        errand: &Errand<'_>,
        rng: &mut Rng,
    ) -> Option<u32> {
        let mut offers = Offers::default();
        self.gather(&mut offers, adaptive, errand.caution, rng);
        let slot = offers.draw(rng)?;

        // Marks may be out of date. That costs nothing while the other instances cope, but once
        // the best of them is struggling, it is time to find out.
        let (table, now) = (self.filter.table, self.filter.now);
        let is_struggling = |_: &u32| {
            errand.overloaded
                || adaptive.is_struggling(
                    &table.stats[slot as usize].record,
                    table.in_flight(slot),
                    now,
                )
        };
        Some(
            offers
                .spare
                .filter(|_| self.filter.tried.is_empty())
                .filter(is_struggling)
                .unwrap_or(slot),
        )
    }

    /// Fills `offers` from a random place in the list.
    #[inline]
    fn gather(&self, offers: &mut Offers, adaptive: &Adaptive, caution: Caution, rng: &mut Rng) {
        let (table, now, slots) = (self.filter.table, self.filter.now, &self.tier.slots);
        let (mut wanted, mut seen) = (SAMPLE, 0);
        let mut at = if slots.len() > SAMPLE { rng.below(slots.len()) } else { 0 };
        for _ in 0..slots.len() {
            let slot = slots[at];
            at = if at + 1 == slots.len() { 0 } else { at + 1 };
            if !table.is_untried(slot, self.filter.tried) {
                continue;
            }
            let load = table.loads[slot as usize];
            let mut offer = Offer { slot, cost: load.in_flight as f32 + 1.0, weight: load.weight };
            if now >= load.clear_until {
                match self.examine(&mut offer, &mut offers.spare, adaptive, caution) {
                    Standing::Out => continue,
                    Standing::Suspect => wanted = (wanted + 1).min(FURTHEST),
                    Standing::Fair => {}
                }
            }
            offers.add(offer);
            seen += 1;
            if seen == wanted {
                break;
            }
        }
    }

    /// Corrects the offer of an instance whose record is not clean, and notes it if it is a spare.
    #[cold]
    fn examine(
        &self,
        offer: &mut Offer,
        spare: &mut Option<u32>,
        adaptive: &Adaptive,
        caution: Caution,
    ) -> Standing {
        let (table, now, slot) = (self.filter.table, self.filter.now, offer.slot);
        let (stats, in_flight) = (&table.stats[slot as usize], table.in_flight(slot));
        let cost = adaptive.cost(&stats.record, in_flight, caution, now);
        let standing = match self.filter.allows(slot) {
            false => Standing::Out,
            true if cost >= offer.cost + SUSPICION => Standing::Suspect,
            true => Standing::Fair,
        };
        let may_return = match standing {
            Standing::Out => self.adapts_ejection && stats.health.is_only_ejected(now),
            Standing::Suspect => true,
            Standing::Fair => false,
        };
        if may_return && in_flight == 0 && adaptive.may_probe(&stats.record, caution, now) {
            *spare = Some(slot);
        }
        (offer.cost, offer.weight) = (cost, offer.weight * stats.warm_share(now));
        standing
    }
}

enum Standing {
    Fair,
    Suspect,
    /// Out of service.
    Out,
}

impl Offers {
    /// Takes an offer, in place of the dearest if there is no room.
    #[inline]
    fn add(&mut self, offer: Offer) {
        if let Some(free) = self.offers.get_mut(self.count) {
            *free = offer;
            self.count += 1;
        } else if let Some(dearest) =
            self.offers.iter_mut().max_by(|a, b| a.cost.total_cmp(&b.cost))
            && offer.cost < dearest.cost
        {
            *dearest = offer;
        }
    }

    #[inline]
    fn draw(&self, rng: &mut Rng) -> Option<u32> {
        let offers = &self.offers[..self.count];
        let lowest =
            offers.iter().map(|offer| offer.cost / offer.weight).fold(f32::INFINITY, lesser);
        let (mut ends, mut total) = ([0.0; SAMPLE], 0.0);
        for (offer, end) in offers.iter().zip(&mut ends) {
            // A little under 1, so that rounding never lets in an instance with one call more.
            let is_near = offer.cost - 0.99 < lowest * offer.weight;
            total += if is_near { offer.weight } else { 0.0 };
            *end = total;
        }
        let point = rng.unit_f32() * total;
        let passed = ends[..self.count].iter().filter(|&&end| end <= point).count();
        offers.get(passed).or(offers.last()).map(|offer| offer.slot)
    }
}

/// Quicker than [`f32::min`], which must look out for NaN.
fn lesser(a: f32, b: f32) -> f32 {
    if b < a { b } else { a }
}
