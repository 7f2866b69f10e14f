//! Passes the headers of a request that is being served on to the calls made for it.

use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::{HeaderName, Request, header};
use riband_core::ServiceName;
use tower_layer::Layer;
use tower_service::Service;

use crate::Error;
use crate::driver::deadline::{GRPC_TIMEOUT, TIME_LEFT};
use crate::driver::inbound::{CURRENT_REQUEST, ForwardRules, Inbound};

/// A layer for servers that does what a Feign `RequestInterceptor` usually does: while a request is
/// handled, its listed headers are added to the calls that any [`Client`](crate::Client) makes.
///
/// They go to services only, never to ordinary URLs. A service with
/// [`inherit_headers(false)`](crate::ServiceSettings::inherit_headers) gets them only if
/// [`only_to`](Self::only_to) names it. A header that the call or the service's settings already
/// have is left as it is. Stacked layers add up, each with its own list of services. A task that
/// the handler spawns needs [`for_current_request`].
///
/// ```
/// use riband::tower::ForwardHeaders;
///
/// let forward = ForwardHeaders::new(["authorization", "x-tenant-id"])?.trace().time_left();
/// let app: axum::Router = axum::Router::new().layer(forward);
/// # Ok::<(), riband::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct ForwardHeaders(Arc<ForwardRules>);

/// A service inside the [`ForwardHeaders`] layer.
#[derive(Debug, Clone)]
pub struct Forwarding<S> {
    inner: S,
    rules: Arc<ForwardRules>,
}

impl ForwardHeaders {
    /// Forwards the headers with these names, in any case.
    ///
    /// # Errors
    /// If one is no header name, or describes a single message or connection, as `Host` does.
    pub fn new(names: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, Error> {
        let names = names.into_iter().map(|name| forwardable(name.as_ref()));
        Ok(Self(Arc::new(ForwardRules {
            names: names.collect::<Result<_, _>>()?,
            ..ForwardRules::default()
        })))
    }

    /// Also forwards the W3C and B3 trace headers, to calls that have none of their own. Baggage
    /// can hold anything, so it has to be named.
    #[must_use]
    pub fn trace(mut self) -> Self {
        Arc::make_mut(&mut self.0).trace = true;
        self
    }

    /// Also obeys the request's `riband-time-left` or `grpc-timeout`: calls end when the caller
    /// stops waiting, and each attempt is told what is left.
    ///
    /// A short time makes calls time out, and circuit breakers count those unless the route is
    /// known to take longer, so use it only where callers are trusted.
    #[must_use]
    pub fn time_left(mut self) -> Self {
        Arc::make_mut(&mut self.0).time_left = true;
        self
    }

    /// Forwards to these services alone, for when some others belong to third parties.
    ///
    /// # Errors
    /// If one is no service name.
    pub fn only_to(mut self, services: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, Error> {
        let services = services.into_iter().map(|name| name.as_ref().parse::<ServiceName>());
        let services = services.collect::<Result<_, _>>();
        let services = services.map_err(|invalid| Error::config(invalid.to_string()))?;
        Arc::make_mut(&mut self.0).services = Some(services);
        Ok(self)
    }
}

fn forwardable(text: &str) -> Result<HeaderName, Error> {
    let name = HeaderName::try_from(text)
        .map_err(|_| Error::config(format!("{text:?} is not a header name")))?;
    let refusal = || Error::config(format!("the header {name} cannot be forwarded"));
    match name {
        header::HOST
        | header::CONNECTION
        | header::CONTENT_LENGTH
        | header::CONTENT_ENCODING
        | header::TRANSFER_ENCODING
        | header::EXPECT
        | header::TE
        | header::UPGRADE
        | header::PROXY_AUTHORIZATION => {
            Err(refusal().with_hint("it describes one message or connection, so leave it out"))
        }
        _ if name == TIME_LEFT || name == GRPC_TIMEOUT => {
            Err(refusal().with_hint("`time_left()` forwards it, counted down"))
        }
        _ => Ok(name),
    }
}

impl<S> Layer<S> for ForwardHeaders {
    type Service = Forwarding<S>;

    fn layer(&self, inner: S) -> Forwarding<S> {
        Forwarding { inner, rules: self.0.clone() }
    }
}

impl<S, B> Service<Request<B>> for Forwarding<S>
where
    S: Service<Request<B>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let inbound = Some(Arc::new(Inbound::of(request.headers(), &self.rules)));
        let handling = CURRENT_REQUEST.sync_scope(inbound.clone(), || self.inner.call(request));
        Box::pin(CURRENT_REQUEST.scope(inbound, handling))
    }
}

/// Lets `work` forward the headers of the request being served, wherever it is then run. The
/// request's [time left](ForwardHeaders::time_left) holds for it too.
///
/// ```
/// # async fn handle(client: riband::Client) {
/// let audit = client.post("http://audit-service/events").send();
/// tokio::spawn(riband::tower::for_current_request(audit));
/// # }
/// ```
pub fn for_current_request<F: Future>(work: F) -> impl Future<Output = F::Output> {
    CURRENT_REQUEST.scope(CURRENT_REQUEST.try_with(Clone::clone).ok().flatten(), work)
}
