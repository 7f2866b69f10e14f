//! resilience4j. An instance's name is a service's name.

use super::{Effect, Family, Row, all, combined, sets, switched_off, unsupported};
use crate::bind::{BASE_CONFIG, Binder, KeyGroup, Level};
use crate::value::{Codec, Flag, IsTimeBased, Kind, Positive};

macro_rules! scopes {
    ($module:literal) => {
        &[
            concat!("resilience4j.", $module, ".configs.{config}"),
            concat!("resilience4j.", $module, ".instances.{service}"),
            concat!("resilience4j.", $module, ".backends.{service}"),
        ]
    };
}

fn module(title: &'static str, scopes: &[&'static str], mut rows: Vec<Row>) -> Family {
    rows.push(combined(
        BASE_CONFIG,
        Kind::Text,
        "The name, under `configs`, to start from. Defaults to the instance's own name.",
    ));
    rows.extend(all(Effect::None, "event-consumer-buffer-size writable-stack-trace-enabled"));
    Family::new(title, scopes, rows).complete()
}

pub(super) fn circuit_breaker() -> Family {
    const FIXED: &str = "the breaker always stays open for wait-duration-in-open-state";
    let mut rows = vec![
        sets("failure-rate-threshold", "breaker.error-percent"),
        sets("slow-call-rate-threshold", "breaker.slow-percent"),
        sets("slow-call-duration-threshold", "breaker.slow-time"),
        sets("minimum-number-of-calls", "breaker.min-calls"),
        sets("wait-duration-in-open-state", "breaker.open-time"),
        sets("permitted-number-of-calls-in-half-open-state", "breaker.trial-calls"),
        sets("ring-buffer-size-in-half-open-state", "breaker.trial-calls"),
        combined("sliding-window-type", IsTimeBased::KIND, "Whether the size is calls or seconds."),
        combined("sliding-window-size", Kind::Integer, "Sets `breaker.window`."),
        combined("ring-buffer-size-in-closed-state", Kind::Integer, "Its older name."),
        unsupported("enable-exponential-backoff", FIXED),
        unsupported("enable-randomized-wait", FIXED),
    ];
    rows.extend(all(
        Effect::None,
        "register-health-indicator allow-health-indicator-to-fail \
         automatic-transition-from-open-to-half-open-enabled max-wait-duration-in-half-open-state \
         exponential-backoff-multiplier exponential-max-wait-duration-in-open-state \
         randomized-wait-factor",
    ));
    rows.extend(all(
        Effect::JvmOnly,
        "record-exceptions ignore-exceptions record-failure-predicate record-result-predicate \
         ignore-exception-predicate",
    ));
    module("resilience4j's circuit breaker", scopes!("circuitbreaker"), rows)
        .off_in_java_with(switched_off::CIRCUIT_BREAKER)
        .combined_by(breaker)
}

pub(super) fn time_limiter() -> Family {
    let mut rows = vec![sets("timeout-duration", "total-timeout")];
    rows.extend(all(Effect::None, "cancel-running-future"));
    module("resilience4j's time limiter", scopes!("timelimiter"), rows)
        .off_in_java_with(switched_off::TIME_LIMITER)
}

pub(super) fn bulkhead() -> Family {
    let rows = vec![
        sets("max-concurrent-calls", "max-concurrent-calls"),
        unsupported("max-wait-duration", "calls past the limit are refused at once"),
    ];
    module("resilience4j's bulkhead", scopes!("bulkhead"), rows)
        .off_in_java_with(switched_off::BULKHEAD)
}

pub(super) fn retry() -> Family {
    let mut rows = vec![
        combined("max-attempts", Kind::Integer, "Sets `retry.max-attempts`. Defaults to 3."),
        combined("max-retry-attempts", Kind::Integer, "Its older name."),
        combined("wait-duration", Kind::Time, "Sets `retry.wait`. Defaults to 500 ms."),
        combined("enable-exponential-backoff", Kind::Flag, "Whether the pause grows."),
        combined("exponential-backoff-multiplier", Kind::Decimal, "By what. Defaults to 1.5."),
        combined("exponential-max-wait-duration", Kind::Time, "Sets `retry.wait-max`."),
        combined("enable-randomized-wait", Kind::Flag, "Whether the pause strays."),
        combined("randomized-wait-factor", Kind::Decimal, "How far. Defaults to 0.5."),
    ];
    rows.extend(all(Effect::None, "fail-after-max-attempts"));
    rows.extend(all(
        Effect::JvmOnly,
        "retry-exceptions ignore-exceptions retry-exception-predicate result-predicate \
         interval-bi-function consume-result-before-retry-attempt",
    ));
    module("resilience4j's retry", scopes!("retry"), rows).combined_by(plan)
}

