//! Tells the calls to services from the requests for ordinary URLs, and makes each.

use http::header::CONTENT_LENGTH;
use http::request::Parts;
use http::{Extensions, Method};
use http_body_util::BodyExt;
use reqwest_middleware::{ClientWithMiddleware, Middleware, Next};
use riband_core::{Instant, policy};

use super::convert::to_reqwest;
use super::cookies::ServiceCookies;
use super::ordinary::OrdinarySender;
use super::service::ServiceSender;
use crate::client::Found;
use crate::driver::deadline;
use crate::{Body, CallSettings, Client, Error, clock, url};

pub(super) struct Router {
    pub(super) riband: Client,
    /// Sends each attempt to a service. It follows no redirect, keeps no cookie, and ignores the
    /// environment's proxies.
    pub(super) sender: ClientWithMiddleware,
    /// The same, but with those proxies, for the services that set `use_proxy`.
    pub(super) proxied_sender: ClientWithMiddleware,
    pub(super) cookies: Option<ServiceCookies>,
}

#[async_trait::async_trait]
impl Middleware for Router {
    async fn handle(
        &self,
        mut request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        // This future is allocated and copied for every request, so it borrows the request and its
        // head wherever it can, and what calls to services do not need is boxed apart.
        let mut head = http::Request::new(()).into_parts().0;
        let found = match fill_head(&mut head, &request, extensions) {
            Ok(()) => self.riband.target_of(&head).await,
            Err(error) => Err(error),
        };
        match found {
            Ok(service) if service.is_service() => {
                self.call_service(service, &mut head, &mut request, extensions).await
            }
            Ok(origin) if request.method() != Method::CONNECT => {
                Box::pin(self.call_ordinary_url(origin, &mut head, request, extensions, next)).await
            }
            Err(error) if self.riband.may_be_service(request.url().host_str().unwrap_or("")) => {
                Err(reqwest_middleware::Error::middleware(error))
            }
            // A tunnel, or a URL that riband does not understand, is left to reqwest.
            _ => next.run(request, extensions).await,
        }
    }
}

impl Router {
    async fn call_service(
        &self,
        service: Found,
        head: &mut Parts,
        request: &mut reqwest::Request,
        extensions: &mut Extensions,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        head.headers = std::mem::take(request.headers_mut());
        let body = match request.body_mut().take() {
            Some(body) => convert_body(body).await?,
            None => Body::empty(),
        };
        let sender = if service.uses_proxy() { &self.proxied_sender } else { &self.sender };
        let (cookies, deadline) = (self.cookies.as_ref(), own_deadline(head));
        let sender = ServiceSender::new(sender, cookies, request, deadline, extensions);
        let result = self.riband.call_through(&sender, service, head, body).await;
        Ok(to_reqwest(result.map_err(reqwest_middleware::Error::middleware)?, request.url()))
    }

    async fn call_ordinary_url(
        &self,
        origin: Found,
        head: &mut Parts,
        request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        // riband only decides by this copy of the head, so it needs no body.
        head.headers = request.headers().clone();
        head.headers.remove(CONTENT_LENGTH);
        if request.body().is_some_and(|body| body.as_bytes().is_none()) {
            // reqwest can send a stream only once.
            head.extensions.get_or_insert_default::<CallSettings>().retry_enabled = Some(false);
        }
        let url = request.url().clone();
        let sender = OrdinarySender::new(request, next, own_deadline(head), extensions);
        match self.riband.call_through(&sender, origin, head, Body::empty()).await {
            Ok(response) => Ok(to_reqwest(response, &url)),
            Err(error) => Err(sender.into_error(error, url)),
        }
    }
}

/// When the request's own timeout passes, whether reqwest's `timeout` or [`CallSettings`] set it.
fn own_deadline(head: &Parts) -> Option<Instant> {
    let timeout = policy::timeout(head.extensions.get::<CallSettings>()?.total_timeout?)?;
    Some(clock::now() + timeout)
}

/// Copies all of the request's head but its headers.
fn fill_head(
    head: &mut Parts,
    request: &reqwest::Request,
    extensions: &Extensions,
) -> Result<(), Error> {
    (head.method, head.uri) = (request.method().clone(), url::parse(request.url().as_str())?);
    head.extensions = extensions.clone();
    if let Some(&timeout) = request.timeout() {
        let own = head.extensions.get_or_insert_default::<CallSettings>();
        own.total_timeout = Some(deadline::limit(timeout));
    }
    Ok(())
}

/// Converts a request body. One that is in memory stays so, without a copy.
async fn convert_body(body: reqwest::Body) -> reqwest::Result<Body> {
    match body.as_bytes() {
        Some(_) => Ok(body.collect().await?.to_bytes().into()),
        None => Ok(Body::wrap(body)),
    }
}
