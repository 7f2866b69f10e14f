//! Looks through an application's classes for what its configuration does not show.

use std::collections::BTreeSet;

use cafebabe::attributes::{Annotation, AnnotationElementValue, AttributeData};
use cafebabe::{ClassFile, ParseOptions};
use memchr::memmem::Finder;
use riband_config::FeignClient;

use super::class_path::ClassPath;

/// The search stops after this many bytes of classes.
const MAX_BYTES: usize = 32 << 20;
/// A class that extends or implements one of these chooses among instances itself.
const BALANCER_TYPES: [&str; 12] = [
    "ReactorServiceInstanceLoadBalancer",
    "ServiceInstanceListSupplier",
    "RoundRobinLoadBalancer",
    "RandomLoadBalancer",
    "ReactiveLoadBalancerClientFilter",
    "loadbalancer/IRule",
    "AbstractLoadBalancerRule",
    "RoundRobinRule",
    "PredicateBasedRule",
    "ZoneAvoidanceRule",
    "ServerListFilter",
    "ServerList",
];

#[derive(Default)]
pub(crate) struct Classes {
    pub(crate) feign_clients: Vec<FeignClient>,
    /// The hosts of `https://` URLs, in lower case.
    pub(crate) https_hosts: BTreeSet<String>,
    /// A class that is a load balancer, or part of one.
    pub(crate) balancer: Option<String>,
    /// Whether a RestTemplate, a RestClient or a WebClient is marked `@LoadBalanced`.
    pub(crate) has_load_balanced_client: bool,
    /// A class that asks `DiscoveryClient` for instances.
    pub(crate) discovery_reader: Option<String>,
}

impl Classes {
    pub(crate) fn search(class_path: &ClassPath) -> Self {
        let mut found = Self::default();
        let https = Finder::new("https://");
        // Few classes mention any of these, and only those are parsed.
        let markers = ["FeignClient;", "loadbalancer/", "LoadBalancer", "client/discovery/"];
        let markers = markers.map(Finder::new);
        let mut total = 0;
        for bytes in class_path.classes() {
            total += bytes.len();
            if total > MAX_BYTES {
                break;
            }
            for at in https.find_iter(&bytes) {
                found.https_hosts.insert(host_at(&bytes[at + https.needle().len()..]));
            }
            if markers.iter().any(|marker| marker.find(&bytes).is_some()) {
                found.read(&bytes);
            }
        }
        found
    }

    fn read(&mut self, bytes: &[u8]) {
        let mut options = ParseOptions::default();
        let Ok(class) = cafebabe::parse_class_with_options(bytes, options.parse_bytecode(false))
        else {
            return;
        };
        let name = || Some(class.this_class.replace('/', "."));
        let is_balancer_type = |parent: &str| {
            let is_theirs = parent.starts_with("org/springframework/cloud/")
                || parent.starts_with("com/netflix/");
            is_theirs && BALANCER_TYPES.iter().any(|known| parent.ends_with(known))
        };
        if class.super_class.iter().chain(&class.interfaces).any(|it| is_balancer_type(it)) {
            self.balancer = name();
        }
        let mentions = |text: &str| memchr::memmem::find(bytes, text.as_bytes()).is_some();
        if mentions("org/springframework/cloud/client/discovery/") && mentions("getInstances") {
            self.discovery_reader = name();
        }
        self.has_load_balanced_client |= mentions("/loadbalancer/LoadBalanced;");
        self.feign_clients.extend(annotations(&class).filter_map(feign_client));
    }
}

fn feign_client(annotation: &Annotation<'_>) -> Option<FeignClient> {
    let text = |name: &str| match &annotation.elements.iter().find(|it| it.name == name)?.value {
        AnnotationElementValue::StringConstant(text) if !text.is_empty() => Some(text.to_string()),
        _ => None,
    };
    if !annotation.type_descriptor.to_string().ends_with("/FeignClient;") {
        return None;
    }
    let service = text("name").or_else(|| text("value"))?;
    let id = text("contextId").unwrap_or_else(|| service.clone());
    Some(FeignClient { service, id, url: text("url") })
}

fn annotations<'a>(class: &'a ClassFile<'a>) -> impl Iterator<Item = &'a Annotation<'a>> {
    class.attributes.iter().flat_map(|attribute| match &attribute.data {
        AttributeData::RuntimeVisibleAnnotations(annotations) => &annotations[..],
        _ => &[],
    })
}

/// In a class file a text is followed by a control character, which ends the host as well.
fn host_at(bytes: &[u8]) -> String {
    let host =
        bytes.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte));
    host.take(253).map(|byte| char::from(byte.to_ascii_lowercase())).collect()
}
