//! Netflix Ribbon.

use riband_core::settings::{RuleKind, Source};

use super::{
    Conversion, Effect, Family, all, combined, converts, seconds, sets, switched_off, unsupported,
};
use crate::bind::{Binder, KeyGroup, Level};
use crate::value::{Flag, Kind, Text, unquote};

const PEM: &str = "convert the store to PEM and set riband.default.tls.*";

pub(super) fn clients() -> Family {
    let mut rows = vec![
        sets("ConnectTimeout", "connect-timeout"),
        sets("ReadTimeout", "read-timeout"),
        sets("MaxAutoRetries", "retry.same-instance"),
        sets("MaxAutoRetriesNextServer", "retry.next-instance"),
        sets("OkToRetryOnAllOperations", "retry.all-methods"),
        sets("retryableStatusCodes", "retry.statuses"),
        sets("listOfServers", "instances"),
        sets("IsSecure", "secure"),
        converts("NFLoadBalancerRuleClassName", Kind::Text, "rule", RULE_CLASS),
        combined("NFLoadBalancerPingClassName", Kind::Text, "`PingUrl` probes `/`."),
        seconds("NFLoadBalancerPingInterval", "health-check.interval"),
        combined("eureka.enabled", Kind::Flag, "`false` stops look-ups in Eureka."),
        sets("DeploymentContextBasedVipAddresses", "source-name"),
        sets("ServerListSubsetFilter.size", "subset-size"),
        sets("ActiveConnectionsLimit", "instance-max-active"),
        sets("MaxConnectionsPerHost", "pool.max-connections"),
        sets("MaxHttpConnectionsPerHost", "pool.max-connections"),
        sets("ConnIdleEvictTimeMilliSeconds", "pool.idle-timeout"),
        sets("FollowRedirects", "follow-redirects"),
        unsupported(
            "EnableZoneExclusivity",
            "set riband.default.metadata.zone to call one zone only",
        ),
        unsupported("UseIPAddrForServer", "set riband.discovery.eureka.use-ip-address"),
        unsupported("KeyStore", PEM),
        unsupported("TrustStore", PEM),
        unsupported("ProxyHost", "set HTTP_PROXY and riband.default.use-proxy=true"),
    ];
    rows.extend(all(
        Effect::None,
        "eager-load ServerListRefreshInterval NIWSServerListClassName EnableZoneAffinity \
         zoneAffinity ServerListSubsetFilter.forceEliminatePercent ServerWeightTaskTimerInterval \
         NFLoadBalancerMaxTotalPingTime KeyStorePassword TrustStorePassword ProxyPort \
         IsClientAuthRequired VipAddress AppName Port SecurePort securePorts GZipPayload",
    ));
    rows.extend(all(
        Effect::JvmOnly,
        "MaxTotalConnections MaxTotalHttpConnections ConnectionManagerTimeout \
         ConnectionCleanerRepeatInterval PoolKeepAliveTime PoolKeepAliveTimeUnits PoolMaxThreads \
         PoolMinThreads NIWSServerListFilterClassName NFLoadBalancerClassName ClientClassName \
         ServerListUpdaterClassName BackoffTimeout RequestSpecificRetryOn EnablePrimeConnections \
         EnableConnectionPool EnableGZIPContentEncodingFilter IsHostnameValidationRequired \
         StaleCheckingEnabled ReceiveBufferSize SendBufferSize Linger restclient.enabled \
         httpclient.enabled okhttp.enabled nacos.enabled",
    ));
    Family::new("Ribbon", &["ribbon", "{service}.ribbon"], rows)
        .complete()
        .exact()
        .off_in_java_with(switched_off::RIBBON)
        .combined_by(combine)
}

pub(super) fn niws() -> Family {
    let rows = vec![
        sets("connectionFailureCountThreshold", "ejection.failures"),
        seconds("circuitTripTimeoutFactorSeconds", "ejection.time"),
        seconds("circuitTripMaxTimeoutSeconds", "ejection.max-time"),
    ];
    Family::new("Ribbon's tripping of instances", &["niws.loadbalancer.{service}"], rows)
        .complete()
        .exact()
        .combined_by(|binder, group| {
            if *group.level == Level::Default {
                let why = "a named Ribbon client never falls back to `default`";
                binder.ignored_in_java(group.first(), why);
            }
        })
}

const RULE_CLASS: Conversion = Conversion {
    remark: "Netflix's classes and Alibaba's `NacosRule`, which is random by weight with the \
             same cluster first; `RetryRule` is round robin, `BestAvailableRule` least active",
    convert: rule_of_class,
};

/// Alibaba's stock rule, under both of its package names. Applications have classes of their own
/// that are called `NacosRule` too.
const NACOS_RULES: [&str; 2] = [
    "com.alibaba.cloud.nacos.ribbon.NacosRule",
    "org.springframework.cloud.alibaba.nacos.ribbon.NacosRule",
];

