//! Limits on the results, with which the command can fail a CI job.

use std::time::Duration;

use super::report::{Comparison, Report};
use super::{fit, words};
use crate::format::millis;

#[derive(clap::Args)]
pub(super) struct Limits {
    /// The most calls that may fail, such as 0.5%
    #[arg(long, value_name = "PERCENT", value_parser = share)]
    max_failed: Option<f64>,

    /// The most calls that may be late
    #[arg(long, value_name = "PERCENT", value_parser = share)]
    max_late: Option<f64>,

    /// The highest 99th percentile of latency
    #[arg(long, value_name = "TIME", value_parser = fit::time)]
    max_p99: Option<Duration>,

    /// The most requests beyond one for each call
    #[arg(long, value_name = "PERCENT", value_parser = share)]
    max_added_load: Option<f64>,

    /// The most writes that may run more than once
    #[arg(long, value_name = "N")]
    max_repeated_writes: Option<u64>,

    /// The longest that calls may stay bad after a fault has ended
    #[arg(long, value_name = "TIME", value_parser = fit::time)]
    max_recovery: Option<Duration>,
}

/// Parses a percentage to a fraction. The `%` is required, since `0.5` could mean a half or half a
/// percent.
fn share(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').or((text == "0").then_some(text));
    let percent = number.and_then(|number| number.trim().parse::<f64>().ok());
    let percent = percent.filter(|percent| percent.is_finite() && *percent >= 0.0);
    percent.map(|percent| percent / 100.0).ok_or("write a percentage with its sign, such as 0.5%")
}

impl Limits {
    /// A line for each result of the user's settings that is past its limit.
    pub(super) fn breaches(&self, report: &Report) -> Vec<String> {
        report.scenarios.iter().flat_map(|comparison| self.breaches_in(comparison)).collect()
    }

    fn breaches_in(&self, Comparison { name, yours, .. }: &Comparison) -> Vec<String> {
        let mut breaches = Vec::new();
        let mut check = |what, value: f64, limit: Option<f64>, show: fn(f64) -> String| {
            if let Some(limit) = limit.filter(|limit| value > *limit) {
                let value = if value.is_finite() { show(value) } else { "not by the end".into() };
                breaches.push(format!("{name}: {what} {value}, and the limit is {}", show(limit)));
            }
        };
        let of_calls = |count| count as f64 / yours.calls.max(1) as f64;
        check("failed calls are", of_calls(yours.failed), self.max_failed, words::percent);
        check("late calls are", of_calls(yours.late), self.max_late, words::percent);
        check("p99 is", yours.p99_ms, self.max_p99.map(millis), words::millis);
        check("added load is", yours.added_load, self.max_added_load, words::percent);
        let most_writes = self.max_repeated_writes.map(|count| count as f64);
        check("repeated writes are", yours.repeated_writes as f64, most_writes, |n| n.to_string());
        if yours.recovered.is_some() {
            let recovery = yours.recovery_ms.unwrap_or(f64::INFINITY);
            check("recovery is", recovery, self.max_recovery.map(millis), words::millis);
        }
        breaches
    }
}
