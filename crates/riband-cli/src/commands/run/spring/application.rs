//! The application as its command, its class path and its configuration describe it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::time::Duration;

use riband::ServiceName;
use riband::settings::Settings;
use riband_config::{Gateway, Libraries, Loaded, Loader, SpringProperties};

use crate::commands::run::services::Registry;
use crate::config::ConfigArgs;
use crate::failure::{self, Failure};
use crate::inputs;
use crate::java::{self, InspectedCommand};

/// A program that may be a Spring application, with its configuration.
pub(crate) struct Configured {
    pub(crate) loader: Loader,
    pub(crate) loaded: Loaded,
    pub(crate) application: Application,
}

pub(crate) struct Application {
    pub(crate) command: InspectedCommand,
    pub(super) properties: SpringProperties,
    /// The libraries whose timeout keys riband applies.
    pub(super) timeout_libraries: BTreeSet<&'static str>,
    /// Whether riband has been given certificates of its own to call services with.
    pub(super) has_tls_settings: bool,
    /// Services with a list in simple discovery that Spring passes over, as the registry has them.
    pub(super) unused_lists: Vec<ServiceName>,
}

impl Configured {
    /// Reads all that the program would, and prints the configuration's warnings.
    pub(crate) fn read(words: Vec<OsString>, config: &ConfigArgs) -> Result<Self, Failure> {
        let mut command = InspectedCommand::new(words)?;
        let load = |command: &InspectedCommand| {
            let loader = config.for_spring(Some(command.spring.clone())).loader();
            loader.load().and_then(Loaded::with_overrides).map(|loaded| (loader, loaded))
        };
        let (loader, loaded) = match load(&command) {
            Ok(both) => both,
            // The script may set a variable that the jar's files need, in a way that is not visible.
            Err(error) if command.line.is_script => {
                command.spring.class_path = None;
                let Ok(both) = load(&command) else { return Err(error.into()) };
                let cause = error.errors.first().map_or("", |it| &it.message).escape_debug();
                tracing::warn!("cannot use the application's packaged files: {cause}");
                command.line.uncertainty.get_or_insert("some of the configuration".to_owned());
                both
            }
            Err(error) => return Err(error.into()),
        };
        failure::print_diagnostics(&loaded.warnings);
        inputs::check_outputs(&loaded)?;
        let default = &loaded.settings.default;
        let application = Application {
            command,
            properties: loaded.spring.clone(),
            timeout_libraries: timeout_libraries(&loaded),
            has_tls_settings: default.tls_ca_file.is_some() || default.tls_cert_file.is_some(),
            unused_lists: Vec::new(),
        };
        Ok(Self { loader, loaded, application })
    }

    /// Makes the settings agree with Java where that takes the registry's names or the application's
    /// classes. Returns the same change, to be made again after each reload.
    pub(crate) fn align_with_java(
        &mut self,
        registry: &Registry,
    ) -> impl Fn(&mut Settings) + Send + Sync + use<> {
        let unused_lists = self.unused_lists(registry);
        self.application.unused_lists.clone_from(&unused_lists);
        let context_ids = self.feign_context_ids();
        let align = move |settings: &mut Settings| {
            for name in &unused_lists {
                settings.services.entry(name.clone()).or_default().instances = None;
            }
            for (name, ids) in &context_ids {
                lengthen_read_timeout(settings, name, ids);
            }
        };
        align(&mut self.loaded.settings);
        align
    }

    /// Spring asks the registry before simple discovery, unless that has been ordered first.
    fn unused_lists(&self, registry: &Registry) -> Vec<ServiceName> {
        let loaded = &self.loaded;
        let order = loaded.spring.get("spring.cloud.discovery.client.simple.order");
        if !self.application.is_java() || order.is_some_and(|it| it.starts_with('-')) {
            return Vec::new();
        }
        let is_unused = |name: &&ServiceName| {
            let origin = loaded.origins.get(name.as_str(), "instances");
            origin.is_some_and(|it| it.key.to_lowercase().starts_with("spring"))
                && registry.lists(name)
        };
        loaded.settings.services.keys().filter(is_unused).cloned().collect()
    }

