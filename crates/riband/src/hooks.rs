//! The places where a user's own code takes part in calls.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, StatusCode};
use riband_core::settings::{CallSettings, RouteSettings};
use riband_core::{RetryStrategy, Rule, ServiceName};

use crate::transport::TlsConfig;
use crate::{Body, BoxError, Error};

/// One attempt's request as it will be sent: the URI names the instance, `Host` is set, and the
/// body is there if it is in memory. Changes to the headers, path and query take effect.
///
/// Its extensions are a copy of the caller's, with an [`AttemptInfo`] added.
pub type Outgoing = http::Request<Option<Bytes>>;

type Fallback =
    dyn Fn(FailedCall) -> BoxFuture<'static, Option<http::Response<Body>>> + Send + Sync;
type BeforeAttempt =
    dyn Fn(Outgoing) -> BoxFuture<'static, Result<Outgoing, BoxError>> + Send + Sync;

/// Code of your own for a service: retry strategies, a rule, fallbacks or signers.
///
/// Hooks add up: one never removes another of its kind, except that a service has a single rule.
/// A service also has the [default hooks](crate::ClientBuilder::default_hooks), unless its settings
/// say [`inherit_hooks(false)`](crate::ServiceSettings::inherit_hooks). Calls that a hook makes
/// never carry the forwarded headers of a request that is being served.
///
/// ```
/// # use riband::{Client, Hooks, ServiceUnavailableRetry, http};
/// let hooks = Hooks::new()
///     .strategy(ServiceUnavailableRetry::default())
///     .fallback(|why| async move { http::Response::new(format!("sorry: {:?}", why.kind())) });
/// let client = Client::builder().hooks("hello-service", hooks).build()?;
/// # Ok::<(), riband::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Hooks {
    /// Each list is in the order in which its hooks are used.
    pub(crate) strategies: Vec<Arc<dyn RetryStrategy>>,
    pub(crate) rule: Option<Arc<dyn Rule>>,
    pub(crate) fallbacks: Vec<FallbackHook>,
    pub(crate) before_attempt: Vec<Arc<BeforeAttempt>>,
    /// The service's own certificates, which beat the TLS files in the settings.
    pub(crate) tls: TlsConfig,
    /// The default certificates, which yield to those files.
    pub(crate) default_tls: TlsConfig,
    /// The first malformed route, which building the client reports.
    pub(crate) route_error: Option<String>,
}

#[derive(Clone)]
pub(crate) struct FallbackHook {
    /// `None` for one that is for the whole service.
    pub(crate) route: Option<RouteSettings>,
    pub(crate) answer: Arc<Fallback>,
}

/// What a [`before_attempt`](Hooks::before_attempt) hook can know of the attempt.
#[derive(Clone)]
pub struct AttemptInfo {
    pub(crate) service: ServiceName,
    pub(crate) number: usize,
    pub(crate) previous_status: Option<StatusCode>,
    pub(crate) previous_headers: Option<Arc<HeaderMap>>,
}

/// A call that a fallback may answer.
#[non_exhaustive]
pub struct FailedCall {
    /// The service that was called.
    pub service: ServiceName,
    /// The caller's request with the service's headers added, and its body if that is in memory.
    pub request: http::Request<Option<Bytes>>,
    /// Why the call failed, and whether it [may have run](Error::may_have_run).
    pub error: Error,
}

impl Hooks {
    /// No hooks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets `strategy` decide which responses are retried, and after what wait. The strategy added
    /// last is asked first.
    #[must_use]
    pub fn strategy(mut self, strategy: impl RetryStrategy) -> Self {
        self.strategies.insert(0, Arc::new(strategy));
        self
    }

    /// Lets `rule` choose instances.
    #[must_use]
    pub fn rule(mut self, rule: impl Rule) -> Self {
        self.rule = Some(Arc::new(rule));
        self
    }

