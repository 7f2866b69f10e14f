//! Puts a reqwest stack together with riband in it.
//!
//! reqwest follows a 303 whatever the request, takes nearly every header along, and lets no
//! middleware stop it. So the middleware is private, and comes only with a reqwest client that was
//! built here to follow nothing.

use std::fmt;
use std::sync::Arc;

use reqwest::redirect::Policy;
use reqwest::{NoProxy, Proxy};
use reqwest_middleware::{ClientWithMiddleware, Middleware};

use super::cookies::{ServiceCookies, take_cookie_store};
use super::ordinary;
use super::router::Router;
use crate::Client;

/// Builds a reqwest client that calls services by name. [`Client::wrap_reqwest`] makes one.
#[must_use]
pub struct ReqwestBuilder {
    riband: Client,
    for_services: reqwest::ClientBuilder,
    for_proxied_services: reqwest::ClientBuilder,
    for_ordinary_urls: reqwest::ClientBuilder,
    per_call: Vec<Arc<dyn Middleware>>,
    per_attempt: Vec<Arc<dyn Middleware>>,
}

impl Client {
    /// Gives reqwest code service names, balancing and safe retries.
    ///
    /// ```
    /// # let riband = riband::Client::new();
    /// let client = riband.wrap_reqwest(|| reqwest::Client::builder().user_agent("shop")).build()?;
    /// # Ok::<(), reqwest::Error>(())
    /// ```
    ///
    /// `http` is called more than once. Requests for ordinary URLs go to a client of their own, and
    /// riband adds only retries. Attempts to services get its TLS, default headers and the proxies
    /// that it names, but the service's settings say whether redirects are followed and whether the
    /// environment's proxies are used.
    ///
    /// If it has a cookie store, each service gets one of its own, which all its instances share.
    /// A store given to `cookie_provider` holds only the cookies of ordinary URLs.
    ///
    /// [`CallSettings`](crate::CallSettings) given to `with_extension` override the service's. A
    /// call to a service that gets no response fails with `reqwest_middleware::Error::Middleware`,
    /// which holds a riband [`Error`](crate::Error).
    pub fn wrap_reqwest(&self, http: impl Fn() -> reqwest::ClientBuilder) -> ReqwestBuilder {
        ReqwestBuilder {
            riband: self.clone(),
            for_services: http(),
            for_proxied_services: http(),
            for_ordinary_urls: http(),
            per_call: Vec::new(),
            per_attempt: Vec::new(),
        }
    }
}

impl ReqwestBuilder {
    /// Adds middleware that runs once for each call, before riband.
    pub fn per_call(mut self, middleware: impl Middleware) -> Self {
        self.per_call.push(Arc::new(middleware));
        self
    }

    /// Adds middleware that runs once for each attempt. For a service, it sees the instance's URL
    /// and a body that cannot be copied.
    pub fn per_attempt(mut self, middleware: impl Middleware) -> Self {
        self.per_attempt.push(Arc::new(middleware));
        self
    }

    /// Builds the client.
    ///
    /// # Errors
    /// If reqwest cannot build its own.
    pub fn build(self) -> reqwest::Result<ClientWithMiddleware> {
        let sender_of = |http: reqwest::ClientBuilder| {
            let http = http.redirect(Policy::none()).build();
            http.map(|http| ClientWithMiddleware::new(http, &*self.per_attempt))
        };
        let (for_services, had_cookie_store) = take_cookie_store(self.for_services);
        let (for_proxied_services, _) = take_cookie_store(self.for_proxied_services);
        let cookies = had_cookie_store.then(ServiceCookies::default);
        // Naming any proxy turns the environment's off. `no_proxy` would drop the user's own too.
        let unused_proxy =
            Proxy::http("http://unused.invalid")?.no_proxy(NoProxy::from_string("*"));
        let sender = sender_of(for_services.proxy(unused_proxy))?;
        let proxied_sender = sender_of(for_proxied_services)?;
        let mut stack = self.per_call;
        stack.push(Arc::new(Router { riband: self.riband, sender, proxied_sender, cookies }));
        stack.extend(self.per_attempt);
        let for_ordinary_urls = self.for_ordinary_urls.retry(ordinary::retry_policy());
        Ok(ClientWithMiddleware::new(for_ordinary_urls.build()?, stack))
    }
}

impl fmt::Debug for ReqwestBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReqwestBuilder").field("riband", &self.riband).finish_non_exhaustive()
    }
}
