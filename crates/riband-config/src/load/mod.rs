//! The [`Loader`]: from files, profiles and the environment to settings.

mod documents;
mod draft;
mod files;
mod layers;
mod pass;
mod profiles;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use riband_core::settings::Settings;

pub use draft::Draft;

use crate::diagnostic::{ConfigError, Diagnostic, Severity};
use crate::origin::Origins;
use crate::remote::{Fetcher, RemoteConfig};
use crate::spring::{self, SpringApplication, SpringProperties};
use crate::syntax::Format;
use crate::value::Reader;
use crate::{apply, keys, lint};
use documents::ActiveDocuments;

/// Says where configuration comes from. It can be kept, and loaded again when a file changes.
///
/// Later inputs beat earlier ones, and the environment beats them all.
///
/// ```
/// # use std::time::Duration;
/// # use riband_config::{Format, Loader};
/// let loaded = Loader::new()
///     .text("app.properties", "hello.ribbon.ReadTimeout=${READ_MS:1000}", Format::Properties)
///     .env([("READ_MS", "250")])
///     .load()?;
/// let hello = loaded.settings.effective("hello");
/// assert_eq!(hello.call.read_timeout, Some(Duration::from_millis(250)));
/// # Ok::<(), riband_config::ConfigError>(())
/// ```
#[derive(Clone, Default)]
pub struct Loader {
    inputs: Vec<Input>,
    profiles: Vec<String>,
    environment: BTreeMap<String, String>,
    fetcher: Option<Arc<dyn Fetcher>>,
    spring: Option<SpringApplication>,
}

#[derive(Clone)]
enum Input {
    File(PathBuf),
    Search(PathBuf),
    Text { name: String, text: Vec<u8>, format: Format },
}

impl Input {
    fn path(&self) -> Option<&Path> {
        match self {
            Self::File(path) | Self::Search(path) => Some(path),
            Self::Text { .. } => None,
        }
    }
}

/// A configuration that can be used.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Loaded {
    /// What it says.
    pub settings: Settings,
    /// What in it probably does not do what its author expects.
    pub warnings: Vec<Diagnostic>,
    /// The files that were read, for watching.
    pub files: Vec<PathBuf>,
    /// The active profiles, weakest first.
    pub profiles: Vec<String>,
    /// Where each setting came from.
    pub origins: Origins,
    /// What configuration servers answered.
    pub remote: RemoteConfig,
    /// All of the application's properties. It is empty without [`Loader::spring`].
    #[doc(hidden)]
    pub spring: SpringProperties,
}

