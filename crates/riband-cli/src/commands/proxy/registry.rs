//! The names that a registry lists when riband starts.

use std::collections::BTreeMap;

use riband::settings::Settings;
use riband::{Client, ServiceName};

use crate::failure::Failure;

/// One look at the registry. It has a client of its own, so that the sidecar's follows only the
/// services that are called.
pub(crate) struct Registry {
    pub(crate) client: Client,
    /// Each name as the registry writes it.
    pub(crate) spellings: BTreeMap<ServiceName, String>,
}

impl Registry {
    /// A registry that fails counts as empty.
    pub(crate) async fn query(settings: &Settings) -> Result<Self, Failure> {
        let mut bare = Settings::default();
        bare.discovery = settings.discovery.clone();
        bare.discovery.cache_file = None;
        bare.default.source = settings.default.source;
        let client = Client::builder().settings(bare).build()?;
        let names = client.registry_names().await.unwrap_or_else(|cause| {
            tracing::warn!("{cause:#}; starting anyway, with only the services that are named");
            Vec::new()
        });
        // A name with a dot could be a host on the internet.
        let bare = names.into_iter().filter(|name| !name.contains('.') && name != "localhost");
        let spellings = bare.filter_map(|name| Some((name.parse().ok()?, name))).collect();
        Ok(Self { client, spellings })
    }

    pub(crate) fn lists(&self, name: &ServiceName) -> bool {
        self.spellings.contains_key(name)
    }
}
