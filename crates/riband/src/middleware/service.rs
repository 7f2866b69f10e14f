//! Sends the attempts of a call to a service, through the user's per-attempt middleware and reqwest
//! client.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use http::header::{CONTENT_LENGTH, EXPECT, HOST};
use http::{Extensions, Request, Response, Uri};
use parking_lot::Mutex;
use reqwest::Url;
use reqwest_middleware::ClientWithMiddleware;
use riband_core::{Failure, FailureKind, Instant};

use super::convert::{failure_of, from_reqwest, prefetch_if_retryable};
use super::cookies::ServiceCookies;
use super::upload::{ConnectProgress, WatchedUpload};
use crate::clock::{self, Timer};
use crate::driver::ExternalClient;
use crate::transport::{Exchange, Failed, ReadTimeout, Upload, length_to_state};
use crate::{Body, BoxError};

/// Sends the attempts of one call to a service.
pub(super) struct ServiceSender<'a, 'b> {
    sender: &'a ClientWithMiddleware,
    cookies: Option<&'a ServiceCookies>,
    /// The caller's request, without its headers and its body.
    request: &'a reqwest::Request,
    /// When the request's own timeout passes. It covers the response body too.
    deadline: Option<Instant>,
    /// Each attempt works on a copy, since a hedge runs beside another attempt.
    extensions: Mutex<&'b mut Extensions>,
}

impl<'a, 'b> ServiceSender<'a, 'b> {
    pub(super) fn new(
        sender: &'a ClientWithMiddleware,
        cookies: Option<&'a ServiceCookies>,
        request: &'a reqwest::Request,
        deadline: Option<Instant>,
        extensions: &'b mut Extensions,
    ) -> Self {
        Self { sender, cookies, request, deadline, extensions: Mutex::new(extensions) }
    }

    /// Converts the request at once, so that the future has to hold only reqwest's form of it.
    fn begin<'s>(
        &'s self,
        exchange: &'s Exchange<'_>,
        request: Request<Body>,
    ) -> Result<impl Future<Output = Result<Response<Body>, Failed>> + Send + 's, BoxError> {
        let progress = Arc::new(ConnectProgress::default());
        let (mut request, read_timeout) = self.to_reqwest_request(exchange, request, &progress)?;
        let cookies = self.cookies.and_then(|jar| Some((jar, self.cookie_url(request.url())?)));
        if let Some((jar, url)) = &cookies {
            jar.add_to(request.headers_mut(), url);
        }
        let still_connecting_at = Some(exchange.began);
        let mut timeouts = Timeouts { read_timeout, still_connecting_at, timer: Timer::default() };
        Ok(async move {
            // The stack may send it at any moment from here on, and only its error can prove otherwise.
            exchange.sent.store(true, Ordering::Relaxed);

            let mut extensions = self.extensions.lock().clone();
            let result = {
                let mut sending =
                    pin!(self.sender.execute_with_extensions(request, &mut extensions));
                poll_fn(|cx| match sending.as_mut().poll(cx) {
                    Poll::Ready(result) => Poll::Ready(result.map_err(|it| failed(it, &progress))),
                    // Even with no sign of a connection, one may be taking the request at this moment.
                    Poll::Pending => (timeouts.poll(exchange, &progress, cx))
                        .map(|kind| Err(Failed { failure: Failure::sent(kind), cause: None })),
                })
                .await
            };
            self.extensions.lock().extend(extensions);

            let mut response = from_reqwest(result?, timeouts.read_timeout);
            if let Some((jar, url)) = &cookies {
                jar.store_from(response.headers(), url);
            }
            prefetch_if_retryable(&mut response).await;
            Ok(response)
        })
    }

    /// The URL that cookies are stored under: the attempt's, with the service's name for its host.
    fn cookie_url(&self, url: &Url) -> Option<Url> {
        let mut url = url.clone();
        url.set_host(self.request.url().host_str()).ok().map(|()| url)
    }

    fn to_reqwest_request(
        &self,
        exchange: &Exchange<'_>,
        request: Request<Body>,
        progress: &Arc<ConnectProgress>,
    ) -> Result<(reqwest::Request, ReadTimeout), BoxError> {
        let length = length_to_state(&request);
        let (mut head, body) = request.into_parts();
        if let Some(length) = length {
            head.headers.insert(CONTENT_LENGTH, length.into());
        }
        let url = attempt_url(self.request.url(), exchange, &head.uri)?;
        // reqwest derives `Host` or `:authority` from the URL, which middleware may yet change.
        if head.headers.get(HOST).is_some_and(|host| host == url.authority()) {
            head.headers.remove(HOST);
        }
        // reqwest does not pass `100 Continue` on, so the upload must not wait for it.
        let upload = if head.headers.contains_key(EXPECT) {
            let mut headers = head.headers.clone();
            headers.remove(EXPECT);
            Upload::new(body, &headers)
        } else {
            Upload::new(body, &head.headers)
        };
        let read_timeout = upload.read_timeout(exchange.read_timeout);
        let body = WatchedUpload { upload, progress: progress.clone() };

        let mut request = reqwest::Request::new(head.method, url);
        *request.headers_mut() = head.headers;
        *request.version_mut() = self.request.version();
        if let Some(deadline) = self.deadline {
            *request.timeout_mut() = Some(deadline - exchange.began);
        }
        *request.body_mut() = Some(reqwest::Body::wrap(body));
        Ok((request, read_timeout))
    }
}