impl Loader {
    /// A loader with no inputs and an empty environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file, with its `-<profile>` variants and its imports. The name's ending, or one
    /// appended as in `settings[.yml]`, gives the format. A folder is [searched](Self::search).
    #[must_use]
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.inputs.push(Input::File(path.into()));
        self
    }

    /// Adds whichever of `bootstrap.*`, `application.*` and `riband.toml` are in a folder, its
    /// `config` or its `src/main/resources`, with their profile variants.
    #[must_use]
    pub fn search(mut self, folder: impl Into<PathBuf>) -> Self {
        self.inputs.push(Input::Search(folder.into()));
        self
    }

    /// Adds the content of a file. Diagnostics call it `name`.
    #[must_use]
    pub fn text(
        mut self,
        name: impl Into<String>,
        text: impl Into<Vec<u8>>,
        format: Format,
    ) -> Self {
        self.inputs.push(Input::Text { name: name.into(), text: text.into(), format });
        self
    }

    /// Activates profiles in place of `spring.profiles.active`. Later ones win.
    #[must_use]
    pub fn profiles(mut self, profiles: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = profiles.into_iter().map(|name| name.into().trim().to_owned());
        self.profiles.extend(names.filter(|name| !name.is_empty()));
        self
    }

    /// Adds environment variables, which override keys and fill placeholders.
    #[must_use]
    pub fn env(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.environment
            .extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// Adds this process's environment variables.
    #[must_use]
    pub fn process_env(self) -> Self {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        self.env(std::env::vars_os().map(|(name, value)| (text(name), text(value))))
    }

    /// Reads remote configuration through `fetcher`. Without one, nothing is fetched, and each
    /// remote source is a warning.
    #[must_use]
    pub fn fetcher(mut self, fetcher: impl Fetcher + 'static) -> Self {
        self.fetcher = Some(Arc::new(fetcher));
        self
    }

    /// Reads for a Spring application that goes on running, with riband in place of its load
    /// balancer. A key that Java ignores then has no effect, and neither has one that it goes on
    /// applying itself, such as those of Hystrix and resilience4j. riband's own keys always apply.
    #[must_use]
    #[doc(hidden)]
    pub fn spring(mut self, application: SpringApplication) -> Self {
        self = self.env(application.variables.clone());
        self.spring = Some(application);
        self
    }

    /// Reads everything. It blocks while it does.
    ///
    /// # Errors
    /// With all that makes the configuration unusable.
    pub fn load(&self) -> Result<Loaded, ConfigError> {
        self.reload(&RemoteConfig::default())
    }

    /// Reads everything again. If an optional configuration server fails, its answer in `previous`
    /// stands in, so that its settings are not lost.
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn reload(&self, previous: &RemoteConfig) -> Result<Loaded, ConfigError> {
        match self.load_despite_errors(previous) {
            (loaded, errors) if errors.is_empty() => Ok(loaded),
            (loaded, errors) => Err(ConfigError { errors, warnings: loaded.warnings }),
        }
    }

    /// Like [`reload`](Self::reload), but gives the errors together with what the other keys say.
    /// Such settings are for showing, not for use.
    #[doc(hidden)]
    pub fn load_despite_errors(&self, previous: &RemoteConfig) -> (Loaded, Vec<Diagnostic>) {
        let ActiveDocuments { mut properties, files, profiles, remote, mut diagnostics } =
            self.active_documents(previous);
        let mut spring = SpringProperties::default();
        if let Some(application) = &self.spring {
            spring = SpringProperties::new(&properties);
            diagnostics.extend(application.check_profiles(&self.profiles, &spring));
            properties.ignored =
                spring::ignored_entries(&properties, application, &spring, &mut diagnostics);
        }
        let mut binder =
            apply::apply(Reader { properties: &properties, diagnostics: &mut diagnostics });
        keys::registration::finish(&mut binder);
        lint::check(&mut binder);
        let mut origins = Origins::new(&binder);
        let mut settings = binder.settings;
        if let Some(application) = &self.spring {
            application.adjust_read_timeouts(&spring, &mut settings, &mut origins);
        }
        let (errors, warnings) = split_by_severity(diagnostics);
        (Loaded { settings, warnings, files, profiles, origins, remote, spring }, errors)
    }

    /// Every key of the active documents, ours or not, as Spring's `Environment` would give it.
    /// A value whose placeholders cannot be filled in is `None`. **Secrets are not masked.**
    ///
    /// # Errors
    /// If a file or an import cannot be read.
    pub fn properties(&self) -> Result<BTreeMap<String, Option<String>>, ConfigError> {
        let ActiveDocuments { properties, diagnostics, .. } =
            self.active_documents(&RemoteConfig::default());
        let (errors, warnings) = split_by_severity(diagnostics);
        if !errors.is_empty() {
            return Err(ConfigError { errors, warnings });
        }
        let documents = properties.documents.iter().filter(|document| !document.is_environment);
        let entries = documents.flat_map(|document| &document.entries);
        Ok(entries
            .map(|entry| (entry.key.clone(), properties.resolve(entry, false).ok()))
            .collect())
    }
}

/// Splits diagnostics into errors and warnings, each in the order of their lines and without
/// duplicates.
fn split_by_severity(mut diagnostics: Vec<Diagnostic>) -> (Vec<Diagnostic>, Vec<Diagnostic>) {
    fn order(found: &Diagnostic) -> impl Ord {
        (found.location.is_none(), &found.location, &found.message)
    }
    diagnostics.sort_by(|a, b| order(a).cmp(&order(b)));
    diagnostics.dedup();
    diagnostics.into_iter().partition(|found| found.severity == Severity::Error)
}

/// Leaves out the texts and the environment, which may hold passwords.
impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths: Vec<_> = self.inputs.iter().filter_map(Input::path).collect();
        f.debug_struct("Loader")
            .field("paths", &paths)
            .field("profiles", &self.profiles)
            .finish_non_exhaustive()
    }
}
