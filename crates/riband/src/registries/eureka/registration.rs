//! Listings in Eureka.

use std::time::{Duration, SystemTime};

use http::{Method, StatusCode};
use parking_lot::Mutex;
use riband_core::settings::DiscoverySettings;
use serde_json::{Value, json};

use super::servers;
use crate::discovery::http_client::{RegistryRequest, RegistryResponse, Servers, escape};
use crate::registration::{Listing, Registrar, RegistrarSpec, RegistryFuture};
use crate::{BoxError, Error, Instance};

/// The server's response cache, a caller's fetch interval and its LoadBalancer cache.
const DRAIN_TIME: Duration = Duration::from_secs(30 + 30 + 35);
const UP: &str = "UP";
const DOWN: &str = "DOWN";

struct Eureka {
    servers: Servers,
    sent: Mutex<LastRegistration>,
}

/// The last registration.
#[derive(Clone, Copy, Default)]
struct LastRegistration {
    /// In milliseconds. Eureka ignores a registration that is older than the one it holds.
    stamp: u64,
    /// `None` unless the server confirmed it.
    status: Option<&'static str>,
}

pub(crate) fn registrar(settings: &DiscoverySettings) -> Result<RegistrarSpec, Error> {
    let servers = servers(settings)?;
    Ok(RegistrarSpec {
        label: "eureka",
        server: servers.first().clone(),
        registrar: Box::new(Eureka { servers, sent: Mutex::default() }),
        heartbeat: Duration::from_secs(30),
        drain_time: DRAIN_TIME,
    })
}

impl Eureka {
    async fn register_as(&self, status: &'static str, listing: &Listing) -> Result<(), BoxError> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let stamp = now.max(self.sent.lock().stamp + 1);
        *self.sent.lock() = LastRegistration { stamp, status: None };
        let request = RegistryRequest::new(Method::POST, application_path(listing))
            .json(&document(listing, status, stamp));
        // Only 204 counts, since a proxy's login page would answer 200.
        let read = |response: RegistryResponse| match response.status {
            StatusCode::NO_CONTENT => Ok(()),
            other => response.success().and(Err(format!("it answered {other}, not 204").into())),
        };
        self.servers.send(&request, read).await?;
        self.sent.lock().status = Some(status);
        Ok(())
    }

    /// Returns whether the server has the instance with this status, which a heartbeat cannot change.
    async fn renew_as(&self, status: &'static str, listing: &Listing) -> Result<bool, BoxError> {
        let sent = *self.sent.lock();
        let request = RegistryRequest::new(Method::PUT, instance_path(listing))
            .query("status", status)
            .query("lastDirtyTimestamp", &sent.stamp.to_string());
        Ok(sent.status == Some(status) && self.send(request).await?)
    }

    /// Returns whether the server knows the instance.
    async fn send(&self, request: RegistryRequest) -> Result<bool, BoxError> {
        let read = |response: RegistryResponse| match response.status {
            StatusCode::NOT_FOUND => Ok(false),
            _ => response.success().map(|()| true),
        };
        self.servers.send(&request, read).await
    }
}

impl Registrar for Eureka {
    fn register<'a>(&'a self, listing: &'a Listing) -> RegistryFuture<'a, ()> {
        Box::pin(self.register_as(UP, listing))
    }

    fn renew<'a>(&'a self, listing: &'a Listing) -> RegistryFuture<'a, bool> {
        Box::pin(self.renew_as(UP, listing))
    }

    /// Leaving would delete an operator's override along with the lease.
    fn report_down<'a>(&'a self, listing: &'a Listing) -> RegistryFuture<'a, ()> {
        Box::pin(async {
            if !self.renew_as(DOWN, listing).await? {
                self.register_as(DOWN, listing).await?;
            }
            Ok(())
        })
    }

    fn deregister<'a>(&'a self, listing: &'a Listing) -> RegistryFuture<'a, ()> {
        let request = RegistryRequest::new(Method::DELETE, instance_path(listing));
        Box::pin(async { self.send(request).await.map(drop) })
    }
}

fn application_path(listing: &Listing) -> String {
    format!("/apps/{}", escape(&listing.name.to_ascii_uppercase()))
}

fn instance_path(listing: &Listing) -> String {
    format!("{}/{}", application_path(listing), escape(&listing.id()))
}

fn document(listing: &Listing, status: &str, stamp: u64) -> Value {
    let secure = listing.settings.secure;
    let port = |enabled: bool| json!({ "$": listing.port, "@enabled": enabled.to_string() });
    let seconds = |time: Duration| time.as_secs_f64().ceil() as i32;
    let mut home = Instance::new(&listing.host, listing.port);
    home.secure = secure;
    json!({ "instance": {
        "instanceId": listing.id(),
        "app": listing.name.to_ascii_uppercase(),
        "vipAddress": listing.name,
        "secureVipAddress": listing.name,
        "hostName": listing.host,
        "ipAddr": listing.ip,
        "port": port(!secure),
        "securePort": port(secure),
        "status": status,
        "homePageUrl": format!("{home}/"),
        "metadata": listing.metadata("zone"),
        "dataCenterInfo": {
            "@class": "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo",
            "name": "MyOwn",
        },
        "leaseInfo": {
            "renewalIntervalInSecs": seconds(listing.heartbeat),
            "durationInSecs": seconds(listing.lease),
        },
        "lastDirtyTimestamp": stamp.to_string(),
    }})
}
