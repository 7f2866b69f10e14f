//! The built-in registries, one folder each, and the choice among them.
//!
//! A folder holds only its registry's protocol. Following a list is the job of
//! [`discovery`](crate::discovery), and keeping a listing alive that of `registration`.

#![cfg_attr(
    not(all(feature = "eureka", feature = "nacos", feature = "consul", feature = "kubernetes")),
    allow(dead_code, unused_imports, unused_variables)
)]

#[cfg(feature = "consul")]
mod consul;
#[cfg(feature = "dns")]
mod dns;
#[cfg(feature = "eureka")]
mod eureka;
#[cfg(feature = "file-source")]
mod file;
#[cfg(feature = "kubernetes")]
mod kubernetes;
#[cfg(feature = "nacos")]
mod nacos;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use riband_core::settings::{DiscoverySettings, ServiceSettings, Settings, Source};

use crate::Error;
use crate::discovery::{Backend, BackgroundThread, DiskCopy, Registry, SourceSpec};
use crate::registration::RegistrarSpec;

/// What all of a client's registries share, and a reload does not replace.
pub(crate) struct DiscoveryContext {
    pub(crate) background: Arc<BackgroundThread>,
    /// Decides which subset of a large fleet this client uses.
    pub(crate) seed: u64,
    custom: Option<Arc<dyn Backend>>,
}

/// The sources of one set of discovery settings. Each is set up when a service first names it.
pub(crate) struct Registries {
    settings: DiscoverySettings,
    context: Arc<DiscoveryContext>,
    copy: Option<Arc<DiskCopy>>,
    /// The user's own is under `None`.
    made: Mutex<HashMap<Option<Source>, Arc<Registry>>>,
}

impl DiscoveryContext {
    pub(crate) fn new(custom: Option<Arc<dyn Backend>>) -> Self {
        Self { background: Arc::default(), seed: rand::random(), custom }
    }
}

impl Registries {
    /// `old` itself if its settings are the same, so that its watches go on undisturbed.
    pub(crate) fn new(
        settings: &DiscoverySettings,
        context: &Arc<DiscoveryContext>,
        old: Option<&Arc<Self>>,
    ) -> Arc<Self> {
        if let Some(old) = old.filter(|old| old.settings == *settings) {
            return old.clone();
        }
        let copy = match old.filter(|old| old.settings.cache_file == settings.cache_file) {
            Some(old) => old.copy.clone(),
            None => settings.cache_file.as_deref().map(|path| Arc::new(DiskCopy::open(path))),
        };
        let (settings, context) = (settings.clone(), context.clone());
        Arc::new(Self { settings, context, copy, made: Mutex::default() })
    }

    /// The registry of a service with these settings, unless it has a static list or no source.
    pub(crate) fn of(&self, service: &ServiceSettings) -> Result<Option<Arc<Registry>>, Error> {
        let default = || self.context.custom.is_none().then(|| self.settings.default_source());
        let source = service.source.or_else(default);
        let is_static = service.instances.as_ref().is_some_and(|list| !list.is_empty());
        if is_static || source == Some(Source::None) {
            return Ok(None);
        }
        let mut made = self.made.lock();
        if let Some(registry) = made.get(&source) {
            return Ok(Some(registry.clone()));
        }
        let (background, copy) = (self.context.background.clone(), self.copy.clone());
        let registry =
            Arc::new(Registry::new(self.spec(source)?, &self.settings, background, copy));
        made.insert(source, registry.clone());
        Ok(Some(registry))
    }

    fn spec(&self, source: Option<Source>) -> Result<SourceSpec, Error> {
        let Some(source) = source else {
            let backend = self.context.custom.clone().expect("only a user's source has no name");
            let grace = Duration::from_secs(30);
            return Ok(SourceSpec { label: "custom", grace, scope: String::new(), backend });
        };
        match source {
            #[cfg(feature = "eureka")]
            Source::Eureka => eureka::source(&self.settings),
            #[cfg(feature = "nacos")]
            Source::Nacos => nacos::source(&self.settings),
            #[cfg(feature = "consul")]
            Source::Consul => consul::source(&self.settings),
            #[cfg(feature = "kubernetes")]
            Source::Kubernetes => kubernetes::source(&self.settings),
            #[cfg(feature = "dns")]
            Source::Dns => Ok(dns::source(&self.settings)),
            #[cfg(feature = "file-source")]
            Source::File => file::source(&self.settings),
            other => Err(not_built(other)),
        }
    }
}

/// The error for a source whose cargo feature is off.
fn not_built(source: Source) -> Error {
    let feature = match source {
        Source::File => "file-source".to_owned(),
        other => format!("{other:?}").to_lowercase(),
    };
    Error::config(format!("this build of riband lacks the `{feature}` source"))
        .with_hint(format!("turn on riband's `{feature}` feature in Cargo.toml"))
}

/// The registry that this application is to be listed in.
pub(crate) fn registrar(settings: &Settings) -> Result<RegistrarSpec, Error> {
    let discovery = &settings.discovery;
    match settings.registry_to_register_with() {
        #[cfg(feature = "eureka")]
        Some(Source::Eureka) => eureka::registrar(discovery),
        #[cfg(feature = "nacos")]
        Some(Source::Nacos) => nacos::registrar(discovery),
        #[cfg(feature = "consul")]
        Some(Source::Consul) => consul::registrar(discovery),
        Some(source) => Err(not_built(source)),
        None => Err(Error::config("there is no Eureka, Nacos or Consul to register with")
            .with_hint("set one's address, such as `eureka.client.service-url.defaultZone`")),
    }
}