impl ExternalClient for ServiceSender<'_, '_> {
    fn send<'a>(
        &'a self,
        exchange: &'a Exchange<'_>,
        request: Request<Body>,
    ) -> BoxFuture<'a, Result<Response<Body>, Failed>> {
        match self.begin(exchange, request) {
            Ok(attempt) => Box::pin(attempt),
            Err(cause) => {
                Box::pin(std::future::ready(Err(Failed::unsent(FailureKind::Caller, cause))))
            }
        }
    }
}

/// The caller's URL, pointed at the attempt's instance and with the attempt's path and query.
/// Changing a copy costs a third of parsing a new URL.
fn attempt_url(callers: &Url, exchange: &Exchange<'_>, target: &Uri) -> Result<Url, BoxError> {
    let (instance, mut url) = (exchange.instance, callers.clone());
    let unusable = |()| "the instance's address is unusable";
    let scheme = if exchange.secure { "https" } else { "http" };
    if url.scheme() != scheme {
        url.set_scheme(scheme).map_err(unusable)?;
    }
    if !url.username().is_empty() || url.password().is_some() {
        url.set_password(None).and_then(|()| url.set_username("")).map_err(unusable)?;
    }
    url.set_fragment(None);
    // Under TLS the URL's host is the name to verify, so it has to stay.
    let resolved = instance.addresses.first().copied().filter(|_| !exchange.secure);
    match resolved.or_else(|| instance.host.parse().ok()) {
        Some(address) => url.set_ip_host(address).map_err(unusable)?,
        None => url.set_host(Some(&instance.host))?,
    }
    url.set_port(Some(instance.port)).map_err(unusable)?;
    if url.path() != target.path() {
        url.set_path(target.path());
    }
    if url.query() != target.query() {
        url.set_query(target.query());
    }
    Ok(url)
}

/// The connect timeout of an attempt, and then its read timeout.
struct Timeouts {
    read_timeout: ReadTimeout,
    /// The latest time at which the attempt is known to have had no connection. It is `None` once
    /// the read timeout has started.
    still_connecting_at: Option<Instant>,
    timer: Timer,
}

impl Timeouts {
    /// Ready once one of them has passed.
    fn poll(
        &mut self,
        exchange: &Exchange<'_>,
        progress: &ConnectProgress,
        cx: &mut Context<'_>,
    ) -> Poll<FailureKind> {
        while let Some(checked_at) = self.still_connecting_at {
            if let Some(connected_at) = progress.ended_at() {
                self.read_timeout.start(connected_at);
                self.still_connecting_at = None;
                break;
            }
            let Some(connect_timeout) = exchange.connect_timeout.or(exchange.read_timeout) else {
                return Poll::Pending;
            };
            let connect_deadline = exchange.began + connect_timeout;
            // Connecting wakes nobody, so look again before a read timeout could have passed.
            let next_check = exchange.read_timeout.map(|timeout| checked_at + timeout);
            let Some(next_check) = next_check.filter(|&at| at < connect_deadline) else {
                ready!(self.timer.poll_timeout(connect_deadline, cx));
                return Poll::Ready(FailureKind::ConnectTimeout);
            };
            ready!(self.timer.poll_until(next_check, cx));
            self.still_connecting_at = Some(clock::now().max(next_check));
        }
        self.read_timeout.poll_expired(&mut self.timer, cx).map(|()| FailureKind::ReadTimeout)
    }
}

fn failed(error: reqwest_middleware::Error, progress: &ConnectProgress) -> Failed {
    let failure = failure_of(&error, progress.was_connected());
    let cause = match error {
        // Its URL has the query's values.
        reqwest_middleware::Error::Reqwest(error) => error.without_url().into(),
        reqwest_middleware::Error::Middleware(cause) => cause.into(),
    };
    Failed { failure, cause: Some(cause) }
}
