//! Finds how many calls in flight keep an overloaded service busy without queueing in it.
//!
//! It works by experiment. While latency moves with the limit, calls are queueing and the limit
//! falls. When it does not, the limit is idling the service, so it doubles and does not come back
//! that low for a while. Noise therefore loosens the limit rather than tightens it.

use super::detector::Proof;
use crate::Instant;

const CUT: f32 = 0.7;
const RAISE: f32 = 2.0;
/// Calls are queueing if latency moves at least this much with the limit, on a logarithmic scale.
/// It would be 1 behind a queue and 0 without one.
const QUEUEING: f32 = 0.5;
/// A limit that idled the service is remembered as a floor this many times as high,
const MARGIN: f32 = 1.5;
/// which sinks to this part each round, in case the service has become smaller since.
const SINK: f32 = 0.98;
/// A round has as many answers as the limit, and at least this many.
const FEWEST_ANSWERS: f32 = 16.0;
/// A round that takes this many timeouts shows that the limit is clogged with stuck calls.
const LONGEST_ROUND: f32 = 2.0;
const LEAST: f32 = 4.0;
const MOST: f32 = 1e6;

#[derive(Debug)]
pub(super) struct Limit {
    calls: f32,
    floor: f32,
    round: Round,
    /// The limit in the last round that had another, and log₂ of the latency under it.
    before: Option<(f32, f32)>,
}

#[derive(Debug, Default)]
struct Round {
    began: Instant,
    answers: f32,
    /// The sum of log₂ of their latencies.
    octaves: f32,
    /// Whether the limit held a call back. If not, the round says nothing about it.
    bound: bool,
}

impl Limit {
    pub(super) fn new(proof: Proof, now: Instant) -> Self {
        let floor = (proof.usual * MARGIN).max(LEAST);
        let round = Round { began: now, ..Round::default() };
        Self { calls: proof.full.max(floor), floor, round, before: None }
    }

    pub(super) fn calls(&self) -> u32 {
        self.calls.ceil() as u32
    }

    /// Notes that a call has to wait. `timeout` is in seconds.
    pub(super) fn on_held_back(&mut self, timeout: f32, now: Instant) {
        self.round.bound = true;
        if now.seconds_since(self.round.began) > LONGEST_ROUND * timeout
            && self.round.answers == 0.0
        {
            (self.calls, self.before) = ((self.calls * RAISE).min(MOST), None);
            self.round.began = now;
        }
    }

    /// Takes the answer to a call that was let in at `began`.
    pub(super) fn on_answer(&mut self, began: Instant, now: Instant) {
        if began < self.round.began {
            return;
        }
        self.round.answers += 1.0;
        self.round.octaves += now.seconds_since(began).max(1e-6).log2();
        if self.round.answers >= self.calls.max(FEWEST_ANSWERS) {
            let round =
                std::mem::replace(&mut self.round, Round { began: now, ..Round::default() });
            if round.bound {
                self.adjust(round.octaves / round.answers);
            }
        }
    }

    fn adjust(&mut self, octaves: f32) {
        let tried = self.calls;
        let idling = self
            .before
            .filter(|&(calls, before)| (octaves - before) / (tried / calls).log2() < QUEUEING);
        self.floor = (self.floor * SINK).max(LEAST);
        self.calls = match idling {
            Some((calls, _)) => {
                self.floor = self.floor.max(tried.min(calls) * MARGIN);
                tried * RAISE
            }
            // At the floor, the only experiment left is upwards.
            None if tried * CUT.sqrt() < self.floor => tried / CUT,
            None => (tried * CUT).max(self.floor),
        }
        .min(MOST);
        self.before = Some((tried, octaves));
    }
}
