//! Calls to ordinary URLs. riband decides whether there is another attempt, and each is the
//! caller's own request, sent by the caller's own stack with its redirects, cookies and timeouts.

use std::cell::Cell;
use std::sync::atomic::Ordering;

use futures_util::future::BoxFuture;
use http::header::USER_AGENT;
use http::{Extensions, Request, Response};
use parking_lot::Mutex;
use reqwest_middleware::Next;
use riband_core::{FailureKind, Instant, StopReason};

use super::convert::{failure_of, from_reqwest, into_reqwest_error, prefetch_if_retryable};
use crate::driver::ExternalClient;
use crate::transport::{Exchange, Failed, ReadTimeout};
use crate::{Body, Error};

tokio::task_local! {
    /// Whether the attempt has had a response, such as a redirect that reqwest then followed.
    static WAS_ANSWERED: Cell<bool>;
}

/// Stops reqwest from retrying by itself, and notes each response that it gets.
///
/// When a redirect leads to a host that is down, reqwest's error is just that of a request which
/// never left. Its retry policy is the one place that sees the redirect.
pub(super) fn retry_policy() -> reqwest::retry::Builder {
    struct AnyHost;

    impl PartialEq<&str> for AnyHost {
        fn eq(&self, _: &&str) -> bool {
            true
        }
    }

    reqwest::retry::for_host(AnyHost).no_budget().classify_fn(|exchange| {
        if exchange.status().is_some() {
            _ = WAS_ANSWERED.try_with(|was_answered| was_answered.set(true));
        }
        exchange.success()
    })
}

/// Sends the attempts of one call to an ordinary URL.
pub(super) struct OrdinarySender<'a, 'b> {
    /// Each attempt sends a copy. A request with a streamed body has none, and is taken instead.
    request: Mutex<Option<reqwest::Request>>,
    next: Next<'a>,
    /// When the request's own timeout passes. It covers the response body too.
    deadline: Option<Instant>,
    /// Each attempt works on a copy, since a hedge runs beside another attempt.
    extensions: Mutex<&'b mut Extensions>,
    last_error: Mutex<Option<reqwest_middleware::Error>>,
}

impl<'a, 'b> OrdinarySender<'a, 'b> {
    pub(super) fn new(
        request: reqwest::Request,
        next: Next<'a>,
        deadline: Option<Instant>,
        extensions: &'b mut Extensions,
    ) -> Self {
        Self {
            request: Mutex::new(Some(request)),
            next,
            deadline,
            extensions: Mutex::new(extensions),
            last_error: None.into(),
        }
    }

    /// The error for a call that ended with `error`: where it can be, the one that reqwest alone
    /// would have given.
    pub(super) fn into_error(self, error: Error, url: reqwest::Url) -> reqwest_middleware::Error {
        let ran_out_of_time = error.stop_reason() == Some(StopReason::TotalTimeout);
        match self.last_error.into_inner() {
            _ if ran_out_of_time => {
                let error = into_reqwest_error(reqwest_middleware::Error::middleware(error));
                error.with_url(url).into()
            }
            Some(own) => own,
            None => reqwest_middleware::Error::middleware(error),
        }
    }

    fn next_request(&self) -> Option<reqwest::Request> {
        let mut request = self.request.lock();
        request.as_ref()?.try_clone().or_else(|| request.take())
    }

    async fn attempt(
        &self,
        exchange: &Exchange<'_>,
        ours: Request<Body>,
    ) -> Result<Response<Body>, Failed> {
        let mut request = self.next_request().ok_or_else(|| {
            Failed::unsent(FailureKind::Caller, "its body is a stream, which was already sent")
        })?;
        if let Some(deadline) = self.deadline {
            *request.timeout_mut() = Some(deadline - exchange.began);
        }
        if let Some(agent) = ours.headers().get(USER_AGENT) {
            request.headers_mut().entry(USER_AGENT).or_insert_with(|| agent.clone());
        }
        exchange.sent.store(true, Ordering::Relaxed);

        let mut extensions = self.extensions.lock().clone();
        let sending = async {
            let result = self.next.clone().run(request, &mut extensions).await;
            (result, WAS_ANSWERED.with(Cell::get))
        };
        let (result, was_answered) = WAS_ANSWERED.scope(Cell::new(false), sending).await;
        self.extensions.lock().extend(extensions);

        match result {
            Ok(response) => {
                let mut response = from_reqwest(response, ReadTimeout::new(None));
                prefetch_if_retryable(&mut response).await;
                Ok(response)
            }
            Err(error) => {
                let failure = failure_of(&error, was_answered);
                *self.last_error.lock() = Some(error);
                Err(Failed { failure, cause: None })
            }
        }
    }
}

impl ExternalClient for OrdinarySender<'_, '_> {
    fn send<'a>(
        &'a self,
        exchange: &'a Exchange<'_>,
        request: Request<Body>,
    ) -> BoxFuture<'a, Result<Response<Body>, Failed>> {
        Box::pin(self.attempt(exchange, request))
    }
}
