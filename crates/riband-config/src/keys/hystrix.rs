//! Netflix Hystrix.

use super::{Conversion, Effect, Family, all, combined, converts, sets, switched_off, with_unit};
use crate::bind::{Binder, KeyGroup, Level};
use crate::value::{Flag, Kind};

const TIMEOUT: &str = "execution.isolation.thread.timeoutInMilliseconds";
const TIMEOUT_ENABLED: &str = "execution.timeout.enabled";

const WINDOW: Conversion =
    Conversion { remark: "always a time", convert: |text| Ok(with_unit(text, "ms")) };

pub(super) fn commands() -> Family {
    let mut rows = vec![
        sets(TIMEOUT, "total-timeout"),
        combined(TIMEOUT_ENABLED, Kind::Flag, "`false` means no total timeout."),
        sets("execution.isolation.semaphore.maxConcurrentRequests", "max-concurrent-calls"),
        sets("circuitBreaker.enabled", "breaker.enabled"),
        sets("circuitBreaker.requestVolumeThreshold", "breaker.min-calls"),
        sets("circuitBreaker.errorThresholdPercentage", "breaker.error-percent"),
        sets("circuitBreaker.sleepWindowInMilliseconds", "breaker.open-time"),
        sets("circuitBreaker.forceOpen", "breaker.force-open"),
        sets("circuitBreaker.forceClosed", "breaker.force-closed"),
        converts("metrics.rollingStats.timeInMilliseconds", Kind::Time, "breaker.window", WINDOW),
        sets("fallback.enabled", "fallback.enabled"),
    ];
    rows.extend(all(
        Effect::None,
        "metrics.rollingStats.numBuckets metrics.healthSnapshot metrics.rollingPercentile",
    ));
    rows.extend(all(
        Effect::JvmOnly,
        "execution.isolation.strategy execution.isolation.thread.interruptOnTimeout \
         execution.isolation.thread.interruptOnFutureCancel \
         execution.isolation.thread.interruptOnCancel threadPoolKeyOverride \
         fallback.isolation.semaphore.maxConcurrentRequests requestCache.enabled \
         requestLog.enabled",
    ));
    Family::new("Hystrix", &["hystrix.command.{service}"], rows)
        .complete()
        .exact()
        .off_in_java_with(switched_off::HYSTRIX)
        .combined_by(combine)
}

pub(super) fn other() -> Family {
    let rows = all(Effect::JvmOnly, "threadpool collapser plugin timer shareSecurityContext")
        .chain(all(Effect::None, "dashboard metrics stream config.stream"));
    Family::new("The rest of Hystrix", &["hystrix"], rows.collect()).complete()
}

fn combine(binder: &mut Binder<'_>, group: &KeyGroup<'_>) {
    let level = group.level;
    binder.imply(level, "breaker.style", group.first(), "hystrix");

    if group.own(TIMEOUT).or(group.own(TIMEOUT_ENABLED)).is_some() {
        let switch = group.get(TIMEOUT_ENABLED);
        match (switch, binder.reader.read::<Flag>(switch), group.get(TIMEOUT)) {
            (Some(switch), Some(false), _) => {
                binder.imply(level, "total-timeout", switch, "0");
                if let Some(timeout) = group.own(TIMEOUT) {
                    binder.overridden(&timeout.entry, &switch.entry, "the timeout is switched off");
                }
            }
            (_, _, Some(timeout)) => _ = binder.set(level, "total-timeout", timeout),
            _ => {}
        }
    }

    let under_feign = binder.reader.quietly(|reader| reader.get::<Flag>("feign.hystrix.enabled"));
    if *level != Level::Default && under_feign == Some(true) {
        let why = "Feign names its commands after methods, not services";
        binder.ignored_in_java(group.first(), why);
    }
}
