//! The client as reqwest middleware. riband decides each attempt, and the user's stack sends it.

mod download;
mod stack;
mod upload;

use http::Extensions;
use http_body_util::BodyExt;
use reqwest::ResponseBuilderExt;
use reqwest_middleware::{Middleware, Next};

use stack::Stack;

use crate::{Body, CallSettings, Client, Error, url};

/// Gives reqwest code service names, balancing and safe retries.
///
/// ```
/// # let riband = riband::Client::new();
/// let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new()).with(riband).build();
/// ```
///
/// Middleware added before it runs once for each call. Middleware added after it runs once for each
/// attempt, and sees the instance's URL and a body that cannot be copied. The reqwest client sends
/// every attempt, with its own TLS, proxies, default headers, cookies and redirects. A request for
/// an ordinary URL passes through untouched.
///
/// [`CallSettings`] given to `with_extension` override the service's. A call that gets no response
/// fails with `reqwest_middleware::Error::Middleware`, which holds a riband [`Error`].
#[async_trait::async_trait]
impl Middleware for Client {
    async fn handle(
        &self,
        mut request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        let failed = reqwest_middleware::Error::middleware::<Error>;
        if !self.may_be_service(request.url().host_str().unwrap_or_default()) {
            return next.run(request, extensions).await;
        }
        let mut head = head_of(&request, extensions).map_err(failed)?;
        let Some(service) = self.service_for(&head).await.map_err(failed)? else {
            return next.run(request, extensions).await;
        };
        head.headers = std::mem::take(request.headers_mut());
        let body = match request.body_mut().take() {
            Some(body) => adopt(body).await?,
            None => Body::empty(),
        };
        let stack = Stack::new(next, &request, extensions);
        let response = Self::execute_by(&stack, &service, head, body).await.map_err(failed)?;
        Ok(answer(response.into(), request.url()))
    }
}

/// The request's head, as yet without its headers.
fn head_of(
    request: &reqwest::Request,
    extensions: &Extensions,
) -> Result<http::request::Parts, Error> {
    let (mut head, ()) = http::Request::new(()).into_parts();
    (head.method, head.uri) = (request.method().clone(), url::parse(request.url().as_str())?);
    let mut own = extensions.get::<CallSettings>().cloned();
    if let Some(&timeout) = request.timeout() {
        // As a setting, zero would mean no limit.
        let timeout = timeout.max(std::time::Duration::from_nanos(1));
        own.get_or_insert_default().total_timeout = Some(timeout);
    }
    if let Some(own) = own {
        head.extensions.insert(own);
    }
    Ok(head)
}

/// `body` as ours. One that is in memory stays so, without a copy.
async fn adopt(body: reqwest::Body) -> reqwest::Result<Body> {
    match body.as_bytes() {
        Some(_) => Ok(body.collect().await?.to_bytes().into()),
        None => Ok(Body::wrap(body)),
    }
}

/// The response under the URL that the stack gave it. A fallback's has the one that was `asked`.
fn answer(response: http::Response<Body>, asked: &reqwest::Url) -> reqwest::Response {
    let (mut head, body) = response.into_parts();
    let url = head.extensions.remove::<reqwest::Url>().unwrap_or_else(|| asked.clone());
    // Only a builder can set the extension in which reqwest keeps the URL.
    if let Some(with_url) = http::Response::builder().url(url).extensions_mut() {
        head.extensions.extend(std::mem::take(with_url));
    }
    http::Response::from_parts(head, reqwest::Body::wrap(body)).into()
}
