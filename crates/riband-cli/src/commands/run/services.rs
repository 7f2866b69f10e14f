//! Finds the services that a program can call, and chooses among them.

use std::collections::{BTreeMap, BTreeSet};

use riband::settings::{Settings, Source};
use riband::{Client, Instance, ServiceName};

use crate::commands::proxy::Registry;
use crate::failure::Failure;

/// Registries other than Eureka take a request for each service. With more services than this,
/// their instances are not asked for.
const MAX_LOOKUPS: usize = 128;

/// What is known of a service when the program starts.
#[derive(Debug, Default)]
pub(super) struct Service {
    /// Its name as the configuration and the registry write it, where that is not lower case.
    pub(super) spellings: BTreeSet<String>,
    pub(super) is_registered: bool,
    pub(super) has_static_list: bool,
    /// Where its instances come from, unless it has a static list.
    pub(super) source: Option<Source>,
    /// Zero if that is not known.
    pub(super) instances: usize,
    pub(super) uses_tls: bool,
    pub(super) has_read_timeout: bool,
    pub(super) has_retries_off: bool,
    pub(super) has_retry_statuses: bool,
    pub(super) retries_all_methods: bool,
    /// Whether `--only` names it, which overrules riband's own reasons for leaving it alone.
    pub(super) is_named_in_only: bool,
}

pub(super) type Services = BTreeMap<ServiceName, Service>;

#[derive(Debug, Clone, clap::Args)]
pub(super) struct Selection {
    /// Send only these services' calls through riband
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = service_name)]
    only: Vec<ServiceName>,

    /// Leave these services to the program
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = service_name)]
    except: Vec<ServiceName>,
}

fn service_name(text: &str) -> Result<ServiceName, String> {
    text.trim().parse::<ServiceName>().map_err(|invalid| invalid.to_string())
}

impl Selection {
    pub(super) fn leaves_out(&self, name: &str) -> bool {
        let is_in =
            |list: &[ServiceName]| list.iter().any(|it| it.as_str().eq_ignore_ascii_case(name));
        is_in(&self.except) || !(self.only.is_empty() || is_in(&self.only))
    }

    /// The chosen services, and the names of the others.
    pub(super) async fn apply(
        &self,
        settings: &Settings,
        registry: Registry,
    ) -> Result<(Services, Vec<ServiceName>), Failure> {
        let mut services: Services =
            settings.services.keys().map(|name| (name.clone(), Service::default())).collect();
        for (name, spelling) in registry.spellings {
            let service = services.entry(name).or_default();
            service.is_registered = true;
            service.spellings.insert(spelling);
        }
        let named = || self.only.iter().chain(&self.except);
        let unknown: BTreeSet<_> = named().filter(|it| !services.contains_key(*it)).collect();
        for name in named() {
            services.entry(name.clone()).or_default().is_named_in_only = self.only.contains(name);
        }
        let is_left_out = |name: &&ServiceName| {
            self.leaves_out(name.as_str()) || !settings.sidecar.allows(name.as_str())
        };
        let left_out: Vec<_> = services.keys().filter(is_left_out).cloned().collect();
        services.retain(|name, _| left_out.binary_search(name).is_err());

        for (name, service) in &mut services {
            service.read_settings(name, settings);
            if service.is_named_in_only && !service.has_static_list && service.source.is_none() {
                return Err(Failure::usage(format!("there is no service named \"{name}\"")).hint(
                    format!("check the spelling, or list it in `riband.services.{name}.instances`"),
                ));
            }
        }
        for name in unknown {
            tracing::warn!("neither the configuration nor the registry has \"{name}\" yet");
        }
        count_instances(&mut services, &registry.client).await;
        Ok((services, left_out))
    }
}

impl Service {
    fn read_settings(&mut self, name: &ServiceName, all: &Settings) {
        let settings = all.effective(name.as_str());
        let is_spelling = |text: &String| text.eq_ignore_ascii_case(name.as_str());
        self.spellings.extend(settings.source_name.clone().filter(is_spelling));
        self.spellings.remove(name.as_str());
        self.uses_tls = settings.secure == Some(true);
        self.has_read_timeout = settings.call.read_timeout.is_none_or(|it| !it.is_zero());
        self.has_retries_off = settings.call.retry_enabled == Some(false);
        self.has_retry_statuses = settings.call.retry_statuses.is_some();
        self.retries_all_methods = settings.call.retry_all_methods == Some(true);
        match settings.instances.as_deref() {
            Some(instances @ [_, ..]) => {
                self.has_static_list = true;
                self.add_instances(instances);
            }
            _ => self.source = Some(all.source_for(&settings)).filter(|it| *it != Source::None),
        }
    }

    fn add_instances(&mut self, instances: &[Instance]) {
        self.instances = instances.len();
        self.uses_tls |= instances.iter().any(|instance| instance.secure);
    }
}

async fn count_instances(services: &mut Services, registry: &Client) {
    let is_few = services.len() <= MAX_LOOKUPS;
    let lookups = services.iter_mut().filter(|(_, it)| {
        it.is_registered && it.source.is_some_and(|source| is_few || source == Source::Eureka)
    });
    let count = async |(name, service): (&ServiceName, &mut Service)| {
        if let Ok(watch) = registry.watch(name.as_str()).await {
            service.add_instances(&watch.instances());
        }
    };
    futures_util::future::join_all(lookups.map(count)).await;
}
