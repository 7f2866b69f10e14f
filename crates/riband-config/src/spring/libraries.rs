//! What an application's jars say about the keys it reads.

use std::collections::BTreeMap;

use super::properties::SpringProperties;

const OLD_FEIGN: &str = "feign.client.config";
const NEW_FEIGN: &str = "spring.cloud.openfeign.client.config";

/// An application that passes its own callers' requests on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gateway {
    /// Netflix Zuul.
    Zuul,
    /// Spring Cloud Gateway.
    SpringCloud,
}

/// An application's libraries. Unless Spring Boot is among them, the list is taken to be incomplete,
/// and any library may be there.
#[derive(Debug, Clone, Default)]
pub struct Libraries(BTreeMap<String, u32>);

impl Libraries {
    /// Takes file names such as `spring-boot-3.5.6.jar`.
    pub fn new(jars: impl IntoIterator<Item = String>) -> Self {
        let split = |jar: String| {
            let is_version = |at: &usize| jar[at + 1..].starts_with(|c: char| c.is_ascii_digit());
            let at = jar.match_indices('-').map(|(at, _)| at).find(is_version)?;
            let major = jar[at + 1..].split(['.', '-']).next()?.parse().ok()?;
            Some((jar[..at].to_owned(), major))
        };
        Self(jars.into_iter().filter_map(split).collect())
    }

    /// Whether the artifact is known to be there.
    pub fn has(&self, artifact: &str) -> bool {
        self.0.contains_key(artifact)
    }

    /// Whether the artifact is known to be missing.
    pub(super) fn lacks(&self, artifact: &str) -> bool {
        self.are_known() && !self.has(artifact)
    }

    pub(super) fn are_known(&self) -> bool {
        self.has("spring-boot")
    }

    pub(super) fn major_version(&self, artifact: &str) -> Option<u32> {
        self.0.get(artifact).copied()
    }

    /// Whether Ribbon balances the application's calls, if that is known.
    pub fn uses_ribbon(&self, properties: &SpringProperties) -> Option<bool> {
        let is_off = properties.is("spring.cloud.loadbalancer.ribbon.enabled", "false");
        self.are_known().then(|| self.has("ribbon-loadbalancer") && !is_off)
    }

    /// The gateway that the application is. Its keys decide only if its libraries are unknown,
    /// since they may be left over from an earlier one.
    pub fn gateway(&self, properties: &SpringProperties) -> Option<Gateway> {
        let has_keys = |prefix| !self.are_known() && properties.has_prefix(prefix);
        let is_server = |artifact: &String| {
            artifact.starts_with("spring-cloud-gateway-server")
                || artifact == "spring-cloud-gateway-core"
        };
        if self.has("spring-cloud-netflix-zuul") {
            Some(Gateway::Zuul)
        } else if self.0.keys().any(is_server) || has_keys("spring.cloud.gateway") {
            Some(Gateway::SpringCloud)
        } else {
            has_keys("zuul").then_some(Gateway::Zuul)
        }
    }

    /// The prefixes under which Feign may read its clients' properties.
    pub fn feign_prefixes(&self) -> &'static [&'static str] {
        match self.major_version("spring-cloud-openfeign-core") {
            Some(4..) => &[NEW_FEIGN],
            Some(_) => &[OLD_FEIGN],
            None if self.lacks("feign-core") => &[],
            None => &[NEW_FEIGN, OLD_FEIGN],
        }
    }
}
