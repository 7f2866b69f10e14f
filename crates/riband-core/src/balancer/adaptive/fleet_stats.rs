//! How the service's calls have been going, over all routes and instances.

use crate::Instant;
use crate::ticket::Retryability;
use crate::units::{Ratio, Seconds, lesser};

/// The answers that the inflation averages over. They may be of different routes.
const INFLATION_MEMORY: f32 = 4.0;
/// The attempts that the gap between attempts and the recent load average over.
const GAP_MEMORY: f32 = 16.0;
/// A longer gap counts as this, which bounds how long marks last.
const LONGEST_GAP: Seconds = Seconds(1.0);
/// A gap of this many mean gaps comes by chance once in 3,000. If it is also long enough to upset
/// latencies, it is taken for a stall of the client or its caller.
const STALL_GAPS: Ratio = Ratio(8.0);
/// The latencies that it takes to work off the calls that a stall held up.
const STALL_LATENCIES: Ratio = Ratio(2.0);
/// The attempts that the usual load averages over.
const LOAD_MEMORY: f32 = 2048.0;
/// Once this many are known, crowded ones count for only [`CROWDED_WEIGHT`], so that a long
/// struggle does not come to look usual.
const LOAD_SETTLED: f32 = 256.0;
const CROWDED_WEIGHT: f32 = 0.125;

#[derive(Debug, Default)]
pub(super) struct FleetStats {
    /// The mean time between attempts.
    pub(super) gap: Seconds,
    /// The typical latency of the route that was last called.
    pub(super) latency: Seconds,
    /// When an attempt was last sent that would be retried.
    pub(super) last_retryable: Instant,
    /// When an answer last came promptly. Silence is measured on this clock, which stands still
    /// while the whole fleet is slow or the client is not running.
    pub(super) last_prompt: Instant,
    /// When one last came rarely late, and no prompt one had shown that the fleet was well.
    pub(super) last_unexplained: Instant,
    /// The doublings by which calls on the instances in use take longer than in calm times.
    inflation: f32,
    /// How many attempts were ahead of those that have just been served.
    recent_load: f32,
    last_send: Instant,
    last_stall: Instant,
    /// How many attempts an instance usually has in flight when it is sent one more, and how many
    /// attempts that is the mean of.
    usual_load: f32,
    loads_seen: f32,
}

impl FleetStats {
    /// Notes an attempt on an instance that already has `load` in flight.
    #[inline]
    pub(super) fn on_send(&mut self, load: u32, retryability: Retryability, now: Instant) {
        // The tiny terms keep both means from decaying into subnormal numbers, which are slow.
        let gap = now.since(self.last_send).min(LONGEST_GAP) + Seconds(1e-9);
        if self.is_stall(gap) {
            self.last_stall = now;
        }
        self.gap.average_in(gap, GAP_MEMORY);
        self.loads_seen = lesser(self.loads_seen + 1.0, LOAD_MEMORY);
        let is_unusual = self.loads_seen > LOAD_SETTLED && self.is_crowded(load);
        let weight = if is_unusual { CROWDED_WEIGHT } else { 1.0 };
        self.usual_load += (load as f32 + 1e-6 - self.usual_load) * weight / self.loads_seen;

        self.last_send = now;
        if retryability == Retryability::Retryable {
            self.last_retryable = now;
        }
    }

    /// Takes a good answer that had `load` ahead of it, on a route with this `inflation`.
    #[inline]
    pub(super) fn on_served(&mut self, inflation: f32, load: u32) {
        self.inflation += (inflation + 1e-9 - self.inflation) / INFLATION_MEMORY;
        self.recent_load += (load as f32 + 1e-6 - self.recent_load) / GAP_MEMORY;
    }

    /// The doublings that queueing adds to latency. It adds none while instances are idle.
    pub(super) fn queueing(&self) -> f32 {
        self.inflation * (2.0 * self.recent_load).min(1.0)
    }

    /// Whether `load` is more than an instance has in flight by chance: the usual number and a
    /// quarter, two of a Poisson count's standard deviations, and one.
    #[inline]
    pub(super) fn is_crowded(&self, load: u32) -> bool {
        load as f32 > 1.25 * self.usual_load + 2.0 * self.usual_load.sqrt() + 1.0
    }

    /// Whether a stall explains why instances look overdue or crowded.
    pub(super) fn has_just_stalled(&self, now: Instant) -> bool {
        self.is_stall(now.since(self.last_send))
            || now.since(self.last_stall) < self.latency * STALL_LATENCIES
    }

    fn is_stall(&self, gap: Seconds) -> bool {
        gap > self.gap * STALL_GAPS && gap > self.latency / Ratio(2.0)
    }

    /// Whether some call was answered promptly in the second half of a wait.
    pub(super) fn has_witness(&self, began: Instant, ended: Instant) -> bool {
        self.last_prompt > began + (ended - began) / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::at;

    #[test]
    fn a_load_is_crowded_past_chance_and_a_long_gap_is_a_stall_of_the_client() {
        let mut stats = FleetStats { latency: Seconds(0.01), ..FleetStats::default() };
        (0..1000).for_each(|call| stats.on_send(4, Retryability::Retryable, at(call)));
        assert!(!stats.is_crowded(9) && stats.is_crowded(11));
        assert!(!stats.has_just_stalled(at(1001)) && stats.has_just_stalled(at(1050)));
    }
}
