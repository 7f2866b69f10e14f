//! Finds how many calls in flight keep an overloaded service busy without queueing in it.
//!
//! The limit starts at what the service used to cope with, which shows how long calls now take
//! without a queue. From then on it is steered, round by round, to keep latency a little above that:
//! a short queue in the service is the proof that no worker is idle.

use crate::Instant;
use crate::units::{Ratio, Seconds};

/// The latency to aim for, in doublings of the latency without a queue: 1.6 times.
const HEADROOM: f32 = 0.68;
/// The most that one round cuts the limit by, in doublings. Too low a limit does harm and too high
/// a one only fails to help, so it falls less readily than it rises.
const MOST_CUT: f32 = 0.4;
/// Cuts are judged once they add up to this many doublings, which shows through noise.
const MEASURABLE_CUT: f32 = 0.5;
/// One client cannot tell slower work from another client's queue, so several would keep raising
/// each other's aim. It stops at this part of the patience, or at the first round's aim if higher.
const CEILING: Ratio = Ratio(0.2);
/// No aim is above this part, or many calls would expire.
const HIGHEST_AIM: Ratio = Ratio(0.5);
/// The calls that each round adds, so that clients which share a service even out.
const FAIR_STEP: f32 = 0.5;
/// After this many rounds in which even the floor misses that aim, limiting is useless.
const MOST_MISSES: u32 = 8;
/// The first round must be this many doublings quicker than the backlog was, or limiting is useless.
const LEAST_RELIEF: f32 = 0.5;
/// If calls still expire after this many times the patience under the first limit, it is halved.
/// What the service used to cope with may be too much for it now, or was measured in an overload.
const LONGEST_DRAIN: Ratio = Ratio(2.0);
/// The answers that a latency averages over.
const LATENCY_MEMORY: f32 = 8.0;
/// A round has as many answers as the limit, and at least this many.
const FEWEST_ANSWERS: f32 = 16.0;
/// The lowest floor. It is high enough for a full cut to outweigh [`FAIR_STEP`].
const LEAST: f32 = 2.5;
const MOST: f32 = 1e6;

#[derive(Debug)]
pub(super) struct Limit {
    calls: f32,
    /// What the service coped with before, or less if calls expired under that. The limit never falls
    /// below it.
    floor: f32,
    began: Instant,
    round: Round,
    stage: Stage,
    /// The mean latency of the latest calls that were let in under the limit.
    latency: Option<Seconds>,
    /// Whether a call has expired since the limit was set.
    has_lost_calls: bool,
    /// The calls in flight that made up the backlog, or zero if that is unknown.
    backlog_calls: f32,
}

/// Every latency in a stage or a round is log₂ of seconds.
#[derive(Debug, Clone, Copy)]
enum Stage {
    /// The first round, with the latency of the last calls from before the limit.
    Draining {
        backlog: Option<f32>,
    },
    Steering(Aim),
}

#[derive(Debug, Clone, Copy)]
struct Aim {
    /// The latency without a queue.
    base: f32,
    /// The highest latency to aim for.
    ceiling: f32,
    /// The limit that cuts are judged against, and the latency under it.
    peak: (f32, f32),
    /// The rounds in a row in which even the floor was above the ceiling.
    misses: u32,
}

#[derive(Debug, Default)]
struct Round {
    began: Instant,
    answers: f32,
    /// The sum of their latencies.
    latencies: f32,
    /// Whether the limit held a call back. If not, there is no reason to raise it.
    has_held_back: bool,
}

