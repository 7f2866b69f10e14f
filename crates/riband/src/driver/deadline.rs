//! The headers in which callers say how long they will wait.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};

/// The shortest timeout that a call can have.
pub(super) const SHORTEST: Duration = Duration::from_nanos(1);

/// Carries the whole milliseconds that a call has left.
pub(crate) const TIME_LEFT: HeaderName = HeaderName::from_static("riband-time-left");
pub(crate) const GRPC_TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

/// gRPC's units, finest first, in nanoseconds.
const UNITS: [(char, u64); 6] = [
    ('n', 1),
    ('u', 1_000),
    ('m', 1_000_000),
    ('S', 1_000_000_000),
    ('M', 60_000_000_000),
    ('H', 3_600_000_000_000),
];
/// gRPC allows eight digits.
const MAX_AMOUNT: u64 = 99_999_999;

/// `time` as a total timeout. Zero becomes [`SHORTEST`], because a setting of zero means no limit.
pub(crate) fn limit(time: Duration) -> Duration {
    time.max(SHORTEST)
}

pub(crate) fn time_left(value: &HeaderValue) -> Option<Duration> {
    value.to_str().ok()?.parse().ok().map(Duration::from_millis)
}

pub(crate) fn grpc_timeout(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(GRPC_TIMEOUT)?.to_str().ok()?;
    let (amount, nanos) =
        UNITS.iter().find_map(|&(unit, nanos)| Some((text.strip_suffix(unit)?, nanos)))?;
    Some(Duration::from_nanos(amount.parse::<u64>().ok()?.saturating_mul(nanos)))
}

/// `left` in the finest unit that can hold it, rounded down but never to zero.
pub(crate) fn grpc_timeout_value(left: Duration) -> HeaderValue {
    let left = u64::try_from(left.as_nanos()).unwrap_or(u64::MAX).max(1);
    let mut amounts = UNITS.iter().map(|&(unit, nanos)| (left / nanos, unit));
    let (amount, unit) =
        amounts.find(|&(amount, _)| amount <= MAX_AMOUNT).unwrap_or((MAX_AMOUNT, 'H'));
    format!("{amount}{unit}").try_into().expect("digits and a letter are a header value")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Option<Duration> {
        grpc_timeout(&HeaderMap::from_iter([(GRPC_TIMEOUT, text.parse().unwrap())]))
    }

    #[test]
    fn grpc_timeouts_keep_their_value_within_eight_digits() {
        for (given, written) in [
            ("0n", "1n"),
            ("99999999n", "99999999n"),
            ("100m", "100000u"),
            ("2M", "120000m"),
            ("30H", "108000S"),
            ("99999999H", "5124095H"),
        ] {
            assert_eq!(grpc_timeout_value(read(given).unwrap()), written);
        }
        for malformed in ["", "S", "5", "5s", "-1S", "1.5S"] {
            assert_eq!(read(malformed), None, "{malformed:?}");
        }
    }
}
