//! Where the adaptive rule's picks start in a list of instances.

use crate::rng::Rng;
use crate::units::lesser;

/// Where in a tier's list picks start to look.
///
/// It moves along the list, which keeps a huge fleet's tables in the processor's cache. Each pick adds
/// credit, and passing an instance costs its weight, so a heavier instance stays in view for longer.
/// One that is being avoided is passed for free, so that its neighbours do not inherit its calls.
#[derive(Debug, Clone, Copy)]
pub(super) struct Walk {
    pub(super) at: usize,
    /// The weight that picks have paid for and the walk has not yet passed.
    credit: f32,
}

impl Walk {
    /// Each client starts somewhere else, so that they do not herd.
    pub(super) fn start(len: usize, rng: &mut Rng) -> Self {
        Self { at: rng.below(len), credit: 0.0 }
    }

    /// Begins a pick, which pays for passing an instance of the list's `mean_weight`.
    #[inline]
    pub(super) fn pay(&mut self, mean_weight: f32) {
        self.credit += mean_weight;
    }

    /// Moves past `place`, if the walk stands there and has credit for an instance of this `weight`.
    /// Returns whether it did.
    #[inline]
    pub(super) fn pass(&mut self, place: usize, weight: f32) -> bool {
        let passes = self.at == place && self.credit >= weight;
        if passes {
            (self.at, self.credit) = (place + 1, self.credit - weight);
        }
        passes
    }

    /// Ends a pick in a list of `len` instances. Credit that could not be spent is not saved up.
    #[inline]
    pub(super) fn wrapped(self, len: usize, max_weight: f32) -> Self {
        let at = if self.at >= len { self.at - len } else { self.at };
        Self { at, credit: lesser(self.credit, max_weight) }
    }
}
