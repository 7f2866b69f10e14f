//! DNS: SRV or address records, looked up again as they expire.

mod ports;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::{StreamExt, stream};
use hickory_resolver::config::{NameServerConfig, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::net::{DnsError, NetError};
use hickory_resolver::proto::op::ResponseCode;
use hickory_resolver::proto::rr::rdata::SRV;
use hickory_resolver::proto::rr::{Name, RData, Record, RecordType};
use hickory_resolver::{Resolver, TokioResolver};
use riband_core::settings::{DiscoverySettings, DnsSettings};

use crate::BoxError;
use crate::discovery::entry::{Entry, instance_at};
use crate::discovery::{Discovery, MIN_POLL, SourceSpec, Updates, instances_by_address};

/// Long enough for a name server to reload its zone.
const GRACE: Duration = Duration::from_secs(10);
/// The seconds after which a name without records is looked up again.
const NEGATIVE_TTL: u32 = 5;
/// An SRV weight of zero means "rarely" beside other weights, and "equally" without them.
const LEAST_WEIGHT: f64 = 0.01;
/// The most SRV targets that are looked up together.
const CONCURRENCY: usize = 8;

struct Dns {
    settings: DnsSettings,
    timeout: Duration,
}

/// The look-ups of one name.
struct Lookups {
    resolver: TokioResolver,
    /// The addresses that its SRV targets last had.
    targets: HashMap<Name, Vec<IpAddr>>,
    /// The port that was last reported as a guess.
    reported_guess: Option<u16>,
}

/// What was found, and for how many seconds it holds.
type Found<T> = Result<(Vec<T>, u32), BoxError>;

pub(crate) fn source(settings: &DiscoverySettings) -> SourceSpec {
    let scope =
        format!("{:?} {}", settings.dns.servers, settings.dns.domain.as_deref().unwrap_or(""));
    let backend = Arc::new(Dns { settings: settings.dns.clone(), timeout: settings.read_timeout });
    SourceSpec { label: "dns", grace: GRACE, scope, backend }
}

impl Dns {
    fn resolver(&self) -> Result<TokioResolver, BoxError> {
        let servers = self.settings.servers.iter().map(|address| {
            let mut server = NameServerConfig::udp_and_tcp(address.ip());
            server.connections.iter_mut().for_each(|connection| connection.port = address.port());
            server
        });
        let mut builder = if self.settings.servers.is_empty() {
            Resolver::builder_tokio()?
        } else {
            let config = ResolverConfig::from_name_servers(servers.collect());
            Resolver::builder_with_config(config, TokioRuntimeProvider::default())
        };
        let options = builder.options_mut();
        // riband caches the list itself, and looks it up again when the TTL ends.
        options.cache_size = 0;
        if !self.timeout.is_zero() {
            options.timeout = options.timeout.min(self.timeout / 3);
        }
        Ok(builder.build()?)
    }
}

impl Discovery for Dns {
    /// `name:port` asks for address records. A name alone asks for SRV records first.
    async fn watch(&self, name: &str, updates: &Updates) -> Result<(), BoxError> {
        let (host, port) = match name.rsplit_once(':') {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| "its port is no number")?)),
            None => (name, None),
        };
        let host = Name::from_ascii(host)?;
        let mut lookups = Lookups {
            resolver: self.resolver()?,
            targets: HashMap::default(),
            reported_guess: None,
        };
        loop {
            let (entries, ttl) = lookups.entries(&host, port).await?;
            updates.entries(entries);
            let pause = Duration::from_secs(ttl.into()).min(self.settings.max_refresh);
            tokio::time::sleep(pause.max(self.settings.min_refresh).max(MIN_POLL)).await;
        }
    }
}

impl Lookups {
    async fn entries(&mut self, name: &Name, port: Option<u16>) -> Found<Entry> {
        if port.is_none() {
            let (entries, ttl) = self.services(name).await?;
            if !entries.is_empty() {
                return Ok((entries, ttl));
            }
        }
        let (addresses, ttl) = self.addresses(name).await?;
        let mut host = instance_at(&host_of(name), 1)?;
        host.port = port.unwrap_or(0);
        Ok((instances_by_address(&host, addresses).into_iter().map(Entry::Up).collect(), ttl))
    }

