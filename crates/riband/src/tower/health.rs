//! A health endpoint in the format of Spring Boot Actuator.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::sync::Arc;
use std::task::{Context, Poll};

use http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use parking_lot::Mutex;
use tower_service::Service;

use crate::{Body, Client};

/// Answers health checks as Spring Boot Actuator does: `{"status":"UP"}` with 200, and any other
/// status with 503. Clones share one status.
///
/// ```
/// use riband::tower::{Health, HealthStatus};
///
/// let health = Health::new();
/// let app: axum::Router = axum::Router::new().route_service(Health::PATH, health.clone());
///
/// // Before shutting down:
/// health.set(HealthStatus::OutOfService);
/// ```
#[derive(Debug, Clone, Default)]
pub struct Health {
    status: Arc<Mutex<HealthStatus>>,
    client: Option<Client>,
}

/// What [`Health`] reports.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum HealthStatus {
    /// It takes requests.
    #[default]
    Up,
    /// It is broken.
    Down,
    /// It works, but wants no requests, as while it starts or drains.
    OutOfService,
}

impl Health {
    /// Where Spring's tools look.
    pub const PATH: &str = "/actuator/health";

    /// Starts as [`HealthStatus::Up`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Stays out of service until `client` [is ready](Client::is_ready). Services that fail later
    /// do not count, or one outage would take every caller down with it.
    #[must_use]
    pub fn after_ready(mut self, client: Client) -> Self {
        self.client = Some(client);
        self
    }

    /// Changes the status.
    pub fn set(&self, status: HealthStatus) {
        *self.status.lock() = status;
    }

    /// What a check would be told now.
    pub fn status(&self) -> HealthStatus {
        let status = *self.status.lock();
        let is_starting = self.client.as_ref().is_some_and(|client| !client.is_ready());
        match status {
            HealthStatus::Up if is_starting => HealthStatus::OutOfService,
            status => status,
        }
    }

    fn answer(&self, method: &Method) -> Response<Body> {
        let fixed = HeaderValue::from_static;
        let mut response = Response::new(Body::empty());
        if !matches!(*method, Method::GET | Method::HEAD) {
            *response.status_mut() = StatusCode::METHOD_NOT_ALLOWED;
            response.headers_mut().insert(ALLOW, fixed("GET, HEAD"));
            return response;
        }
        let unavailable = StatusCode::SERVICE_UNAVAILABLE;
        let (code, json) = match self.status() {
            HealthStatus::Up => (StatusCode::OK, r#"{"status":"UP"}"#),
            HealthStatus::Down => (unavailable, r#"{"status":"DOWN"}"#),
            HealthStatus::OutOfService => (unavailable, r#"{"status":"OUT_OF_SERVICE"}"#),
        };
        (*response.status_mut(), *response.body_mut()) = (code, json.into());
        response.headers_mut().insert(CONTENT_TYPE, fixed("application/json"));
        response.headers_mut().insert(CACHE_CONTROL, fixed("no-store"));
        response
    }
}

impl<B> Service<Request<B>> for Health {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Ready<Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        ready(Ok(self.answer(request.method())))
    }
}
