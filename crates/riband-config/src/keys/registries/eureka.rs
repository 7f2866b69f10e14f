//! The keys of Spring Cloud's Eureka client.

use riband_core::settings::Source;

use super::PEM;
use crate::bind::{Binder, KeyGroup, Level};
use crate::key;
use crate::keys::{
    Conversion, Effect, Family, Row, all, combined, converts, seconds, sets, unsupported,
};
use crate::value::{Flag, Kind, List, Node, Scalar, Text};

const TEXT_MAP: Kind = Kind::Map(&Kind::Text);

const NEGATED: Conversion = Conversion {
    remark: "negated",
    convert: |text| Flag::parse(text).map(|flag| (!flag).to_string()),
};

pub(crate) fn family() -> Family {
    let mut rows = vec![
        sets("client.enabled", "discovery.eureka.enabled"),
        combined(
            "client.service-url",
            TEXT_MAP,
            "The servers, by zone: those of the region's availability zones, or else of \
             `defaultZone`. With no registry's address at all, `http://localhost:8761/eureka`.",
        ),
        combined("client.region", Kind::Text, "The region. Defaults to `us-east-1`."),
        combined("client.availability-zones", TEXT_MAP, "Each region's zones, ours first."),
        combined("client.fetch-registry", Kind::Flag, "`false` uses Eureka only to register."),
        seconds("client.registry-fetch-interval-seconds", "discovery.eureka.poll-interval"),
        converts("client.disable-delta", Kind::Flag, "discovery.eureka.delta", NEGATED),
        sets("client.filter-only-up-instances", "discovery.eureka.only-up"),
        seconds("client.eureka-server-connect-timeout-seconds", "discovery.connect-timeout"),
        seconds("client.eureka-server-read-timeout-seconds", "discovery.read-timeout"),
        unsupported("client.tls.enabled", PEM),
        unsupported("client.use-dns-for-fetching-service-urls", "list the servers in service-url"),
    ];
    let registration = [
        sets("instance.virtual-host-name", "registration.name"),
        sets("instance.instance-id", "registration.instance-id"),
        sets("instance.hostname", "registration.host"),
        sets("instance.ip-address", "registration.ip-address"),
        sets("instance.prefer-ip-address", "registration.prefer-ip-address"),
        combined("instance.non-secure-port", Kind::Integer, "The port that is registered."),
        combined("instance.secure-port", Kind::Integer, "The same, with `secure-port-enabled`."),
        sets("instance.secure-port-enabled", "registration.secure"),
        sets("instance.metadata-map", "registration.metadata"),
        seconds("instance.lease-renewal-interval-in-seconds", "registration.heartbeat-interval"),
        seconds("instance.lease-expiration-duration-in-seconds", "registration.lease"),
        sets("instance.health-check-url-path", "registration.health-url"),
    ];
    rows.extend(registration.map(Row::lenient));
    rows.extend(all(Effect::None, "client.register-with-eureka client.healthcheck"));
    Family::new("Eureka", &["eureka"], rows).switched_by(&["client.enabled"]).combined_by(combine)
}

/// A map's entry in any spelling, the exact one first.
fn entry<'g>(group: &KeyGroup<'g>, map: &str, name: &str) -> Option<&'g Node> {
    let map = group.own(map)?;
    let relaxed = || map.named().find(|(other, _)| key::fold(other) == key::fold(name));
    map.member(name).or_else(|| relaxed().map(|(_, node)| node))
}

fn combine(binder: &mut Binder<'_>, group: &KeyGroup<'_>) {
    let level = &Level::Default;
    if binder.reader.read::<Flag>(group.own("client.enabled")) == Some(false) {
        return;
    }
    if let Some(fetch) = group.own("client.fetch-registry")
        && binder.reader.read::<Flag>(Some(fetch)) == Some(false)
    {
        binder.imply(level, "discovery.eureka.enabled", fetch, "false");
        binder.imply(level, "registration.registry", fetch, "eureka");
    }

    let secure = group.own("instance.secure-port-enabled");
    let is_secure = binder.reader.quietly(|reader| reader.read::<Flag>(secure)) == Some(true);
    let port_key = if is_secure { "instance.secure-port" } else { "instance.non-secure-port" };
    if let Some(port) = group.own(port_key) {
        binder.set_leniently(level, "registration.port", port);
    }

    let region = binder.reader.read::<Text>(group.own("client.region"));
    let listed =
        entry(group, "client.availability-zones", region.as_deref().unwrap_or("us-east-1"));
    let zones = binder.reader.read::<List<Text>>(listed).unwrap_or_default();
    let first_zone = listed.zip(zones.first()).map(|(node, zone)| node.derive(zone));
    if let Some(zone) = entry(group, "instance.metadata-map", "zone").or(first_zone.as_ref()) {
        binder.set_leniently(level, "registration.zone", zone);
        if binder.reader.properties.find("spring.cloud.loadbalancer.zone").is_none() {
            binder.set_leniently(level, "zone", zone);
        }
    }

    let has_urls = match server_lists(binder, group, &zones)[..] {
        [] => false,
        [only] => binder.set(level, "discovery.eureka.urls", only),
        ref lists => {
            let texts = lists.iter().filter_map(|list| binder.reader.read::<Text>(Some(list)));
            let joined = lists[0].derive(texts.collect::<Vec<_>>().join(","));
            binder.set(level, "discovery.eureka.urls", &joined)
        }
    };
    if !has_urls && binder.settings.discovery.default_source() == Source::None {
        binder.imply(level, "discovery.eureka.urls", group.first(), "http://localhost:8761/eureka");
    }
}

/// The lists of servers that count, in order.
fn server_lists<'g>(
    binder: &mut Binder<'_>,
    group: &KeyGroup<'g>,
    zones: &[String],
) -> Vec<&'g Node> {
    const URLS: &str = "client.service-url";
    let by_zone: Vec<_> = zones.iter().filter_map(|zone| entry(group, URLS, zone)).collect();
    if !by_zone.is_empty() {
        return by_zone;
    }
    if let Some(list) = entry(group, URLS, "defaultZone") {
        if list.entry.key.ends_with("default-zone") {
            binder.ignored_in_java(list, "the zone is a map key, which must be `defaultZone`");
        }
        return vec![list];
    }
    let others: Vec<_> = group.own(URLS).iter().flat_map(|urls| urls.children.values()).collect();
    if let Some(list) = others.first() {
        binder.ignored_in_java(list, "it is under neither `defaultZone` nor an availability zone");
    }
    others
}
