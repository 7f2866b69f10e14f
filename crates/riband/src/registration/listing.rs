//! What is listed: a name, and where callers find it.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use riband_core::settings::RegistrationSettings;
use riband_core::{Instance, ServiceName};

use crate::discovery::MIN_POLL;
use crate::{BoxError, Error};

/// A lease outlives two lost heartbeats.
const BEATS_IN_A_LEASE: u32 = 3;
const MAX_HEARTBEAT: Duration = Duration::from_secs(86_400);

/// This application's entry in a registry. It is a draft until its address is known.
#[derive(Clone)]
pub(crate) struct Listing {
    pub(crate) name: String,
    pub(crate) port: u16,
    pub(crate) heartbeat: Duration,
    pub(crate) lease: Duration,
    /// Unspecified in a draft, unless the settings or the listener give it.
    pub(crate) ip: IpAddr,
    pub(crate) is_on_every_address: bool,
    /// What callers dial, where a registry takes a name. Empty in a draft.
    pub(crate) host: String,
    pub(crate) settings: RegistrationSettings,
}

impl Listing {
    /// All that can be settled without the network.
    pub(crate) fn draft(
        settings: &RegistrationSettings,
        bound: SocketAddr,
        usual_heartbeat: Duration,
    ) -> Result<Self, Error> {
        let name = settings.name.clone().ok_or_else(|| {
            Error::config("there is no name to register").with_hint("set `spring.application.name`")
        })?;
        name.parse::<ServiceName>().map_err(|invalid| Error::config(invalid.to_string()))?;
        let port = Some(settings.port.unwrap_or(bound.port())).filter(|&port| port != 0);
        let within_lease = settings.lease.map_or(Duration::MAX, |lease| lease / BEATS_IN_A_LEASE);
        let heartbeat = settings.heartbeat_interval.unwrap_or(usual_heartbeat.min(within_lease));
        let heartbeat = heartbeat.clamp(MIN_POLL, MAX_HEARTBEAT);
        Ok(Self {
            name,
            port: port.ok_or_else(|| Error::config("port 0 cannot be registered"))?,
            heartbeat,
            lease: settings.lease.unwrap_or(heartbeat * BEATS_IN_A_LEASE),
            ip: settings.ip_address.unwrap_or(bound.ip()),
            is_on_every_address: bound.ip().is_unspecified(),
            host: String::new(),
            settings: settings.clone(),
        })
    }

    /// Fills in the address and the host.
    pub(crate) async fn complete(&self, registry: &Instance) -> Result<Self, BoxError> {
        let mut listing = self.clone();
        if self.ip.is_unspecified() {
            let unroutable = |cause| format!("cannot find the address that reaches it: {cause}");
            listing.ip = address_towards(registry, self.ip).await.map_err(unroutable)?;
        }
        // The machine's name may not lead to a listener that is bound to one address.
        let is_bound_to_one = !self.is_on_every_address && self.settings.ip_address.is_none();
        let machine = || gethostname::gethostname().into_string().ok().filter(|_| !is_bound_to_one);
        let name = self.settings.host.clone().or_else(machine);
        let name = name.filter(|_| !self.settings.prefer_ip_address);
        listing.host = name.unwrap_or_else(|| listing.ip.to_string());
        Ok(listing)
    }

    pub(crate) fn id(&self) -> String {
        let Self { host, name, port, .. } = self;
        self.settings.instance_id.clone().unwrap_or_else(|| format!("{host}:{name}:{port}"))
    }

    /// The metadata, with the zone under `zone_key`.
    pub(crate) fn metadata(&self, zone_key: &str) -> BTreeMap<String, String> {
        let mut metadata = self.settings.metadata.clone();
        metadata.extend(self.settings.zone.clone().map(|zone| (zone_key.to_owned(), zone)));
        metadata
    }
}

/// This host's address on the route to `server`, in the family of `like` if it can. Connecting a
/// UDP socket sends nothing.
async fn address_towards(server: &Instance, like: IpAddr) -> io::Result<IpAddr> {
    let found = tokio::net::lookup_host((server.host.as_str(), server.port)).await?;
    let target = found.min_by_key(|address| address.is_ipv4() != like.is_ipv4());
    let target = target.ok_or_else(|| io::Error::other("the name has no address"))?;
    let any: IpAddr =
        if target.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect(target)?;
    Ok(socket.local_addr()?.ip())
}
