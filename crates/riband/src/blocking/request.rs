//! Builds blocking requests.

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Request};
use serde::Serialize;

use super::{Response, block_on};
use crate::multipart::Form;
use crate::{Body, CallSettings, Error};

/// The blocking version of [`crate::RequestBuilder`].
#[derive(Debug)]
#[must_use = "a request does nothing until it is sent"]
pub struct RequestBuilder(pub(super) crate::RequestBuilder);

macro_rules! steps {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[doc = concat!("See [`crate::RequestBuilder::", stringify!($name), "`].")]
        pub fn $name(self, $($argument: $type),*) -> Self {
            Self(self.0.$name($($argument),*))
        }
    )*};
}

impl RequestBuilder {
    steps! {
        header(
            name: impl TryInto<HeaderName, Error: Into<http::Error>>,
            value: impl TryInto<HeaderValue, Error: Into<http::Error>>
        );
        headers(headers: HeaderMap);
        basic_auth(user: impl Display, password: Option<impl Display>);
        bearer_auth(token: impl Display);
        query(query: &(impl Serialize + ?Sized));
        body(body: impl Into<Body>);
        json(value: &(impl Serialize + ?Sized));
        form(value: &(impl Serialize + ?Sized));
        multipart(form: Form);
        settings(settings: CallSettings);
        extension(value: impl Clone + Send + Sync + 'static);
        timeout(timeout: Duration);
        idempotent(idempotent: bool);
    }

    /// Sets the body to a file's contents, as [`Body::file`] does.
    ///
    /// # Errors
    /// If the file cannot be opened.
    pub fn file(self, path: impl AsRef<Path>) -> Result<Self, Error> {
        let unreadable =
            |cause| Error::request("its body's file cannot be read").with_source(cause);
        Ok(self.body(block_on(async { Body::file(path).await.map_err(unreadable) })?))
    }

    /// A copy, unless the body is a stream or a step has failed.
    pub fn try_clone(&self) -> Option<Self> {
        self.0.try_clone().map(Self)
    }

    /// The request, for [`Client::execute`](super::Client::execute).
    ///
    /// # Errors
    /// With the first step that failed.
    pub fn build(self) -> Result<Request<Body>, Error> {
        self.0.build()
    }

    /// Makes the call, and returns at the head of the response, whatever its status.
    ///
    /// # Errors
    /// As [`crate::RequestBuilder::send`], or inside an async task.
    pub fn send(self) -> Result<Response, Error> {
        block_on(self.0.send()).map(Response::new)
    }
}
