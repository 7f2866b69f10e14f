//! The keys of Spring Cloud Alibaba's Nacos discovery.

use crate::keys::{Family, Row, sets, unsupported};

pub(crate) fn family() -> Family {
    let mut rows = vec![
        sets("discovery.enabled", "discovery.nacos.enabled"),
        sets("discovery.server-addr", "discovery.nacos.urls"),
        sets("server-addr", "discovery.nacos.urls"),
        sets("discovery.username", "discovery.nacos.username"),
        sets("username", "discovery.nacos.username"),
        sets("discovery.password", "discovery.nacos.password"),
        sets("password", "discovery.nacos.password"),
        sets("discovery.namespace", "discovery.nacos.namespace"),
        sets("discovery.group", "discovery.nacos.group"),
        sets("discovery.cluster-name", "discovery.nacos.cluster"),
        unsupported("discovery.endpoint", "list the servers in server-addr"),
        unsupported("discovery.context-path", "put the path in server-addr"),
        unsupported("discovery.access-key", "riband logs in with a username and password only"),
    ];
    let registration = [
        sets("discovery.service", "registration.name"),
        sets("discovery.ip", "registration.host"),
        sets("discovery.port", "registration.port"),
        sets("discovery.secure", "registration.secure"),
        sets("discovery.weight", "registration.weight"),
        sets("discovery.ephemeral", "registration.ephemeral"),
        sets("discovery.metadata", "registration.metadata"),
        sets("discovery.heart-beat-interval", "registration.heartbeat-interval"),
        sets("discovery.heart-beat-timeout", "registration.lease"),
    ];
    rows.extend(registration.map(Row::lenient));
    Family::new("Nacos discovery", &["spring.cloud.nacos"], rows)
        .switched_by(&["discovery.enabled"])
        .combined_by(|binder, group| {
            let address = group.own("discovery.server-addr").or(group.own("server-addr"));
            if group.has_any("discovery.") && address.is_none() {
                binder.imply(group.level, "discovery.nacos.urls", group.first(), "127.0.0.1");
            }
        })
}
