//! Finds the destination of a request.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use riband_core::Instant;

use super::origins::OriginKey;
use super::{Directory, SentBy, is_bare_name};
use crate::destination::Destination;
use crate::discovery::Registry;
use crate::url::Address;
use crate::{Error, clock, driver};

/// Where a request goes.
pub(crate) struct Found {
    pub(in crate::client) destination: Arc<Destination>,
    /// When a registry was asked for the name, if one had to be. That wait is part of the call.
    pub(in crate::client) waiting_since: Option<Instant>,
}

impl Directory {
    /// The service called `name`, in any case, if the settings or the registry are known to have it.
    pub(in crate::client) async fn listed(&self, name: &str) -> Result<Arc<Destination>, Error> {
        match self.known(&lower_case(name)) {
            Some(service) => Ok(service),
            None => self.discover(name, Duration::MAX).await,
        }
    }

    /// Where `request` goes as a call to the service `name`.
    #[inline]
    pub(in crate::client) async fn service(
        &self,
        name: &str,
        request: &Parts,
    ) -> Result<Found, Error> {
        if let Some(destination) = self.known(&lower_case(name)) {
            return Ok(Found { destination, waiting_since: None });
        }
        let waiting_since = Some(clock::now());
        let found = Box::pin(self.discover(name, self.time_to_wait(request))).await;
        Ok(Found {
            destination: found.or_else(|error| self.unconfirmed_service(name, error))?,
            waiting_since,
        })
    }

    /// The service that `address` names or, if it can be an ordinary URL's, its origin.
    #[inline]
    pub(in crate::client) async fn find(
        &self,
        address: Address<'_>,
        request: &Parts,
        sent_by: SentBy,
    ) -> Result<Found, Error> {
        let host = lower_case(address.host);
        if let Some(destination) = self.known(&host) {
            return Ok(Found {
                destination: self.at_url_port(destination, address)?,
                waiting_since: None,
            });
        }
        let key = OriginKey { secure: address.secure, port: address.port_or_default(), sent_by };
        let origin = self.origins.load().get(&host, key);
        let mut waiting_since = None;
        if is_bare_name(&host) {
            if address.port.is_none() {
                let found = Box::pin(self.service(address.host, request)).await?;
                return Ok(Found {
                    destination: self.at_url_port(found.destination, address)?,
                    ..found
                });
            }
            // With a port it may be a plain host. Calls to one do not wait for the registry again.
            let may_be_listed = |registry: Arc<Registry>| {
                !registry.is_dns() && (origin.is_none() || registry.peek(&host).is_some())
            };
            if self.default_registry().is_some_and(may_be_listed) {
                waiting_since = Some(clock::now());
                // A registry that does not answer must leave time to call the host.
                let limit = self.time_to_wait(request) / 2;
                if let Ok(destination) = Box::pin(self.discover(address.host, limit)).await {
                    return Ok(Found { destination, waiting_since });
                }
            }
        }
        let destination = origin.map_or_else(|| self.add_origin(&host, key), Ok)?;
        Ok(Found { destination, waiting_since })
    }

    /// How long `request` may wait for a registry to tell what its name means.
    #[cold]
    fn time_to_wait(&self, request: &Parts) -> Duration {
        let defaults = self.table.load().defaults.clone();
        defaults.and_then(|it| driver::total_timeout(&it, request)).unwrap_or(Duration::MAX)
    }
}

fn lower_case(name: &str) -> Cow<'_, str> {
    if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        name.to_ascii_lowercase().into()
    } else {
        name.into()
    }
}
