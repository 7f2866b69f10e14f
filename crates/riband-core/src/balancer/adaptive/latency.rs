//! What latencies are usual for one route.
//!
//! Two things are learnt at two speeds. The *level*, a geometric mean, follows the last few dozen
//! calls, so a change that strikes every instance is soon the new normal. The *shape*, a histogram
//! of latencies relative to the level, remembers over a thousand, so it knows the tail.

use crate::units::{Ratio, Seconds, lesser};

/// The calls that the level averages over.
const LEVEL_MEMORY: f32 = 32.0;
/// The calls that the steady level averages over. It is for hedging, where the level's noise would
/// move the delay too much, and is at most this many doublings from the level.
const STEADY_MEMORY: f32 = 256.0;
const MOST_JITTER: f32 = 0.4;
/// The doublings by which the calm level may rise with each call: a lasting change becomes the new
/// normal within some thousands.
const CALM_RISE: f32 = 1.0 / 4096.0;
/// With more calls in flight than this, it rises more slowly in proportion. A queue would otherwise
/// look normal before the calls in it have ended.
const CALM_RISE_CALLS: f32 = 64.0;
/// The calls that are sent first on a route meet no queue of this client's making. Until the calm
/// level has settled, it is at most this many doublings above the level of so many of them.
const FIRST_CALLS: u32 = 16;
const FIRST_CALLS_NOISE: f32 = 0.1;
/// What chance explains of one answer, in multiples of the level's noise: over a third of a standard
/// deviation, which several answers in a row seldom all exceed.
const ANSWER_NOISE: f32 = 3.0;
/// The histogram's counts are halved when they add up to this. That is enough to know the slowest 0.5%.
const SHAPE_MEMORY: f32 = 2048.0;
/// With fewer samples, nothing is judged. So few are safe because of [`TAIL_INDEX`].
const FEWEST_SAMPLES: u32 = 8;
/// The samples between two summaries of the histogram, once the route has this many.
const SUMMARY_INTERVAL: u32 = 32;

const BUCKETS: usize = 64;
const BUCKETS_PER_DOUBLING: f32 = 4.0;
/// The bucket that starts at the level. The histogram spans 1/64 to 1,024 times the level.
const LEVEL_BUCKET: f32 = 24.0;

/// Past the slowest sample, twice the latency is taken to be four times as rare. Real tails are
/// thinner, so this errs towards not being surprised.
const TAIL_INDEX: f32 = 2.0;

/// The share of calls that take longer than [`Limits::prompt`].
const PROMPT_TAIL: Ratio = Ratio(0.15);
/// The share that take longer than [`Limits::rare`].
pub(super) const RARE_TAIL: Ratio = Ratio(0.005);
/// The share that take longer than [`Limits::odd`]. A quicker answer came in good time.
const ODD_TAIL: Ratio = Ratio(0.07);

/// Clocks may be too coarse to see a call take any time.
const SHORTEST: Seconds = Seconds(1e-6);

#[derive(Debug, Clone)]
pub(super) struct Latency {
    /// The attempts that have been sent, up to [`FIRST_CALLS`].
    sent: u32,
    samples: u32,
    /// log₂ of `typical`.
    level: f32,
    steady_level: f32,
    /// The level without a queue: about the lowest that the steady level has lately been.
    calm_level: f32,
    /// The level of the calls that were sent first, and how many of them have been answered.
    first_level: f32,
    first_samples: u32,
    typical: Seconds,
    mean: Seconds,
    counts: [f32; BUCKETS],
    summary: Option<Summary>,
}

/// Percentiles of a route's latency.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub(super) typical: Seconds,
    pub(super) prompt: Seconds,
    pub(super) odd: Seconds,
    pub(super) rare: Seconds,
}

/// The doublings by which calls take longer than in calm times, beyond what chance explains.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Inflation {
    /// Of a route's recent calls together.
    pub(super) route: f32,
    /// Of its last answer alone.
    pub(super) answer: f32,
}

#[derive(Debug, Clone)]
struct Summary {
    /// For each bucket, the share of samples in it or above, had one more sample been slower still.
    tail: [f32; BUCKETS],
    /// The first bucket above all samples, or else the last.
    top: usize,
    /// The limits of these names, in multiples of the level.
    prompt: Ratio,
    odd: Ratio,
    rare: Ratio,
    /// The standard deviation of the level, in doublings.
    level_noise: f32,
}

impl Default for Latency {
    fn default() -> Self {
        let counts = [0.0; BUCKETS];
        Self {
            sent: 0,
            samples: 0,
            level: 0.0,
            steady_level: 0.0,
            calm_level: 0.0,
            first_level: 0.0,
            first_samples: 0,
            typical: Seconds(1.0),
            mean: Seconds::ZERO,
            counts,
            summary: None,
        }
    }
}

impl Limits {
    pub(super) fn times(self, factor: Ratio) -> Self {
        Self {
            typical: self.typical * factor,
            prompt: self.prompt * factor,
            odd: self.odd * factor,
            rare: self.rare * factor,
        }
    }
}

impl Latency {
    /// The geometric mean of recent calls.
    pub(super) fn typical(&self) -> Seconds {
        self.typical
    }

