//! Finds out what a command starts, before it runs: whether it is Java, and with which jars, classes
//! and properties.

mod class_path;
mod classes;
mod command_line;
mod launcher;
mod script;
mod shell;

use std::ffi::OsString;
use std::sync::Arc;

use riband::ServiceName;
use riband::settings::ServiceSettings;
use riband_config::{Libraries, Loaded, SpringApplication};

use class_path::ClassPath;
use classes::Classes;
use command_line::CommandLine;

use crate::failure::Failure;
use crate::sidecar::SpringCaller;

/// The options with which `check` and `proxy` read the configuration as `run` does.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct SpringArgs {
    /// Read the configuration as `riband run` does for a Spring application: keys that Java
    /// ignores, or goes on applying itself, have no effect
    #[arg(long)]
    spring: bool,

    /// With --spring, the command that starts the application. It is not run, but its jar and
    /// its options are read
    #[arg(last = true, requires = "spring")]
    command: Vec<OsString>,
}

impl SpringArgs {
    /// Returns `None` without `--spring`.
    pub(crate) fn inspect(&self) -> Result<Option<SpringApplication>, Failure> {
        if !self.spring {
            return Ok(None);
        }
        let mut spring = InspectedCommand::new(self.command.clone())?.spring;
        spring.has_own_timeouts = true;
        Ok(Some(spring))
    }
}

/// A command that may start a Spring application.
pub(crate) struct InspectedCommand {
    pub(crate) words: Vec<OsString>,
    pub(crate) line: CommandLine,
    pub(crate) classes: Classes,
    /// What the configuration loader needs to know of it.
    pub(crate) spring: SpringApplication,
}

impl InspectedCommand {
    pub(crate) fn new(words: Vec<OsString>) -> Result<Self, Failure> {
        let line = CommandLine::parse(&words, |name| std::env::var(name).ok());
        let class_path = Arc::new(ClassPath::open(&line)?);
        tracing::debug!(line.is_java, ?line.class_path, "inspected the command");
        if line.is_java && class_path.is_empty() {
            tracing::warn!(
                "cannot find the application's jar or module; use --config for its files"
            );
        }
        let classes = Classes::search(&class_path);
        let mut spring = SpringApplication::default();
        spring.libraries = Libraries::new(class_path.libraries.iter().cloned());
        spring.class_path = Some(class_path);
        spring.variables.clone_from(&line.variables);
        spring.system_properties.clone_from(&line.system_properties);
        spring.arguments.clone_from(&line.arguments);
        spring.searches_usual_places = line.is_java;
        spring.has_own_timeouts = line.is_java;
        spring.has_load_balanced_client = classes.has_load_balanced_client;
        Ok(Self { words, line, classes, spring })
    }
}

/// What the sidecar must know of the application whose configuration is `loaded`.
pub(crate) fn spring_caller(libraries: &Libraries, loaded: &Loaded) -> SpringCaller {
    let has_own_timeout = |name: &str, service: &ServiceSettings| {
        let origin = loaded.origins.get(name, "read-timeout");
        origin.is_some_and(|it| library_of(&it.key).is_none())
            || service.routes.iter().flatten().any(|route| route.call.read_timeout.is_some())
    };
    let settings = &loaded.settings;
    let is_for_all = has_own_timeout("", &settings.default);
    let has_one = |name: &&ServiceName| has_own_timeout(name.as_str(), &settings.services[*name]);
    SpringCaller {
        is_gateway: libraries.gateway(&loaded.spring).is_some(),
        limits_all_streams: is_for_all,
        limits_streams_of: settings.services.keys().filter(has_one).cloned().collect(),
    }
}

/// The Java library that a timeout's key belongs to, or `None` for one of riband's own.
pub(crate) fn library_of(key: &str) -> Option<&'static str> {
    let key = key.to_ascii_lowercase().replace('_', ".");
    if key.starts_with("feign.") || key.starts_with("spring.cloud.openfeign.") {
        Some("Feign")
    } else {
        (key.rsplit('.').nth(1) == Some("ribbon")).then_some("Ribbon")
    }
}
