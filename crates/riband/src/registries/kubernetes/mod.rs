//! Kubernetes: each service's EndpointSlices are listed, then watched.

mod ports;
mod slices;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use http::header::{ACCEPT, AUTHORIZATION};
use http_body_util::BodyExt;
use riband_core::Instance;
use riband_core::settings::{DiscoverySettings, KubernetesSettings, ServerUrl};
use serde::Deserialize;
use serde_json::value::RawValue;

use slices::{Metadata, SERVICE_LABEL, Slice, Slices};

use crate::discovery::http_client::{
    MAX_REPLY, RegistryRequest, RegistryResponse, Servers, escape, one_line, parse,
};
use crate::discovery::{Discovery, RateLimiter, SourceSpec, Updates};
use crate::{BoxError, Error};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
/// The server ends each watch after this long, so a longer silence means a dead connection.
const WATCH_TIME: Duration = Duration::from_secs(55);

struct Kubernetes {
    /// Outside a pod there may be none, which matters only once a service is looked up.
    api: Option<Servers>,
    namespace: String,
    token_file: Option<PathBuf>,
    settings: KubernetesSettings,
}

#[derive(Deserialize)]
struct List<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    items: Option<Vec<Slice<'a>>>,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
    message: String,
}

/// One service's slices, as of a resource version.
struct WatchState {
    slices: Slices,
    /// `None` once the server has forgotten that version.
    version: Option<String>,
}

pub(crate) fn source(discovery: &DiscoverySettings) -> Result<SourceSpec, Error> {
    let settings = discovery.kubernetes.clone();
    let of_pod = |file| Some(Path::new(SERVICE_ACCOUNT).join(file)).filter(|path| path.exists());
    let mut discovery = discovery.clone();
    let own_authority = settings.ca_file.clone().or_else(|| of_pod("ca.crt"));
    discovery.tls_ca_file = own_authority.or(discovery.tls_ca_file);
    let url = settings.url.clone().or_else(url_in_pod);
    let api = url.map(|url| Servers::new(&[url], "url", &discovery)).transpose()?;

    let own_namespace = || std::fs::read_to_string(of_pod("namespace")?).ok();
    let namespace = settings.namespace.clone().or_else(own_namespace);
    let namespace = namespace.as_deref().unwrap_or("default").trim().to_owned();
    let scope = format!("{} {namespace}", api.as_ref().map(Servers::scope).unwrap_or_default());
    let token_file = settings.token_file.clone().or_else(|| of_pod("token"));
    let backend = Arc::new(Kubernetes { api, namespace, token_file, settings });
    // Its store is durable, so an empty list is true and needs no grace period.
    Ok(SourceSpec { label: "kubernetes", grace: Duration::ZERO, scope, backend })
}

fn url_in_pod() -> Option<ServerUrl> {
    let host = std::env::var("KUBERNETES_SERVICE_HOST").ok()?;
    let port = std::env::var("KUBERNETES_SERVICE_PORT").ok()?.parse().ok()?;
    format!("https://{}", Instance::new(host, port).authority()).parse().ok()
}

impl Kubernetes {
    fn api(&self) -> Result<&Servers, BoxError> {
        Ok(self
            .api
            .as_ref()
            .ok_or("this is no pod, and `riband.discovery.kubernetes.url` is unset")?)
    }

    /// The token is read each time, because the kubelet replaces it.
    async fn request(&self, namespace: &str, selector: &str) -> Result<RegistryRequest, BoxError> {
        let path =
            format!("/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices", escape(namespace));
        let request = RegistryRequest::get(path).query("labelSelector", selector);
        let Some(file) = &self.token_file else { return Ok(request) };
        let token = tokio::fs::read_to_string(file).await;
        let token = token.map_err(|error| format!("cannot read {}: {error}", file.display()))?;
        request.secret(AUTHORIZATION, &format!("Bearer {}", token.trim()))
    }

