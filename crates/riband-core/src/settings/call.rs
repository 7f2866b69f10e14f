//! The settings that can differ from one call to the next.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{BreakerStyle, BreakerWindow};

included_layer! {
    /// Timeouts, retries, hedging and fallbacks: what can be set per service, per route and per
    /// request.
    ///
    /// A timeout of zero means none.
    pub struct CallSettings in call with call_setters! {
        /// How long one attempt may take to connect, TLS included. Defaults to 1 s, or 10 s for
        /// ordinary URLs.
        connect_timeout: Duration,
        /// How long an instance may stay silent while riband waits for it. Defaults to 30 s, or to
        /// the total timeout if that is longer.
        read_timeout: Duration,
        /// How long a call may take up to the response head, all attempts and waits included.
        /// Defaults to none.
        total_timeout: Duration,
        /// `false` gives every call exactly one attempt, whatever else is set.
        retry_enabled: bool,
        /// Ribbon's `MaxAutoRetries`: extra attempts on each instance a call tries. Defaults to 0
        /// once [`retries_next_instance`](Self::retries_next_instance) is set.
        retries_same_instance: u32,
        /// Ribbon's `MaxAutoRetriesNextServer`: instances a call may try after the first. Defaults
        /// to 1 once [`retries_same_instance`](Self::retries_same_instance) is set. The two
        /// multiply: 1 and 2 allow A A B B C C.
        retries_next_instance: u32,
        /// Ribbon's `OkToRetryOnAllOperations`: every method is sent again after a timeout, a lost
        /// connection or one of the [`retry_statuses`](Self::retry_statuses). A POST can then run
        /// twice.
        retry_all_methods: bool,
        /// The statuses to retry. Unset, they are 500, 502, 503, 504, and 429 if it has
        /// `Retry-After`; a listed 429 needs no such header. The list does not change which methods
        /// are retried.
        [into] retry_statuses: BTreeSet<u16>,
        /// The gRPC statuses after which an [`idempotent`](Self::idempotent) call is retried, if no
        /// message came first. Files give names, and code numbers. Defaults to `UNAVAILABLE`, or
        /// 14.
        [into] retry_grpc_codes: BTreeSet<u8>,
        /// The most attempts a call makes, the first included. Defaults to 3. An unsent attempt
        /// counts only if [`retry_wait`](Self::retry_wait) is set or the service has one address.
        /// This limits Ribbon's counts and the 503 strategy if they are inherited, and yields to
        /// them if they are set beside it.
        max_attempts: u32,
        /// The pause before every retry. Unset, a call pauses only before it goes back to an
        /// instance it has tried, and under Ribbon's counts not at all.
        retry_wait: Duration,
        /// What each further pause is multiplied by. Defaults to 1.
        retry_wait_multiplier: f64,
        /// The longest a multiplied pause becomes.
        retry_wait_max: Duration,
        /// How far a pause may stray either way, as a share from 0 to 1. Defaults to 0.
        retry_wait_jitter: f64,
        /// Switches Apache HttpClient's 503 strategy on or off. It resends any method that has a
        /// repeatable body. Setting either of its numbers switches it on.
        unavailable_retry: bool,
        /// How often the 503 strategy retries, at least once. Defaults to 1.
        unavailable_max_retries: u32,
        /// The 503 strategy's pause, which beats `Retry-After` and must be positive. Defaults to 1
        /// s.
        unavailable_interval: Duration,
        /// `true` retries and hedges calls like a GET, whatever their method. `false` never resends
        /// a call that may have run, whatever else is set.
        idempotent: bool,
        /// Whether a call with an `Idempotency-Key` header is retried like a GET.
        idempotency_key: bool,
        /// Whether an unusually slow read is raced against a second copy on another instance.
        /// Unsafe if a GET writes. Defaults to `false`.
        hedge: bool,
        /// Whether the whole response body is read before the call returns, so that a cut-off body
        /// can be retried. Defaults to `false`.
        buffer_response: bool,
        /// `false` switches off any fallback, in settings or in code.
        fallback: bool,
        /// The status of the fixed fallback response. Defaults to 200 once a body is set. A status
        /// below 400 answers a failed write only if it is set on a route that names its methods, or
        /// whose path has some fixed text and no `**`.
        fallback_status: u16,
        /// The body of the fixed fallback response.
        [into] fallback_body: String,
        /// Its content type. Defaults to `text/plain; charset=utf-8`.
        [into] fallback_content_type: String,

        /// Switches the circuit breaker on, as any other breaker setting does, or off. A route with
        /// such a setting gets its own breaker; a request cannot have one.
        breaker: bool,
        /// Whose defaults fill the breaker's unset numbers. Defaults to Hystrix's.
        breaker_style: BreakerStyle,
        /// The calls that the breaker judges by: in a file, a number such as `100` or a time such
        /// as `10s`.
        breaker_window: BreakerWindow,
        /// The fewest calls in the window that can open the breaker.
        breaker_min_calls: u32,
        /// The percentage of failed calls that opens the breaker.
        breaker_error_percent: f64,
        /// The percentage of slow calls that opens the breaker.
        breaker_slow_percent: f64,
        /// How long a call must take to count as slow.
        breaker_slow_time: Duration,
        /// How long the breaker stays open before it admits trial calls.
        breaker_open_time: Duration,
        /// How many trial calls decide whether it closes again.
        breaker_trial_calls: u32,
        /// Refuses every call.
        breaker_force_open: bool,
        /// Refuses no call, unless the breaker is also forced open.
        breaker_force_closed: bool,

        /// Answers calls with this status, from 400 to 599, without sending them.
        inject_status: u16,
        /// Delays calls before they are sent or get the [`inject_status`](Self::inject_status). It
        /// counts towards the total timeout, but not the read timeout.
        inject_delay: Duration,
        /// The percentage of calls that get the injected status or delay. Defaults to 100.
        inject_percent: f64,
    }
}

impl CallSettings {
    /// Whether it says how many attempts a call may make.
    pub(crate) fn has_count(&self) -> bool {
        self.max_attempts.is_some() || self.has_ribbon_counts()
    }

    pub(crate) fn uses_503_strategy(&self) -> bool {
        let has_number =
            self.unavailable_max_retries.is_some() || self.unavailable_interval.is_some();
        self.unavailable_retry.unwrap_or(has_number)
    }

    pub(crate) fn mentions_breaker(&self) -> bool {
        self.breaker.is_some()
            || self.breaker_style.is_some()
            || self.breaker_window.is_some()
            || self.breaker_min_calls.is_some()
            || self.breaker_error_percent.is_some()
            || self.breaker_slow_percent.is_some()
            || self.breaker_slow_time.is_some()
            || self.breaker_open_time.is_some()
            || self.breaker_trial_calls.is_some()
            || self.breaker_force_open.is_some()
            || self.breaker_force_closed.is_some()
    }

    pub(crate) fn has_fixed_fallback(&self) -> bool {
        self.fallback_status.is_some() || self.fallback_body.is_some()
    }

    pub(crate) fn has_ribbon_counts(&self) -> bool {
        self.retries_same_instance.is_some() || self.retries_next_instance.is_some()
    }
}
