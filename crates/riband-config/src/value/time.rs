//! Spring's durations: `250`, `10s` and `PT1M30S`.

use std::time::Duration;

use super::time_units::{MILLISECOND, SECOND, UNITS};
use super::{DisplayValue, Kind, Scalar};

/// Above Java's `Integer.MAX_VALUE` seconds, and far below what overflows a deadline.
const LONGEST: u128 = 100 * 365 * 86_400 * SECOND;

pub(crate) struct Time;

impl Scalar for Time {
    type Value = Duration;
    const KIND: Kind = Kind::Time;

    fn parse(text: &str) -> Result<Duration, String> {
        let text = text.to_ascii_lowercase();
        let nanos = match text.strip_prefix('p') {
            Some(iso) => iso_nanos(iso),
            None => simple_nanos(&text),
        };
        match nanos {
            Some(nanos @ ..=LONGEST) => {
                Ok(Duration::new((nanos / SECOND) as u64, (nanos % SECOND) as u32))
            }
            Some(_) => Err("the time is over 100 years; a timeout of 0 means none".to_owned()),
            None if text.starts_with('-') => {
                Err("a time cannot be negative; a timeout of 0 means none".to_owned())
            }
            None => {
                Err("write whole milliseconds, or a time such as 500ms, 2s or PT1M30S".to_owned())
            }
        }
    }

    fn show(time: &Duration) -> DisplayValue {
        DisplayValue::Time(*time)
    }
}

/// A time between repeats, which zero would turn into a busy loop.
pub(crate) struct Interval;

impl Scalar for Interval {
    type Value = Duration;
    const KIND: Kind = Kind::Time;

    fn parse(text: &str) -> Result<Duration, String> {
        let time = Time::parse(text)?;
        if time.is_zero() { Err("this time must be above zero".to_owned()) } else { Ok(time) }
    }

    fn show(time: &Duration) -> DisplayValue {
        DisplayValue::Time(*time)
    }
}

fn simple_nanos(text: &str) -> Option<u128> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    if unit.is_empty() {
        // A bare `1.5` probably means seconds, and `1.000` a thousand. Both are refused, not
        // guessed at.
        return Some(u128::from(super::parse_integer(number)?) * MILLISECOND);
    }
    scaled(number.trim_end(), unit)
}

fn iso_nanos(text: &str) -> Option<u128> {
    let (date, time) = text.split_once('t').unwrap_or((text, ""));
    let mut total = None;
    for (mut rest, units) in [(date, &["d"][..]), (time, &["h", "m", "s"])] {
        for unit in units {
            if let Some((number, after)) = rest.split_once(unit) {
                total = Some(total.unwrap_or(0) + scaled(number, unit)?);
                rest = after;
            }
        }
        if !rest.is_empty() {
            return None;
        }
    }
    total
}

/// The nanoseconds in a decimal number of units.
fn scaled(number: &str, unit: &str) -> Option<u128> {
    let (_, size) = UNITS.iter().find(|(name, _)| *name == unit)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    if fraction.len() > 9 || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let part = fraction.parse::<u128>().ok()? * size / 10_u128.pow(fraction.len() as u32);
    Some(u128::from(super::parse_integer(whole)?) * size + part)
}

/// Reads a time as configuration spells it: `250` (milliseconds), `10s` or `PT1M30S`.
///
/// # Errors
/// With a sentence that tells what is expected.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    Time::parse(text.trim())
}