    fn read_list(&self, response: &RegistryResponse) -> Result<WatchState, BoxError> {
        let List { metadata, items } = response.json()?;
        // Every object has `metadata`, and one without `items` would empty the list.
        if metadata.resource_version.is_empty() {
            return Err("its reply is not a list".into());
        }
        let mut slices = Slices::default();
        items.into_iter().flatten().for_each(|slice| slices.insert(slice, &self.settings));
        Ok(WatchState { slices, version: Some(metadata.resource_version) })
    }

    /// Applies the events of one watch, until the server ends it.
    async fn read_watch(
        &self,
        request: &RegistryRequest,
        state: &mut WatchState,
        updates: &Updates,
    ) -> Result<(), BoxError> {
        let response = self.api()?.stream(request).await?;
        if response.status() == http::StatusCode::GONE {
            state.version = None;
            return Ok(());
        }
        if !response.status().is_success() {
            return RegistryResponse::read(response).await?.success();
        }
        let (mut body, mut unread) = (response.into_body(), Vec::new());
        while state.version.is_some()
            && let Some(frame) = body.frame().await
        {
            let Ok(data) = frame?.into_data() else { continue };
            unread.extend_from_slice(&data);
            let Some(rest) = data.iter().rev().position(|&byte| byte == b'\n') else {
                if unread.len() > MAX_REPLY {
                    return Err("an event is too long".into());
                }
                continue;
            };
            let lines: Vec<_> = unread.drain(..unread.len() - rest).collect();
            let mut changed = false;
            for line in lines.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
                changed |= self.apply(&parse(line)?, state)?;
            }
            if changed {
                updates.entries(state.slices.entries());
            }
        }
        Ok(())
    }

    /// Returns whether the slices changed.
    fn apply(&self, event: &Event<'_>, state: &mut WatchState) -> Result<bool, BoxError> {
        let object = event.object.get().as_bytes();
        if event.kind == "ERROR" {
            let Status { code, message } = parse(object)?;
            state.version = None;
            let failure = || format!("its watch ended with {code}: {}", one_line(&message)).into();
            return if code == 410 { Ok(false) } else { Err(failure()) };
        }
        let slice: Slice<'_> = parse(object)?;
        if let Some(version) = &mut state.version {
            version.clone_from(&slice.metadata.resource_version);
        }
        match event.kind {
            "ADDED" | "MODIFIED" => state.slices.insert(slice, &self.settings),
            "DELETED" => state.slices.remove(&slice.metadata.name),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl Discovery for Kubernetes {
    /// `name` may be `service.namespace`, with or without the rest of a cluster DNS name.
    async fn watch(&self, name: &str, updates: &Updates) -> Result<(), BoxError> {
        let name = name.to_ascii_lowercase();
        let mut labels = name.split('.');
        let selector = format!("{SERVICE_LABEL}={}", labels.next().unwrap_or_default());
        let namespace = labels.next().unwrap_or(&self.namespace);

        let list = self.request(namespace, &selector).await?.compressed();
        let mut state = self.api()?.send(&list, |response| self.read_list(&response)).await?;
        updates.entries(state.slices.entries());
        let mut rate_limit = RateLimiter::new();
        while let Some(version) = &state.version {
            let request = (self.request(namespace, &selector).await?.waiting(WATCH_TIME))
                .query("watch", "1")
                .query("allowWatchBookmarks", "true")
                .query("resourceVersion", version)
                .query("timeoutSeconds", &WATCH_TIME.as_secs().to_string());
            self.read_watch(&request, &mut state, updates).await?;
            updates.unchanged();
            rate_limit.next().await;
        }
        Ok(())
    }

    async fn names(&self) -> Result<Option<Vec<String>>, BoxError> {
        // Version 0 lets the API server answer from its cache.
        let request =
            self.request(&self.namespace, SERVICE_LABEL).await?.query("resourceVersion", "0");
        let request = request.header(ACCEPT, HeaderValue::from_static(METADATA_ONLY));
        let read = |response: RegistryResponse| {
            let slices = response.json::<List<'_>>()?.items.into_iter().flatten();
            let names = slices.filter_map(|mut slice| slice.metadata.labels.remove(SERVICE_LABEL));
            Ok(names.collect::<BTreeSet<_>>())
        };
        Ok(Some(self.api()?.send(&request, read).await?.into_iter().collect()))
    }
}
