//! Calls whose attempts another HTTP client sends.

use http::request::Parts;
use http::uri::Scheme;

use super::directory::{Found, is_bare_name};
use super::{Client, name_request};
use crate::driver::{CallOptions, ExternalClient, PreparedCall};
use crate::url::Address;
use crate::{Body, Error, Response};

impl Found {
    pub(crate) fn is_service(&self) -> bool {
        self.destination.is_service()
    }

    pub(crate) fn uses_proxy(&self) -> bool {
        self.destination.transport.obeys_environment()
    }
}

impl Client {
    /// False for a `host`, in lower case, that can only be an ordinary URL's.
    pub(crate) fn may_be_service(&self, host: &str) -> bool {
        is_bare_name(host) || self.0.directory.known(host).is_some()
    }

    /// The service that a request is for or, if its URL is an ordinary one, its origin.
    pub(crate) async fn target_of(&self, head: &Parts) -> Result<Found, Error> {
        let found = self.0.directory.find(Address::of(&head.uri)?, head).await;
        found.map_err(|error| error.with_request(&head.method, &head.uri))
    }

    /// Makes a call whose attempts `client` sends. Decompression is left to that client, and so
    /// are the redirects of an ordinary URL.
    pub(crate) async fn execute_by(
        &self,
        client: &dyn ExternalClient,
        Found { destination, waiting_since }: Found,
        mut head: Parts,
        body: Body,
    ) -> Result<Response, Error> {
        let secure = head.uri.scheme() == Some(&Scheme::HTTPS);
        let options =
            CallOptions { secure, carrier: Some(client), waiting_since, ..CallOptions::default() };
        let result = if destination.is_service() {
            self.call_at(destination, &mut head, body, options).await
        } else {
            async { PreparedCall::new(&destination, &mut head, &body, options)?.run(body).await }
                .await
        };
        name_request(result, head)
    }
}
