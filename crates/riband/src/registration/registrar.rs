//! What a registry must do to hold a listing.

use std::time::Duration;

use futures_util::future::BoxFuture;
use riband_core::Instance;

use super::listing::Listing;
use crate::BoxError;

/// One registry's way of holding a [`Listing`].
pub(crate) trait Registrar: Send + Sync {
    fn register<'a>(&'a self, listing: &'a Listing) -> RegistryFuture<'a, ()>;
    /// Returns whether the registry still has the listing, and now as healthy.
    fn renew<'a>(&'a self, listing: &'a Listing) -> RegistryFuture<'a, bool>;
    /// Takes the place of heartbeats while the application is unhealthy. It keeps callers away
    /// without undoing what an operator has set, such as Eureka's `OUT_OF_SERVICE`.
    fn report_down<'a>(&'a self, listing: &'a Listing) -> RegistryFuture<'a, ()>;
    fn deregister<'a>(&'a self, listing: &'a Listing) -> RegistryFuture<'a, ()>;
}

pub(crate) type RegistryFuture<'a, T> = BoxFuture<'a, Result<T, BoxError>>;

/// A registry, with its default timings.
pub(crate) struct RegistrarSpec {
    pub(crate) label: &'static str,
    pub(crate) registrar: Box<dyn Registrar>,
    /// Its first server, the route to which gives this host's address.
    pub(crate) server: Instance,
    pub(crate) heartbeat: Duration,
    /// How long Spring callers with default settings go on calling an instance that has left.
    pub(crate) drain_time: Duration,
}