    async fn services(&mut self, name: &Name) -> Found<Entry> {
        let (records, mut ttl, secure) = self.records_for_one_port(name).await?;
        let mut given = HashMap::<Name, Vec<IpAddr>>::default();
        let mut services = Vec::new();
        for Record { name, data, .. } in records {
            match data {
                RData::SRV(service) => services.push(service),
                other => given.entry(name).or_default().extend(other.ip_addr()),
            }
        }
        // Servers rotate their answers, which is no change.
        services.sort_by(|a, b| (&a.target, a.port).cmp(&(&b.target, b.port)));

        let lookups = stream::iter(services).map(|service| async {
            let found = match given.get(&service.target) {
                _ if service.target.is_root() => Ok((Vec::new(), u32::MAX)),
                Some(addresses) if !addresses.is_empty() => Ok((addresses.clone(), u32::MAX)),
                _ => self.addresses(&service.target).await,
            };
            (service, found)
        });
        let resolved: Vec<_> = lookups.buffered(CONCURRENCY).boxed().collect().await;
        let before = std::mem::take(&mut self.targets);
        let mut entries = Vec::new();
        for (service, found) in resolved {
            let last = || before.get(&service.target).map(|last| (last.clone(), NEGATIVE_TTL));
            match found.or_else(|cause| last().ok_or(cause)) {
                Ok((addresses, own_ttl)) => {
                    ttl = ttl.min(own_ttl);
                    entries.extend(entries_of(&service, addresses.clone(), secure));
                    self.targets.insert(service.target, addresses);
                }
                Err(cause) => entries.push(Entry::Malformed(cause.to_string())),
            }
        }
        Ok((entries, ttl))
    }

    /// The SRV records, their TTL, and whether their port is known to speak TLS. Kubernetes answers
    /// for a name without `_port._tcp` with all of a service's ports, of which only one is wanted.
    async fn records_for_one_port(
        &mut self,
        name: &Name,
    ) -> Result<(Vec<Record>, u32, bool), BoxError> {
        let (mut records, ttl) = self.records(name, RecordType::SRV).await?;
        let is_bare = !name.to_ascii().starts_with('_');
        if !is_bare || !ports::may_be_ports_of_one_service(&records) {
            return Ok((records, ttl, false));
        }
        for (port_name, secure) in [("_https", true), ("_http", false)] {
            let named = name.prepend_label("_tcp")?.prepend_label(port_name)?;
            let (records, ttl) = self.records(&named, RecordType::SRV).await?;
            if !records.is_empty() {
                return Ok((records, ttl, secure));
            }
        }
        let guess = ports::keep_likeliest(&mut records);
        if let Some(port) = guess.filter(|_| guess != self.reported_guess) {
            tracing::warn!(
                %name,
                port,
                "guessing among several ports; set source-port, or a source-name of _PORT._tcp.NAME"
            );
        }
        self.reported_guess = guess;
        Ok((records, ttl, guess.is_some_and(|port| ports::TLS.contains(&port))))
    }

    /// IPv4 first. A server that cannot answer for IPv6 does not hide those.
    async fn addresses(&self, name: &Name) -> Found<IpAddr> {
        let (v4, v6) =
            tokio::join!(self.records(name, RecordType::A), self.records(name, RecordType::AAAA));
        let (v4, v4_ttl) = v4?;
        let (v6, v6_ttl) = if v4.is_empty() { v6? } else { v6.unwrap_or_default() };
        let ttl = if v6.is_empty() { v4_ttl } else { v4_ttl.min(v6_ttl) };
        Ok((v4.iter().chain(&v6).filter_map(|record| record.data.ip_addr()).collect(), ttl))
    }

    /// The answers and, for SRV, whatever addresses came with them.
    async fn records(&self, name: &Name, kind: RecordType) -> Found<Record> {
        match self.resolver.lookup(name.clone(), kind).await {
            Ok(lookup) => {
                let extra = lookup.additionals().iter().filter(|_| kind == RecordType::SRV);
                let records: Vec<_> = lookup.answers().iter().chain(extra).cloned().collect();
                let ttl = records.iter().map(|record| record.ttl).min();
                Ok((records, ttl.unwrap_or(NEGATIVE_TTL)))
            }
            Err(NetError::Dns(DnsError::NoRecordsFound(none)))
                if matches!(none.response_code, ResponseCode::NXDomain | ResponseCode::NoError) =>
            {
                Ok((Vec::new(), NEGATIVE_TTL))
            }
            Err(cause) => Err(format!("cannot look up {kind} {name}: {cause}").into()),
        }
    }
}

fn entries_of(service: &SRV, mut addresses: Vec<IpAddr>, secure: bool) -> Vec<Entry> {
    if service.target.is_root() {
        return vec![Entry::Down];
    }
    let mut host = match instance_at(&host_of(&service.target), service.port) {
        Ok(host) if !addresses.is_empty() => host,
        Ok(host) => return vec![Entry::Malformed(format!("{} has no address", host.host))],
        Err(cause) => return vec![Entry::Malformed(cause.to_string())],
    };
    (host.priority, host.secure) = (service.priority, secure);
    addresses.sort_unstable();
    let mut instances = instances_by_address(&host, addresses);
    let share = f64::from(service.weight).max(LEAST_WEIGHT) / instances.len() as f64;
    instances.iter_mut().for_each(|instance| instance.weight = share);
    instances.into_iter().map(Entry::Up).collect()
}

fn host_of(name: &Name) -> String {
    name.to_ascii().trim_end_matches('.').to_owned()
}
