//! The core's own notion of time, so that virtual and real clocks look alike.

use std::ops::{Add, Sub};
use std::time::Duration;

use crate::units::Seconds;

/// A moment, counted from an origin that the driver chooses. Arithmetic saturates.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(u64);

impl Instant {
    /// The origin.
    pub const ZERO: Self = Self(0);

    pub(crate) const NEVER: Self = Self(u64::MAX);

    /// The moment `nanos` nanoseconds after the origin.
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// The nanoseconds since the origin.
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    #[inline]
    pub(crate) fn add_nanos(self, nanos: u64) -> Self {
        Self(self.0.saturating_add(nanos))
    }

    #[inline]
    pub(crate) fn nanos_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    /// The time since `earlier`, for estimates.
    #[inline]
    pub(crate) fn since(self, earlier: Self) -> Seconds {
        // Signed conversions take one instruction, and 292 years are enough.
        Seconds(self.nanos_since(earlier).min(i64::MAX as u64) as i64 as f32 * 1e-9)
    }
}

impl Add<Seconds> for Instant {
    type Output = Self;

    #[inline]
    fn add(self, seconds: Seconds) -> Self {
        self.add_nanos(seconds.as_nanos())
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        self.add_nanos(nanos(duration))
    }
}

impl Sub for Instant {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.nanos_since(earlier))
    }
}

/// The nanoseconds in `duration`, or as many as fit.
#[inline]
pub(crate) fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

#[cfg(test)]
pub(crate) fn at(millis: u64) -> Instant {
    Instant::ZERO + Duration::from_millis(millis)
}