fn rule_of_class(class: &str) -> Result<String, String> {
    let class = unquote(class.trim());
    let rule = match class.strip_prefix("com.netflix.loadbalancer.").unwrap_or(class) {
        "RoundRobinRule" | "RetryRule" => RuleKind::RoundRobin,
        "RandomRule" => RuleKind::Random,
        class if NACOS_RULES.contains(&class) => RuleKind::Random,
        "BestAvailableRule" => RuleKind::LeastActive,
        "WeightedResponseTimeRule" | "ResponseTimeWeightedRule" => RuleKind::WeightedResponseTime,
        "AvailabilityFilteringRule" => RuleKind::AvailabilityFiltering,
        "ZoneAvoidanceRule" => RuleKind::ZoneAvoidance,
        _ => {
            return Err(
                "riband knows only the rule classes of com.netflix.loadbalancer and Alibaba's \
                 NacosRule; override this key with riband.default.rule or riband.services.<name>.rule"
                    .to_owned(),
            );
        }
    };
    Ok(rule.name().to_owned())
}

fn combine(binder: &mut Binder<'_>, group: &KeyGroup<'_>) {
    let level = group.level;
    let_feign_timeouts_win(binder, group);
    prefer_nacos_cluster(binder, group);
    report_ineffective_keys(binder, group);
    if let Some(ping) = group.own("NFLoadBalancerPingClassName")
        && let Some(class) = binder.reader.read::<Text>(Some(ping))
    {
        match class.rsplit('.').next() {
            Some("PingUrl") => {
                binder.imply(level, "health-check.enabled", ping, "true");
                binder.imply_if_unset(level, "health-check.path", ping, "/");
            }
            Some("DummyPing" | "NoOpPing" | "PingConstant" | "NIWSDiscoveryPing") => {}
            _ => binder
                .unsupported(&ping.entry, "set riband.default.health-check.* to probe instances"),
        }
    }

    if let Some(switch) = group.own("eureka.enabled")
        && let Some(enabled) = binder.reader.read::<Flag>(Some(switch))
        && binder.settings.discovery.default_source() == Source::Eureka
        && (!enabled || binder.settings.default.source == Some(Source::None))
    {
        binder.imply(level, "source", switch, if enabled { "eureka" } else { "none" });
    }

    if let (Level::Default, Some(rule)) = (level, group.own("NFLoadBalancerRuleClassName")) {
        binder.ignored_in_java(rule, "Spring Cloud reads the rule only under a service's name");
    }
    let lists =
        ["listOfServers", "retryableStatusCodes"].into_iter().filter_map(|key| group.own(key));
    for list in lists.filter(|list| !list.children.is_empty()) {
        binder.ignored_in_java(list, "Ribbon reads only a comma-separated text, not a list");
    }
}

/// `NacosRule` also prefers the instances of its own cluster, which is a setting of discovery.
fn prefer_nacos_cluster(binder: &mut Binder<'_>, group: &KeyGroup<'_>) {
    const SERVICES: &str = "discovery.nacos.prefer-cluster-for";
    let Some(rule) = group.own("NFLoadBalancerRuleClassName") else { return };
    let class = binder.reader.quietly(|reader| reader.read::<Text>(Some(rule))).unwrap_or_default();
    if binder.is_settled(group.level, "rule") || !NACOS_RULES.contains(&unquote(class.trim())) {
        return;
    }
    match group.level {
        Level::Service(name) => {
            binder.settings.discovery.nacos.prefer_cluster_for.push(name.clone());
            binder.settled.entry((Level::Default, SERVICES)).or_insert_with(|| Some(rule.clone()));
        }
        level => binder.imply(level, "discovery.nacos.prefer-cluster", rule, "true"),
    }
}

/// Warns of keys that another key leaves without effect, in Java or here too.
fn report_ineffective_keys(binder: &mut Binder<'_>, group: &KeyGroup<'_>) {
    if let Some(switch) = binder.retries_switched_off_by(group.level)
        && let Some(count) = group.own("MaxAutoRetriesNextServer").or(group.own("MaxAutoRetries"))
        && count.entry.clean_value() != "0"
    {
        let why = "Ribbon's retries are switched off, although Feign in Java goes on retrying";
        binder.overridden(&count.entry, &switch, why);
    }

    let eureka = binder.reader.quietly(|reader| reader.read::<Flag>(group.get("eureka.enabled")));
    if let Some(list) = group.own("listOfServers")
        && binder.settings.discovery.default_source() == Source::Eureka
        && eureka != Some(false)
        && !binder.is_settled(group.level, "instances")
        && group.own("NIWSServerListClassName").is_none()
    {
        let why = "with Eureka, Ribbon reads the list only if ribbon.eureka.enabled is false or \
                   NIWSServerListClassName is ConfigurationBasedServerList";
        binder.ignored_in_java(list, why);
    }
}

/// Feign's `default` timeouts beat even a service's own Ribbon ones, as they do in Spring Cloud.
fn let_feign_timeouts_win(binder: &mut Binder<'_>, group: &KeyGroup<'_>) {
    for (key, ours) in [("ConnectTimeout", "connect-timeout"), ("ReadTimeout", "read-timeout")] {
        if let Some(own) = group.own(key)
            && !binder.is_settled(group.level, ours)
            && let Some(default) = binder.origin(&Level::Default, ours).cloned()
            && default.is_feign_client_key()
        {
            binder.leave_unset(group.level, ours);
            let why = "Feign's timeouts beat Ribbon's; set it under Feign's name for the service";
            binder.overridden(&own.entry, &default, why);
        }
    }
}
