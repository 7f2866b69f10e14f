//! How this application is listed in a registry.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use super::Source;

section! {
    /// How this application is listed. No setting registers it: only `--register` or code does.
    pub struct RegistrationSettings {
        /// Whether the IP address is listed in place of the host name. Defaults to `false`.
        prefer_ip_address: bool = false,
        /// Whether callers must use TLS. Defaults to `false`.
        secure: bool = false,
        /// Labels for callers to filter by.
        [into] metadata: BTreeMap<String, String> = BTreeMap::new(),
        /// Consul's tags.
        [into] tags: Vec<String> = Vec::new(),
        /// This instance's share of calls in Nacos and Consul. Defaults to 1.
        weight: f64 = 1.0,
        /// Whether Nacos forgets the instance when its heartbeats stop. Defaults to `true`.
        ephemeral: bool = true,
        /// The time between the sidecar's checks of the application. Defaults to 2 s.
        health_interval: Duration = Duration::from_secs(2),
    }
    optional {
        /// The registry. Defaults to the default source.
        registry: Source,
        /// The name that callers use, spelt as it is to be listed.
        [into] name: String,
        /// The instance's id. Defaults to one made of its host, name and port.
        [into] instance_id: String,
        /// The host name that callers dial.
        [into] host: String,
        /// The address that callers dial. Defaults to the one that reaches the registry.
        ip_address: IpAddr,
        /// The port that callers dial, if it is not the one listened on.
        port: u16,
        /// The zone this instance runs in.
        [into] zone: String,
        /// The time between heartbeats. The default varies by registry.
        heartbeat_interval: Duration,
        /// How long the listing outlives the last heartbeat. The default varies by registry.
        lease: Duration,
        /// A URL, or a path on the registered port, that must answer 2xx for the sidecar to list
        /// the application. Unset, the port must accept connections.
        [into] health_url: String,
        /// How long to keep serving after leaving the registry, while callers' caches catch up. The
        /// default varies by registry.
        drain_time: Duration,
    }
}
