//! Reads the values that TOML has no type for.

use std::time::Duration;

use http::Method;
use serde::de::{Deserialize, Deserializer, Error, Visitor};

/// Keeps sums of times far from overflow.
const LONGEST_TIME: Duration = Duration::from_secs(24 * 3600);

struct TimeVisitor;

impl Visitor<'_> for TimeVisitor {
    type Value = Duration;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(r#"a time of at most a day with its unit, such as "250ms" or "1.5s""#)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Duration, E> {
        parse_time(text).ok_or_else(|| E::invalid_value(serde::de::Unexpected::Str(text), &self))
    }
}

/// Reads a time of at most a day, such as `250ms` or `1.5s`. The units are us, ms, s, m and h.
pub fn parse_time(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let unit_seconds = match unit.trim() {
        "us" => 1e-6,
        "ms" => 1e-3,
        "s" => 1.0,
        "m" => 60.0,
        "h" => 3600.0,
        _ => return None,
    };
    let seconds = number.trim().parse::<f64>().ok()? * unit_seconds;
    Duration::try_from_secs_f64(seconds).ok().filter(|time| *time <= LONGEST_TIME)
}

pub(super) fn time<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    input.deserialize_str(TimeVisitor)
}

pub(super) fn some_time<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    time(input).map(Some)
}

pub(super) fn method<'de, D: Deserializer<'de>>(input: D) -> Result<Method, D::Error> {
    String::deserialize(input)?.to_ascii_uppercase().parse().map_err(D::Error::custom)
}
