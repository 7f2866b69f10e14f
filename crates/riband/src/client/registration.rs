//! Starts a registration from a client's settings.

use std::net::Ipv4Addr;

use super::Client;
use crate::Error;
use crate::registration::{HealthCheck, Listener, Registration};
use crate::registries::registrar;

impl Client {
    /// Lists the server on `listener` in the registry, as the `registration` settings say.
    ///
    /// It returns at once. A thread of its own registers, sends heartbeats, and registers again
    /// whenever the registry has forgotten.
    ///
    /// ```no_run
    /// # async fn serve(client: riband::Client) -> Result<(), riband::BoxError> {
    /// let listener = tokio::net::TcpListener::bind("0.0.0.0:8080").await?;
    /// let registration = client.register(&listener)?;
    /// // Serve until it is time to stop, and go on serving during this:
    /// registration.drain().await;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the settings give no name, or no registry that takes registrations.
    pub fn register(&self, listener: &impl Listener) -> Result<Registration, Error> {
        let unbound = |cause| Error::config("the listener has no address").with_source(cause);
        let (settings, bound) = (self.settings(), listener.bound_to().map_err(unbound)?);
        self.0.registrations.start(registrar(&settings)?, &settings, bound, None)
    }

    /// Lists another program on this host, as a sidecar does: callers are sent to it only while
    /// its `health_url` passes or, without one, while `port` accepts connections.
    ///
    /// # Errors
    /// As [`register`](Self::register), or if the health URL is unusable.
    pub fn register_neighbour(&self, port: u16) -> Result<Registration, Error> {
        let settings = self.settings();
        let health = HealthCheck::new(&settings, port)?;
        let bound = (Ipv4Addr::UNSPECIFIED, port).into();
        self.0.registrations.start(registrar(&settings)?, &settings, bound, Some(health))
    }

    #[cfg(feature = "metrics")]
    pub(crate) fn registrations(&self) -> &crate::registration::Registrations {
        &self.0.registrations
    }
}
