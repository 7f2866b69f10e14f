//! Calls whose attempts another HTTP client sends.

use http::Request;
use http::request::Parts;
use http::uri::Scheme;

use super::directory::{Found, SentBy, is_bare_name};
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
        let found =
            self.0.directory.find(Address::of(&head.uri)?, head, SentBy::ExternalClient).await;
        found.map_err(|error| error.with_request(&head.method, &head.uri))
    }

    /// Makes a call whose attempts `client` sends. Decompression is left to that client, and so
    /// are the redirects of an ordinary URL. The result takes the URL out of `head`.
    pub(crate) async fn call_through(
        &self,
        client: &dyn ExternalClient,
        Found { destination, waiting_since }: Found,
        head: &mut Parts,
        body: Body,
    ) -> Result<Response, Error> {
        let secure = head.uri.scheme() == Some(&Scheme::HTTPS);
        let options = CallOptions {
            secure,
            external_client: Some(client),
            waiting_since,
            ..CallOptions::default()
        };
        let result = if destination.is_service() {
            self.call_at(destination, head, body, options).await
        } else {
            async { PreparedCall::new(&destination, head, &body, options)?.run(body).await }.await
        };
        name_request(result, std::mem::replace(head, Request::new(()).into_parts().0))
    }
}
