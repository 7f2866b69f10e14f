//! The client.

mod all_hooks;
mod builder;
mod directory;
#[cfg(feature = "reqwest")]
mod external;
mod files;
#[cfg(feature = "metrics")]
mod gauges;
mod http_fetcher;
mod lists;
mod redirect;
mod registration;
mod remote_config;
mod request;
mod status;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use http::header::{AUTHORIZATION, HOST};
use http::request::Parts;
use http::uri::Scheme;
use http::{Method, Request};
use parking_lot::Mutex;
use riband_config::{Diagnostic, Loader, RemoteConfig};
use riband_core::settings::Settings;

pub use builder::ClientBuilder;
pub use http_fetcher::HttpFetcher;
pub use request::RequestBuilder;

use builder::SettingsEdit;
pub(crate) use directory::Found;
use directory::{Directory, SentBy};
use remote_config::ReloadStatus;

use crate::destination::Destination;
use crate::driver::{CallOptions, PreparedCall};
use crate::url::Address;
use crate::{Body, Error, Response, driver};

/// Calls services by name, and ordinary URLs too.
///
/// It holds each instance's health and connections, so make one and clone it, which is cheap.
///
/// A URL's host is a service if the settings name it, or if it has no dot and the registry lists
/// it. Case is then ignored, and so is the port, unless the service is found by DNS and has no port
/// of its own. Any other host with a dot or a port, an IP address or
/// `localhost` is an ordinary URL, whose addresses are its instances. Any other name is an error.
///
/// Calls must run on a tokio runtime with I/O and time enabled. Dropping a call's future stops all
/// its attempts and waits.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    directory: Directory,
    files: ConfigFiles,
    edits: Vec<SettingsEdit>,
    was_ready: AtomicBool,
    registrations: crate::registration::Registrations,
}

/// Where a client's settings were read from.
#[derive(Debug, Default)]
struct ConfigFiles {
    loader: Option<Loader>,
    /// Held during a reload, so that an older reading never replaces a newer one.
    warnings: Mutex<Vec<Diagnostic>>,
    /// What configuration servers answered for the settings in use.
    remote: Mutex<RemoteConfig>,
    status: Mutex<ReloadStatus>,
}

macro_rules! methods {
    ($($name:ident: $method:ident),*) => {$(
        #[doc = concat!("Begins a `", stringify!($method), "` request.")]
        pub fn $name(&self, url: impl AsRef<str>) -> RequestBuilder {
            self.request(Method::$method, url)
        }
    )*};
}
#[cfg(feature = "blocking")]
pub(crate) use methods;

impl Client {
    /// A client for ordinary URLs, with the default settings.
    pub fn new() -> Self {
        Self::builder().build_as_given().expect("the default settings are usable")
    }

    /// Begins to set a client up.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    methods!(get: GET, head: HEAD, post: POST, put: PUT, patch: PATCH, delete: DELETE);

    /// Begins a request. The URL's path and query are sent byte for byte, except that spaces and
    /// other characters that HTTP cannot carry are percent-encoded.
    pub fn request(&self, method: Method, url: impl AsRef<str>) -> RequestBuilder {
        RequestBuilder::new(self.clone(), method, url.as_ref())
    }

    /// Sends a request whose URI is absolute. [`CallSettings`](crate::CallSettings) among its
    /// extensions override the service's. The future does not borrow the client, so it can be spawned.
    ///
    /// # Errors
    /// If the last attempt that was sent got no response, or none was sent.
    pub fn execute(
        &self,
        request: Request<Body>,
    ) -> impl Future<Output = Result<Response, Error>> + use<> {
        let (client, request) = (self.clone(), Box::new(request));
        async move { client.call(request).await }
    }

    pub(crate) async fn call(&self, request: Box<Request<Body>>) -> Result<Response, Error> {
        let (mut head, body) = request.into_parts();
        let address = Address::of(&head.uri)?;
        let result = match self.0.directory.find(address, &head, SentBy::Transport).await {
            Ok(Found { destination, waiting_since }) => {
                let options =
                    CallOptions { secure: address.secure, waiting_since, ..CallOptions::default() };
                if let Some(credentials) = address.authorization() {
                    head.headers.entry(AUTHORIZATION).or_insert(credentials);
                }
                self.call_at(destination, &mut head, body, options).await
            }
            Err(error) => Err(error),
        };
        name_request(result, head)
    }

    /// Makes a call, and follows any redirects that `destination` allows.
    async fn call_at(
        &self,
        destination: Arc<Destination>,
        head: &mut Parts,
        body: Body,
        options: CallOptions<'_>,
    ) -> Result<Response, Error> {
        if destination.is_service() {
            head.headers.remove(HOST);
        }
        let follows = destination.service.policy().http.follow_redirects;
        let copy = follows.then(|| body.try_clone()).flatten();
        let (response, deadline) = {
            let call = PreparedCall::new(&destination, head, &body, options)?;
            match call.run(body).await {
                Ok(response) if follows && redirect::is_redirect(&response) => {
                    (response, call.deadline())
                }
                result => return result,
            }
        };
        let options = CallOptions { deadline, waiting_since: None, ..options };
        Box::pin(redirect::follow(&self.0.directory, destination, head, copy, options, response))
            .await
            .map_err(Error::after_running)
    }

    /// Passes a request on to `service`, as a proxy does: it is never taken for an ordinary URL,
    /// no redirect is followed, no body is altered, and hop-by-hop headers are dropped both ways.
    /// Only the path and query of its URI count, and `https` if that is its scheme.
    ///
    /// # Errors
    /// As [`execute`](Self::execute).
    pub fn forward(
        &self,
        service: &str,
        request: Request<Body>,
    ) -> impl Future<Output = Result<Response, Error>> {
        self.pass_on(service, Box::new(request))
    }

    async fn pass_on(&self, service: &str, request: Box<Request<Body>>) -> Result<Response, Error> {
        let (mut head, body) = request.into_parts();
        let secure = head.uri.scheme() == Some(&Scheme::HTTPS);
        let Found { destination, waiting_since } = self.0.directory.service(service, &head).await?;
        let options =
            CallOptions { secure, is_forwarded: true, waiting_since, ..CallOptions::default() };
        let body = body.buffer_if_ready(&head.headers);
        let mut result = match PreparedCall::new(&destination, &mut head, &body, options) {
            Ok(ref call) => call.run(body).await,
            Err(error) => Err(error),
        };
        if let Ok(response) = &mut result {
            driver::strip_response(response.status(), response.headers_mut());
        }
        name_request(result, head)
    }

    /// The settings in force.
    pub fn settings(&self) -> Arc<Settings> {
        self.0.directory.settings()
    }

    /// Replaces the settings that came from files; what the builder set still wins. Calls under way
    /// finish as they began, and health and connections carry over.
    ///
    /// # Errors
    /// If a setting is unusable. Nothing then changes.
    pub fn reconfigure(&self, mut settings: Settings) -> Result<(), Error> {
        self.0.edits.iter().for_each(|edit| edit(&mut settings));
        self.0.directory.configure(settings)
    }
}

/// Lets a response or an error say which request it belongs to.
fn name_request(result: Result<Response, Error>, head: Parts) -> Result<Response, Error> {
    match result {
        Ok(response) => Ok(response.with_request(head.method, head.uri)),
        Err(error) => Err(error.with_request(&head.method, &head.uri)),
    }
}

impl Default for Client {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = self.settings();
        f.debug_struct("Client").field("services", &settings.services.keys()).finish()
    }
}