/// Whether limiting is of use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Usefulness {
    Useful,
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
            began: now,
            round,
            stage: Stage::Draining { backlog: None },
            latency: None,
            has_lost_calls: false,
            backlog_calls: 0.0,
        }
    }

    /// The same limit for a service that has been kept busy with so many `calls` until now.
    pub(super) fn cut_from(self, calls: u32) -> Self {
        Self { backlog_calls: calls as f32, ..self }
    }

    pub(super) fn calls(&self) -> u32 {
        self.calls.ceil() as u32
    }

    /// Notes that a call has to wait.
    pub(super) fn on_held_back(&mut self) {
        self.round.has_held_back = true;
    }

    /// How long calls take under the limit, once one has been answered.
    pub(super) fn latency(&self) -> Option<Seconds> {
        self.latency
    }

    /// Takes the answer to a call that was let in at `began`.
    pub(super) fn on_answer(
        &mut self,
        began: Instant,
        latency: Seconds,
        patience: Seconds,
        now: Instant,
    ) -> Usefulness {
        if began >= self.round.began {
            self.latency.get_or_insert(latency).average_in(latency, LATENCY_MEMORY);
            return self.sample(latency, patience, now);
        }
        self.note_backlog(began, latency);
        Usefulness::Useful
    }

    /// Takes how long a call took, if it was let in before there was a limit.
    fn note_backlog(&mut self, began: Instant, latency: Seconds) {
        if let (Stage::Draining { backlog }, true) = (&mut self.stage, began < self.began) {
            let mean = backlog.get_or_insert(log2(latency));
            *mean += (log2(latency) - *mean) / LATENCY_MEMORY;
        }
    }

    /// Takes a call that was let in at `began` and has run out of time.
    pub(super) fn on_expiry(
        &mut self,
        began: Instant,
        is_swamped: bool,
        patience: Seconds,
        now: Instant,
    ) {
        self.note_backlog(began, now.since(began));
        self.has_lost_calls = true;
        match self.stage {
            Stage::Draining { .. }
                if self.floor > LEAST && now.since(self.began) > patience * LONGEST_DRAIN =>
            {
                *self = Self::new(self.floor / 2.0, now);
            }
            // The service is still working off calls whose callers have left.
            Stage::Draining { .. } if is_swamped => {
                (self.round, self.latency) = (Round { began: now, ..Round::default() }, None);
            }
            // It would have taken longer still, so it can only show that latency is too high.
            Stage::Steering(aim)
                if began >= self.round.began && log2(now.since(began)) > aim.base =>
            {
                self.sample(now.since(began), patience, now);
            }
            _ => {}
        }
    }

    fn sample(&mut self, latency: Seconds, patience: Seconds, now: Instant) -> Usefulness {
        self.round.answers += 1.0;
        self.round.latencies += log2(latency);
        if self.round.answers < self.calls.max(FEWEST_ANSWERS) {
            return Usefulness::Useful;
        }
        let round = std::mem::replace(&mut self.round, Round { began: now, ..Round::default() });
        let mut mean = round.latencies / round.answers;
        // The first round may begin behind calls that were given up, which the service still runs.
        if let (Stage::Draining { .. }, Some(latest)) = (self.stage, self.latency) {
            mean = mean.min(log2(latest));
        }
        self.steer(mean, round.has_held_back, patience)
    }

    fn steer(&mut self, latency: f32, has_held_back: bool, patience: Seconds) -> Usefulness {
        let mut aim = match self.stage {
            Stage::Draining { backlog: Some(backlog) } if latency > backlog - LEAST_RELIEF => {
                if !self.has_lost_calls || self.floor <= LEAST {
                    return Usefulness::Useless;
                }
                // The backlog was longer than expired calls could show, so this round takes its place.
                let stage = Stage::Draining { backlog: Some(latency) };
                *self = Self { stage, ..Self::new(self.floor / 2.0, self.round.began) };
                return Usefulness::Useful;
            }
            Stage::Draining { .. } => {
                let ceiling = log2(patience * CEILING).max(latency + HEADROOM);
                Aim { base: latency, ceiling, peak: (self.calls, latency), misses: 0 }
            }
            Stage::Steering(aim) => aim,
        };
        aim.ceiling = aim.ceiling.min(log2(patience * HIGHEST_AIM));
        aim.learn(self.calls, latency, self.calls <= self.floor);

        let target = aim.ceiling.min(aim.base + HEADROOM);
        let step = (target - latency).clamp(-MOST_CUT, HEADROOM);
        let mut wanted = self.calls * step.exp2() + FAIR_STEP;
        if let Stage::Draining { backlog: Some(backlog) } = self.stage {
            // The backlog showed how many calls a second the service can do. That takes this many in
            // flight, and climbing there round by round would leave workers idle.
            wanted = wanted.max(self.backlog_calls * (target - backlog).exp2());
        }
        let most = if has_held_back { MOST } else { self.calls };
        self.calls = wanted.min(most).max(self.floor);
        self.stage = Stage::Steering(aim);
        if aim.misses < MOST_MISSES { Usefulness::Useful } else { Usefulness::Useless }
    }
}

fn log2(latency: Seconds) -> f32 {
    latency.0.max(1e-6).log2()
}

impl Aim {
    /// Takes the `latency` of a round with a limit of `calls`.
    fn learn(&mut self, calls: f32, latency: f32, is_floor: bool) {
        // Behind a queue, latency falls as far as the limit does. If it falls less than half as far,
        // the work itself has become slower, and the cuts have idled workers.
        let cut = (self.peak.0 / calls).log2();
        let has_idled = cut >= MEASURABLE_CUT && self.peak.1 - latency < cut / 2.0;
        self.base = if is_floor || has_idled { latency } else { self.base.min(latency) };
        if cut <= 0.0 || cut >= MEASURABLE_CUT || is_floor {
            self.peak = (calls, latency);
        }
        self.misses = if is_floor && latency > self.ceiling { self.misses + 1 } else { 0 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::at;

    /// The limit after 2,000 answers that take `latency` under it, unless it is found useless.
    fn settle(latency: impl Fn(f32) -> f32) -> Option<u32> {
        let mut limit = Limit::new(10.0, at(1));
        limit.on_answer(at(0), Seconds(0.5), Seconds(1.0), at(1));
        for now in (2..2000).map(at) {
            limit.on_held_back();
            let latency = Seconds(latency(limit.calls() as f32));
            if limit.on_answer(now, latency, Seconds(1.0), now) == Usefulness::Useless {
                return None;
            }
        }
        Some(limit.calls())
    }

    #[test]
    fn it_settles_a_little_above_the_workers_unless_the_work_is_merely_slow() {
        let limit = settle(|calls| 0.05 * (calls / 40.0).max(1.0)).unwrap();
        assert!((40..80).contains(&limit), "{limit}");
        assert_eq!(settle(|_| 0.5), None);
    }

    #[test]
    fn one_round_restores_the_throughput_that_the_backlog_had() {
        // 400 calls at 0.5 s are 800 a second, which at 1.6 times 50 ms are 64 in flight.
        let mut limit = Limit::new(3.0, at(1)).cut_from(400);
        limit.on_answer(at(0), Seconds(0.5), Seconds(1.0), at(1));
        limit.on_held_back();
        for now in (2..18).map(at) {
            limit.on_answer(now, Seconds(0.05), Seconds(1.0), now);
        }
        assert_eq!(limit.calls(), 65);
    }
}
