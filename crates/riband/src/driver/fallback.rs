//! Runs the fallbacks, which answer a call that has failed.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderName, HeaderValue, Request, Response};
use riband_core::grpc::is_grpc;
use riband_core::policy::FixedResponse;

use super::{PreparedCall, inbound};
use crate::hooks::{FailedCall, FallbackHook};
use crate::{Body, Error, ErrorKind};

/// Marks a fallback's answer, and says what it stands in for.
const FALLBACK_HEADER: HeaderName = HeaderName::from_static("riband-fallback");

impl PreparedCall<'_> {
    /// Whether there is a fallback to ask. A gRPC client could not read an HTTP fallback's answer.
    pub(super) fn has_fallback(&self) -> bool {
        let policy = &self.policy().fallback;
        policy.enabled
            && (policy.fixed.is_some() || !self.destination.hooks.fallbacks.is_empty())
            && !is_grpc(&self.head.headers)
    }

    /// The answer of the first fallback that gives one. A route's are asked before the service's,
    /// and hooks before the fixed response.
    pub(super) async fn ask_fallbacks(
        &self,
        body: Option<Bytes>,
        error: impl Fn() -> Error,
    ) -> Option<Response<Body>> {
        let (method, path) = (&self.head.method, self.head.uri.path());
        let policy = self.policy();
        let is_write = !method.is_safe() || policy.idempotent == Some(false);
        let cause = cause(error().kind());

        for for_route in [true, false] {
            // A success would hide that a write was lost, so only a fallback that was set for this
            // very route may answer a write with one.
            let is_allowed = |answer: &Response<Body>, answers_writes: bool| {
                answers_writes || !is_write || answer.status().as_u16() >= 400
            };
            let applies = |hook: &&FallbackHook| match &hook.route {
                Some(route) => for_route && route.matches(method, path),
                None => !for_route,
            };
            for hook in self.destination.hooks.fallbacks.iter().filter(applies) {
                let failed = FailedCall {
                    service: self.destination.service.name().clone(),
                    request: Request::from_parts(self.head.clone(), body.clone()),
                    error: error(),
                };
                let answer = inbound::without_inbound(async { (hook.answer)(failed).await }).await;
                let answers_writes =
                    hook.route.as_ref().is_some_and(|it| it.fallback_answers_writes());
                if let Some(answer) = answer.filter(|it| is_allowed(it, answers_writes)) {
                    return Some(marked(answer, cause));
                }
            }
            let fixed = policy.fallback.fixed.as_ref();
            let fixed = fixed.filter(|_| policy.fallback.is_for_route == for_route);
            let answers_writes = policy.fallback.answers_writes;
            if let Some(answer) = fixed.map(response).filter(|it| is_allowed(it, answers_writes)) {
                return Some(marked(answer, cause));
            }
        }
        tracing::debug!(%method, path, "no fallback answers this call");
        None
    }
}

fn response(fixed: &FixedResponse) -> Response<Body> {
    let mut response = Response::new(Body::from(fixed.body.clone()));
    *response.status_mut() = fixed.status;
    response.headers_mut().insert(CONTENT_TYPE, fixed.content_type.clone());
    response
}

fn marked(mut response: Response<Body>, cause: &'static str) -> Response<Body> {
    response.headers_mut().insert(FALLBACK_HEADER, HeaderValue::from_static(cause));
    response
}

fn cause(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::NoInstance => "no-instance",
        ErrorKind::BreakerOpen => "breaker-open",
        ErrorKind::Shed => "shed",
        ErrorKind::Timeout => "timeout",
        ErrorKind::Status => "status",
        _ => "connection",
    }
}
