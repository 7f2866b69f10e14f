//! Finds how many calls in flight keep an overloaded service busy without queueing in it.
//!
//! The limit starts at what the service used to cope with, which shows how long calls now take
//! without a queue. From then on it is steered, round by round, to keep latency a little above that:
//! a short queue in the service is the proof that no worker is idle.

use crate::Instant;

/// The latency to aim for, in doublings of the latency without a queue: 1.6 times.
const HEADROOM: f32 = 0.68;
/// The most that one round cuts the limit by, in doublings. Too low a limit does harm and too high
/// a one only fails to help, so it falls less readily than it rises.
const MOST_CUT: f32 = 0.4;
/// Cuts are judged once they add up to this many doublings, which shows through noise.
const TELLING_CUT: f32 = 0.5;
/// The doublings by which the latency without a queue is guessed lower each round, so that a wrong
/// guess is found out.
const SINK: f32 = 0.02;
/// The first round must be this many doublings quicker than the backlog was, or limiting is useless.
const LEAST_RELIEF: f32 = 0.5;
/// The answers that the backlog's latency averages over.
const BACKLOG_MEMORY: f32 = 8.0;
/// A round has as many answers as the limit, and at least this many.
const FEWEST_ANSWERS: f32 = 16.0;
const LEAST: f32 = 2.0;
const MOST: f32 = 1e6;

/// Every latency here is log₂ of seconds.
#[derive(Debug)]
pub(super) struct Limit {
    calls: f32,
    /// What the service coped with before. The limit never falls below it.
    floor: f32,
    round: Round,
    stage: Stage,
}

#[derive(Debug, Clone, Copy)]
enum Stage {
    /// The first round, with the latency of the last calls from before the limit.
    Draining { backlog: Option<f32> },
    Steering {
        /// The latency without a queue.
        base: f32,
        /// The limit that cuts are judged against, and the latency under it.
        peak: (f32, f32),
    },
}

#[derive(Debug, Default)]
struct Round {
    began: Instant,
    answers: f32,
    /// The sum of their latencies.
    latencies: f32,
    /// Whether the limit held a call back. If not, there is no call for raising it.
    bound: bool,
}

/// Whether limiting is of use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    CarryOn,
    Useless,
}

impl Limit {
    /// A limit for a service that used to have `usual` calls in flight.
    pub(super) fn new(usual: f32, now: Instant) -> Self {
        let floor = usual.max(LEAST);
        let round = Round { began: now, ..Round::default() };
        Self {
            calls: floor * HEADROOM.exp2(),
            floor,
            round,
            stage: Stage::Draining { backlog: None },
        }
    }

    pub(super) fn calls(&self) -> u32 {
        self.calls.ceil() as u32
    }

    /// Notes that a call has to wait.
    pub(super) fn on_held_back(&mut self) {
        self.round.bound = true;
    }

    /// Takes the answer to a call that was let in at `began`.
    pub(super) fn on_answer(&mut self, began: Instant, now: Instant) -> Verdict {
        let latency = now.seconds_since(began).max(1e-6).log2();
        if began < self.round.began {
            if let Stage::Draining { backlog } = &mut self.stage {
                let mean = backlog.get_or_insert(latency);
                *mean += (latency - *mean) / BACKLOG_MEMORY;
            }
            return Verdict::CarryOn;
        }
        self.round.answers += 1.0;
        self.round.latencies += latency;
        if self.round.answers < self.calls.max(FEWEST_ANSWERS) {
            return Verdict::CarryOn;
        }
        let round = std::mem::replace(&mut self.round, Round { began: now, ..Round::default() });
        self.steer(round.latencies / round.answers, round.bound)
    }

    fn steer(&mut self, latency: f32, bound: bool) -> Verdict {
        let (mut base, mut peak) = match self.stage {
            Stage::Draining { backlog: Some(backlog) } if latency > backlog - LEAST_RELIEF => {
                return Verdict::Useless;
            }
            Stage::Draining { .. } => (latency, (self.calls, latency)),
            Stage::Steering { base, peak } => ((base - SINK).min(latency), peak),
        };

        // Behind a queue, latency falls as far as the limit does. If it falls less than half as far,
        // the work itself has become slower, and the cuts have idled workers.
        let cut = (peak.0 / self.calls).log2();
        let is_floored = self.calls <= self.floor;
        if is_floored || (cut >= TELLING_CUT && peak.1 - latency < cut / 2.0) {
            base = latency;
        }
        let most_raise = if bound { HEADROOM } else { 0.0 };
        let change = (base + HEADROOM - latency).clamp(-MOST_CUT, most_raise);
        if self.calls >= peak.0 || cut >= TELLING_CUT || is_floored {
            peak = (self.calls, latency);
        }
        self.calls = (self.calls * change.exp2()).max(self.floor).min(MOST);
        self.stage = Stage::Steering { base, peak };
        Verdict::CarryOn
    }
}