pub(super) fn other() -> Family {
    let mut rows =
        vec![unsupported("ratelimiter", "limit calls in flight with max-concurrent-calls")];
    rows.extend(all(Effect::JvmOnly, "thread-pool-bulkhead scheduled"));
    rows.extend(all(
        Effect::None,
        "micrometer circuitbreaker.metrics circuitbreaker.tags \
         circuitbreaker.circuit-breaker-aspect-order retry.metrics retry.tags \
         retry.retry-aspect-order timelimiter.metrics timelimiter.tags \
         timelimiter.time-limiter-aspect-order bulkhead.metrics bulkhead.tags \
         bulkhead.bulkhead-aspect-order",
    ));
    Family::new("The rest of resilience4j", &["resilience4j"], rows).complete()
}

fn breaker(binder: &mut Binder<'_>, group: &KeyGroup<'_>) {
    binder.imply(group.level, "breaker.style", group.first(), "resilience4j");
    // An instance is one breaker, whatever is called through it. The default configuration alone
    // applies to the breakers that Feign makes for each method.
    if *group.level != Level::Default {
        binder.imply(group.level, "breaker.scope", group.first(), "service");
    }
    if !group.has_any("sliding-window-") && !group.has_any("ring-buffer-size-in-closed") {
        return;
    }
    let kind = group.get("sliding-window-type");
    let size = group.get("sliding-window-size").or(group.get("ring-buffer-size-in-closed-state"));
    let unit = if binder.reader.read::<IsTimeBased>(kind) == Some(true) { "s" } else { "" };
    let count = binder.reader.read::<Positive>(size).unwrap_or(100);
    if let Some(cause) = size.or(kind) {
        binder.imply(group.level, "breaker.window", cause, &format!("{count}{unit}"));
    }
}

fn plan(binder: &mut Binder<'_>, group: &KeyGroup<'_>) {
    let (level, cause) = (group.level, group.first());
    let replaced = replace_retries_that_are_off(binder, group);
    if let Some(count) = binder.ribbon_count(level).filter(|_| !replaced.contains(level)) {
        let note = "riband follows one retry plan, and counts per instance come first";
        return binder.overridden(&cause.entry, &count, note);
    }
    let attempts = group.get("max-attempts").or(group.get("max-retry-attempts"));
    binder.set_or(level, "retry.max-attempts", attempts, cause, "3");
    let had_wait = binder.origin(level, "retry.wait").is_some();
    binder.set_or(level, "retry.wait", group.get("wait-duration"), cause, "500ms");

    let mut option = |switch, number, ours, [on, off]: [&str; 2]| {
        let Some(switch) = group.get(switch) else { return };
        match binder.reader.read::<Flag>(Some(switch)) {
            Some(true) => binder.set_or(level, ours, group.get(number), switch, on),
            Some(false) => binder.imply(level, ours, switch, off),
            None => {}
        }
    };
    let multiplier = "exponential-backoff-multiplier";
    option("enable-exponential-backoff", multiplier, "retry.wait-multiplier", ["1.5", "1"]);
    option("enable-randomized-wait", "randomized-wait-factor", "retry.wait-jitter", ["0.5", "0"]);
    if let Some(longest) = group.get("exponential-max-wait-duration") {
        binder.set(level, "retry.wait-max", longest);
    }

    // A service with counts of its own follows Ribbon's plan, which has no pauses.
    if *level == Level::Default && !had_wait {
        for service in binder.levels() {
            if binder.ribbon_count(&service).is_some() && !replaced.contains(&service) {
                binder.imply(&service, "retry.wait", cause, "0");
            }
        }
    }
}

/// LoadBalancer's `retry.enabled=false` switches off its own retries and Ribbon's, but not
/// resilience4j's. This unsets the retry keys of those two wherever they are off, so that this
/// group's apply, and returns the levels where it did.
fn replace_retries_that_are_off(binder: &mut Binder<'_>, group: &KeyGroup<'_>) -> Vec<Level> {
    const PLAN: [&str; 8] = [
        "retry.same-instance",
        "retry.next-instance",
        "retry.all-methods",
        "retry.statuses",
        "retry.wait",
        "retry.wait-multiplier",
        "retry.wait-max",
        "retry.wait-jitter",
    ];
    let mut levels =
        if *group.level == Level::Default { binder.levels() } else { vec![group.level.clone()] };
    levels.retain(|level| binder.retries_switched_off_by(level).is_some());
    for level in &levels {
        for key in PLAN.into_iter().chain(["retry.enabled"]) {
            if binder.origin(level, key).is_some_and(|entry| !entry.is_native()) {
                binder.unset_call_key(level, key);
            }
        }
        binder.cancel_deferred(level, "retry.next-instance");
        // Retries are switched on again here, which must not bring back the default level's retries
        // of all methods.
        for (key, value) in [("retry.enabled", "true"), ("retry.all-methods", "false")] {
            if binder.effective_origin(level, key).is_some_and(|entry| !entry.is_native()) {
                binder.imply(level, key, group.first(), value);
            }
        }
    }
    levels
}
