//! A watched JSON file that lists instances by service.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use riband_core::Instance;
use riband_core::settings::DiscoverySettings;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;

use crate::discovery::SourceSpec;
use crate::discovery::entry::Entry;
use crate::discovery::snapshot_source::{Service, Snapshot, SnapshotSource};
use crate::{BoxError, Error};

/// Polling sees what notifications miss: network mounts, and the symlink swaps of a ConfigMap.
const POLL: Duration = Duration::from_millis(40);
/// File times are coarse, so a file this young may have changed again under the same one.
const UNSETTLED: Duration = Duration::from_secs(2);
/// How often an unchanged file is read anyway.
const REREAD: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DetailedEntry {
    url: String,
    id: Option<String>,
    weight: Option<f64>,
    #[serde(default)]
    priority: u16,
    zone: Option<String>,
    #[serde(default)]
    metadata: BTreeMap<String, String>,
}

pub(crate) fn source(settings: &DiscoverySettings) -> Result<SourceSpec, Error> {
    let missing = || Error::config("no file is named").with_hint("set `riband.discovery.file`");
    let path = settings.file.clone().ok_or_else(missing)?;
    let scope = path.display().to_string();
    let backend = Arc::new(SnapshotSource::new(move |snapshot| follow(path, snapshot)));
    Ok(SourceSpec { label: "file", grace: Duration::ZERO, scope, backend })
}

async fn follow(path: PathBuf, snapshot: watch::Sender<Snapshot>) {
    let mut seen = None;
    let mut published = None;
    let mut read_at = tokio::time::Instant::now();
    loop {
        let stamp = stamp(&path).await;
        let is_young = |(time, _): (SystemTime, _)| time.elapsed().is_ok_and(|age| age < UNSETTLED);
        let is_due = read_at.elapsed() > REREAD;
        if stamp.is_none_or(is_young) || stamp != seen || is_due {
            let read = tokio::fs::read(&path).await.map_err(|error| error.to_string());
            if is_due || published.as_ref() != Some(&read) {
                let services = read.clone().map_err(Into::into).and_then(|bytes| parse(&bytes));
                let services = services.map_err(|cause| format!("{}: {cause}", path.display()));
                snapshot.send_modify(|snapshot| snapshot.update(services));
                (published, read_at) = (Some(read), tokio::time::Instant::now());
            }
            seen = stamp;
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn stamp(path: &Path) -> Option<(SystemTime, u64)> {
    let metadata = tokio::fs::metadata(path).await.ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

fn parse(bytes: &[u8]) -> Result<Vec<Service>, BoxError> {
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    let listed: BTreeMap<String, Vec<Value>> = serde_json::from_str(&text)
        .map_err(|error| format!(r#"{error}; it should read {{"name": ["host:port"]}}"#))?;
    let entry = |value| Arc::new(Entry::read(|| instance(value).map(Some)));
    let service = |(name, values): (String, Vec<Value>)| Service {
        name,
        entries: values.into_iter().map(entry).collect(),
    };
    Ok(listed.into_iter().map(service).collect())
}

fn instance(value: Value) -> Result<Instance, BoxError> {
    if let Value::String(url) = value {
        return Ok(url.parse()?);
    }
    let DetailedEntry { url, id, weight, priority, zone, metadata } =
        serde_json::from_value(value)?;
    let mut instance: Instance = url.parse()?;
    (instance.id, instance.zone, instance.metadata) = (id, zone, metadata);
    (instance.weight, instance.priority) = (weight.unwrap_or(1.0), priority);
    Ok(instance)
}
