//! Responses and errors, from reqwest's types to riband's and back.

use std::future::poll_fn;
use std::io;

use futures_util::FutureExt;
use http::{Extensions, HeaderMap, StatusCode};
use http_body::Body as _;
use http_body_util::BodyExt;
use reqwest::ResponseBuilderExt;
use riband_core::{Failure, FailureKind};

use crate::body::Prefetch;
use crate::driver::held_response::{DRAIN_TIMEOUT, MAX_HELD_BYTES};
use crate::error::reset_or_lost;
use crate::transport::{Download, ReadTimeout};
use crate::{Body, Error, ErrorKind, Response};

/// The longest body that is likely to have arrived together with its head.
const SMALL_BODY: u64 = 16 * 1024;

/// An attempt's response, with its body under `timeout`.
pub(super) fn from_reqwest(
    response: reqwest::Response,
    mut timeout: ReadTimeout,
) -> http::Response<Body> {
    let (url, status) = (response.url().clone(), response.status());
    timeout.on_response(status, response.headers());
    // The URL in an error has the query's values.
    let mut response = http::Response::from(response)
        .map(|body| Body::of(Download::new(body.map_err(reqwest::Error::without_url), timeout)));
    response.extensions_mut().insert(url);
    if response.body().size_hint().exact().is_some_and(|length| length <= SMALL_BODY) {
        // A body that is already here ends the call now, so nothing has to track its reading.
        response = response.map(|body| body.buffer_if_ready(&HeaderMap::new()));
    }
    response
}

/// Waits briefly for the body of a response that may be retried. The driver drops a response that is
/// still arriving as soon as the next attempt counts as sent, which through reqwest is at once.
pub(super) async fn prefetch_if_retryable(response: &mut http::Response<Body>) {
    let status = response.status();
    if status.is_server_error()
        || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
    {
        Box::pin(prefetch(response.body_mut())).await;
    }
}

async fn prefetch(body: &mut Body) {
    let mut ahead = Prefetch::new(std::mem::take(body));
    let filling = poll_fn(|cx| ahead.poll_fill(MAX_HELD_BYTES, cx));
    tokio::time::timeout(DRAIN_TIMEOUT, filling).await.ok();
    *body = ahead.into_body().unwrap_or_else(Body::failing);
}

/// Converts the call's response. Its URL is the one that reqwest gave it. A response that did not
/// come through reqwest, such as a fallback's, gets the last URL that was asked for.
pub(super) fn to_reqwest(response: Response, first_url: &reqwest::Url) -> reqwest::Response {
    let came_through_reqwest = response.extensions().get::<reqwest::Url>().is_some();
    let last_url = (!came_through_reqwest).then(|| response.url().to_string());
    let (mut head, body) = http::Response::from(response).into_parts();
    let url = (head.extensions.remove::<reqwest::Url>())
        .or_else(|| last_url?.parse().ok())
        .unwrap_or_else(|| first_url.clone());
    set_url(&mut head.extensions, url);
    let body = match body.try_into_bytes() {
        Ok(bytes) => reqwest::Body::from(bytes),
        Err(stream) => reqwest::Body::wrap(stream.map_err(mark_timeout)),
    };
    http::Response::from_parts(head, body).into()
}

/// reqwest keeps a response's URL in a private extension, which only a builder can insert.
fn set_url(extensions: &mut Extensions, url: reqwest::Url) {
    let mut swap_with = |builder: &mut http::response::Builder| {
        std::mem::swap(builder.extensions_mut().expect("no step has failed"), extensions);
    };
    let mut builder = http::Response::builder();
    swap_with(&mut builder);
    swap_with(&mut builder.url(url));
}

/// reqwest's `is_timeout` looks for an I/O error of this kind among the sources.
fn mark_timeout(error: Error) -> Error {
    if error.is_timeout() {
        error.with_source(io::Error::from(io::ErrorKind::TimedOut))
    } else {
        error
    }
}

/// Turns the error of a [wrapped](crate::Client::wrap_reqwest) client into reqwest's own, for code
/// that can return no other, such as a generated client.
///
/// riband's [`Error`] becomes its `source`, and `is_timeout` answers for it. reqwest lets other
/// crates make only one kind of error, so `is_body` is true as well.
pub fn into_reqwest_error(error: reqwest_middleware::Error) -> reqwest::Error {
    let error = match error {
        reqwest_middleware::Error::Reqwest(error) => return error,
        reqwest_middleware::Error::Middleware(cause) => cause
            .downcast()
            .unwrap_or_else(|cause| Error::request("its middleware failed").with_source(cause)),
    };
    let mut body = reqwest::Body::wrap(Body::failing(mark_timeout(error)));
    let failure = body.frame().now_or_never().flatten().and_then(Result::err);
    failure.expect("a failing body fails at once")
}

/// What an error of the stack says about the attempt.
///
/// Once the request `was_connected`, a failure to connect is that of a further request, which a
/// redirect or some middleware made.
pub(super) fn failure_of(error: &reqwest_middleware::Error, was_connected: bool) -> Failure {
    // Nobody knows whether the middleware had sent it, or what sending it again would do.
    let reqwest_middleware::Error::Reqwest(error) = error else {
        return Failure::sent(FailureKind::Caller);
    };
    match (error.is_connect() && !was_connected, error.is_timeout()) {
        (true, true) => Failure::unsent(FailureKind::ConnectTimeout),
        (true, false) => Failure::unsent(FailureKind::Connect),
        (false, true) => Failure::sent(FailureKind::ReadTimeout),
        _ if error.is_builder() || error.is_redirect() || is_callers_body(error) => {
            Failure::sent(FailureKind::Caller)
        }
        _ => Failure::sent(reset_or_lost(error)),
    }
}

fn is_callers_body(error: &(dyn std::error::Error + 'static)) -> bool {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    let mut ours = causes.filter_map(|cause| cause.downcast_ref::<Error>());
    ours.any(|error| error.kind() == ErrorKind::Request)
}