    /// Answers in the service's place when a call ends in a 5xx, a timeout or a transport error, or
    /// is refused. It is told why, and its answer is
    /// [marked as a fallback](crate::Response::is_fallback).
    ///
    /// It never makes a failed write look successful: unless the method is GET, HEAD or OPTIONS,
    /// an answer below 400 is discarded. A [`route_fallback`](Self::route_fallback) can answer
    /// a write. A gRPC call gets no fallback.
    #[must_use]
    pub fn fallback<F, B>(self, fallback: impl Fn(Error) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = http::Response<B>> + Send + 'static,
        B: Into<Body>,
    {
        self.fallback_with(move |failed| {
            let response = fallback(failed.error);
            async move { Some(response.await) }
        })
    }

    /// Like [`fallback`](Self::fallback), but it sees the request and can decline with `None`. The
    /// fallback added before it is then asked, and in the end the caller gets the call's own result.
    #[must_use]
    pub fn fallback_with<F, B>(
        self,
        fallback: impl Fn(FailedCall) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Option<http::Response<B>>> + Send + 'static,
        B: Into<Body>,
    {
        self.add_fallback(None, fallback)
    }

    /// Like [`fallback_with`](Self::fallback_with), for the calls that match `route`, which is
    /// written as in [`ServiceSettings::route`](crate::ServiceSettings::route). It is asked before
    /// those for the whole service. It may answer a write with any status if `route` names its
    /// methods, or if its path has some fixed text and no `**`.
    ///
    /// ```
    /// # use riband::{Client, Hooks, http};
    /// let hooks = Hooks::new().route_fallback("GET /prices/{id}", |failed| async move {
    ///     failed.error.is_timeout().then(|| http::Response::new("ask again later"))
    /// });
    /// let client = Client::builder().hooks("prices", hooks).build()?;
    /// # Ok::<(), riband::Error>(())
    /// ```
    #[must_use]
    pub fn route_fallback<F, B>(
        mut self,
        route: &str,
        fallback: impl Fn(FailedCall) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Option<http::Response<B>>> + Send + 'static,
        B: Into<Body>,
    {
        match RouteSettings::parse(route, CallSettings::new()) {
            Ok(route) => self.add_fallback(Some(route), fallback),
            Err(invalid) => {
                self.route_error.get_or_insert(format!(
                    "a fallback's route, {route:?}, is malformed: {invalid}"
                ));
                self
            }
        }
    }

    /// Runs before each attempt, on a fresh copy of the caller's request, to sign it or add a
    /// token. An error ends the call with nothing more sent. Several hooks run in the order in
    /// which they were added, the default ones first, and each sees what the last one did.
    #[must_use]
    pub fn before_attempt<F>(mut self, hook: impl Fn(Outgoing) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Outgoing, BoxError>> + Send + 'static,
    {
        self.before_attempt.push(Arc::new(move |request| Box::pin(hook(request))));
        self
    }

    fn add_fallback<F, B>(
        mut self,
        route: Option<RouteSettings>,
        fallback: impl Fn(FailedCall) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Option<http::Response<B>>> + Send + 'static,
        B: Into<Body>,
    {
        let answer: Arc<Fallback> = Arc::new(move |failed| {
            let response = fallback(failed);
            Box::pin(async move { Some(response.await?.map(Into::into)) })
        });
        self.fallbacks.insert(0, FallbackHook { route, answer });
        self
    }

    /// These hooks, as if they had been added after `earlier`.
    pub(crate) fn after(self, earlier: &Self) -> Self {
        let earlier = earlier.clone();
        Self {
            strategies: [self.strategies, earlier.strategies].concat(),
            rule: self.rule.or(earlier.rule),
            fallbacks: [self.fallbacks, earlier.fallbacks].concat(),
            before_attempt: [earlier.before_attempt, self.before_attempt].concat(),
            tls: self.tls.or(&earlier.tls),
            default_tls: self.default_tls.or(&earlier.default_tls),
            route_error: earlier.route_error.or(self.route_error),
        }
    }

    /// The default hooks that reach ordinary URLs. The others add credentials or answers that are
    /// meant for the user's own services.
    pub(crate) fn for_ordinary_urls(&self) -> Self {
        Self {
            strategies: self.strategies.clone(),
            rule: self.rule.clone(),
            default_tls: self.default_tls.anonymous(),
            ..Self::default()
        }
    }
}

impl AttemptInfo {
    /// What is known of the attempt that `request` is for.
    ///
    /// # Panics
    /// If `request` is not one that riband gave to a hook.
    pub fn of(request: &Outgoing) -> &Self {
        request.extensions().get().expect("the request of a `before_attempt` hook has it")
    }

    /// The service that is called.
    pub fn service(&self) -> &ServiceName {
        &self.service
    }

    /// Which attempt of the call this is. The first is number 1.
    pub fn number(&self) -> usize {
        self.number
    }

    /// The status that the previous attempt got, if there was one and it got a response.
    pub fn previous_status(&self) -> Option<StatusCode> {
        self.previous_status
    }

    /// The request headers of the previous attempt, as the hooks left them. After a 401 they tell
    /// which token was rejected.
    pub fn previous_headers(&self) -> Option<&HeaderMap> {
        self.previous_headers.as_deref()
    }
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hooks").finish_non_exhaustive()
    }
}

// Headers can hold credentials, so neither type prints them.
impl fmt::Debug for AttemptInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AttemptInfo")
            .field("service", &self.service)
            .field("number", &self.number)
            .field("previous_status", &self.previous_status)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for FailedCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FailedCall").field("error", &self.error).finish_non_exhaustive()
    }
}
