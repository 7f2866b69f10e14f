//! What a client can tell about its lists of instances.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::join_all;
use riband_core::Service;

use super::Client;
use super::directory::is_bare_name;
use crate::destination::Destination;
use crate::discovery::{Feed, Watch, WatchedService};
use crate::{Error, ErrorKind};

impl Client {
    /// Loads the list of every configured service, and the registry's names, so that no first call
    /// has to wait. Loading goes on in the background if this fails.
    ///
    /// # Errors
    /// Of [`ErrorKind::NoInstance`], with the cause, if a list has not come within
    /// `first_load_wait`. An empty list is no error.
    pub async fn warm_up(&self) -> Result<(), Error> {
        let (services, registry) =
            (self.0.directory.services(), self.0.directory.default_registry());
        services.iter().for_each(|service| service.start());
        let lists = join_all(services.iter().filter_map(|it| it.feed()).map(|feed| feed.load()));
        let names = join_all(registry.iter().map(|registry| registry.load()));
        let (lists, names) = tokio::join!(lists, names);
        self.0.directory.warn_of_unknown_hooks();
        lists.into_iter().chain(names).collect()
    }

    /// Whether what [`warm_up`](Self::warm_up) waits for is there; what is not starts to load.
    /// Once it has said yes, neither a failing registry nor a reload undoes that, so it suits a
    /// readiness probe.
    pub fn is_ready(&self) -> bool {
        let settings = self.settings();
        let mut ready = self.0.directory.default_registry().is_none_or(|it| it.is_loaded());
        for name in settings.services.keys() {
            let Some(service) = self.0.directory.known(name.as_str()) else { continue };
            service.start();
            ready &= service.feed().is_none_or(|feed| feed.is_loaded());
        }
        self.0.was_ready.fetch_or(ready, Relaxed) || ready
    }

    /// The services that the default registry lists, in its own spelling and in no order. There
    /// are none if there is no registry, or if it cannot list names, as DNS cannot.
    ///
    /// # Errors
    /// If the registry has never answered, and fails or stays silent for `first_load_wait`.
    pub async fn registry_names(&self) -> Result<Vec<String>, Error> {
        match self.0.directory.default_registry() {
            Some(registry) => registry.spellings().await,
            None => Ok(Vec::new()),
        }
    }

    /// Whether `name`, in any case, is a service: the settings name it, or it has no dot and the
    /// registry lists it. A proxy asks this before it [forwards](Self::forward) a request.
    ///
    /// # Errors
    /// If only the registry could tell, and it has not answered within `first_load_wait`.
    pub async fn has_service(&self, name: &str) -> Result<bool, Error> {
        let directory = &self.0.directory;
        if !is_bare_name(name) {
            return Ok(directory.known(&name.to_ascii_lowercase()).is_some());
        }
        match directory.listed(name).await {
            Err(error) if error.kind() == ErrorKind::UnknownService => Ok(false),
            found => found.map(|_| true),
        }
    }

    /// Finds the service `name` as a call would, and follows its list.
    ///
    /// # Errors
    /// If there is no such service, or its list has not come within `first_load_wait`.
    pub async fn watch(&self, name: &str) -> Result<Watch, Error> {
        let reconfigurations = self.0.directory.reconfigurations();
        let destination = self.0.directory.listed(name).await?;
        if let Some(feed) = destination.feed() {
            feed.load().await?;
        }
        Ok(Watch::new(Watched { client: self.clone(), destination }, reconfigurations))
    }
}

/// A service under the settings in use.
struct Watched {
    client: Client,
    destination: Arc<Destination>,
}

impl WatchedService for Watched {
    fn service(&self) -> &Service {
        &self.destination.service
    }

    fn feed(&self) -> Option<&Feed> {
        self.destination.feed().map(Arc::as_ref)
    }

    fn on_reconfigured(&mut self) {
        if let Some(successor) = self.client.0.directory.known(self.service().name().as_str()) {
            self.destination = successor;
        }
    }
}
