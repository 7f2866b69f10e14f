//! Listings in Nacos.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::Method;
use riband_core::settings::DiscoverySettings;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::session::{Api, Envelope, Session};
use crate::discovery::entry::Entry;
use crate::discovery::http_client::{RegistryRequest, RegistryResponse};
use crate::registration::{Listing, Registrar, RegistrarSpec, RegistryFuture};
use crate::{BoxError, Error};

/// A caller's poll and its LoadBalancer cache.
const DRAIN_TIME: Duration = Duration::from_secs(10 + 35);
const V1_FORGOTTEN: i64 = 20404;
const V3_FORGOTTEN: i64 = 21003;

struct Nacos {
    session: Session,
    /// Whether it has left, or tried to, since it last registered.
    has_left: AtomicBool,
}

#[derive(Deserialize)]
struct V1Beat {
    code: Option<i64>,
}

pub(crate) fn registrar(settings: &DiscoverySettings) -> Result<RegistrarSpec, Error> {
    let session = Session::new(settings)?;
    Ok(RegistrarSpec {
        label: "nacos",
        server: session.servers.first().clone(),
        registrar: Box::new(Nacos { session, has_left: AtomicBool::new(false) }),
        heartbeat: Duration::from_secs(5),
        drain_time: DRAIN_TIME,
    })
}

impl Nacos {
    /// A request that names the instance.
    fn instance_request(&self, listing: &Listing, method: Method, path: &str) -> RegistryRequest {
        (self.session.request(method, path).query("serviceName", &listing.name))
            .query("clusterName", self.session.cluster())
            .query("ip", &address(listing))
            .query("port", &listing.port.to_string())
            .query("ephemeral", &listing.settings.ephemeral.to_string())
    }

    fn v1_beat(&self, listing: &Listing) -> RegistryRequest {
        // With the whole instance in it, a beat restores what a server has forgotten.
        let beat = json!({
            "serviceName": format!("{}@@{}", self.session.settings.group, listing.name),
            "cluster": self.session.cluster(),
            "ip": address(listing),
            "port": listing.port,
            "weight": listing.settings.weight,
            "metadata": metadata(listing),
        });
        self.instance_request(listing, Method::PUT, "/v1/ns/instance/beat")
            .form(&[("beat", &beat.to_string())])
    }
}

impl Registrar for Nacos {
    fn register<'a>(&'a self, listing: &'a Listing) -> RegistryFuture<'a, ()> {
        self.has_left.store(false, Ordering::Relaxed);
        let (weight, metadata) =
            (listing.settings.weight.to_string(), metadata(listing).to_string());
        let request = move |api| {
            let fields = [("weight", weight.as_str()), ("metadata", metadata.as_str())];
            self.instance_request(listing, Method::POST, path(api)).form(&fields)
        };
        Box::pin(self.session.call(request, expect_success))
    }

    fn renew<'a>(&'a self, listing: &'a Listing) -> RegistryFuture<'a, bool> {
        let has_left = self.has_left.load(Ordering::Relaxed);
        // The server itself probes a persistent instance, and never forgets it.
        if has_left || !listing.settings.ephemeral {
            return Box::pin(async move { Ok(!has_left) });
        }
        let request = |api| match api {
            Api::V1 => self.v1_beat(listing),
            Api::V3 => {
                self.instance_request(listing, Method::POST, path(api)).query("heartBeat", "true")
            }
        };
        Box::pin(self.session.call(request, knows_instance))
    }

    /// Nacos has no status that an instance can report, so one that gets calls leaves. One that an
    /// operator has taken offline stays, since registering again would put it back online.
    fn report_down<'a>(&'a self, listing: &'a Listing) -> RegistryFuture<'a, ()> {
        Box::pin(async {
            let host = address(listing);
            let is_own = |entry: &Entry| matches!(entry, Entry::Up(it) if it.port == listing.port && it.host.eq_ignore_ascii_case(&host));
            // Without the right to read the list, it must assume that it gets calls.
            match self.session.list(&listing.name).await {
                Ok((entries, _)) if !entries.iter().any(is_own) => {
                    self.renew(listing).await.map(drop)
                }
                _ => self.deregister(listing).await,
            }
        })
    }

    fn deregister<'a>(&'a self, listing: &'a Listing) -> RegistryFuture<'a, ()> {
        self.has_left.store(true, Ordering::Relaxed);
        Box::pin(
            self.session.call(
                |api| self.instance_request(listing, Method::DELETE, path(api)),
                expect_success,
            ),
        )
    }
}

fn path(api: Api) -> &'static str {
    match api {
        Api::V1 => "/v1/ns/instance",
        Api::V3 => "/v3/client/ns/instance",
    }
}

/// Nacos lists addresses, unless a host is set.
fn address(listing: &Listing) -> String {
    if listing.settings.host.is_some() { listing.host.clone() } else { listing.ip.to_string() }
}

fn metadata(listing: &Listing) -> Value {
    let mut metadata = json!(listing.metadata("zone"));
    let millis = |time: Duration| time.as_millis().to_string().into();
    metadata["preserved.heart.beat.interval"] = millis(listing.heartbeat);
    metadata["preserved.heart.beat.timeout"] = millis(listing.lease);
    metadata["preserved.ip.delete.timeout"] = millis(listing.lease.saturating_mul(2));
    if listing.settings.secure {
        metadata["secure"] = "true".into();
    }
    metadata
}

fn expect_success(api: Api, response: &RegistryResponse) -> Result<(), BoxError> {
    match api {
        Api::V1 if response.body.trim_ascii() == b"ok" => response.success(),
        Api::V1 => response.success().and(Err("its reply is not `ok`".into())),
        Api::V3 => response.json::<Envelope<IgnoredAny>>()?.into_data().map(drop),
    }
}

fn knows_instance(api: Api, response: &RegistryResponse) -> Result<bool, BoxError> {
    match api {
        Api::V1 => Ok(response.json::<V1Beat>()?.code != Some(V1_FORGOTTEN)),
        Api::V3 => match response.json::<Envelope<IgnoredAny>>()? {
            envelope if envelope.code == V3_FORGOTTEN => Ok(false),
            envelope => envelope.into_data().map(|_| true),
        },
    }
}
