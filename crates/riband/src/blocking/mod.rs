//! A client for code that is not async.
//!
//! ```
//! # let fleet = riband_fleet::Fleet::start(1)?;
//! # fleet.always(riband_fleet::Reply::ok().body("hello"));
//! # let instances = fleet.addresses();
//! let client = riband::Client::builder().instances("hello-service", instances).build_blocking()?;
//! let text = client.get("http://hello-service/hello").send()?.text()?;
//! assert_eq!(text, "hello");
//! # Ok::<(), riband::BoxError>(())
//! ```
//!
//! A call runs on the thread that makes it. One more thread, which all blocking clients share,
//! drives their sockets and timers.
//!
//! Inside an async task, whatever would block returns an error instead, with nothing sent. Inside
//! `tokio::task::spawn_blocking` it works.

mod request;
mod response;
mod runtime;

use std::path::PathBuf;

use http::{Method, Request};

pub use request::RequestBuilder;
pub use response::Response;

use runtime::block_on;

use crate::client::methods;
use crate::{Body, ClientBuilder, Error};

/// The blocking version of [`crate::Client`]. Make one and clone it, which is cheap.
#[derive(Debug, Clone, Default)]
pub struct Client(crate::Client);

impl Client {
    /// A client for ordinary URLs, with the default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// A client set up by a configuration file. For more, use [`ClientBuilder::build_blocking`].
    ///
    /// # Errors
    /// If the file cannot be read or used.
    pub fn from_file(path: impl Into<PathBuf>) -> Result<Self, Error> {
        crate::Client::from_file(path).map(Self)
    }

    /// A client set up by environment variables. See [`crate::Client::from_env`].
    ///
    /// # Errors
    /// If a variable cannot be used.
    pub fn from_env() -> Result<Self, Error> {
        crate::Client::from_env().map(Self)
    }

    methods!(get: GET, head: HEAD, post: POST, put: PUT, patch: PATCH, delete: DELETE);

    /// Begins a request.
    pub fn request(&self, method: Method, url: impl AsRef<str>) -> RequestBuilder {
        RequestBuilder(self.0.request(method, url))
    }

    /// Sends a request whose URI is absolute.
    ///
    /// # Errors
    /// As [`RequestBuilder::send`].
    pub fn execute(&self, request: Request<Body>) -> Result<Response, Error> {
        block_on(self.0.execute(request)).map(Response::new)
    }

    /// Waits for the instances of every configured service.
    ///
    /// # Errors
    /// As [`crate::Client::warm_up`].
    pub fn warm_up(&self) -> Result<(), Error> {
        block_on(self.0.warm_up())
    }

    /// The client inside, for what never blocks on a call: status, reloading and registration.
    pub fn as_async(&self) -> &crate::Client {
        &self.0
    }
}

impl ClientBuilder {
    /// Builds a [blocking client](Client).
    ///
    /// # Errors
    /// As [`build`](Self::build).
    pub fn build_blocking(self) -> Result<Client, Error> {
        self.build().map(Client)
    }
}

/// Shares the async client's settings, health and connections. A connection is driven by the runtime
/// that opened it, so that runtime has to keep running.
impl From<crate::Client> for Client {
    fn from(client: crate::Client) -> Self {
        Self(client)
    }
}
