//! The properties that list riband in place of each service's instances, and that take Spring's own
//! retries and per-attempt timeouts out of the way.
//!
//! Where riband has no read timeout for a service, Spring keeps its own timeouts and its retry
//! counts, since only it can then retry a call that hangs. A failure that riband has retried
//! usually reaches Spring as a status, so Spring is only stopped from retrying statuses and writes.

use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;

use riband::ServiceName;
use riband::settings::Source;
use riband_config::{FeignClient, Gateway, relaxed_key};
use serde_json::{Map, Value, json};

use super::application::Application;
use crate::commands::run::ports::Addresses;
use crate::commands::run::services::{Service, Services};

/// A day, in milliseconds. Not every client takes zero for "none".
const NO_TIMEOUT: u64 = 86_400_000;
/// A list of statuses that matches no response. An empty one might count as not set.
const NO_STATUS: &str = "0";
const SIMPLE_DISCOVERY: &str = "spring.cloud.discovery.client.simple";
const HYSTRIX_TIMEOUT: &str = "execution.isolation.thread.timeoutInMilliseconds";

struct Overrides<'a> {
    application: &'a Application,
    feign_clients: Vec<FeignClient>,
    /// Nested under common prefixes, since a variable's size is limited.
    tree: Map<String, Value>,
}

pub(super) fn build(
    application: &Application,
    services: &Services,
    addresses: &Addresses,
) -> Map<String, Value> {
    let feign_clients = application.feign_clients().collect();
    let mut overrides = Overrides { application, feign_clients, tree: Map::new() };
    let mut alike = HashMap::<String, usize>::new();
    for name in addresses.keys() {
        *alike.entry(relaxed_key(name.as_str())).or_default() += 1;
    }
    for (name, addresses) in addresses {
        // Without brackets, Spring would take `order-service` and `order_service` for one key.
        let is_ambiguous = alike[&relaxed_key(name.as_str())] > 1;
        let service = &services[name];
        let spellings = overrides.spellings(name, service);
        for spelling in &spellings {
            if application.may_use_load_balancer() {
                overrides.add_load_balancer(spelling, service, is_ambiguous, addresses);
            }
            if application.may_use_ribbon() {
                overrides.add_ribbon(spelling, service, addresses);
            }
        }
        if service.has_read_timeout {
            overrides.add_feign(name, spellings);
        }
    }
    // With simple discovery first, these lists would come to life for services left to Spring.
    if overrides.tree.contains_key(&format!("{SIMPLE_DISCOVERY}.order")) {
        for name in application.unused_lists.0.iter().filter(|it| !addresses.contains_key(*it)) {
            let key = map_key(name.as_str());
            overrides.insert(&format!("{SIMPLE_DISCOVERY}.instances"), key, json!([]));
        }
    }
    overrides.tree
}

