//! A service's values once the defaults are filled in.

use riband_core::policy::{Plan, Policy};
use riband_core::settings::{ServiceSettings, Settings, Source};

use crate::fields::{Target, service_values};
use crate::value::{
    BreakerScopeName, Codec, DisplayValue, Kind, Rule, SourceName, Statuses, Window,
};

/// The settings that every service has, as the engine resolves them, followed by any others that
/// were set.
pub(super) fn effective(
    settings: &ServiceSettings,
    policy: &Policy,
    source: Source,
) -> Vec<(&'static str, Option<DisplayValue>)> {
    let (call, breaker) = (&policy.call, policy.breaker);
    let count = |count: u32| DisplayValue::Number(count.into());
    let (same, next) = match call.plan {
        Plan::Ribbon { same, next } => (Some(same), Some(next)),
        _ => (settings.call.retries_same_instance, settings.call.retries_next_instance),
    };
    let mut values = vec![
        ("instances", None),
        ("source", settings.instances.is_none().then(|| SourceName::show(&source))),
        ("rule", Some(Rule::show(&policy.balancing.rule))),
        ("connect-timeout", call.connect_timeout.map(DisplayValue::Time)),
        ("read-timeout", call.read_timeout.map(DisplayValue::Time)),
        ("total-timeout", call.total_timeout.map(DisplayValue::Time)),
        ("retry.enabled", Some(DisplayValue::Flag(call.plan != Plan::Once))),
        ("retry.same-instance", same.map(count)),
        ("retry.next-instance", next.map(count)),
        ("retry.all-methods", Some(DisplayValue::Flag(call.retry_all_methods))),
        ("retry.statuses", call.retry_statuses.as_ref().map(Statuses::show)),
        ("hedge.enabled", Some(DisplayValue::Flag(call.hedge))),
        ("breaker.enabled", Some(DisplayValue::Flag(breaker.is_some()))),
        ("breaker.scope", breaker.map(|_| BreakerScopeName::show(&policy.breaker_scope))),
        ("breaker.window", breaker.map(|breaker| Window::show(&breaker.window))),
        ("breaker.min-calls", breaker.map(|breaker| count(breaker.min_calls))),
        (
            "breaker.error-percent",
            breaker.map(|breaker| DisplayValue::Number(breaker.error_percent)),
        ),
        ("breaker.open-time", breaker.map(|breaker| DisplayValue::Time(breaker.open_time))),
    ];
    for (key, stated) in service_values(settings) {
        match values.iter_mut().find(|(resolved, _)| *resolved == key) {
            Some(("instances", value)) => *value = Some(stated),
            Some(_) => {}
            None => values.push((key, Some(as_used(key, policy).unwrap_or(stated)))),
        }
    }
    values
}

/// The value that calls use, for the keys where that can differ from what was written.
fn as_used(key: &str, policy: &Policy) -> Option<DisplayValue> {
    let checks = policy.health_check.as_ref();
    match key {
        "host" => policy.http.host.as_ref()?.to_str().ok().map(DisplayValue::text),
        "health-check.path" => Some(DisplayValue::text(&checks?.path)),
        "health-check.interval" => Some(DisplayValue::Time(checks?.interval)),
        _ => None,
    }
}

pub(super) const INHERITED_HEADERS: &str = "inherited-headers";

/// The names of the headers that the service `name` is sent because the defaults have them.
pub(super) fn inherited_headers(
    all: &Settings,
    name: &str,
    effective: &ServiceSettings,
) -> Option<(&'static str, Option<DisplayValue>)> {
    let own = all.services.get(name)?.headers.as_ref();
    let names = effective.headers.as_ref()?.keys();
    let inherited = names.filter(|name| own.is_none_or(|own| !own.contains_key(*name)));
    let inherited: Vec<_> = inherited.map(DisplayValue::text).collect();
    (!inherited.is_empty()).then_some((INHERITED_HEADERS, Some(DisplayValue::List(inherited))))
}

pub(super) fn json_name(key: &str) -> String {
    match key {
        "retry.same-instance" => "retries_same_instance".to_owned(),
        "retry.next-instance" => "retries_next_instance".to_owned(),
        "breaker.open-time" => "breaker_open_ms".to_owned(),
        INHERITED_HEADERS => "inherited_headers".to_owned(),
        _ => crate::value::json_name(key, matches!(Target::of(key).kind(), Kind::Time)),
    }
}
