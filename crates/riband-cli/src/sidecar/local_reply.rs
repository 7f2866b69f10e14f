//! The responses that the sidecar makes itself, not an instance. Each has a short text, a
//! `Proxy-Status` (RFC 9209), and a header that says whether the request may have run.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

use http::header::{ALLOW, CONTENT_TYPE, PROXY_AUTHENTICATE, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use riband::{Body, Error, ErrorKind, FailureKind, Outcome};
use riband_core::grpc::{self, Code};
use riband_core::policy::InjectedFault;

use super::request_info::RequestInfo;
use crate::admin::RejectedRequest;

/// Says whether an instance may have acted on a request that the sidecar answers itself.
pub(super) const MAY_HAVE_RUN: HeaderName = HeaderName::from_static("riband-may-have-run");

type StdError = dyn std::error::Error + 'static;

/// Boxed, to keep the `Result`s of the healthy path small.
pub(super) struct LocalReply(Box<Inner>);

struct Inner {
    status: StatusCode,
    /// One of RFC 9209's error types.
    error: &'static str,
    text: Cow<'static, str>,
    hint: Option<Cow<'static, str>>,
    may_have_run: bool,
    injected: Option<InjectedFault>,
    /// Whether the connection must close, because the start of the next request is not known.
    closes: bool,
    /// The service that was asked for, if the request got as far as naming one.
    service: Option<String>,
    /// Whether it is the outcome of a call, which the client has already logged and counted.
    ends_call: bool,
    has_retry_after: bool,
}

impl LocalReply {
    fn new(status: StatusCode, error: &'static str, text: impl Into<Cow<'static, str>>) -> Self {
        let text = text.into();
        Self(Box::new(Inner {
            status,
            error,
            text,
            hint: None,
            may_have_run: false,
            injected: None,
            closes: false,
            service: None,
            ends_call: false,
            has_retry_after: false,
        }))
    }

    fn bad_request(status: StatusCode, text: impl Into<Cow<'static, str>>) -> Self {
        Self::new(status, "http_request_error", text)
    }

    fn hint(mut self, hint: impl Into<Cow<'static, str>>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Points to one of the sidecar's own settings.
    fn hint_setting(self, key: &str) -> Self {
        self.hint(format!("see `riband.sidecar.{key}`"))
    }

    fn closing(mut self) -> Self {
        self.0.closes = true;
        self
    }

    fn ending_call(mut self, may_have_run: bool) -> Self {
        (self.0.ends_call, self.0.may_have_run) = (true, may_have_run);
        self
    }

    pub(super) fn for_service(mut self, service: &str) -> Self {
        self.0.service = Some(service.to_owned());
        self
    }

    /// Invites the caller to send the request again after a second.
    pub(super) fn with_retry_after(mut self) -> Self {
        self.0.has_retry_after = true;
        self
    }

    pub(super) fn has_retry_after(&self) -> bool {
        self.0.has_retry_after
    }

    pub(super) fn malformed(text: &'static str) -> Self {
        Self::bad_request(StatusCode::BAD_REQUEST, text).closing()
    }

    pub(super) fn no_host() -> Self {
        Self::malformed("the request has no Host header").hint("put the service's name in it")
    }

    pub(super) fn bad_control(text: String, hint: String) -> Self {
        Self::bad_request(StatusCode::BAD_REQUEST, text).hint(hint)
    }

    pub(super) fn unknown_coding() -> Self {
        Self::bad_request(StatusCode::NOT_IMPLEMENTED, "the only transfer coding is chunked")
            .hint("name compression in Content-Encoding")
            .closing()
    }

    pub(super) fn unknown_expectation() -> Self {
        Self::bad_request(StatusCode::EXPECTATION_FAILED, "the only expectation is 100-continue")
    }

    pub(super) fn too_many_headers(limit: u32) -> Self {
        let text = format!("the request has more than {limit} headers");
        Self::bad_request(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, text)
            .hint_setting("max-headers")
    }

    pub(super) fn slow_head() -> Self {
        Self::bad_request(StatusCode::REQUEST_TIMEOUT, "the request's head took too long")
            .hint_setting("header-timeout")
    }

    pub(super) fn too_many_connections(limit: usize) -> Self {
        let text = format!("the limit of {limit} connections is reached");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "connection_limit_reached", text)
            .hint("raise `riband.sidecar.max-connections`, or the limit on open files")
    }

    pub(super) fn buffers_full(limit: u32) -> Self {
        let text = format!("more than {limit} bytes of bodies wait for slow callers or instances");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "connection_limit_reached", text)
            .hint_setting("max-buffered-bytes")
    }

    pub(super) fn denied(text: String, key: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, "http_request_denied", text).hint_setting(key)
    }

    pub(super) fn no_tunnels() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "http_request_denied", "CONNECT is refused")
            .hint("send plain http:// requests; riband makes the TLS connections to instances")
            .closing()
    }

    pub(super) fn no_proxy_password() -> Self {
        let text = "the host is no service, and the request lacks this run's proxy password";
        Self::new(StatusCode::PROXY_AUTHENTICATION_REQUIRED, "http_request_denied", text)
            .hint("use the whole URL in `http_proxy`, or list the host in `no_proxy`")
    }

    /// For a relayed request that was not sent.
    pub(super) fn unreachable_host(host: &impl Display, cause: &StdError) -> Self {
        let error = match io_kind(Some(cause)) {
            Some(io::ErrorKind::ConnectionRefused) => "connection_refused",
            _ => "destination_unavailable",
        };
        let text = format!("{host} is no service, and cannot be reached: {}", describe(cause));
        Self::new(StatusCode::BAD_GATEWAY, error, text)
    }

    /// For a relayed request that may have been sent.
    pub(super) fn no_response_from_host(host: &impl Display, cause: &StdError) -> Self {
        let text = format!("{host} gave no response: {}", describe(cause));
        Self::new(StatusCode::BAD_GATEWAY, "connection_terminated", text).ending_call(true)
    }

    pub(super) fn no_service_in_path() -> Self {
        Self::new(StatusCode::NOT_FOUND, "destination_not_found", "the path names no service")
            .hint("begin it with one, as in /hello-service/hello")
    }

    pub(super) fn looped() -> Self {
        let text = "the request has already passed through this sidecar";
        Self::new(StatusCode::BAD_GATEWAY, "proxy_loop_detected", text)
            .hint("check that the sidecar is not among the service's instances")
    }

    pub(super) fn unasked_upgrade() -> Self {
        let text = "the instance switched protocols unasked";
        Self::new(StatusCode::BAD_GATEWAY, "http_upgrade_failed", text).ending_call(true)
    }

    /// For an `OPTIONS` or a `TRACE` that may go no further. Echoing could show credentials.
    pub(super) fn last_hop(method: &Method) -> Self {
        let is_options = method == Method::OPTIONS;
        let status = if is_options { StatusCode::OK } else { StatusCode::METHOD_NOT_ALLOWED };
        Self::new(status, "proxy_internal_response", "Max-Forwards ends here")
    }

    /// For a call that ended without a response.
    pub(super) fn of_error(error: &Error) -> Self {
        let (status, kind) = classify(error);
        let mut reply = Self::new(status, kind, format!("{error:#}"));
        if error.stop_reason().is_some() || error.may_have_run() {
            reply = reply.ending_call(error.may_have_run());
        }
        reply.0.injected = error.injected();
        reply.0.hint = error.hint().map(|hint| hint.to_owned().into());
        match status {
            StatusCode::NOT_FOUND => reply.hint(
                "name a known service in the Host header, or use the sidecar as your HTTP proxy",
            ),
            StatusCode::REQUEST_TIMEOUT => reply.hint_setting("body-timeout").closing(),
            _ => reply,
        }
    }

    pub(super) fn text(&self) -> &str {
        &self.0.text
    }

    pub(super) fn status(&self) -> StatusCode {
        self.0.status
    }

    pub(super) fn error(&self) -> &'static str {
        self.0.error
    }

    /// The record for the access log and the metrics, unless the client has already reported a
    /// call.
    pub(super) fn to_rejected_request(
        &self,
        method: &Method,
        path: &str,
    ) -> Option<RejectedRequest> {
        let Inner { service, status, error, ends_call, .. } = &*self.0;
        (!ends_call).then(|| RejectedRequest::new(service.as_deref(), method, path, *status, error))
    }

    pub(super) fn into_response(self, info: &RequestInfo) -> Response<Body> {
        let mut response = Response::new(Body::empty());
        *response.headers_mut() = self.headers();
        if info.is_grpc {
            let headers = response.headers_mut();
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(grpc::MEDIA_TYPE));
            headers.extend(self.grpc_status());
            return response;
        }
        if self.0.closes {
            info.close_after(response.headers_mut());
        }
        *response.status_mut() = self.0.status;
        *response.body_mut() = self.body().into();
        response
    }

    /// The whole of a closing HTTP/1.1 response, for a connection that hyper does not hold.
    pub(super) fn into_http1(self) -> Vec<u8> {
        let body = self.body();
        let mut bytes = format!("HTTP/1.1 {}\r\n", self.0.status).into_bytes();
        for (name, value) in &self.headers() {
            bytes.extend([name.as_ref(), &b": "[..], value.as_bytes(), b"\r\n"].concat());
        }
        let _ = write!(bytes, "content-length: {}\r\nconnection: close\r\n\r\n{body}", body.len());
        bytes
    }

    /// `grpc-status` and `grpc-message`.
    pub(super) fn grpc_status(&self) -> HeaderMap {
        grpc::status_headers(Code::for_status(self.0.status), &format!("riband: {}", self.0.text))
    }

    fn headers(&self) -> HeaderMap {
        let fixed = HeaderValue::from_static;
        let mut headers = HeaderMap::new();
        if let Ok(status) = format!("riband; error={}", self.0.error).try_into() {
            headers.insert("proxy-status", status);
        }
        if let Some(fault) = self.0.injected {
            fault.mark(&mut headers);
        }
        let may_have_run = if self.0.may_have_run { "true" } else { "false" };
        headers.insert(MAY_HAVE_RUN, fixed(may_have_run));
        headers.insert(CONTENT_TYPE, fixed("text/plain; charset=utf-8"));
        headers.insert(X_CONTENT_TYPE_OPTIONS, fixed("nosniff"));
        if self.0.has_retry_after {
            headers.insert(RETRY_AFTER, fixed("1"));
        }
        if self.0.status == StatusCode::METHOD_NOT_ALLOWED {
            headers.insert(ALLOW, fixed("GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS"));
        }
        if self.0.status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            headers.insert(PROXY_AUTHENTICATE, fixed("Basic realm=\"riband\""));
        }
        headers
    }

    fn body(&self) -> String {
        match &self.0.hint {
            Some(hint) => format!("riband: {}\nhint: {hint}\n", self.0.text),
            None => format!("riband: {}\n", self.0.text),
        }
    }
}

