//! Reads Eureka's JSON. It is converted from XML, so a list of one may lack its brackets, and a number
//! may be a string.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use riband_core::Instance;
use riband_core::settings::EurekaSettings;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::BoxError;
use crate::discovery::address_log::{Address, address_of};
use crate::discovery::entry::{Entry, instance_at, is_true, text_of, weight_label};
use crate::discovery::http_client::{RegistryResponse, parse};

pub(super) struct ApplicationsReply {
    /// With each one's application and id.
    pub(super) instances: Vec<((String, String), ListedInstance)>,
    pub(super) checksum: Option<String>,
}

pub(super) struct ListedInstance {
    pub(super) status: String,
    pub(super) deleted: bool,
    /// The names it is called by, with commas between.
    pub(super) vips: String,
    pub(super) entry: Arc<Entry>,
    /// Its port with its host name and with its IP address.
    pub(super) addresses: Vec<Address>,
}

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    applications: Applications<'a>,
}

#[derive(Deserialize)]
struct Applications<'a> {
    #[serde(rename = "apps__hashcode")]
    checksum: Option<String>,
    #[serde(borrow)]
    application: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Application<'a> {
    name: String,
    #[serde(borrow)]
    instance: Option<&'a RawValue>,
}

/// Any value fits any field, so that a malformed instance still counts towards the checksum.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct InstanceInfo {
    instance_id: Value,
    host_name: Value,
    ip_addr: Value,
    status: Value,
    action_type: Value,
    port: Value,
    secure_port: Value,
    vip_address: Value,
    secure_vip_address: Value,
    metadata: Value,
    data_center_info: Value,
}

impl ApplicationsReply {
    pub(super) fn read(
        response: &RegistryResponse,
        settings: &EurekaSettings,
    ) -> Result<Self, BoxError> {
        let Applications { checksum, application } = response.json::<Document<'_>>()?.applications;
        let mut instances = Vec::new();
        for application in one_or_many(application)? {
            let Application { name, instance } = parse(application.get().as_bytes())?;
            for info in one_or_many(instance)? {
                let info: InstanceInfo = serde_json::from_str(info.get()).unwrap_or_default();
                instances.push(((name.clone(), info.id()), info.listed(&name, settings)));
            }
        }
        Ok(Self { instances, checksum })
    }
}

fn one_or_many(value: Option<&RawValue>) -> Result<Vec<&RawValue>, BoxError> {
    match value {
        Some(list) if list.get().starts_with('[') => parse(list.get().as_bytes()),
        bare => Ok(bare.into_iter().collect()),
    }
}

impl InstanceInfo {
    fn id(&self) -> String {
        non_empty(&self.instance_id).or(non_empty(&self.host_name)).unwrap_or_default().to_owned()
    }

    fn listed(&self, application: &str, settings: &EurekaSettings) -> ListedInstance {
        let status = non_empty(&self.status).unwrap_or("UNKNOWN");
        let vips = non_empty(&self.vip_address).or(non_empty(&self.secure_vip_address));
        let entry = Entry::read(|| {
            let is_called = status == "UP" || !settings.only_up;
            Ok(Some(self.instance(settings)?).filter(|_| is_called))
        });
        let hosts = [&self.host_name, &self.ip_addr].into_iter().filter_map(non_empty);
        let instances = hosts.filter_map(|host| instance_at(host, self.port()?).ok());
        let mut addresses: Vec<_> = instances.map(|instance| address_of(&instance)).collect();
        addresses.dedup();
        ListedInstance {
            addresses,
            status: status.to_owned(),
            deleted: self.action_type == "DELETED",
            vips: vips.unwrap_or(application).to_owned(),
            entry: Arc::new(entry),
        }
    }

    fn is_secure(&self) -> bool {
        is_true(text_of(&self.secure_port["@enabled"]).as_ref())
    }

    fn port(&self) -> Option<u16> {
        let port = if self.is_secure() { &self.secure_port } else { &self.port };
        scalar(&port["$"]).or_else(|| scalar(port))
    }

    fn instance(&self, settings: &EurekaSettings) -> Result<Instance, BoxError> {
        let host = if settings.use_ip_address { &self.ip_addr } else { &self.host_name };
        let host = non_empty(host).ok_or("an instance has no host")?;
        let mut instance = instance_at(host, self.port().ok_or("an instance has no port")?)?;

        let labels = self.metadata.as_object().into_iter().flatten();
        let metadata: BTreeMap<_, _> = (labels.filter(|(key, _)| *key != "@class"))
            .filter_map(|(key, value)| Some((key.clone(), text_of(value)?)))
            .collect();
        let aws_zone = non_empty(&self.data_center_info["metadata"]["availability-zone"]);
        instance.zone = metadata.get("zone").cloned().or(aws_zone.map(str::to_owned));
        (instance.id, instance.metadata) = (Some(self.id()), metadata);
        instance.secure = self.is_secure();
        instance.weight = weight_label(&instance).unwrap_or(1.0);
        Ok(instance)
    }
}

fn non_empty(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

fn scalar<T: FromStr>(value: &Value) -> Option<T> {
    text_of(value)?.parse().ok()
}
