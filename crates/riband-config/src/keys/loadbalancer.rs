//! Spring Cloud LoadBalancer, and the static lists of Spring's simple discovery.

use super::{Effect, Family, all, combined, sets, switched_off, unsupported};
use crate::bind::{Binder, KeyGroup, Level};
use crate::key;
use crate::value::{Codec, Flag, Instances, Kind, List, Node, Text};

const BY_SERVICE: Kind = Kind::Map(&Kind::Text);

pub(super) fn clients() -> Family {
    let mut rows = vec![
        sets("retry.enabled", "retry.enabled"),
        sets("retry.max-retries-on-same-service-instance", "retry.same-instance"),
        sets("retry.max-retries-on-next-service-instance", "retry.next-instance"),
        sets("retry.retry-on-all-operations", "retry.all-methods"),
        sets("retry.retryable-status-codes", "retry.statuses"),
        combined(
            "retry.backoff.enabled",
            Kind::Flag,
            "Pauses before each retry, twice as long each time. Without retry counts, it implies \
             one retry on the next instance.",
        ),
        combined("retry.backoff.min-backoff", Kind::Time, "The first pause. Defaults to 5 ms."),
        combined("retry.backoff.max-backoff", Kind::Time, "The longest pause."),
        combined("retry.backoff.jitter", Kind::Decimal, "How far it may stray. Defaults to 0.5."),
        combined(
            "configurations",
            Kind::List(&Kind::Text),
            "`health-check` switches probes on, `subset` picks 100 instances unless `subset.size` \
             is set, and `request-based-sticky-session` sets the sticky rule.",
        ),
        sets("zone", "zone"),
        combined("hint", BY_SERVICE, "Sets `hint`, under a service's name or `default`."),
        sets("hint-header-name", "hint-header"),
        combined(
            "health-check.path",
            BY_SERVICE,
            "Sets `health-check.path`, under a service's name or `default`. An empty path \
             switches a service's probes off.",
        ),
        sets("health-check.port", "health-check.port"),
        sets("health-check.interval", "health-check.interval"),
        sets("health-check.initial-delay", "health-check.delay"),
        sets("sticky-session.instance-id-cookie-name", "sticky.cookie"),
        sets("sticky-session.add-service-instance-cookie", "sticky.set-cookie"),
        sets("subset.size", "subset-size"),
        sets("nacos.enabled", "discovery.nacos.prefer-cluster"),
        unsupported("x-forwarded.enabled", "set riband.sidecar.forwarded-headers"),
    ];
    rows.extend(all(
        Effect::None,
        "enabled ribbon.enabled cache eager-load stats eureka subset.instance-id \
         retry.avoid-previous-instance health-check.refetch-instances \
         health-check.refetch-instances-interval health-check.repeat-health-check \
         health-check.update-results-list call-get-with-request-on-delegates \
         use-raw-status-code-in-response-data service-discovery.timeout",
    ));
    rows.extend(all(Effect::JvmOnly, "retry.retryable-exceptions retry.retry-on-all-exceptions"));
    let scopes = ["spring.cloud.loadbalancer", "spring.cloud.loadbalancer.clients.{service}"];
    Family::new("Spring Cloud LoadBalancer", &scopes, rows)
        .complete()
        .off_in_java_with(switched_off::LOADBALANCER)
        .combined_by(combine)
}

pub(super) fn simple_discovery() -> Family {
    let rows = vec![combined("", Instances::KIND, "Sets `instances`.")];
    let scope = "spring.cloud.discovery.client.simple.instances.{service}";
    Family::new("Simple discovery", &[scope], rows).complete().combined_by(|binder, group| {
        binder.set(group.level, "instances", group.first());
    })
}

fn combine(binder: &mut Binder<'_>, group: &KeyGroup<'_>) {
    backoff(binder, group);
    if let Some(switch) = group.own("retry.enabled")
        && *group.level != Level::Default
        && binder.settings.default.call.retry_enabled == Some(false)
        && binder.reader.read::<Flag>(Some(switch)) == Some(true)
    {
        binder.ignored_in_java(
            switch,
            "Spring lets no client switch on retries that are off for all",
        );
    }
    for (level, hint) in by_service(binder, group, "hint") {
        binder.set(&level, "hint", hint);
    }
    for (level, path) in by_service(binder, group, "health-check.path") {
        if level != Level::Default && path.entry.clean_value().is_empty() {
            binder.imply(&level, "health-check.enabled", path, "false");
        } else {
            binder.set(&level, "health-check.path", path);
        }
    }

    let Some(node) = group.own("configurations") else { return };
    for name in binder.reader.read::<List<Text>>(Some(node)).unwrap_or_default() {
        match key::fold(&name).as_str() {
            "healthcheck" => binder.imply(group.level, "health-check.enabled", node, "true"),
            "requestbasedstickysession" => binder.imply(group.level, "rule", node, "sticky"),
            "subset" => binder.imply_if_unset(group.level, "subset-size", node, "100"),
            "default" | "zonepreference" | "weighted" => {}
            _ => binder.unsupported(&node.entry, "choose among the rules of riband.default.rule"),
        }
    }
}

fn backoff(binder: &mut Binder<'_>, group: &KeyGroup<'_>) {
    let level = group.level;
    let switch = group.get("retry.backoff.enabled").filter(|_| group.has_any("retry.backoff."));
    let Some(switch) = switch else { return };
    let Some(is_on) = binder.reader.read::<Flag>(Some(switch)) else { return };
    if !is_on {
        if *level != Level::Default && binder.origin(&Level::Default, "retry.wait").is_some() {
            binder.imply(level, "retry.wait", switch, "0");
        }
        return;
    }
    binder.ignored_in_java(switch, "Spring pauses for WebClient, not for RestTemplate or Feign");
    binder.set_or(level, "retry.wait", group.get("retry.backoff.min-backoff"), switch, "5ms");
    binder.set_or(level, "retry.wait-jitter", group.get("retry.backoff.jitter"), switch, "0.5");
    binder.imply(level, "retry.wait-multiplier", switch, "2");
    if let Some(longest) = group.get("retry.backoff.max-backoff") {
        binder.set(level, "retry.wait-max", longest);
    }
    binder.imply_if_unset(level, "retry.next-instance", switch, "1");
}

/// The entries of a map whose names are services, with the level that each is for.
fn by_service<'g>(
    binder: &mut Binder<'_>,
    group: &KeyGroup<'g>,
    key: &str,
) -> Vec<(Level, &'g Node)> {
    let entries = group.own(key).into_iter().flat_map(Node::named);
    let placed =
        entries.filter_map(|(name, node)| match binder.level_named(name, &node.entry)? {
            Level::Default => Some((group.level.clone(), node)),
            service => Some((service, node)),
        });
    placed.collect()
}
