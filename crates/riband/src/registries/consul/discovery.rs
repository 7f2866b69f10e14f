//! Follows each service with a blocking query or, past `max_watches` services, by polling.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use riband_core::Instance;
use riband_core::settings::{ConsulSettings, DiscoverySettings};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

use super::agent::Agent;
use crate::discovery::entry::{Entry, instance_at, is_true, weight_label};
use crate::discovery::http_client::{RegistryRequest, RegistryResponse, escape};
use crate::discovery::{Discovery, MIN_POLL, RateLimiter, SourceSpec, Updates};
use crate::{BoxError, Error};

/// Long enough for heartbeats to bring instances back to an agent that has lost them.
const GRACE: Duration = Duration::from_secs(30);
/// The most queries under way that do not block, such as each service's first.
const MAX_SHORT_QUERIES: usize = 8;
/// Consul's own cap.
const MAX_WAIT: Duration = Duration::from_secs(600);

struct Consul {
    agent: Agent,
    settings: ConsulSettings,
    /// An agent allows 200 connections from one address, and each blocking query holds one.
    watches: Semaphore,
    short_queries: Semaphore,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Health {
    node: Node,
    service: Service,
    checks: Option<Vec<Check>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Node {
    address: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Service {
    #[serde(rename = "ID")]
    id: Option<String>,
    address: Option<String>,
    port: u16,
    tags: Option<Vec<String>>,
    meta: Option<BTreeMap<String, String>>,
    weights: Option<Weights>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Weights {
    passing: f64,
    warning: f64,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Check {
    #[serde(rename = "CheckID", default)]
    id: String,
    status: String,
}

pub(crate) fn source(settings: &DiscoverySettings) -> Result<SourceSpec, Error> {
    let consul = Consul {
        agent: Agent::new(settings)?,
        settings: settings.consul.clone(),
        watches: Semaphore::new(settings.consul.max_watches as usize),
        short_queries: Semaphore::new(MAX_SHORT_QUERIES),
    };
    let ConsulSettings { datacenter, tags, .. } = &settings.consul;
    let datacenter = datacenter.as_deref().unwrap_or_default();
    let scope = format!("{} {datacenter} {}", consul.agent.servers.scope(), tags.join(","));
    Ok(SourceSpec { label: "consul", grace: GRACE, scope, backend: Arc::new(consul) })
}

impl Consul {
    fn query(
        &self,
        path: String,
        datacenter: Option<&String>,
    ) -> Result<RegistryRequest, BoxError> {
        let mut request = RegistryRequest::get(path);
        if let Some(datacenter) = datacenter.or(self.settings.datacenter.as_ref()) {
            request = request.query("dc", datacenter);
        }
        if self.settings.allow_stale {
            request = request.query("stale", "");
        }
        self.agent.with_token(request)
    }

    /// It leaves out `passing`, which would make a service that is all down look like a lost one.
    fn health_query(&self, name: &str) -> Result<RegistryRequest, BoxError> {
        let key = name.to_ascii_lowercase();
        let path = format!("/v1/health/service/{}", escape(name));
        let request = self.query(path, self.settings.service_datacenters.get(&key))?;
        let tags: Vec<_> = match self.settings.service_tags.get(&key) {
            Some(own) => own.split(',').map(str::trim).filter(|tag| !tag.is_empty()).collect(),
            None => self.settings.tags.iter().map(String::as_str).collect(),
        };
        Ok(tags.into_iter().fold(request, |request, tag| request.query("tag", tag)))
    }

    /// The entries, and the index to block on next.
    fn read(&self, response: &RegistryResponse) -> Result<(Vec<Entry>, u64), BoxError> {
        let listed: Vec<&RawValue> = response.json()?;
        if listed.is_empty() && response.headers.contains_key("x-consul-results-filtered-by-acls") {
            return Err("the token may not read this service or its nodes".into());
        }
        let index = response.headers.get("x-consul-index");
        let index = index.and_then(|index| index.to_str().ok()?.parse().ok());
        let entry =
            |raw: &RawValue| Entry::read(|| self.instance(serde_json::from_str(raw.get())?));
        Ok((listed.into_iter().map(entry).collect(), index.ok_or("it sent no X-Consul-Index")?))
    }

    fn instance(&self, health: Health) -> Result<Option<Instance>, BoxError> {
        let Health { node, service, checks } = health;
        let host = service.address.filter(|address| !address.is_empty()).unwrap_or(node.address);
        let mut instance = instance_at(&host, service.port)?;

        let checks = checks.unwrap_or_default();
        let passes = checks.iter().all(|check| check.status == "passing");
        let in_maintenance = checks.iter().any(|check| {
            check.id == "_node_maintenance" || check.id.starts_with("_service_maintenance")
        });
        if let Some(weights) = service.weights.filter(|weights| weights.passing > 0.0) {
            instance.weight = if passes { weights.passing } else { weights.warning };
        }
        // Before Spring Cloud 2020, metadata was registered as `key=value` tags.
        let tags = service.tags.iter().flatten().filter_map(|tag| tag.split_once('='));
        instance.metadata = tags.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        instance.metadata.extend(service.meta.unwrap_or_default());
        instance.secure = is_true(instance.metadata.get("secure"));
        instance.zone = instance.metadata.get(&self.settings.zone_key).cloned();
        instance.id = service.id;
        // Spring registers no weight of Consul's own, which then defaults to 1.
        if passes && instance.weight == 1.0 {
            instance.weight = weight_label(&instance).unwrap_or(1.0);
        }
        let is_called = (passes || !self.settings.only_passing) && !in_maintenance;
        Ok((is_called && instance.weight > 0.0).then_some(instance))
    }
}

impl Discovery for Consul {
    async fn watch(&self, name: &str, updates: &Updates) -> Result<(), BoxError> {
        let query = self.health_query(name)?;
        let wait = self.settings.wait.clamp(Duration::from_secs(1), MAX_WAIT);
        let (mut index, mut rate_limit, mut slot) = (0, RateLimiter::new(), None);
        let mut had_entries = false;
        loop {
            slot = slot.or_else(|| self.watches.try_acquire().ok());
            let (blocking_index, timeout, permit) = match slot {
                // The server adds up to a sixteenth to the wait.
                Some(_) if index > 0 => (index, wait + wait / 16, None),
                _ => (0, Duration::ZERO, Some(self.short_queries.acquire().await?)),
            };
            let request = (query.clone().waiting(timeout))
                .query("index", &blocking_index.to_string())
                .query("wait", &format!("{}ms", wait.as_millis()));
            let (entries, next) = self.agent.servers.send(&request, |it| self.read(&it)).await?;
            drop(permit);
            // A higher index is a change that the catalog has recorded, such as a deregistration. A
            // lower one belongs to a server that has started afresh.
            let is_recorded_change = had_entries && index > 0 && next > index;
            had_entries = !entries.is_empty();
            updates.entries_with(entries, Duration::ZERO, &|_| is_recorded_change);
            index = if next < index { 0 } else { next.max(1) };
            match slot {
                Some(_) => rate_limit.next().await,
                None => tokio::time::sleep(self.settings.poll_interval.max(MIN_POLL)).await,
            }
        }
    }

    async fn names(&self) -> Result<Option<Vec<String>>, BoxError> {
        let request = self.query("/v1/catalog/services".to_owned(), None)?;
        let listed: BTreeMap<String, IgnoredAny> =
            self.agent.servers.send(&request, |it| it.json()).await?;
        let elsewhere = self.settings.service_datacenters.keys().cloned();
        Ok(Some(listed.into_keys().chain(elsewhere).collect()))
    }
}
