//! The places where a user's own code takes part in calls.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use riband_core::{RetryStrategy, Rule};

use crate::{Body, BoxError, Error};

/// One attempt's request as it will be sent: the URI names the instance, `Host` is set, and the
/// body is there if it is in memory. Changes to the headers, path and query take effect.
pub type Outgoing = http::Request<Option<Bytes>>;

pub(crate) type Fallback = dyn Fn(Error) -> BoxFuture<'static, http::Response<Body>> + Send + Sync;
pub(crate) type BeforeAttempt =
    dyn Fn(Outgoing) -> BoxFuture<'static, Result<Outgoing, BoxError>> + Send + Sync;

/// Code of your own for a service: a retry strategy, a rule, a fallback or a signer.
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
    pub(crate) strategy: Option<Arc<dyn RetryStrategy>>,
    pub(crate) rule: Option<Arc<dyn Rule>>,
    pub(crate) fallback: Option<Arc<Fallback>>,
    pub(crate) before_attempt: Option<Arc<BeforeAttempt>>,
}

impl Hooks {
    /// No hooks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets `strategy` decide which responses are retried, and after what wait.
    #[must_use]
    pub fn strategy(mut self, strategy: impl RetryStrategy) -> Self {
        self.strategy = Some(Arc::new(strategy));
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
    #[must_use]
    pub fn fallback<F, B>(mut self, fallback: impl Fn(Error) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = http::Response<B>> + Send + 'static,
        B: Into<Body>,
    {
        self.fallback = Some(Arc::new(move |why| {
            let response = fallback(why);
            Box::pin(async move { response.await.map(Into::into) })
        }));
        self
    }

    /// Runs before each attempt, on a fresh copy of the caller's request, to sign it or add a
    /// token. An error ends the call with nothing more sent.
    #[must_use]
    pub fn before_attempt<F>(mut self, hook: impl Fn(Outgoing) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Outgoing, BoxError>> + Send + 'static,
    {
        self.before_attempt = Some(Arc::new(move |request| Box::pin(hook(request))));
        self
    }

    /// Fills the gaps from `others`.
    pub(crate) fn or(self, others: &Self) -> Self {
        Self {
            strategy: self.strategy.or_else(|| others.strategy.clone()),
            rule: self.rule.or_else(|| others.rule.clone()),
            fallback: self.fallback.or_else(|| others.fallback.clone()),
            before_attempt: self.before_attempt.or_else(|| others.before_attempt.clone()),
        }
    }
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hooks").finish_non_exhaustive()
    }
}
