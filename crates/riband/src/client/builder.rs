//! Sets a client up.

use std::fmt;
use std::sync::Arc;

use riband_config::Override;
use riband_core::policy::AttemptLimits;
use riband_core::settings::{ServiceSettings, Settings};
use riband_core::{Instance, ServiceName};

use super::all_hooks::AllHooks;
use super::directory::Directory;
use super::{Client, ConfigFiles, Inner};
use crate::discovery::{Backend, Discovery};
use crate::registries::DiscoveryContext;
use crate::telemetry::Telemetry;
use crate::{Error, Hooks};

/// A change made in code. It is made again on each reload, so code always beats files.
pub(super) type SettingsEdit = Box<dyn Fn(&mut Settings) + Send + Sync>;

/// Builds a [`Client`]. Whatever a file can set, this can set, and what it sets wins.
///
/// ```
/// # use std::time::Duration;
/// # use riband::{Client, ServiceSettings};
/// let client = Client::builder()
///     .defaults(ServiceSettings::new().read_timeout(Duration::from_secs(2)))
///     .instances("hello-service", ["localhost:8081", "localhost:8082"])
///     .service("hello-service", ServiceSettings::new().retries_next_instance(2))
///     .build()?;
/// # Ok::<(), riband::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct ClientBuilder {
    settings: Settings,
    pub(super) files: ConfigFiles,
    edits: Vec<SettingsEdit>,
    hooks: AllHooks,
    attempt_limits: AttemptLimits,
    discovery: Option<Arc<dyn Backend>>,
    telemetry: Telemetry,
    /// The first error, which `build` reports.
    error: Option<Error>,
}

