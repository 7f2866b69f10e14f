//! Builds a client from configuration files, and reads them again on request.

use std::path::PathBuf;

use riband_config::{Diagnostic, Loaded, Loader, RemoteConfig};
use riband_core::settings::Settings;

use super::http_fetcher::HttpFetcher;
use super::{Client, ClientBuilder, ConfigFiles};
use crate::Error;

impl ConfigFiles {
    /// Reads the files for the first time, if there are any.
    pub(super) fn first_load(&mut self) -> Result<Option<Settings>, Error> {
        let Some(loader) = &self.loader else { return Ok(None) };
        let Loaded { settings, warnings, remote, .. } = load(loader, &self.remote())?;
        (*self.warnings.get_mut(), *self.remote.get_mut()) = (warnings, remote);
        Ok(Some(settings))
    }

    pub(super) fn remote(&self) -> RemoteConfig {
        self.remote.lock().clone()
    }
}

fn load(loader: &Loader, previous: &RemoteConfig) -> Result<Loaded, Error> {
    loader.reload(previous).map_err(|unusable| {
        let errors: Vec<_> = unusable.errors.iter().map(ToString::to_string).collect();
        Error::config(format!("the configuration cannot be used: {}", errors.join("; also ")))
            .with_hint("`riband check` shows each error at its line")
    })
}

fn default_loader() -> Loader {
    Loader::new().process_env().fetcher(HttpFetcher)
}

impl ClientBuilder {
    /// Reads a `.properties`, YAML or TOML file, as Spring Boot would: with its profile variants,
    /// its imports, remote ones included, and the environment's overrides. A later file beats an
    /// earlier one.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        let loader = self.files.loader.take().unwrap_or_else(default_loader);
        self.loader(loader.file(path))
    }

    /// Reads whatever `loader` names, for control over profiles, the environment and the search.
    /// Give it an [`HttpFetcher`] to read remote configuration.
    pub fn loader(mut self, loader: Loader) -> Self {
        self.files.loader = Some(loader);
        self
    }
}

impl Client {
    /// A client set up by a configuration file. See [`ClientBuilder::file`].
    ///
    /// ```no_run
    /// let client = riband::Client::from_file("application.properties")?;
    /// for warning in client.warnings() {
    ///     eprintln!("{warning}");
    /// }
    /// # Ok::<(), riband::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the file cannot be read or used. The error names every bad key, with its line.
    pub fn from_file(path: impl Into<PathBuf>) -> Result<Self, Error> {
        Self::builder().file(path).build()
    }

    /// A client set up by environment variables alone, such as `RIBAND_SERVICES_ORDERS_URL` or
    /// `EUREKA_CLIENT_SERVICEURL_DEFAULTZONE`. `SPRING_CONFIG_IMPORT` can name files and servers.
    ///
    /// # Errors
    /// If a variable cannot be used. The error names it.
    pub fn from_env() -> Result<Self, Error> {
        Self::builder().loader(default_loader()).build()
    }

    /// What in the files probably does not do what its author expects, as `riband check` says it.
    /// Each is also logged once, at WARN.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        self.0.files.warnings.lock().clone()
    }

    /// Reads the files again and [applies](Self::reconfigure) what they say. It blocks while it
    /// reads. An optional configuration server that is down keeps the settings it last gave.
    ///
    /// # Errors
    /// If they cannot be read or used, or the client was built without any. Nothing then changes.
    pub fn reload(&self) -> Result<(), Error> {
        let loader = self.0.files.loader.as_ref();
        let loader = loader.ok_or_else(|| Error::config("the client has no file to read again"))?;
        let mut current = self.0.files.warnings.lock();
        let result = load(loader, &self.0.files.remote()).and_then(|loaded| {
            self.reconfigure(loaded.settings)?;
            self.log_warnings(loaded.warnings.iter().filter(|warning| !current.contains(warning)));
            (*current, *self.0.files.remote.lock()) = (loaded.warnings, loaded.remote);
            Ok(())
        });
        self.count_reload(result.is_ok());
        result
    }

    pub(super) fn log_warnings<'a>(&self, warnings: impl IntoIterator<Item = &'a Diagnostic>) {
        // The files cannot know of the instances and the sources that code gives.
        let has_code = !self.0.edits.is_empty() || self.0.directory.default_registry().is_some();
        for warning in warnings.into_iter().filter(|it| !(has_code && it.code == "no-instances")) {
            tracing::warn!(code = warning.code, "{warning}");
        }
    }
}
