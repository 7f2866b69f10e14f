//! Turns a service's EndpointSlices into instances.

use std::collections::BTreeMap;

use foldhash::HashSet;
use riband_core::Instance;
use riband_core::settings::KubernetesSettings;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::ports::{self, Port};
use crate::BoxError;
use crate::discovery::entry::{Entry, instance_at, is_true};

pub(super) const SERVICE_LABEL: &str = "kubernetes.io/service-name";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub(super) name: String,
    pub(super) resource_version: String,
    pub(super) labels: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Slice<'a> {
    pub(super) metadata: Metadata,
    address_type: Option<String>,
    #[serde(borrow)]
    endpoints: Option<Vec<&'a RawValue>>,
    ports: Option<Vec<Port>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Endpoint {
    addresses: Vec<String>,
    conditions: Option<Conditions>,
    zone: Option<String>,
    target_ref: Option<Metadata>,
}

#[derive(Default, Deserialize)]
struct Conditions {
    ready: Option<bool>,
    serving: Option<bool>,
    terminating: Option<bool>,
}

/// The slices of one service, by name.
#[derive(Default)]
pub(super) struct Slices {
    by_name: BTreeMap<String, Endpoints>,
    /// The name of the port that was last reported as a guess.
    reported_guess: Option<String>,
}

/// Where a slice's endpoints are called.
#[derive(Default)]
struct Target {
    /// Zero if the slice gives none.
    port: u16,
    secure: bool,
    grpc_port: Option<u16>,
    /// The port's name, if another might have been meant.
    guess: Option<String>,
}

struct Endpoints {
    is_ipv6: bool,
    ready: Vec<Entry>,
    /// Those that are terminating but still serve.
    leaving: Vec<Entry>,
}

impl Slices {
    pub(super) fn insert(&mut self, slice: Slice<'_>, settings: &KubernetesSettings) {
        let is_ipv6 = slice.address_type.as_deref() == Some("IPv6");
        let mut endpoints = Endpoints { is_ipv6, ready: Vec::new(), leaving: Vec::new() };
        let target = slice.target(settings);
        if let Ok(Target { guess: guess @ Some(port), .. }) = &target
            && *guess != self.reported_guess
        {
            let service = slice.metadata.labels.get(SERVICE_LABEL);
            tracing::warn!(
                service,
                port,
                "guessing among several ports; name one `http`, give it an appProtocol, or set \
                 riband.discovery.kubernetes.port-name"
            );
            self.reported_guess.clone_from(guess);
        }
        for raw in slice.endpoints.iter().flatten() {
            let mut is_leaving = false;
            let entry = Entry::read(|| {
                let mut endpoint: Endpoint = serde_json::from_str(raw.get())?;
                let Conditions { ready, serving, terminating } =
                    endpoint.conditions.take().unwrap_or_default();
                let is_ready = ready != Some(false) || settings.include_not_ready;
                is_leaving = !is_ready && serving != Some(false) && terminating == Some(true);
                let instance = endpoint.instance(target.as_ref().map_err(String::as_str)?)?;
                Ok((is_ready || is_leaving).then_some(instance))
            });
            if is_leaving { &mut endpoints.leaving } else { &mut endpoints.ready }.push(entry);
        }
        self.by_name.insert(slice.metadata.name, endpoints);
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.by_name.remove(name);
    }

    /// The ready endpoints or, failing those, the ones that are leaving. A pod with both kinds of
    /// address counts once, as does one that is moving between slices.
    pub(super) fn entries(&self) -> Vec<Entry> {
        let is_up = |entry: &Entry| matches!(entry, Entry::Up(_));
        let has_ipv4 = (self.by_name.values().filter(|slice| !slice.is_ipv6))
            .any(|slice| slice.ready.iter().chain(&slice.leaving).any(is_up));
        let slices = || self.by_name.values().filter(move |slice| !(slice.is_ipv6 && has_ipv4));
        let any_ready = slices().flat_map(|slice| &slice.ready).any(is_up);
        let leaving = slices().filter(|_| !any_ready).flat_map(|slice| &slice.leaving);

        let mut seen = HashSet::default();
        let mut entries: Vec<_> = (slices().flat_map(|slice| &slice.ready).chain(leaving))
            .filter(|entry| match entry {
                Entry::Up(instance) => seen.insert((&instance.host, instance.port)),
                Entry::Down | Entry::Malformed(_) => true,
            })
            .cloned()
            .collect();
        // A service that is scaled to zero still exists.
        if entries.is_empty() && !self.by_name.is_empty() {
            entries.push(Entry::Down);
        }
        entries
    }
}

impl Slice<'_> {
    fn target(&self, settings: &KubernetesSettings) -> Result<Target, String> {
        let (labels, all) = (&self.metadata.labels, self.ports.as_deref().unwrap_or_default());
        let is_labelled = is_true(labels.get("secured"));
        if all.is_empty() {
            return Ok(Target { secure: is_labelled, ..Target::default() });
        }
        let primary = labels.get("primary-port-name").or(settings.port_name.as_ref());
        let choice = ports::choose(all, primary).ok_or("it has no TCP port")?;
        let port = choice.port.port.unwrap_or(0);
        Ok(Target {
            port,
            secure: is_labelled || choice.port.says_tls() || settings.secure_ports.contains(&port),
            grpc_port: choice.grpc,
            guess: choice.port.name.clone().filter(|_| choice.is_guess),
        })
    }
}

impl Endpoint {
    fn instance(self, target: &Target) -> Result<Instance, BoxError> {
        let address = self.addresses.first().ok_or("an endpoint has no address")?;
        let mut instance = instance_at(address, target.port.max(1))?;
        (instance.port, instance.secure, instance.zone) = (target.port, target.secure, self.zone);
        instance.id = self.target_ref.map(|pod| pod.name);
        instance.metadata.extend(target.grpc_port.map(|it| ("gRPC_port".into(), it.to_string())));
        Ok(instance)
    }
}