impl ClientBuilder {
    /// Starts from `settings`, unless a [file](Self::file) is given.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.settings = settings;
        self
    }

    /// Changes any setting, such as those of discovery.
    pub fn configure(mut self, edit: impl Fn(&mut Settings) + Send + Sync + 'static) -> Self {
        self.edits.push(Box::new(edit));
        self
    }

    /// Sets what holds for every service, unless its own settings say otherwise. Ordinary URLs get
    /// only what is harmless for a third party, such as the timeouts and the number of attempts.
    ///
    /// A `max_attempts` here is also an upper limit on the counts that files give services and
    /// routes, and on the default strategy hooks.
    pub fn defaults(mut self, defaults: ServiceSettings) -> Self {
        self.attempt_limits.record(None, &defaults);
        self.configure(move |all| all.default = defaults.clone().or(&all.default))
    }

    /// Sets the `User-Agent` of every request that has none, ordinary URLs' included.
    pub fn user_agent(self, user_agent: impl Into<String>) -> Self {
        self.defaults(ServiceSettings::new().user_agent(user_agent))
    }

    /// Makes `name` a service, and sets what `settings` says for it. A `max_attempts` here is also
    /// an upper limit on the counts that files give its routes, and on its strategy hooks.
    pub fn service(mut self, name: &str, settings: ServiceSettings) -> Self {
        let Some(name) = self.name(name) else { return self };
        self.attempt_limits.record(Some(&name), &settings);
        self.configure(move |all| {
            let service = all.services.entry(name.clone()).or_default();
            *service = settings.clone().or(service);
        })
    }

    /// Gives the service `name` a static list of instances, each `[https://]host[:port]`.
    pub fn instances(mut self, name: &str, list: impl IntoIterator<Item: ToString>) -> Self {
        match list
            .into_iter()
            .map(|text| text.to_string().parse())
            .collect::<Result<Vec<Instance>, _>>()
        {
            Ok(instances) => self.service(name, ServiceSettings::new().instances(instances)),
            Err(invalid) => {
                self.fail(format!("an instance of {name:?} is unusable: {invalid}"));
                self
            }
        }
    }

    /// Sends every call for `name` to `url`, whatever a registry or a filter says: for tests and
    /// laptops. The URL's path, if it has one, goes before each request's.
    ///
    /// `RIBAND_OVERRIDE=name=url,other=url` does the same from the environment, and beats this.
    ///
    /// ```
    /// let client = riband::Client::builder().override_url("orders", "http://localhost:8081").build()?;
    /// # Ok::<(), riband::Error>(())
    /// ```
    pub fn override_url(mut self, name: &str, url: &str) -> Self {
        let Some(name) = self.name(name) else { return self };
        match Override::new(name, url) {
            Ok(it) => self.configure(move |all| it.apply(all)),
            Err(invalid) => {
                self.fail(invalid.to_string());
                self
            }
        }
    }

    /// Looks instances up in a source of your own. It takes the configured registry's place for
    /// every service that has neither a static list nor a `source`.
    pub fn discovery(mut self, source: impl Discovery) -> Self {
        self.discovery = Some(Arc::new(source));
        self
    }

    /// Makes `name` a service, and adds code of your own to it. If neither the settings nor the
    /// registry know that name, a warning is logged.
    pub fn hooks(mut self, name: &str, hooks: Hooks) -> Self {
        if let Some(name) = self.name(name) {
            let service = self.hooks.services.entry(name).or_default();
            *service = hooks.after(service);
        }
        self.service(name, ServiceSettings::new())
    }

    /// Adds hooks to every service, beside its own. Ordinary URLs get only the strategies and the
    /// rule. Those strategies can resend a POST to an ordinary URL only if the client has no
    /// services and no registry, so that they cannot have been meant for anything else.
    pub fn default_hooks(mut self, hooks: Hooks) -> Self {
        self.hooks.default = hooks.after(&self.hooks.default);
        self
    }

    /// Makes `name` a service, and gives it certificates from memory or a rustls configuration.
    /// What `tls` sets takes the place of the TLS files that the settings name.
    #[cfg(feature = "tls")]
    pub fn tls(self, name: &str, tls: crate::TlsConfig) -> Self {
        self.hooks(name, Hooks { tls, ..Hooks::default() })
    }

    /// As [`tls`](Self::tls), for every service that inherits the default hooks, unless its own
    /// settings say otherwise. Ordinary URLs get its trust, but never its client certificate.
    #[cfg(feature = "tls")]
    pub fn default_tls(self, tls: crate::TlsConfig) -> Self {
        self.default_hooks(Hooks { default_tls: tls.clone(), ..Hooks::default() })
            .configure(move |all| tls.replace_files(&mut all.default))
    }

    /// Reports events, metrics and traces as `telemetry` says.
    pub fn telemetry(mut self, telemetry: Telemetry) -> Self {
        self.telemetry = telemetry;
        self
    }

    /// Builds the client. It needs no runtime yet, and connects to nothing but a configuration
    /// server that a file names.
    ///
    /// # Errors
    /// If a file, a name, an instance or a setting is unusable.
    pub fn build(mut self) -> Result<Client, Error> {
        for each in Override::from_env().map_err(|invalid| Error::config(invalid.to_string()))? {
            let service = each.name().as_str();
            tracing::warn!(service, "{} overrides its instances", Override::VARIABLE);
            self = self.configure(move |all| each.apply(all));
        }
        self.build_as_given()
    }

    /// Builds the client without a look at the environment.
    pub(crate) fn build_as_given(self) -> Result<Client, Error> {
        let Self { settings, mut files, edits, hooks, attempt_limits, discovery, telemetry, error } =
            self;
        error.map_or(Ok(()), Err)?;
        let mut settings = files.first_load()?.unwrap_or(settings);
        edits.iter().for_each(|edit| edit(&mut settings));
        let directory = Directory::new(
            settings,
            hooks,
            attempt_limits,
            DiscoveryContext::new(discovery),
            telemetry,
        )?;
        let (was_ready, registrations) = Default::default();
        let client = Client(Arc::new(Inner { directory, files, edits, was_ready, registrations }));
        client.log_warnings(&client.warnings());
        Ok(client)
    }

    fn name(&mut self, name: &str) -> Option<ServiceName> {
        name.parse::<ServiceName>().map_err(|invalid| self.fail(invalid.to_string())).ok()
    }

    fn fail(&mut self, message: String) {
        self.error.get_or_insert_with(|| Error::config(message));
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").field("settings", &self.settings).finish_non_exhaustive()
    }
}
