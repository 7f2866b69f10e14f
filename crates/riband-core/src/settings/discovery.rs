//! The registries that instances are looked up in.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::{Secret, ServerUrl, Source};

section! {
    /// The registries, and how their lists are kept.
    ///
    /// ```
    /// # use riband_core::settings::{DiscoverySettings, EurekaSettings, Source};
    /// let eureka = EurekaSettings::new().urls(["http://localhost:8761/eureka".parse()?]);
    /// assert_eq!(DiscoverySettings::new().eureka(eureka).default_source(), Source::Eureka);
    /// # Ok::<(), riband_core::settings::InvalidUrl>(())
    /// ```
    pub struct DiscoverySettings {
        /// Eureka, in use once it has a URL.
        eureka: EurekaSettings = EurekaSettings::new(),
        /// Nacos, in use once it has a URL.
        nacos: NacosSettings = NacosSettings::new(),
        /// Consul, in use once it has a URL.
        consul: ConsulSettings = ConsulSettings::new(),
        /// Kubernetes EndpointSlices.
        kubernetes: KubernetesSettings = KubernetesSettings::new(),
        /// DNS, for the services whose source it is.
        dns: DnsSettings = DnsSettings::new(),
        /// How long a call waits for a service's first list. Defaults to 5 s.
        first_load_wait: Duration = Duration::from_secs(5),
        /// How long connecting to a registry may take. Defaults to 5 s.
        connect_timeout: Duration = Duration::from_secs(5),
        /// How long a registry may take to answer, beyond any wait it was asked for. Defaults to
        /// 8 s.
        read_timeout: Duration = Duration::from_secs(8),
    }
    optional {
        /// A watched file that lists instances.
        [into] file: PathBuf,
        /// Where a copy of the last lists is kept, for a restart during a registry outage.
        [into] cache_file: PathBuf,
        /// How long the last list is kept after a registry reports no instances. The default varies
        /// by registry.
        empty_grace: Duration,
        /// A PEM file of the authorities to trust for registries, in place of the system's.
        [into] tls_ca_file: PathBuf,
        /// A PEM file with the client certificate chain shown to registries.
        [into] tls_cert_file: PathBuf,
        /// A PEM file with that certificate's key.
        [into] tls_key_file: PathBuf,
    }
}

impl DiscoverySettings {
    /// The sources that are set up, in order of preference.
    pub fn sources(&self) -> impl Iterator<Item = Source> {
        [
            (Source::Eureka, self.eureka.enabled && !self.eureka.urls.is_empty()),
            (Source::Nacos, self.nacos.enabled && !self.nacos.urls.is_empty()),
            (Source::Consul, self.consul.enabled && self.consul.url.is_some()),
            (Source::Kubernetes, self.kubernetes.enabled),
            (Source::File, self.file.is_some()),
        ]
        .into_iter()
        .filter_map(|(source, set_up)| set_up.then_some(source))
    }

    /// The source of services that name none: the first of [`sources`](Self::sources).
    pub fn default_source(&self) -> Source {
        self.sources().next().unwrap_or(Source::None)
    }
}

section! {
    /// How to reach Eureka.
    pub struct EurekaSettings {
        /// `false` stops Eureka from being the default source.
        enabled: bool = true,
        /// The servers, in the order they are tried, such as `http://host:8761/eureka`.
        [into] urls: Vec<ServerUrl> = Vec::new(),
        /// The time between fetches. Defaults to 30 s.
        poll_interval: Duration = Duration::from_secs(30),
        /// Whether only changes are fetched after the first time. Defaults to `true`.
        delta: bool = true,
        /// Whether only instances whose status is `UP` are called. Defaults to `true`.
        only_up: bool = true,
        /// Whether instances are dialled at their `ipAddr`, not their `hostName`. Defaults to
        /// `false`.
        use_ip_address: bool = false,
    }
    optional {}
}

