//! The units that the balancer and overload control estimate in.
//!
//! They are single-precision, because the estimates are updated on every call.

use std::ops::{Add, Div, Mul, Sub};
use std::time::Duration;

/// A length of time.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
pub(crate) struct Seconds(pub(crate) f32);

/// A pure number: one quantity as a multiple or a share of another.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
pub(crate) struct Ratio(pub(crate) f32);

macro_rules! arithmetic {
    ($($unit:ident),*) => {$(
        impl $unit {
            pub(crate) const ZERO: Self = Self(0.0);

            #[inline]
            pub(crate) fn min(self, other: Self) -> Self {
                Self(lesser(self.0, other.0))
            }

            #[inline]
            pub(crate) fn max(self, other: Self) -> Self {
                if other > self { other } else { self }
            }

            /// Adds `sample` to this moving average of about the last `memory` samples.
            #[inline]
            pub(crate) fn average_in(&mut self, sample: Self, memory: f32) {
                self.0 += (sample.0 - self.0) / memory;
            }
        }

        impl Add for $unit {
            type Output = Self;

            #[inline]
            fn add(self, other: Self) -> Self {
                Self(self.0 + other.0)
            }
        }

        impl Sub for $unit {
            type Output = Self;

            #[inline]
            fn sub(self, other: Self) -> Self {
                Self(self.0 - other.0)
            }
        }

        impl Mul<Ratio> for $unit {
            type Output = Self;

            #[inline]
            fn mul(self, factor: Ratio) -> Self {
                Self(self.0 * factor.0)
            }
        }

        impl Div<Ratio> for $unit {
            type Output = Self;

            #[inline]
            fn div(self, divisor: Ratio) -> Self {
                Self(self.0 / divisor.0)
            }
        }
    )*};
}

arithmetic!(Seconds, Ratio);

impl Div for Seconds {
    type Output = Ratio;

    #[inline]
    fn div(self, other: Self) -> Ratio {
        Ratio(self.0 / other.0)
    }
}

impl From<Duration> for Seconds {
    #[inline]
    fn from(duration: Duration) -> Self {
        Self(duration.as_secs_f32())
    }
}

impl From<Seconds> for Duration {
    fn from(seconds: Seconds) -> Self {
        Self::try_from_secs_f32(seconds.0.max(0.0)).unwrap_or(Self::MAX)
    }
}

impl Ratio {
    pub(crate) const ONE: Self = Self(1.0);

    /// 1 for `true` and 0 for `false`, so that an average of these is a share.
    #[inline]
    pub(crate) fn of(happened: bool) -> Self {
        Self(f32::from(happened))
    }

    /// The factor that so many doublings make.
    #[inline]
    pub(crate) fn from_log2(doublings: f32) -> Self {
        Self(doublings.exp2())
    }

    #[inline]
    pub(crate) fn log2(self) -> f32 {
        self.0.log2()
    }
}

impl Seconds {
    /// It saturates, and is zero for a negative time.
    #[inline]
    pub(crate) fn as_nanos(self) -> u64 {
        ((self.0 * 1e9) as i64).max(0) as u64
    }
}

/// Quicker than [`f32::min`], which must look out for NaN.
#[inline]
pub(crate) fn lesser(a: f32, b: f32) -> f32 {
    if b < a { b } else { a }
}
