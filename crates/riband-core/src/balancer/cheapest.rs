//! The adaptive rule's choice among one tier's instances.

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

impl Choice<'_> {
    /// Draws by weight among the instances that are within one call of the cheapest.
    ///
    /// With equal weights and no evidence, that is least-in-flight with ties falling at random. An
    /// idle fleet is shared by weight, and so are the calls in flight of a busy one.
    #[inline]
    pub(super) fn adaptive(
        &self,
        adaptive: &Adaptive,
        caution: Caution,
        rng: &mut Rng,
    ) -> Option<u32> {
        let mut offers = [Offer::default(); SAMPLE];
        let count = self.gather(&mut offers, adaptive, caution, rng);
        let offers = &offers[..count];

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
        let passed = ends[..count].iter().filter(|&&end| end <= point).count();
        offers.get(passed).or(offers.last()).map(|offer| offer.slot)
    }

    /// Fills `offers` from a random place in the list, and returns how many there are.
    #[inline]
    fn gather(
        &self,
        offers: &mut [Offer; SAMPLE],
        adaptive: &Adaptive,
        caution: Caution,
        rng: &mut Rng,
    ) -> usize {
        let (table, now, slots) = (self.filter.table, self.filter.now, &self.tier.slots);
        let (mut count, mut suspects, mut seen) = (0, 0, 0);
        let mut at = if slots.len() > SAMPLE { rng.below(slots.len()) } else { 0 };
        for _ in 0..slots.len() {
            let slot = slots[at];
            at = if at + 1 == slots.len() { 0 } else { at + 1 };
            if !self.filter.allows(slot) {
                continue;
            }
            let load = table.loads[slot as usize];
            let mut offer = Offer { slot, cost: load.in_flight as f32 + 1.0, weight: load.weight };
            if now >= load.clear_until {
                let (stats, plain) = (&table.stats[slot as usize], offer.cost);
                offer.cost = adaptive.cost(&stats.record, load.in_flight, caution, now);
                offer.weight *= stats.warm_share(now);
                suspects += usize::from(offer.cost >= plain + SUSPICION);
            }
            seen += 1;
            if count < SAMPLE {
                offers[count] = offer;
                count += 1;
            } else if let Some(dearest) = offers.iter_mut().max_by(|a, b| a.cost.total_cmp(&b.cost))
                && offer.cost < dearest.cost
            {
                *dearest = offer;
            }
            if seen >= (SAMPLE + suspects).min(FURTHEST) {
                break;
            }
        }
        count
    }
}

/// Quicker than [`f32::min`], which must look out for NaN.
fn lesser(a: f32, b: f32) -> f32 {
    if b < a { b } else { a }
}