    /// The same, once there has been a call.
    #[inline]
    pub(super) fn typical_if_known(&self) -> Option<Seconds> {
        (self.samples > 0).then_some(self.typical)
    }

    /// How far the route, and an answer that was `doublings` above its level, are above calm times.
    #[inline]
    pub(super) fn inflation(&self, doublings: f32) -> Inflation {
        let Some(Summary { level_noise, .. }) = self.summary else { return Inflation::default() };
        let risen = self.level - self.calm_level;
        Inflation {
            route: risen - level_noise,
            answer: risen + doublings - ANSWER_NOISE * level_noise,
        }
    }

    /// The factor by which chance has probably moved the level.
    pub(super) fn level_jitter(&self) -> Ratio {
        Ratio::from_log2((self.level - self.steady_level).clamp(-MOST_JITTER, MOST_JITTER))
    }

    /// `latency` as a multiple of the arithmetic mean of recent calls.
    pub(super) fn in_means(&self, latency: Seconds) -> Ratio {
        latency / self.mean.max(SHORTEST)
    }

    /// The route's percentiles, once enough is known.
    pub(super) fn limits(&self) -> Option<Limits> {
        let (typical, Summary { prompt, odd, rare, .. }) = (self.typical, self.summary.as_ref()?);
        Some(Limits {
            typical,
            prompt: typical * *prompt,
            odd: typical * *odd,
            rare: typical * *rare,
        })
    }

    /// By how many doublings `latency` is above the level.
    pub(super) fn doublings(&self, latency: Seconds) -> f32 {
        latency.max(SHORTEST).0.log2() - self.level
    }

    /// −ln of the share of calls that are at least this many `doublings` slow.
    pub(super) fn surprise(&self, doublings: f32) -> f32 {
        let Some(summary) = &self.summary else { return 0.0 };
        let beyond = (doublings - edge(summary.top as f32)).max(0.0);
        TAIL_INDEX * beyond * std::f32::consts::LN_2 - summary.tail[bucket(doublings)].ln()
    }

    /// Counts an attempt, and returns whether it is among the route's first.
    #[inline]
    pub(super) fn on_send(&mut self) -> bool {
        let is_among_first = self.sent < FIRST_CALLS;
        self.sent += u32::from(is_among_first);
        is_among_first
    }

    /// Whether the route has been called only once, as when its path holds an id that is a word.
    pub(super) fn is_one_off(&self) -> bool {
        self.sent <= 1
    }

    /// Takes one of the first calls, which was `doublings` above the level.
    #[cold]
    pub(super) fn note_first(&mut self, doublings: f32) {
        self.first_samples += 1;
        self.first_level += (self.level + doublings - self.first_level) / self.first_samples as f32;
    }

    /// Moves the level towards a call that took `latency`, which is `doublings` above it, and
    /// that ended with `in_flight` others running.
    pub(super) fn follow(&mut self, latency: Seconds, doublings: f32, in_flight: u32) {
        self.samples += 1;
        let samples = self.samples as f32;
        let (memory, steady_memory) =
            (lesser(samples, LEVEL_MEMORY), lesser(samples, STEADY_MEMORY));
        self.steady_level += (self.level + doublings - self.steady_level) / steady_memory;
        self.calm_level = self.next_calm_level(in_flight as f32);
        self.level += doublings / memory;
        self.typical = Seconds(self.level.exp2());
        self.mean.average_in(latency.max(SHORTEST), memory);
        if self.samples == u32::MAX {
            self.samples = STEADY_MEMORY as u32;
        }
        let is_due = match self.samples {
            ..FEWEST_SAMPLES => false,
            FEWEST_SAMPLES..SUMMARY_INTERVAL => self.samples.is_multiple_of(4),
            _ => self.samples.is_multiple_of(SUMMARY_INTERVAL),
        };
        if is_due {
            self.summarise();
        }
    }

    /// Where the calm level moves with an answer that leaves `in_flight` calls running.
    ///
    /// On a new route, and whenever its load has jumped, the first answers are those of the quickest
    /// calls. They would set too low a level, so it takes all the calls in flight, twice over, to
    /// settle it or to lower it.
    #[inline]
    fn next_calm_level(&self, in_flight: f32) -> f32 {
        let (calm, steady, settling_answers) =
            (self.calm_level, self.steady_level, 2.0 * in_flight);
        if self.samples as f32 <= LEVEL_MEMORY + settling_answers {
            let knows_first = self.first_samples >= FEWEST_SAMPLES;
            if knows_first { lesser(steady, self.first_level + FIRST_CALLS_NOISE) } else { steady }
        } else if steady < calm {
            calm + (steady - calm) / (1.0 + settling_answers)
        } else {
            lesser(steady, calm + lesser(CALM_RISE, CALM_RISE * CALM_RISE_CALLS / in_flight))
        }
    }

    /// Counts a call that was `doublings` above the level as one that any instance might take.
    pub(super) fn accept(&mut self, doublings: f32) {
        // The first sample had no level to be compared with.
        if self.samples > 0 {
            self.counts[bucket(doublings)] += 1.0;
        }
    }

