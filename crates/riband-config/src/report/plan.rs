//! A retry plan in words.

use std::time::Duration;

use riband_core::policy::{Backoff, CallPolicy, Plan};

use crate::value::format_time;

/// How long a call can go without an answer from instances that hang. `None` if it has no limit.
pub(super) fn worst_case(call: &CallPolicy) -> Option<Duration> {
    let longest = call.time_for(call.max_attempts()).into_iter().chain(call.total_timeout).min()?;
    let millis = u64::try_from(longest.as_micros().div_ceil(1000)).unwrap_or(u64::MAX);
    Some(Duration::from_millis(millis))
}

/// A wait as people say it, rounded up: `250ms`, `7.5s`, `1m 34s`, `2h 5m`.
pub(super) fn format_rounded(wait: Duration) -> String {
    let millis = wait.as_millis();
    let (seconds, minutes) = (millis.div_ceil(1000), millis.div_ceil(60_000));
    let in_two_units = |count: u128, large: &str, small: &str| match count % 60 {
        0 => format!("{}{large}", count / 60),
        rest => format!("{}{large} {rest}{small}", count / 60),
    };
    match millis {
        ..1000 => format!("{millis}ms"),
        1000..60_000 => format!("{}s", millis.div_ceil(100) as f64 / 10.0),
        _ if seconds < 3600 => in_two_units(seconds, "m", "s"),
        _ => in_two_units(minutes, "h", "m"),
    }
}

pub(super) fn describe(call: &CallPolicy) -> String {
    let mut sentences = vec![attempts(call.plan)];
    if call.plan.max_attempts() > 1 {
        sentences
            .extend(call.backoff.filter(|backoff| !backoff.first.is_zero()).map(describe_backoff));
        sentences.extend(retry_conditions(call));
    }
    if let Some(strategy) = call.unavailable {
        let (retries, interval) = (strategy.max_retries(), format_time(strategy.retry_interval()));
        sentences.push(format!(
            "A 503 is retried for any method, {interval} later ({retries} at most)."
        ));
    }
    if call.hedge {
        sentences.push("An unusually slow read is raced against a second copy.".to_owned());
    }
    sentences.join(" ")
}

fn attempts(plan: Plan) -> String {
    const MAX_SPELT: u32 = 16;
    let most = plan.max_attempts();
    match plan {
        _ if most == 1 => "One attempt, with no retry.".to_owned(),
        Plan::Ribbon { same, next } => {
            let sentence = match (same, next) {
                (_, 0) => return format!("Up to {most} attempts, all on one instance."),
                (0, _) => format!("One attempt on each of up to {most} instances"),
                _ => format!("Up to {} attempts on each of {} instances", same + 1, next + 1),
            };
            if most > MAX_SPELT {
                return format!("{sentence}.");
            }
            let instances = ('A'..).take(next as usize + 1);
            let order = instances.flat_map(|letter| vec![letter.to_string(); same as usize + 1]);
            format!("{sentence}, in the order {}.", order.collect::<Vec<_>>().join(" "))
        }
        Plan::Adaptive { .. } => format!(
            "Up to {most} sent attempts, on untried instances first. \
             An instance that cannot be reached costs no attempt."
        ),
        _ => format!("Up to {most} attempts, on untried instances first."),
    }
}

fn describe_backoff(backoff: Backoff) -> String {
    let mut sentence = format!("A retry waits {}", format_time(backoff.first));
    if backoff.multiplier > 1.0 {
        sentence += &format!(", then {} times longer each time", backoff.multiplier);
    }
    if backoff.max != Duration::MAX {
        sentence += &format!(", at most {}", format_time(backoff.max));
    }
    if backoff.jitter > 0.0 {
        sentence += &format!(", give or take {:.0}%", backoff.jitter * 100.0);
    }
    sentence + "."
}

fn retry_conditions(call: &CallPolicy) -> Vec<String> {
    const FAILURES: &str = "a timeout or a lost connection";
    const UNSENT: &str = "only if it never reached an instance";
    let listed = call
        .retry_statuses
        .as_ref()
        .map(|statuses| statuses.iter().map(u16::to_string).collect::<Vec<_>>().join(", "));
    let reads = match listed.as_deref() {
        Some("") => FAILURES.to_owned(),
        Some(statuses) => format!("{statuses}, {FAILURES}"),
        None => format!("500 (once), 502, 503, 504, 429 with Retry-After, {FAILURES}"),
    };
    let mut sentences = match call.idempotent {
        Some(false) => return vec![format!("A call is sent again {UNSENT}.")],
        Some(true) => return vec![format!("Any method is retried after {reads}.")],
        None if call.retry_all_methods && listed.is_some() => {
            return vec![format!("Any method, POST too, is retried after {reads}.")];
        }
        None => vec![format!("GET is retried after {reads}.")],
    };
    let is_retried =
        |status: &u16| call.retry_statuses.as_ref().is_none_or(|listed| listed.contains(status));
    let too_many = if listed.is_some() { "429" } else { "429 with Retry-After" };
    let refusals = [(503, "503"), (429, too_many)].into_iter();
    let refusals: Vec<_> =
        refusals.filter_map(|(status, name)| is_retried(&status).then_some(name)).collect();
    if !refusals.is_empty() {
        sentences.push(format!("PUT and DELETE are retried after {}.", refusals.join(" or ")));
    }
    let writes = if refusals.is_empty() { "A POST, PUT or DELETE" } else { "A POST" };
    sentences.push(if call.retry_all_methods {
        format!("Any method, POST too, is retried after {FAILURES}.")
    } else if call.idempotency_key {
        format!("{writes} is sent again {UNSENT}, or if it has an Idempotency-Key.")
    } else {
        format!("{writes} is sent again {UNSENT}.")
    });
    sentences
}