impl Overrides<'_> {
    /// Spring matches names exactly, except that Eureka ignores case and shows names in capitals.
    fn spellings(&self, name: &ServiceName, service: &Service) -> BTreeSet<String> {
        let mut spellings = service.spellings.clone();
        spellings.insert(name.to_string());
        let in_classes = self.feign_clients.iter().map(|client| &client.service);
        spellings.extend(in_classes.filter(|it| it.eq_ignore_ascii_case(name.as_str())).cloned());
        if service.source == Some(Source::Eureka) {
            // The discovery locator makes a route of every spelling. A new path to a service could
            // get round the gateway's access rules.
            let locator = |key| self.application.gateway_locator(key).map(str::to_lowercase);
            let lowers_case = locator("lower-case-service-id").as_deref() == Some("true");
            if locator("enabled").is_some() && !lowers_case {
                spellings.clear();
            }
            spellings.insert(name.as_str().to_ascii_uppercase());
        }
        spellings
    }

    fn add_load_balancer(
        &mut self,
        name: &str,
        service: &Service,
        is_ambiguous: bool,
        addresses: &[SocketAddr],
    ) {
        let application = self.application;
        let is_set = |key: &str| {
            let own = format!("spring.cloud.loadbalancer.clients.{name}.{key}");
            let keys = [own, format!("spring.cloud.loadbalancer.{key}")];
            keys.iter().any(|key| application.properties.get(key).is_some())
        };
        let mut instance = json!({});
        if is_set("nacos.enabled") {
            // Nacos's balancer fails on an instance without these.
            instance["metadata"] = json!({ "nacos.weight": "1", "nacos.healthy": "true" });
        }
        let instances = addresses.iter().map(|address| {
            instance["uri"] = format!("http://{address}").into();
            instance.clone()
        });
        let listed_as = if is_ambiguous { format!("[{name}]") } else { map_key(name) };
        self.insert(&format!("{SIMPLE_DISCOVERY}.instances"), listed_as, instances.collect());
        self.tree.insert(format!("{SIMPLE_DISCOVERY}.order"), json!(-1));

        let mut client = json!({});
        if service.has_read_timeout {
            // `retry.enabled=false` for one client would make Feign throw a NullPointerException.
            client["retry"] = json!({
                "max-retries-on-same-service-instance": 0,
                "max-retries-on-next-service-instance": 0,
            });
        } else {
            if service.has_retry_statuses {
                client["retry"]["retryable-status-codes"] = NO_STATUS.into();
            }
            if service.retries_all_methods {
                client["retry"]["retry-on-all-operations"] = false.into();
            }
        }
        if is_set("configurations") {
            // Health checks, zones, subsets and sticky sessions are riband's work now.
            client["configurations"] = "default".into();
        }
        if is_set("sticky-session.add-service-instance-cookie") {
            client["sticky-session.add-service-instance-cookie"] = false.into();
        }
        if client != json!({}) {
            self.insert("spring.cloud.loadbalancer.clients", map_key(name), client);
        }
    }

    fn add_ribbon(&mut self, name: &str, service: &Service, addresses: &[SocketAddr]) {
        let servers: Vec<_> = addresses.iter().map(ToString::to_string).collect();
        let mut client = json!({
            "NIWSServerListClassName": "com.netflix.loadbalancer.ConfigurationBasedServerList",
            "listOfServers": servers.join(","),
        });
        if service.has_read_timeout {
            client["MaxAutoRetries"] = 0.into();
            client["MaxAutoRetriesNextServer"] = 0.into();
            client["ReadTimeout"] = self.ribbon_read_timeout(name).into();
        } else {
            if service.has_retry_statuses {
                client["retryableStatusCodes"] = NO_STATUS.into();
            }
            if service.retries_all_methods {
                client["OkToRetryOnAllOperations"] = "false".into();
            }
        }
        for (key, neutral) in [
            ("IsSecure", "false"),
            ("EnableZoneExclusivity", "false"),
            ("NFLoadBalancerPingClassName", "com.netflix.loadbalancer.DummyPing"),
            ("NFLoadBalancerRuleClassName", "com.netflix.loadbalancer.RoundRobinRule"),
        ] {
            if self.ribbon_value(name, key).is_some() {
                client[key] = neutral.into();
            }
        }
        self.tree.insert(format!("{name}.ribbon"), client);
    }

    /// Zuul's limit for a whole call is Hystrix's timeout or else the sum of Ribbon's attempts, and
    /// it logs a warning for every request if that sum is the larger. So there the one attempt that
    /// is left gets just the time that the whole call had.
    fn ribbon_read_timeout(&self, name: &str) -> u64 {
        let hystrix = |key: &str| {
            let get = |it| self.application.properties.get(&format!("hystrix.command.{it}.{key}"));
            get(name).or_else(|| get("default"))
        };
        let is_zuul = self.application.gateway() == Some(Gateway::Zuul);
        if !is_zuul || hystrix("execution.timeout.enabled") == Some("false") {
            return NO_TIMEOUT;
        }
        let number = |text: Option<&str>| text?.parse::<u32>().ok().map(u64::from);
        let ribbon = |key, default| number(self.ribbon_value(name, key)).unwrap_or(default);
        let (connect, read) = (ribbon("ConnectTimeout", 1000), ribbon("ReadTimeout", 1000));
        let sum = (connect + read)
            .saturating_mul(ribbon("MaxAutoRetries", 0) + 1)
            .saturating_mul(ribbon("MaxAutoRetriesNextServer", 1) + 1);
        let total = number(hystrix(HYSTRIX_TIMEOUT)).filter(|&it| it > 0).unwrap_or(sum);
        total.saturating_sub(connect).max(read).min(NO_TIMEOUT)
    }

    fn ribbon_value(&self, name: &str, key: &str) -> Option<&str> {
        let get = |key: String| self.application.properties.get(&key);
        get(format!("{name}.ribbon.{key}")).or_else(|| get(format!("ribbon.{key}")))
    }

    /// `ids` are the names that Feign's properties for the service may be under.
    fn add_feign(&mut self, name: &ServiceName, mut ids: BTreeSet<String>) {
        let application = self.application;
        for client in &self.feign_clients {
            if client.url.is_some() {
                ids.remove(&client.id);
            } else if client.service.eq_ignore_ascii_case(name.as_str()) {
                ids.insert(client.id.clone());
            }
        }
        for prefix in application.libraries().feign_prefixes() {
            // A client with a URL does not pass riband, and keeps its timeouts.
            let has_url = |id| application.properties.get(&format!("{prefix}.{id}.url")).is_some();
            for id in ids.iter().filter(|id| !has_url(*id)) {
                let mut client = json!({ "read-timeout": NO_TIMEOUT });
                if prefix.starts_with("feign") {
                    // Old versions apply neither timeout unless both are set.
                    client["connect-timeout"] = 10_000.into();
                }
                self.insert(prefix, map_key(id), client);
            }
        }
    }

    fn insert(&mut self, prefix: &str, key: String, value: Value) {
        self.tree.entry(prefix).or_insert_with(|| json!({}))[key] = value;
    }
}

/// Without brackets, Spring would split a name at its dots.
fn map_key(name: &str) -> String {
    if name.contains('.') { format!("[{name}]") } else { name.to_owned() }
}
