//! The keys of Spring Cloud Kubernetes's discovery.

use crate::bind::{Binder, KeyGroup};
use crate::keys::{Family, combined, sets, unsupported};
use crate::value::{Flag, Kind, List, Text};

const ONE_NAMESPACE: &str = "riband looks in one namespace: riband.discovery.kubernetes.namespace";

pub(crate) fn family() -> Family {
    let rows = vec![
        sets("discovery.enabled", "discovery.kubernetes.enabled"),
        combined("enabled", Kind::Flag, "Unless `false`, any `discovery` key selects Kubernetes."),
        combined("discovery.namespaces", Kind::List(&Kind::Text), "The first is looked in."),
        sets("client.namespace", "discovery.kubernetes.namespace"),
        sets("client.master-url", "discovery.kubernetes.url"),
        sets("discovery.primary-port-name", "discovery.kubernetes.port-name"),
        sets("discovery.known-secure-ports", "discovery.kubernetes.secure-ports"),
        sets("discovery.include-not-ready-addresses", "discovery.kubernetes.include-not-ready"),
        unsupported("discovery.all-namespaces", ONE_NAMESPACE),
        unsupported(
            "discovery.service-labels",
            "name the services in riband.sidecar.allowed-services",
        ),
    ];
    Family::new("Kubernetes discovery", &["spring.cloud.kubernetes"], rows).combined_by(combine)
}

fn combine(binder: &mut Binder<'_>, group: &KeyGroup<'_>) {
    let (level, ours) = (group.level, "discovery.kubernetes.enabled");
    if binder.reader.read::<Flag>(group.own("enabled")) == Some(false) {
        binder.imply(level, ours, group.first(), "false");
    } else if group.has_any("discovery.") {
        binder.set_or(level, ours, group.own("discovery.enabled"), group.first(), "true");
    }
    let Some(node) = group.own("discovery.namespaces") else { return };
    let namespaces = binder.reader.read::<List<Text>>(Some(node)).unwrap_or_default();
    if let Some(first) = namespaces.first() {
        binder.imply(level, "discovery.kubernetes.namespace", node, first);
    }
    if namespaces.len() > 1 {
        binder.unsupported(&node.entry, ONE_NAMESPACE);
    }
}