    #[inline(never)]
    fn summarise(&mut self) {
        let total: f32 = self.counts.iter().sum();
        let (mut tail, mut slower) = ([0.0; BUCKETS], 1.0);
        for (share, count) in tail.iter_mut().zip(&self.counts).rev() {
            slower += count;
            *share = slower / (total + 1.0);
        }
        // Half a sample is what remains of one that has been through a halving.
        let last = self.counts.iter().rposition(|&count| count >= 0.5);
        let top = last.map_or(LEVEL_BUCKET as usize, |last| (last + 1).min(BUCKETS - 1));
        let limit = |share: Ratio| Ratio(percentile(&tail[..=top], share.0));
        let (prompt, odd, rare) = (limit(PROMPT_TAIL), limit(ODD_TAIL), limit(RARE_TAIL));
        // The 85th percentile is about one standard deviation above the level.
        let level_noise = prompt.log2().max(0.0) / (2.0 * LEVEL_MEMORY).sqrt();
        self.summary = Some(Summary { tail, top, prompt, odd, rare, level_noise });
        if total >= SHAPE_MEMORY {
            // Dropping tiny counts keeps them from becoming subnormal, and slow to add.
            self.counts = self.counts.map(|count| if count < 0.01 { 0.0 } else { count / 2.0 });
        }
    }
}

/// The multiple of the level that `share` of calls exceed. `tail` ends at its first empty bucket.
fn percentile(tail: &[f32], share: f32) -> f32 {
    let above = tail.partition_point(|&slower| slower > share).max(1);
    let (below, slower) = ((above - 1) as f32, tail[above - 1]);
    match tail.get(above) {
        Some(next) => edge(below + (slower - share) / (slower - next)).exp2(),
        None => edge(below).exp2() * (slower / share).powf(1.0 / TAIL_INDEX),
    }
}

fn bucket(doublings: f32) -> usize {
    usize::from((doublings * BUCKETS_PER_DOUBLING + LEVEL_BUCKET) as u8).min(BUCKETS - 1)
}

/// The doublings above the level at which a bucket starts.
fn edge(bucket: f32) -> f32 {
    (bucket - LEVEL_BUCKET) / BUCKETS_PER_DOUBLING
}

#[cfg(test)]
mod tests {
    use super::*;

    fn learn(latency: &mut Latency, millis: impl IntoIterator<Item = f32>) {
        for seconds in millis.into_iter().map(|millis| Seconds(millis / 1e3)) {
            let doublings = latency.doublings(seconds);
            latency.accept(doublings);
            latency.follow(seconds, doublings, 0);
        }
    }

    fn surprise(latency: &Latency, millis: f32) -> f32 {
        latency.surprise(latency.doublings(Seconds(millis / 1e3)))
    }

    #[test]
    fn the_same_latency_surprises_only_where_it_is_rare() {
        let (mut steady, mut cached) = (Latency::default(), Latency::default());
        learn(&mut steady, (0..1000).map(|call| 9.0 + (call % 3) as f32));
        learn(&mut cached, (0..1000).map(|call| if call % 4 == 0 { 200.0 } else { 10.0 }));
        assert!(surprise(&steady, 150.0) > 10.0);
        assert!(surprise(&cached, 150.0) < 1.5);
        assert!(steady.limits().unwrap().rare.0 < 0.015 && cached.limits().unwrap().odd.0 > 0.15);
    }

    #[test]
    fn a_step_that_lasts_becomes_the_new_normal() {
        let mut latency = Latency::default();
        learn(&mut latency, [10.0; 1000]);
        learn(&mut latency, [250.0; 128]);
        assert!((0.23..0.25).contains(&latency.typical().0));
        assert!(surprise(&latency, 250.0) < 3.0);
    }

    #[test]
    fn a_queue_that_builds_from_the_first_call_on_is_not_taken_for_calm() {
        let mut latency = Latency::default();
        for call in 0..1000 {
            let took = Seconds(0.01 + call as f32 * 1e-4);
            let doublings = latency.doublings(took);
            if latency.on_send() {
                latency.note_first(doublings);
            }
            latency.accept(doublings);
            latency.follow(took, doublings, call);
        }
        assert!(latency.inflation(0.0).route > 2.5, "{:?}", latency.inflation(0.0));
    }

    #[test]
    fn the_quickest_answers_to_a_rush_of_calls_hardly_lower_the_calm_level() {
        let mut latency = Latency::default();
        learn(&mut latency, [10.0; 5000]);
        let quick = Seconds(0.005);
        (0..200).for_each(|_| latency.follow(quick, latency.doublings(quick), 1000));
        assert!(latency.calm_level.exp2() > 0.0095, "{}", latency.calm_level.exp2());
    }

    #[test]
    fn a_clock_too_coarse_to_see_calls_gives_finite_limits() {
        let mut latency = Latency::default();
        learn(&mut latency, [0.0; 7]);
        assert!(latency.limits().is_none());
        learn(&mut latency, [0.0; 5000]);
        assert!((SHORTEST.0 / 2.0..SHORTEST.0 * 2.0).contains(&latency.limits().unwrap().rare.0));
    }
}
