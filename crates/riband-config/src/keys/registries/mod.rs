//! Spring's keys for each registry, and the one that switches them all off.

pub(super) mod consul;
pub(super) mod eureka;
pub(super) mod kubernetes;
pub(super) mod nacos;

use super::{Family, combined};
use crate::value::{Flag, Kind};

const PEM: &str = "convert the store to PEM and set riband.discovery.tls.*";

pub(super) fn switch() -> Family {
    const SWITCHES: [&str; 4] = [
        "discovery.eureka.enabled",
        "discovery.nacos.enabled",
        "discovery.consul.enabled",
        "discovery.kubernetes.enabled",
    ];
    let rows = vec![combined("enabled", Kind::Flag, "`false` switches every registry off.")];
    Family::new("Discovery", &["spring.cloud.discovery"], rows).combined_by(|binder, group| {
        if binder.reader.read::<Flag>(Some(group.first())) == Some(false) {
            for switch in SWITCHES {
                binder.imply(group.level, switch, group.first(), "false");
            }
        }
    })
}
