//! Listings in Consul, kept alive by a TTL check.

use std::time::Duration;

use http::{Method, StatusCode};
use riband_core::settings::DiscoverySettings;
use serde_json::{Value, json};

use super::agent::Agent;
use crate::discovery::http_client::{RegistryRequest, RegistryResponse, escape};
use crate::registration::{Listing, Registrar, RegistrarSpec, RegistryFuture};
use crate::{BoxError, Error};

/// A Spring caller's LoadBalancer cache.
const DRAIN_TIME: Duration = Duration::from_secs(35);

struct Consul {
    agent: Agent,
    zone_key: String,
}

pub(crate) fn registrar(settings: &DiscoverySettings) -> Result<RegistrarSpec, Error> {
    let agent = Agent::new(settings)?;
    Ok(RegistrarSpec {
        label: "consul",
        server: agent.servers.first().clone(),
        registrar: Box::new(Consul { agent, zone_key: settings.consul.zone_key.clone() }),
        heartbeat: Duration::from_secs(10),
        drain_time: DRAIN_TIME,
    })
}

impl Consul {
    /// Returns whether the agent knows what `path` names. Old agents say "unknown" with a 500.
    async fn put(&self, path: String) -> Result<bool, BoxError> {
        let read = |response: RegistryResponse| {
            let text = String::from_utf8_lossy(&response.body);
            match response.status {
                StatusCode::NOT_FOUND => Ok(false),
                StatusCode::INTERNAL_SERVER_ERROR
                    if text.contains("TTL") || text.contains("Unknown") =>
                {
                    Ok(false)
                }
                _ => response.success().map(|()| true),
            }
        };
        self.agent
            .servers
            .send(&self.agent.with_token(RegistryRequest::new(Method::PUT, path))?, read)
            .await
    }

    fn document(&self, listing: &Listing) -> Value {
        let settings = &listing.settings;
        let mut metadata = listing.metadata(&self.zone_key);
        metadata.insert("secure".to_owned(), settings.secure.to_string());
        // The route to a local agent gives a loopback address, but the agent knows the node's own.
        let is_guess = settings.ip_address.is_none() && listing.is_on_every_address;
        let leave_to_agent = settings.prefer_ip_address && is_guess && listing.ip.is_loopback();
        json!({
            "ID": id(listing),
            "Name": listing.name,
            "Address": if leave_to_agent { "" } else { &listing.host },
            "Port": listing.port,
            "Tags": settings.tags,
            "Meta": metadata,
            "Weights": { "Passing": settings.weight.round().max(1.0) as u16, "Warning": 1 },
            "Check": {
                "TTL": format!("{}ms", listing.lease.as_millis()),
                "Status": "passing",
                "DeregisterCriticalServiceAfter": "5m",
            },
        })
    }
}

impl Registrar for Consul {
    fn register<'a>(&'a self, listing: &'a Listing) -> RegistryFuture<'a, ()> {
        let request = RegistryRequest::new(Method::PUT, "/v1/agent/service/register")
            .json(&self.document(listing));
        Box::pin(async {
            self.agent
                .servers
                .send(&self.agent.with_token(request)?, |response| response.success())
                .await
        })
    }

    fn renew<'a>(&'a self, listing: &'a Listing) -> RegistryFuture<'a, bool> {
        Box::pin(self.put(format!("/v1/agent/check/pass/service:{}", escape(&id(listing)))))
    }

    /// Leaving would end a maintenance that an operator has begun. An agent that has forgotten the
    /// instance need not be told.
    fn report_down<'a>(&'a self, listing: &'a Listing) -> RegistryFuture<'a, ()> {
        let path = format!("/v1/agent/check/fail/service:{}", escape(&id(listing)));
        Box::pin(async { self.put(path).await.map(drop) })
    }

    fn deregister<'a>(&'a self, listing: &'a Listing) -> RegistryFuture<'a, ()> {
        let path = format!("/v1/agent/service/deregister/{}", escape(&id(listing)));
        Box::pin(async { self.put(path).await.map(drop) })
    }
}

/// Hyphens for the usual colons, as Spring writes it.
fn id(listing: &Listing) -> String {
    listing.id().replace(':', "-")
}
