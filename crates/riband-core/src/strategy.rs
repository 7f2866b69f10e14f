//! Retrying on a response, in the manner of Apache HttpClient's `ServiceUnavailableRetryStrategy`.

use std::time::Duration;

use http::{HeaderMap, Method, StatusCode};

use crate::invalid_setting::InvalidSetting;
use crate::{Instance, Reply, ServiceName};

/// Decides whether a response is worth another attempt, and how long to wait for it.
///
/// A strategy is asked about every response. Where it says no, the next strategy and then the
/// service's retry plan decide, unless it [has the last word](Self::has_last_word). A yes holds for
/// **any method**, but never beats `retry_enabled(false)`, `idempotent(false)`, a route's or a
/// request's own count of attempts, a `max_attempts` that code sets for the same services,
/// a body that cannot be replayed, the total timeout or the retry
/// budget.
///
/// ```
/// # use std::time::Duration;
/// # use riband_core::{CallContext, Reply, RetryStrategy};
/// /// Retries while the service says that it is warming up.
/// struct WarmingUp;
///
/// impl RetryStrategy for WarmingUp {
///     fn should_retry(&self, reply: &Reply<'_>, count: u32, _: &CallContext<'_>) -> bool {
///         count <= 5 && reply.headers.contains_key("x-warming-up")
///     }
///
///     fn interval(&self, _: &Reply<'_>, count: u32) -> Duration {
///         Duration::from_millis(100) * count
///     }
/// }
/// ```
pub trait RetryStrategy: Send + Sync + 'static {
    /// Whether to send the request again. `count` is how often it has been sent so far, for
    /// whatever reason, so it starts at 1.
    fn should_retry(&self, reply: &Reply<'_>, count: u32, context: &CallContext<'_>) -> bool;

    /// How long to wait first. It beats the response's `Retry-After`.
    fn interval(&self, reply: &Reply<'_>, count: u32) -> Duration;

    /// Whether a no for this response is final, so that the retry plan does not retry it either.
    /// By default it is not.
    fn has_last_word(&self, _reply: &Reply<'_>) -> bool {
        false
    }
}

/// The call that a [`RetryStrategy`] is asked about.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct CallContext<'a> {
    /// The service called, or the host of an ordinary URL.
    pub service: &'a ServiceName,
    /// The instance that answered.
    pub instance: &'a Instance,
    /// The request's method.
    pub method: &'a Method,
    /// The request's path, without the query.
    pub path: &'a str,
    /// The request's headers.
    pub headers: &'a HeaderMap,
    /// The request's extensions.
    pub extensions: Option<&'a http::Extensions>,
    /// The time since the call began.
    pub elapsed: Duration,
    /// How many of the call's earlier attempts were answered with the same status as this one.
    pub repeats: u32,
}

impl std::fmt::Debug for CallContext<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}{} at {}", self.method, self.service, self.path, self.instance)
    }
}

/// Retries a 503 a fixed number of times, a fixed interval apart: by default once, after 1 s. It
/// has the last word on 503.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ServiceUnavailableRetry {
    max_retries: u32,
    interval: Duration,
}

impl ServiceUnavailableRetry {
    /// Retries up to `max_retries` times, `interval` apart.
    ///
    /// # Errors
    /// If either is zero.
    pub fn new(max_retries: u32, interval: Duration) -> Result<Self, InvalidSetting> {
        if max_retries == 0 {
            return Err(InvalidSetting::new("unavailable_max_retries", "must be positive"));
        }
        if interval.is_zero() {
            return Err(InvalidSetting::new("unavailable_interval", "must be positive"));
        }
        Ok(Self { max_retries, interval })
    }

    /// How often a 503 is retried.
    pub fn max_retries(&self) -> u32 {
        self.max_retries
    }

    /// The wait before each retry.
    pub fn retry_interval(&self) -> Duration {
        self.interval
    }
}

impl Default for ServiceUnavailableRetry {
    fn default() -> Self {
        Self { max_retries: 1, interval: Duration::from_secs(1) }
    }
}

impl RetryStrategy for ServiceUnavailableRetry {
    fn should_retry(&self, reply: &Reply<'_>, count: u32, _: &CallContext<'_>) -> bool {
        reply.status == StatusCode::SERVICE_UNAVAILABLE && count <= self.max_retries
    }

    fn interval(&self, _: &Reply<'_>, _: u32) -> Duration {
        self.interval
    }

    fn has_last_word(&self, reply: &Reply<'_>) -> bool {
        reply.status == StatusCode::SERVICE_UNAVAILABLE
    }
}
