//! How the service's calls have been going, over all routes and instances.

use super::latency::Inflation;
use super::{SEVERE_QUEUEING, SOME_QUEUEING};
use crate::Instant;
use crate::ticket::Retryability;
use crate::units::{Ratio, Seconds, lesser};

/// The answers that the inflation averages over. They may be of different routes.
const INFLATION_MEMORY: f32 = 4.0;
/// Instances count as idle in part while attempts find fewer than this ahead of them. It is low
/// because one of many clients sees little of the load.
const IDLE_LOAD: f32 = 0.125;
/// The attempts that the gap between attempts and the recent load average over.
const GAP_MEMORY: f32 = 16.0;
/// A longer gap counts as this, which bounds how long marks last.
const LONGEST_GAP: Seconds = Seconds(1.0);
/// A gap of this many mean gaps comes by chance once in 3,000. If it is also long enough to upset
/// latencies, it is taken for a stall of the client or its caller.
const STALL_GAPS: Ratio = Ratio(8.0);
/// The calls that a stall held up, and their effect on the estimates, are gone after this many
/// times its length.
const STALL_AFTERMATH: Ratio = Ratio(3.0);
/// With no prompt answer for this many latencies or gaps, the instances in use are not coping.
const LONGEST_SILENCE: Ratio = Ratio(8.0);
/// Without prompt answers, the fleet counts as one more time slower for every half latency and so many
/// attempts that go by. It takes both, so that neither a burst nor one slow call is enough.
const UNANSWERED_ATTEMPTS: f32 = 4.0;
/// The attempts that the usual load averages over.
const LOAD_MEMORY: f32 = 2048.0;
/// The attempts that the share of failures averages over.
const FAILURE_MEMORY: f32 = 64.0;
/// The attempts over which a long queue is forgotten. Failed ones count, so that a memory which is
/// out of date costs a bounded number of them.
const QUEUE_MEMORY: f32 = 512.0;
/// A share below this is taken as zero, before it decays into a subnormal number.
const NEGLIGIBLE: Ratio = Ratio(1e-4);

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
    /// When an answer last took rarely long while no other call was answered promptly.
    pub(super) last_unexplained: Instant,
    /// The doublings by which calls on the instances in use take longer than in calm times.
    inflation: f32,
    /// The same for each of the last few answers on its own, less what is ordinary for one.
    latest: [f32; 4],
    /// The share of attempts that fail or are answered wrongly, beyond what their routes explain.
    pub(super) failing: Ratio,
    /// The fading peak of [`queueing`](Self::queueing) while attempts have been going wrong.
    pub(super) past_queueing: f32,
    /// How many attempts were ahead of those that have just been served.
    pub(super) recent_load: f32,
    last_send: Instant,
    /// The attempts that have been sent since the last prompt answer, and when the first of them was.
    unanswered: f32,
    unanswered_since: Instant,
    /// Until then a stall explains why calls look slow.
    stalled_until: Instant,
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
            self.stalled_until = now + gap * STALL_AFTERMATH;
        }
        self.gap.average_in(gap, GAP_MEMORY);
        self.loads_seen = lesser(self.loads_seen + 1.0, LOAD_MEMORY);
        self.usual_load += (load as f32 + 1e-6 - self.usual_load) / self.loads_seen;

        if self.last_prompt >= self.last_send {
            (self.unanswered, self.unanswered_since) = (0.0, now);
        }
        self.unanswered += 1.0;
        self.last_send = now;
        if retryability == Retryability::Retryable {
            self.last_retryable = now;
        }
    }

    /// Takes a good answer that had `load` ahead of it.
    #[inline]
    pub(super) fn on_served(&mut self, Inflation { route, answer }: Inflation, load: u32) {
        self.inflation += (route + 1e-9 - self.inflation) / INFLATION_MEMORY;
        self.latest = [answer, self.latest[0], self.latest[1], self.latest[2]];
        self.recent_load += (load as f32 + 1e-6 - self.recent_load) / GAP_MEMORY;
    }

    /// Takes an attempt's end, which had the chance `expected` of going wrong on any instance.
    #[inline]
    pub(super) fn on_end(&mut self, went_wrong: bool, expected: impl FnOnce() -> Ratio) {
        if went_wrong || self.failing > NEGLIGIBLE {
            self.failing.average_in(Ratio::of(went_wrong) - expected(), FAILURE_MEMORY);
            self.remember_queueing();
        }
    }

    /// A short queue may be chance, and is not remembered.
    #[cold]
    fn remember_queueing(&mut self) {
        let (queueing, past) = (self.queueing(), self.past_queueing);
        self.past_queueing = if self.failing <= NEGLIGIBLE {
            0.0
        } else if queueing > past.max(SOME_QUEUEING) {
            queueing.min(SEVERE_QUEUEING)
        } else {
            // The tiny term keeps it from decaying into a subnormal number.
            past + (1e-9 - past) / QUEUE_MEMORY
        };
    }

    /// The doublings that queueing adds to latency. It adds none while instances are idle.
    ///
    /// A queue can build faster than the routes' levels follow. It then delays every answer, which
    /// tells it from a few slow calls.
    pub(super) fn queueing(&self) -> f32 {
        let least = self.latest.into_iter().fold(f32::MAX, lesser);
        self.inflation.max(least) * (self.recent_load / IDLE_LOAD).min(1.0)
    }

    /// What the route that was last called takes without a queue.
    pub(super) fn calm_latency(&self) -> Seconds {
        self.latency / Ratio::from_log2(self.inflation.max(0.0))
    }

    /// What the instances in use would have in flight without a queue, at their present throughput.
    pub(super) fn calm_load(&self) -> f32 {
        self.recent_load / self.queueing().max(0.0).exp2()
    }

    /// Whether `load` is more than an instance has in flight by chance: the usual number and a
    /// quarter, two of a Poisson count's standard deviations, and one.
    #[inline]
    pub(super) fn is_crowded(&self, load: u32) -> bool {
        load as f32 > 1.25 * self.usual_load + 2.0 * self.usual_load.sqrt() + 1.0
    }

    /// Whether a stall explains why instances look overdue or crowded.
    pub(super) fn has_just_stalled(&self, now: Instant) -> bool {
        now < self.stalled_until || self.is_stall(now.since(self.last_send))
    }

    fn is_stall(&self, gap: Seconds) -> bool {
        gap > self.gap * STALL_GAPS && gap > self.latency / Ratio(2.0)
    }

    /// Whether no call has been answered promptly for long, as when callers leave before any answer.
    pub(super) fn is_silent(&self, now: Instant) -> bool {
        now.since(self.last_prompt) > self.latency.max(self.gap) * LONGEST_SILENCE
    }

    /// How many times slower than usual all the instances in use seem, by their lack of prompt answers.
    pub(super) fn slowdown(&self, now: Instant) -> Ratio {
        if self.last_prompt >= self.last_send {
            return Ratio::ONE;
        }
        let by_time = now.since(self.unanswered_since) * Ratio(2.0) / self.latency;
        Ratio((self.unanswered / UNANSWERED_ATTEMPTS).min(by_time.0).max(1.0))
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
    fn a_few_late_answers_in_a_row_show_a_queue_but_late_ones_among_prompt_ones_do_not() {
        let queueing = |answers: [f32; 4]| {
            let mut stats = FleetStats { recent_load: 2.0, ..FleetStats::default() };
            for answer in answers {
                stats.on_served(Inflation { route: 0.0, answer }, 2);
            }
            stats.queueing()
        };
        assert!(queueing([2.0, 3.0, 2.0, 3.0]) > 1.9 && queueing([5.0, 5.0, 0.0, 5.0]) < 0.1);
    }

    #[test]
    fn the_fleet_seems_slow_once_both_time_and_attempts_go_by_unanswered() {
        let slowdown = |attempts, now| {
            let mut stats = FleetStats { latency: Seconds(0.01), ..FleetStats::default() };
            (0..attempts).for_each(|_| stats.on_send(0, Retryability::Retryable, at(100)));
            stats.slowdown(at(now))
        };
        assert_eq!([slowdown(400, 101), slowdown(1, 900)], [Ratio::ONE; 2]);
        assert_eq!(slowdown(40, 900), Ratio(10.0));
    }

    #[test]
    fn a_load_is_crowded_past_chance_and_a_long_gap_is_a_stall_of_the_client() {
        let mut stats = FleetStats { latency: Seconds(0.01), ..FleetStats::default() };
        (0..1000).for_each(|call| stats.on_send(4, Retryability::Retryable, at(call)));
        assert!(!stats.is_crowded(9) && stats.is_crowded(11));
        assert!(!stats.has_just_stalled(at(1001)) && stats.has_just_stalled(at(1050)));
    }
}
