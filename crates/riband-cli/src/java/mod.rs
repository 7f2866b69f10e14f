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
use riband_core::policy::Policy;

use class_path::ClassPath;
use classes::Classes;
use command_line::CommandLine;
pub(crate) use unused_lists::UnusedLists;

use crate::config::ConfigArgs;
use crate::failure::Failure;
use crate::logging;
use crate::sidecar::{SpringCaller, StreamPolicies};

const PROFILES_VARIABLE: &str = "SPRING_PROFILES_ACTIVE";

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
    pub(crate) fn inspect(
        &self,
        config: &ConfigArgs,
    ) -> Result<Option<SpringApplication>, Failure> {
        if !self.spring {
            return Ok(None);
        }
        logging::start();
        let InspectedCommand { line, mut spring, .. } =
            InspectedCommand::new(self.command.clone(), config)?;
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
    /// The variable that hands `--profile` to Spring, unless the environment has one already.
    pub(crate) profiles_variable: Option<(String, String)>,
    /// What the configuration loader needs to know of it.
    pub(crate) spring: SpringApplication,
}

impl InspectedCommand {
    pub(crate) fn new(words: Vec<OsString>, config: &ConfigArgs) -> Result<Self, Failure> {
        let is_unset = std::env::var_os(PROFILES_VARIABLE).is_none_or(|it| it.is_empty());
        let profiles_variable = (is_unset && !config.profile.is_empty())
            .then(|| (PROFILES_VARIABLE.to_owned(), config.profile.join(",")));
        let line = CommandLine::parse(&words, |name| match &profiles_variable {
            Some((variable, profiles)) if variable == name => Some(profiles.clone()),
            _ => std::env::var(name).ok(),
        });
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
        spring.variables = profiles_variable.iter().chain(&line.variables).cloned().collect();
        spring.system_properties.clone_from(&line.system_properties);
        spring.arguments.clone_from(&line.arguments);
        spring.searches_usual_places = line.is_java;
        spring.is_java = line.is_java;
        spring.has_load_balanced_client = classes.has_load_balanced_client;
        spring.feign_clients.clone_from(&classes.feign_clients);
        Ok(Self { words, line, classes, profiles_variable, spring })
    }
}

/// What the sidecar must know of the application whose configuration is `loaded`.
pub(crate) fn spring_caller(libraries: &Libraries, loaded: &Loaded) -> SpringCaller {
    SpringCaller {
        is_gateway: libraries.gateway(&loaded.spring).is_some(),
        ..SpringCaller::default()
    }
}

/// The policies in `loaded` as they would be without Feign's and Ribbon's read timeouts.
pub(crate) fn stream_policies(loaded: &Loaded) -> StreamPolicies {
    let Loaded { settings, origins, .. } = loaded;
    let is_javas = |service: &str| {
        origins.get(service, "read-timeout").is_some_and(|it| it.java_library().is_some())
    };
    let ribands = settings.default.call.read_timeout.filter(|_| !is_javas(""));
    let policy = |service: &str| {
        let mut effective = is_javas(service).then(|| settings.effective(service))?;
        effective.call.read_timeout = Some(ribands.unwrap_or_default());
        Policy::new(&effective).ok()
    };
    let services = settings.services.keys().map(|name| (name.clone(), policy(name.as_str())));
    StreamPolicies { default: policy(""), services: services.collect() }
}