section! {
    /// How to reach Nacos, and which of its instances count.
    pub struct NacosSettings {
        /// `false` stops Nacos from being the default source.
        enabled: bool = true,
        /// The servers, in the order they are tried. An empty path means `/nacos`.
        [into] urls: Vec<ServerUrl> = Vec::new(),
        /// The group. Defaults to `DEFAULT_GROUP`.
        [into] group: String = "DEFAULT_GROUP".to_owned(),
        /// Whether instances in this application's [`cluster`](Self::cluster) are preferred.
        /// Defaults to `false`.
        prefer_cluster: bool = false,
        /// The services for which they are preferred even without
        /// [`prefer_cluster`](Self::prefer_cluster).
        [into] prefer_cluster_for: Vec<crate::ServiceName> = Vec::new(),
    }
    optional {
        /// The namespace's id, not its display name. Defaults to the public one.
        [into] namespace: String,
        /// The cluster this application is in. Defaults to `DEFAULT`.
        [into] cluster: String,
        /// The user to log in as.
        [into] username: String,
        /// That user's password.
        [into] password: Secret,
        /// The time between fetches. Defaults to what the server suggests.
        poll_interval: Duration,
    }
}

section! {
    /// How to reach Consul, and which of its instances count.
    pub struct ConsulSettings {
        /// `false` stops Consul from being the default source.
        enabled: bool = true,
        /// Whether only instances whose checks all pass are called. Defaults to `true`.
        only_passing: bool = true,
        /// The tags that an instance must all have.
        [into] tags: Vec<String> = Vec::new(),
        /// Comma-separated tags that replace [`tags`](Self::tags), by lower-case service name.
        [into] service_tags: BTreeMap<String, String> = BTreeMap::new(),
        /// Datacenters that replace [`datacenter`](Self::datacenter), by lower-case service name.
        [into] service_datacenters: BTreeMap<String, String> = BTreeMap::new(),
        /// Whether any server may answer, not only the leader. Defaults to `false`.
        allow_stale: bool = false,
        /// How long a blocking query waits for a change. Defaults to 55 s.
        wait: Duration = Duration::from_secs(55),
        /// The most services that hold a connection for a blocking query. Further ones are polled.
        /// Defaults to 64.
        max_watches: u32 = 64,
        /// The time between polls of a service past [`max_watches`](Self::max_watches). Defaults to
        /// 5 s.
        poll_interval: Duration = Duration::from_secs(5),
        /// The metadata entry that holds an instance's zone. Defaults to `zone`.
        [into] zone_key: String = "zone".to_owned(),
    }
    optional {
        /// The local agent, such as `http://localhost:8500`.
        url: ServerUrl,
        /// The ACL token.
        [into] token: Secret,
        /// The datacenter to ask. Defaults to the agent's.
        [into] datacenter: String,
    }
}

section! {
    /// How to reach the Kubernetes API. Inside a pod, only [`enabled`](Self::enabled) is needed.
    pub struct KubernetesSettings {
        /// `true` makes Kubernetes the default source, if no registry is set up.
        enabled: bool = false,
        /// Whether endpoints that are not ready are called too. Defaults to `false`.
        include_not_ready: bool = false,
        /// The ports that speak TLS. Defaults to 443 and 8443.
        [into] secure_ports: Vec<u16> = vec![443, 8443],
    }
    optional {
        /// The API server. Defaults to the one in the pod's environment.
        url: ServerUrl,
        /// The namespace. Defaults to the pod's.
        [into] namespace: String,
        /// The name of the port to call, when a service has several.
        [into] port_name: String,
        /// A file with the bearer token. Defaults to the service account's.
        [into] token_file: PathBuf,
        /// A PEM file with the API server's authority. Defaults to the service account's.
        [into] ca_file: PathBuf,
    }
}

section! {
    /// How names are looked up in DNS.
    pub struct DnsSettings {
        /// The name servers. Defaults to the system's.
        [into] servers: Vec<SocketAddr> = Vec::new(),
        /// The shortest time between look-ups, however low the TTL. Defaults to 1 s.
        min_refresh: Duration = Duration::from_secs(1),
        /// The longest time between look-ups, however high the TTL. Defaults to 60 s.
        max_refresh: Duration = Duration::from_secs(60),
    }
    optional {
        /// A domain, such as `service.consul`, added to the name of a service that gives no other
        /// name to look up.
        [into] domain: String,
    }
}