/// The status and RFC 9209's error type for `error`.
fn classify(error: &Error) -> (StatusCode, &'static str) {
    let attempts = error.attempts();
    let decisive = riband_core::deciding_attempt(attempts);
    let failure = decisive.and_then(|index| match attempts[index].outcome() {
        Outcome::Failed(failure) => Some(failure.kind),
        _ => None,
    });
    let io_kind = io_kind(decisive.and_then(|index| error.attempt_cause(index)));

    let (status, kind) = match (error.kind(), failure) {
        (ErrorKind::UnknownService, _) => (404, "destination_not_found"),
        (ErrorKind::NoInstance | ErrorKind::BreakerOpen, _) => (503, "destination_unavailable"),
        (ErrorKind::Shed, _) | (ErrorKind::Connection, Some(FailureKind::Local)) => {
            (503, "connection_limit_reached")
        }
        (ErrorKind::Request, _) if io_kind == Some(io::ErrorKind::TimedOut) => {
            (408, "http_request_error")
        }
        (ErrorKind::Request, _) => (400, "http_request_error"),
        (ErrorKind::Timeout, Some(FailureKind::ConnectTimeout)) => (504, "connection_timeout"),
        (ErrorKind::Timeout, Some(FailureKind::ReadTimeout)) => (504, "connection_read_timeout"),
        (ErrorKind::Timeout, _) => (504, "http_response_timeout"),
        (ErrorKind::Status | ErrorKind::Body, _) => (502, "http_response_incomplete"),
        (_, Some(FailureKind::Connect)) if io_kind == Some(io::ErrorKind::ConnectionRefused) => {
            (502, "connection_refused")
        }
        (_, Some(FailureKind::Connect)) => (502, "destination_unavailable"),
        (_, Some(FailureKind::Tls)) => (502, "tls_protocol_error"),
        (_, Some(FailureKind::BadResponse)) => (502, "http_protocol_error"),
        _ => (502, "connection_terminated"),
    };
    (StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY), kind)
}

fn causes(first: Option<&StdError>) -> impl Iterator<Item = &StdError> {
    std::iter::successors(first, |&cause| cause.source())
}

fn io_kind(error: Option<&StdError>) -> Option<io::ErrorKind> {
    causes(error).find_map(|cause| cause.downcast_ref().map(io::Error::kind))
}

fn describe(error: &StdError) -> String {
    causes(Some(error)).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
