//! Finds out what a command starts, before it runs: whether it is Java, and with which jars, classes
//! and properties.

mod argument_file;
mod class_path;
mod classes;
mod command_line;
mod launcher;
mod script;
mod shell;
mod text;
mod unused_lists;

use std::ffi::OsString;
use std::sync::Arc;

use riband_config::{Libraries, Loaded, SpringApplication};

use class_path::ClassPath;
use classes::Classes;
use command_line::CommandLine;
pub(crate) use unused_lists::UnusedLists;

use crate::failure::Failure;
use crate::logging;
use crate::sidecar::{RibandTimeouts, SpringCaller};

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
    /// A bare `--spring`.
    pub(crate) const WITHOUT_COMMAND: Self = Self { spring: true, command: Vec::new() };

    pub(crate) fn has_command(&self) -> bool {
        !self.command.is_empty()
    }

    /// Returns `None` without `--spring`.
    pub(crate) fn inspect(&self) -> Result<Option<SpringApplication>, Failure> {
        if !self.spring {
            return Ok(None);
        }
        logging::start();
        let InspectedCommand { line, mut spring, .. } =
            InspectedCommand::new(self.command.clone())?;
        if let Some(what) = line.uncertainty {
            tracing::warn!(
                "the command works out {} only as it runs, so the application may have another \
                 configuration than this one",
                what.escape_debug()
            );
        }
        spring.is_java = true;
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
        spring.is_java = line.is_java;
        spring.has_load_balanced_client = classes.has_load_balanced_client;
        spring.feign_clients.clone_from(&classes.feign_clients);
        Ok(Self { words, line, classes, spring })
    }
}

/// What the sidecar must know of the application whose configuration is `loaded`.
pub(crate) fn spring_caller(libraries: &Libraries, loaded: &Loaded) -> SpringCaller {
    SpringCaller {
        is_gateway: libraries.gateway(&loaded.spring).is_some(),
        ..SpringCaller::default()
    }
}

/// Which of the read timeouts in `loaded` come from riband's own keys.
pub(crate) fn riband_timeouts(loaded: &Loaded) -> RibandTimeouts {
    let is_ribands = |service: &str| {
        loaded.origins.get(service, "read-timeout").is_some_and(|it| it.java_library().is_none())
    };
    let services = loaded.settings.services.keys();
    RibandTimeouts {
        has_default: is_ribands(""),
        services: services.filter(|it| is_ribands(it.as_str())).cloned().collect(),
    }
}
