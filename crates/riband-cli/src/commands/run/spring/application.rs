//! The application as its command, its class path and its configuration describe it.

use std::collections::BTreeSet;
use std::ffi::OsString;

use riband_config::{FeignClient, Gateway, Libraries, Loaded, Loader, Origin, SpringProperties};

use crate::commands::proxy::Registry;
use crate::config::ConfigArgs;
use crate::failure::{self, Failure};
use crate::inputs;
use crate::java::{InspectedCommand, UnusedLists};

/// The libraries with which an application lists itself, each with the key that stops it.
const REGISTRARS: [(&str, &str); 3] = [
    ("spring-cloud-netflix-eureka-client", "eureka.client.register-with-eureka"),
    (
        "spring-cloud-starter-alibaba-nacos-discovery",
        "spring.cloud.nacos.discovery.register-enabled",
    ),
    ("spring-cloud-consul-discovery", "spring.cloud.consul.discovery.register"),
];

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
    pub(crate) unused_lists: UnusedLists,
}

impl Configured {
    /// Reads all that the program would, and prints the configuration's warnings.
    pub(crate) fn read(words: Vec<OsString>, config: &ConfigArgs) -> Result<Self, Failure> {
        let mut command = InspectedCommand::new(words, config)?;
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
        // A module's files are read from its sources, where Maven has not filled in its tokens yet.
        let has_token = loaded.warnings.iter().any(|it| it.code == "build-token");
        if has_token && !command.line.build_file.is_empty() {
            command.line.uncertainty.get_or_insert("a profile or an import".to_owned());
        }
        failure::print_diagnostics(&loaded.warnings);
        inputs::check_outputs(&loaded)?;
        let default = &loaded.settings.default;
        let application = Application {
            command,
            properties: loaded.spring.clone(),
            timeout_libraries: timeout_libraries(&loaded),
            has_tls_settings: default.tls_ca_file.is_some() || default.tls_cert_file.is_some(),
            unused_lists: UnusedLists::default(),
        };
        Ok(Self { loader, loaded, application })
    }

    /// Asks the registry for its names, and drops the static lists that Spring would pass over.
    pub(crate) async fn query_registry(&mut self) -> Result<Registry, Failure> {
        let registry = Registry::query(&self.loaded.settings).await?;
        if self.application.is_java() {
            self.application.unused_lists =
                UnusedLists::find(&self.loaded, |name| registry.lists(name));
            self.application.unused_lists.remove_from(&mut self.loaded);
        }
        Ok(registry)
    }
}

impl Application {
    /// Whether the command is known to start Java. A gateway's keys are proof too.
    pub(crate) fn is_java(&self) -> bool {
        self.command.line.is_java || self.gateway().is_some()
    }

    pub(crate) fn libraries(&self) -> &Libraries {
        &self.command.spring.libraries
    }

    /// If the application lists itself in a registry, the key that would stop it.
    pub(crate) fn self_registration_key(&self) -> Option<&'static str> {
        let is_active = |&(library, key): &(&str, &str)| {
            self.libraries().has(library) && !self.properties.is(key, "false")
        };
        REGISTRARS.into_iter().find(is_active).map(|(_, key)| key)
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
        self.command.classes.feign_clients.iter().map(|client| client.resolve(&self.properties))
    }
}

fn timeout_libraries(loaded: &Loaded) -> BTreeSet<&'static str> {
    let names = loaded.settings.services.keys().map(|name| name.as_str()).chain([""]);
    let origins = names.flat_map(|name| {
        ["read-timeout", "connect-timeout"].map(|it| loaded.origins.get(name, it))
    });
    origins.flatten().filter_map(Origin::java_library).collect()
}
