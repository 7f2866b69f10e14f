//! The keys of Spring Cloud Consul's discovery.

use super::PEM;
use crate::bind::{Binder, KeyGroup};
use crate::keys::{Conversion, Family, Row, combined, converts, seconds, sets, unsupported};
use crate::value::{Flag, Kind, Port, Text};

const IS_HTTPS: Conversion = Conversion {
    remark: "true for `https`",
    convert: |scheme| Ok(scheme.eq_ignore_ascii_case("https").to_string()),
};

const IS_STALE: Conversion = Conversion {
    remark: "true for `STALE`",
    convert: |mode| Ok(mode.eq_ignore_ascii_case("stale").to_string()),
};

pub(crate) fn family() -> Family {
    let mut rows = vec![
        combined("host", Kind::Text, "The agent's host. Defaults to `localhost`."),
        combined("port", Kind::Integer, "The agent's port. Defaults to 8500."),
        combined("scheme", Kind::Text, "`http` or `https`."),
        combined("path", Kind::Text, "The path in front of `/v1`."),
        combined("enabled", Kind::Flag, "`false` switches Consul off."),
        sets("discovery.enabled", "discovery.consul.enabled"),
        sets("discovery.acl-token", "discovery.consul.token"),
        combined(
            "token",
            Kind::Secret,
            "The ACL token. `discovery.acl-token` and `CONSUL_TOKEN` beat it, and it beats \
             `CONSUL_HTTP_TOKEN`.",
        ),
        sets("discovery.query-passing", "discovery.consul.only-passing"),
        sets("discovery.default-query-tag", "discovery.consul.tags"),
        sets("discovery.server-list-query-tags", "discovery.consul.service-tags"),
        sets("discovery.datacenters", "discovery.consul.service-datacenters"),
        converts(
            "discovery.consistency-mode",
            Kind::Text,
            "discovery.consul.allow-stale",
            IS_STALE,
        ),
        sets("discovery.default-zone-metadata-name", "discovery.consul.zone-key"),
        unsupported("tls", PEM),
    ];
    let registration = [
        sets("discovery.service-name", "registration.name"),
        sets("discovery.instance-id", "registration.instance-id"),
        sets("discovery.hostname", "registration.host"),
        sets("discovery.ip-address", "registration.ip-address"),
        sets("discovery.prefer-ip-address", "registration.prefer-ip-address"),
        sets("discovery.port", "registration.port"),
        converts("discovery.scheme", Kind::Text, "registration.secure", IS_HTTPS),
        combined("discovery.management-port", Kind::Integer, "The port of `health-check-path`."),
        sets("discovery.tags", "registration.tags"),
        sets("discovery.metadata", "registration.metadata"),
        sets("discovery.instance-zone", "registration.zone"),
        sets("discovery.health-check-url", "registration.health-url"),
        sets("discovery.health-check-path", "registration.health-url"),
        sets("discovery.health-check-interval", "registration.health-interval"),
        seconds("discovery.heartbeat.ttl", "registration.lease"),
    ];
    rows.extend(registration.map(Row::lenient));
    Family::new("Consul discovery", &["spring.cloud.consul"], rows)
        .switched_by(&["enabled", "discovery.enabled"])
        .combined_by(combine)
}

fn combine(binder: &mut Binder<'_>, group: &KeyGroup<'_>) {
    if let Some(switch) = group.own("enabled")
        && binder.reader.read::<Flag>(Some(switch)) == Some(false)
    {
        return binder.imply(group.level, "discovery.consul.enabled", switch, "false");
    }
    if binder.origin(group.level, "discovery.consul.url").is_some() {
        return;
    }
    let [scheme, host, path] =
        ["scheme", "host", "path"].map(|key| binder.reader.read::<Text>(group.own(key)));
    let host = host.as_deref().unwrap_or("localhost").trim_end_matches('/');
    let (scheme, host) =
        host.split_once("://").unwrap_or((scheme.as_deref().unwrap_or("http"), host));
    let port = binder.reader.read::<Port>(group.own("port")).unwrap_or(8500);
    let url = format!("{scheme}://{host}:{port}/{}", path.unwrap_or_default().trim_matches('/'));
    let cause = group.own("host").unwrap_or(group.first());
    binder.imply(group.level, "discovery.consul.url", cause, &url);
}