    /// The `contextId`s of the Feign clients of each service whose read timeout is Java's.
    fn feign_context_ids(&self) -> BTreeMap<ServiceName, Vec<String>> {
        let application = &self.application;
        let mut ids = BTreeMap::<ServiceName, Vec<_>>::new();
        for client in application.feign_clients().filter(|it| !it.has_url) {
            let Ok(name) = client.service.parse::<ServiceName>() else { continue };
            let origin = self.loaded.origins.get(name.as_str(), "read-timeout");
            if origin.is_some_and(|it| java::library_of(&it.key).is_some()) {
                ids.entry(name).or_default().push(client.id.to_ascii_lowercase());
            }
        }
        ids
    }
}

/// riband cannot tell a service's Feign clients apart, so all get the longest of their timeouts.
fn lengthen_read_timeout(settings: &mut Settings, name: &ServiceName, context_ids: &[String]) {
    let of_client = |id: &String| settings.services.get(id.as_str())?.call.read_timeout;
    let current = settings.effective(name.as_str()).call.read_timeout;
    let length = |timeout: &Duration| if timeout.is_zero() { Duration::MAX } else { *timeout };
    let longest = context_ids.iter().filter_map(of_client).chain(current).max_by_key(length);
    if longest != current {
        settings.services.entry(name.clone()).or_default().call.read_timeout = longest;
    }
}

/// A `@FeignClient` annotation with its placeholders filled in.
pub(super) struct FeignClient {
    pub(super) service: String,
    /// The name that its properties are under.
    pub(super) id: String,
    /// With a URL, its calls pass neither a load balancer nor riband.
    pub(super) has_url: bool,
}

impl Application {
    /// Whether the command is known to start Java. A gateway's keys are proof too.
    pub(crate) fn is_java(&self) -> bool {
        self.command.line.is_java || self.gateway().is_some()
    }

    pub(crate) fn libraries(&self) -> &Libraries {
        &self.command.spring.libraries
    }

    pub(super) fn gateway(&self) -> Option<Gateway> {
        self.libraries().gateway(&self.properties)
    }

    pub(super) fn may_use_ribbon(&self) -> bool {
        self.libraries().uses_ribbon(&self.properties) != Some(false)
    }

    pub(super) fn may_use_load_balancer(&self) -> bool {
        self.libraries().uses_ribbon(&self.properties) != Some(true)
            && self.gateway() != Some(Gateway::Zuul)
    }

    /// A property of the part of Spring Cloud Gateway that makes a route of every service.
    pub(super) fn gateway_locator(&self, key: &str) -> Option<&str> {
        let get = |key| {
            let prefixes = ["spring.cloud.gateway.server.webflux", "spring.cloud.gateway"];
            prefixes
                .iter()
                .find_map(|it| self.properties.get(&format!("{it}.discovery.locator.{key}")))
        };
        get("enabled").filter(|value| value.eq_ignore_ascii_case("true")).and(get(key))
    }

    pub(super) fn feign_clients(&self) -> impl Iterator<Item = FeignClient> {
        self.command.classes.feign_clients.iter().map(|client| FeignClient {
            service: self.fill_placeholder(&client.service),
            id: self.fill_placeholder(&client.id),
            has_url: client.url.as_deref().is_some_and(|it| !self.fill_placeholder(it).is_empty()),
        })
    }

    /// The value of an annotation's text, which may be one placeholder, or a name after `http://`.
    fn fill_placeholder(&self, text: &str) -> String {
        let inner = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
        let value = inner.map_or(text, |inner| {
            let (key, default) = inner.split_once(':').unwrap_or((inner, text));
            self.properties.get(key).unwrap_or(default)
        });
        value.trim_start_matches("http://").to_owned()
    }
}

fn timeout_libraries(loaded: &Loaded) -> BTreeSet<&'static str> {
    let names = loaded.settings.services.keys().map(|name| name.as_str()).chain([""]);
    let origins = names.flat_map(|name| {
        ["read-timeout", "connect-timeout"].map(|it| loaded.origins.get(name, it))
    });
    origins.flatten().filter_map(|origin| java::library_of(&origin.key)).collect()
}
