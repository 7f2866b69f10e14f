//! Features that a file can select and that riband does not read: other sources of configuration,
//! other registries, and a gateway's routes.

use crate::bind::Binder;
use crate::entry::Entry;
use crate::key;
use crate::value::Flag;

/// One feature. It gets one warning, however many keys it has.
pub(super) struct Feature {
    /// The prefixes of its keys, separated by blanks. `<prefix>.enabled=false` switches it off.
    prefixes: &'static str,
    name: &'static str,
    instead: &'static str,
}

const EXPORT: &str = "client settings kept there are missing here; copy them to a file and add it \
                      with --config";
const LIST: &str = "its instances are unknown here; use a registry that riband reads, or list \
                    them in riband.services.<name>.instances";
const GATEWAY: &str = "riband is not a gateway; keep yours, and start it with `riband run`";

const fn feature(prefixes: &'static str, name: &'static str, instead: &'static str) -> Feature {
    Feature { prefixes, name, instead }
}

/// Of two features whose prefixes both fit a key, the earlier one counts.
const FEATURES: &[Feature] = &[
    feature("apollo", "configuration in Apollo", EXPORT),
    feature("spring.cloud.consul.config", "configuration in Consul", EXPORT),
    feature("spring.cloud.zookeeper.config", "configuration in ZooKeeper", EXPORT),
    feature("spring.cloud.vault", "configuration in Vault", EXPORT),
    feature(
        "spring.cloud.kubernetes.config spring.cloud.kubernetes.secrets",
        "ConfigMaps and Secrets through the API",
        "mount them, and import the folder with spring.config.import=configtree:FOLDER/",
    ),
    feature(
        "aws.paramstore aws.secretsmanager aws.appconfig spring.cloud.aws.parameterstore \
         spring.cloud.aws.secretsmanager",
        "configuration in AWS",
        EXPORT,
    ),
    feature(
        "spring.cloud.azure.appconfiguration spring.cloud.azure.keyvault.secret.property-sources",
        "configuration in Azure",
        EXPORT,
    ),
    feature(
        "spring.cloud.gcp.config spring.cloud.gcp.secretmanager",
        "configuration in GCP",
        EXPORT,
    ),
    feature("spring.cloud.polaris.config", "configuration in Polaris", EXPORT),
    feature("spring.cloud.servicecomb.config", "configuration in ServiceComb", EXPORT),
    feature("spring.cloud.etcd.config", "configuration in etcd", EXPORT),
    feature("spring.cloud.alicloud.acm", "configuration in ACM", EXPORT),
    feature("disconf", "configuration in Disconf", EXPORT),
    feature("archaius.configurationSource", "Archaius's own sources", EXPORT),
    feature(
        "nacos.config nacos.discovery",
        "the keys of nacos-spring-boot",
        "use the keys under spring.cloud.nacos",
    ),
    feature(
        "spring.config.location spring.config.additional-location spring.config.name \
         spring.cloud.bootstrap.name spring.cloud.bootstrap.location \
         spring.cloud.bootstrap.additional-location",
        "files under other names or in other places",
        "name each file or folder with --config",
    ),
    feature("spring.cloud.zookeeper", "ZooKeeper", LIST),
    feature("spring.cloud.polaris", "Polaris", LIST),
    feature("spring.cloud.servicecomb", "ServiceComb", LIST),
    feature("spring.cloud.etcd", "etcd", LIST),
    feature("spring.cloud.cloudfoundry.discovery", "Cloud Foundry's registry", LIST),
    feature("spring.cloud.alicloud.ans", "the ANS registry", LIST),
    feature("spring.cloud.aws.cloudmap", "AWS Cloud Map", LIST),
    feature("dubbo.registry", "Dubbo's registry", "riband calls only HTTP and gRPC services"),
    feature("sofa.registry", "SOFARegistry", LIST),
    feature(
        "spring.cloud.gateway.routes spring.cloud.gateway.mvc.routes \
         spring.cloud.gateway.mvc.routes-map spring.cloud.gateway.discovery.locator \
         spring.cloud.gateway.server.webflux.routes spring.cloud.gateway.server.webmvc.routes \
         spring.cloud.gateway.server.webmvc.routes-map \
         spring.cloud.gateway.server.webflux.discovery.locator",
        "Spring Cloud Gateway's routes",
        GATEWAY,
    ),
    feature("zuul.routes zuul.prefix zuul.ignored-services", "Zuul's routes", GATEWAY),
];

/// Remembers what has been warned about.
#[derive(Default)]
pub(super) struct UnsupportedFeatures {
    reported: Vec<&'static str>,
}

impl UnsupportedFeatures {
    /// Warns if `entry` is a gateway's own retry or timeout, and tells whether it is.
    pub(super) fn report_gateway_setting(
        &mut self,
        entry: &Entry,
        segments: &[&str],
        binder: &mut Binder<'_>,
    ) -> bool {
        let is_setting = is_gateway_setting(entry, segments);
        if is_setting && self.is_new("a gateway's settings") {
            binder.unsupported(
                entry,
                "a gateway's retries and timeouts stay its own; set riband.default.*",
            );
        }
        is_setting
    }

    /// Warns if `entry` selects a feature that riband does not read.
    pub(super) fn report(&mut self, entry: &Entry, segments: &[&str], binder: &mut Binder<'_>) {
        let Some((feature, prefix)) = find(segments) else { return };
        let switch = format!("{prefix}.enabled");
        let is_off = ["", "false"].contains(&entry.clean_value())
            || binder.reader.quietly(|reader| reader.get::<Flag>(&switch)) == Some(false);
        if !is_off && self.is_new(feature.name) {
            binder.unsupported_feature(entry, feature.name, feature.instead);
        }
    }

    fn is_new(&mut self, name: &'static str) -> bool {
        let is_new = !self.reported.contains(&name);
        self.reported.extend(is_new.then_some(name));
        is_new
    }
}

/// The feature that a key belongs to, and the prefix that shows it.
fn find(segments: &[&str]) -> Option<(&'static Feature, &'static str)> {
    type Prefix = (String, &'static str, &'static Feature);
    static PREFIXES: std::sync::LazyLock<Vec<Prefix>> = std::sync::LazyLock::new(|| {
        let of = |feature: &'static Feature| {
            feature.prefixes.split_whitespace().map(move |text| (key::fold(text), text, feature))
        };
        FEATURES.iter().flat_map(of).collect()
    });
    let words: Vec<_> = segments.iter().take(8).copied().map(key::fold).collect();
    let fits = |prefix: &str| {
        let mut rest = Some(prefix);
        words.iter().any(|word| {
            rest = rest.and_then(|rest| rest.strip_prefix(word.as_str()));
            rest == Some("")
        })
    };
    PREFIXES.iter().find(|(folded, ..)| fits(folded)).map(|&(_, text, feature)| (feature, text))
}

fn is_gateway_setting(entry: &Entry, segments: &[&str]) -> bool {
    match segments {
        ["zuul", "retryable"] | ["zuul", "routes", _, "retryable"] => entry.clean_value() == "true",
        ["zuul", "host", key] => key::fold(key).ends_with("timeoutmillis"),
        ["spring", "cloud", "gateway", .., "httpclient", key] => {
            key::fold(key).ends_with("timeout")
        }
        ["spring", "cloud", "gateway", ..] if key::fold(&entry.key).contains("filters") => {
            let filter = entry.clean_value().split('=').next().unwrap_or_default();
            ["Retry", "CircuitBreaker", "Hystrix"].contains(&filter)
        }
        _ => false,
    }
}
