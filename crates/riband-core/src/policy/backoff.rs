//! Pauses between tries.

use std::time::Duration;

/// A pause that grows from one try to the next, up to a cap.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Backoff {
    /// The first pause.
    pub first: Duration,
    /// What each further pause is multiplied by.
    pub multiplier: f64,
    /// The longest pause, jitter included.
    pub max: Duration,
    /// How far a pause may stray either way, as a share of it.
    pub jitter: f64,
}

impl Backoff {
    /// Doubles from `first` to `max`, straying by half either way so that clients drift apart.
    pub const fn doubling(first: Duration, max: Duration) -> Self {
        Self { first, multiplier: 2.0, max, jitter: 0.5 }
    }

    /// The pause after `step` earlier ones. `random`, from 0 to 1, places it within the jitter.
    pub fn pause(&self, step: u32, random: f64) -> Duration {
        let growth = self.multiplier.powf(step.into()).min(f64::MAX);
        let middle = (self.first.as_secs_f64() * growth).min(self.max.as_secs_f64());
        let seconds = middle * (1.0 + self.jitter * (2.0 * random - 1.0));
        Duration::try_from_secs_f64(seconds).map_or(self.max, |pause| pause.min(self.max))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn doubles_within_the_jitter() {
        let backoff = Backoff::doubling(100 * MS, 1000 * MS);
        assert_eq!(backoff.pause(0, 0.0), 50 * MS);
        assert_eq!(backoff.pause(2, 0.5), 400 * MS);
        assert_eq!(backoff.pause(2, 1.0), 600 * MS);
    }

    #[test]
    fn never_passes_the_cap_however_many_steps() {
        for max in [1000 * MS, Duration::MAX] {
            for step in (0..2000).chain([u32::MAX]) {
                for random in [0.0, 0.5, 1.0] {
                    let pause = Backoff::doubling(MS, max).pause(step, random);
                    assert!(pause >= MS / 2 && pause <= max, "{pause:?} at step {step}");
                    assert!(Backoff::doubling(Duration::ZERO, max).pause(step, random).is_zero());
                }
            }
        }
    }
}
