//! The arguments that say where configuration comes from.

use std::path::PathBuf;

use riband_config::{Loaded, Loader, SpringApplication};

use crate::failure::{self, Failure};
use crate::{inputs, logging};

pub(crate) const NO_FILE: &str = "found no configuration file; name one with --config";

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct ConfigArgs {
    /// A .properties, YAML or TOML file, or a folder to search. Repeat it: later files win
    /// [default: Spring's usual files and riband.toml, in ., ./config and ./src/main/resources]
    #[arg(long, short = 'c', value_name = "FILE")]
    config: Vec<PathBuf>,

    /// The profiles to activate, in place of spring.profiles.active
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub(crate) profile: Vec<String>,

    /// The application, if the configuration is to be read as Spring reads it.
    #[arg(skip)]
    spring: Option<SpringApplication>,
}

impl ConfigArgs {
    /// The same profiles, for another file.
    pub(crate) fn with_file(&self, file: impl Into<PathBuf>) -> Self {
        Self { config: vec![file.into()], ..self.clone() }
    }

    /// The same arguments, for a program that may be a Spring application. The named files beat
    /// the application's own.
    pub(crate) fn for_spring(&self, mut spring: Option<SpringApplication>) -> Self {
        if let Some(spring) = &mut spring {
            spring.searches_usual_places |= self.config.is_empty();
        }
        Self { spring, ..self.clone() }
    }

    /// A loader that connects to nothing.
    pub(crate) fn local_loader(&self) -> Loader {
        let loader = Loader::new().profiles(&self.profile).process_env();
        let loader = match &self.spring {
            Some(spring) => loader.spring(spring.clone()),
            None if self.config.is_empty() => loader.search("."),
            None => loader,
        };
        self.config.iter().fold(loader, Loader::file)
    }

    /// A loader that reads remote configuration too.
    pub(crate) fn loader(&self) -> Loader {
        self.local_loader().fetcher(riband::HttpFetcher)
    }

    /// Loads the configuration, and prints its warnings.
    pub(crate) fn load(&self) -> Result<Loaded, Failure> {
        let loaded = self.loader().load()?;
        if is_blank(&loaded) {
            logging::print(&format!("warning: {NO_FILE}\n"));
        }
        failure::print_diagnostics(&loaded.warnings);
        inputs::check_outputs(&loaded)?;
        Ok(loaded)
    }
}

/// Whether no file was found, and the environment set nothing either.
pub(crate) fn is_blank(loaded: &Loaded) -> bool {
    loaded.files.is_empty() && loaded.settings == Default::default()
}
