//! Fetches one service's instances.

use std::collections::BTreeMap;
use std::time::Duration;

use http::Method;
use riband_core::Instance;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::session::{Api, DEFAULT_CLUSTER, Envelope, Session};
use crate::BoxError;
use crate::discovery::entry::{Entry, instance_at, is_true, text_of};
use crate::discovery::http_client::RegistryResponse;

/// Before Nacos 3.2, v3 reads a missing `clusterName` as `DEFAULT`. Every version splits this value
/// into an empty list of names, which means all clusters.
const EVERY_CLUSTER: &str = ",";
/// For a server that suggests no interval.
const USUAL_POLL: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct V1List<'a> {
    #[serde(borrow)]
    hosts: Vec<&'a RawValue>,
    cache_millis: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Host {
    ip: String,
    port: u16,
    instance_id: Option<String>,
    weight: Option<f64>,
    healthy: Option<bool>,
    enabled: Option<bool>,
    cluster_name: Option<String>,
    metadata: Option<BTreeMap<String, Value>>,
}

impl Session {
    /// The entries, and the pause that the server suggests.
    pub(super) async fn list(&self, name: &str) -> Result<(Vec<Entry>, Duration), BoxError> {
        let request = |api| {
            let get = |path| self.request(Method::GET, path).query("serviceName", name);
            match api {
                Api::V1 => get("/v1/ns/instance/list").query("healthyOnly", "false"),
                Api::V3 => get("/v3/client/ns/instance/list").query("clusterName", EVERY_CLUSTER),
            }
        };
        self.call(request, |api, response| self.read_list(name, api, response)).await
    }

    fn read_list(
        &self,
        name: &str,
        api: Api,
        response: &RegistryResponse,
    ) -> Result<(Vec<Entry>, Duration), BoxError> {
        let V1List { hosts, cache_millis } = match api {
            Api::V1 => response.json()?,
            Api::V3 => {
                let hosts =
                    response.json::<Envelope<_>>()?.into_data()?.ok_or("its reply has no list")?;
                V1List { hosts, cache_millis: None }
            }
        };
        let entry =
            |raw: &RawValue| Entry::read(|| self.instance(name, serde_json::from_str(raw.get())?));
        let pause = cache_millis.map(|millis| Duration::from_millis(millis.clamp(1000, 10_000)));
        Ok((hosts.into_iter().map(entry).collect(), pause.unwrap_or(USUAL_POLL)))
    }

    fn instance(&self, name: &str, host: Host) -> Result<Option<Instance>, BoxError> {
        let mut instance = instance_at(&host.ip, host.port)?;
        let labels = host.metadata.into_iter().flatten();
        instance.metadata = labels.filter_map(|(key, it)| Some((key, text_of(&it)?))).collect();
        instance.secure = is_true(instance.metadata.get("secure"));
        instance.zone = instance.metadata.get("zone").cloned();
        (instance.id, instance.weight) = (host.instance_id, host.weight.unwrap_or(1.0));
        let is_near = host.cluster_name.as_deref().unwrap_or(DEFAULT_CLUSTER) == self.cluster();
        let settings = &self.settings;
        let prefers_near = settings.prefer_cluster
            || settings.prefer_cluster_for.iter().any(|it| it.as_str().eq_ignore_ascii_case(name));
        instance.priority = u16::from(prefers_near && !is_near);
        let is_up = host.healthy != Some(false) && host.enabled != Some(false);
        Ok((is_up && instance.weight > 0.0).then_some(instance))
    }
}
