//! One call's timeouts and retry plan.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{
    Backoff, FallbackPolicy, InjectionPolicy, InvalidSetting, Timeout, timeout, timeout_or, within,
};
use crate::ServiceUnavailableRetry;
use crate::settings::CallSettings;

/// What one call does. See the [`CallSettings`] of the same names.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct CallPolicy {
    /// The time one attempt has to connect.
    pub connect_timeout: Timeout,
    /// The silence that ends an attempt.
    pub read_timeout: Timeout,
    /// The time the call has to get a response head.
    pub total_timeout: Timeout,
    /// How many attempts there may be, and where they go.
    pub plan: Plan,
    /// The pause before every retry, if one was asked for.
    pub backoff: Option<Backoff>,
    /// Apache HttpClient's strategy, if it governs 503s.
    pub unavailable: Option<ServiceUnavailableRetry>,
    /// The statuses to retry, if not the usual ones.
    pub retry_statuses: Option<BTreeSet<u16>>,
    /// The gRPC statuses to retry, if not just `UNAVAILABLE`.
    pub retry_grpc_codes: Option<BTreeSet<u8>>,
    /// Whether every method is resent after a timeout, a lost connection or a listed status.
    pub retry_all_methods: bool,
    /// Whether the calls are marked as repeatable, or as not.
    pub idempotent: Option<bool>,
    /// Whether an `Idempotency-Key` marks a call as repeatable.
    pub idempotency_key: bool,
    /// Whether slow reads are hedged.
    pub hedge: bool,
    /// Whether the response body is read as part of the attempt.
    pub buffer_response: bool,
    /// What may answer if the call fails.
    pub fallback: FallbackPolicy,
    /// The fault that some calls are given on purpose.
    pub injection: Option<InjectionPolicy>,
    /// Whether the user chose the number of attempts.
    pub(crate) states_count: bool,
    /// The limit on strategy hooks: the count of the call's route or request, or one stated in code.
    pub(crate) strategy_limit: Option<StrategyLimit>,
    /// Whether strategy hooks are asked about the response to a POST too.
    pub(crate) hooks_resend_writes: bool,
    /// Whether the call is to an ordinary URL. The default counts were not chosen with its
    /// `Retry-After` in mind, so [`MAX_DEFAULT_WAIT`](Self::MAX_DEFAULT_WAIT) holds under every plan.
    pub(crate) is_ordinary_url: bool,
    /// Whether [`unavailable`](Self::unavailable) holds for a POST too.
    pub(crate) unavailable_resends_writes: bool,
    /// Whether the total timeout is one request's own. Running into it then says little about an
    /// instance.
    pub(crate) callers_deadline: bool,
}

/// A limit on the attempts that a service's strategy hooks can ask for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StrategyLimit {
    /// The most attempts that are sent.
    pub(super) attempts: u32,
    /// How many strategies, from the first that is asked, it does not apply to.
    pub(super) exempt: usize,
}

impl StrategyLimit {
    /// The most attempts for the strategy at `index`, if it is limited.
    pub(crate) fn of(self, index: usize) -> Option<u32> {
        (index >= self.exempt).then_some(self.attempts)
    }
}

/// How many attempts a call may make, and where they go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Plan {
    /// One attempt.
    Once,
    /// Untried instances first and at once; going back to one waits. Each instance may also fail
    /// once unsent.
    Adaptive {
        /// The most attempts that are sent.
        max_sent: u32,
    },
    /// Ribbon's order, sent or not: A A B B C C for `same` 1 and `next` 2.
    Ribbon {
        /// Extra attempts on each instance.
        same: u32,
        /// Instances after the first.
        next: u32,
    },
    /// resilience4j's: untried instances first, with a pause before each retry.
    Paced {
        /// The most attempts, sent or not.
        max_attempts: u32,
    },
}

impl Plan {
    /// The most attempts that the plan counts.
    pub fn max_attempts(self) -> u32 {
        match self {
            Self::Once => 1,
            Self::Adaptive { max_sent } => max_sent,
            Self::Ribbon { same, next } => (same + 1) * (next + 1),
            Self::Paced { max_attempts } => max_attempts,
        }
    }

    fn new(settings: &CallSettings) -> Result<Self, InvalidSetting> {
        let count = |field, value| within(field, value, 0..=CallPolicy::MAX_RETRIES);
        let same = count("retries_same_instance", settings.retries_same_instance)?;
        let next = count("retries_next_instance", settings.retries_next_instance)?;
        let attempts = within("max_attempts", settings.max_attempts, 1..=CallPolicy::MAX_RETRIES)?
            .unwrap_or(3);
        Ok(if settings.retry_enabled == Some(false) {
            Self::Once
        } else if settings.has_ribbon_counts() {
            Self::Ribbon { same: same.unwrap_or(0), next: next.unwrap_or(1) }
        } else if settings.retry_wait.is_some() {
            Self::Paced { max_attempts: attempts }
        } else {
            Self::Adaptive { max_sent: attempts }
        })
    }
}

impl CallPolicy {
    /// The most retries that any one count may ask for.
    pub const MAX_RETRIES: u32 = 1000;

    /// The longest single wait in a call that has no total timeout.
    pub const MAX_WAIT: Duration = Duration::from_secs(30);

    /// The longest that such a call waits in all under [`Plan::Adaptive`]. Most callers have a
    /// timeout of their own, and prefer a 429 now to a timeout later.
    pub const MAX_DEFAULT_WAIT: Duration = Duration::from_secs(2);

    const READ_TIMEOUT: Duration = Duration::from_secs(30);

    /// The pause before [`Plan::Adaptive`] goes back to an instance: long enough for a brief
    /// fault to pass, short enough that two of them stay under 120 ms.
    pub(crate) const REVISIT: Backoff =
        Backoff::doubling(Duration::from_millis(25), Duration::from_secs(1));

    /// Checks `settings` and fills in the defaults.
    ///
    /// # Errors
    /// With the first setting that is out of range.
    pub fn new(settings: &CallSettings) -> Result<Self, InvalidSetting> {
        for &status in settings.retry_statuses.iter().flatten() {
            within("retry_statuses", Some(status), 100..=599)?;
        }
        for &code in settings.retry_grpc_codes.iter().flatten() {
            within("retry_grpc_codes", Some(code), 1..=16)?;
        }
        let plan = Plan::new(settings)?;
        let total_timeout = settings.total_timeout.and_then(timeout);
        // Whoever states a long deadline means to wait that long, so it lifts the default.
        let usual_read_timeout = Self::READ_TIMEOUT.max(total_timeout.unwrap_or_default());
        Ok(Self {
            connect_timeout: timeout_or(settings.connect_timeout, Duration::from_secs(1)),
            read_timeout: timeout_or(settings.read_timeout, usual_read_timeout),
            total_timeout,
            plan,
            backoff: backoff(settings)?,
            unavailable: unavailable(settings)?.filter(|_| plan != Plan::Once),
            retry_statuses: settings.retry_statuses.clone(),
            retry_grpc_codes: settings.retry_grpc_codes.clone(),
            retry_all_methods: settings.retry_all_methods.unwrap_or(false),
            idempotent: settings.idempotent,
            idempotency_key: settings.idempotency_key.unwrap_or(false),
            hedge: settings.hedge.unwrap_or(false),
            buffer_response: settings.buffer_response.unwrap_or(false),
            fallback: FallbackPolicy::new(settings)?,
            injection: InjectionPolicy::new(settings)?,
            states_count: settings.has_count(),
            strategy_limit: None,
            hooks_resend_writes: true,
            is_ordinary_url: false,
            unavailable_resends_writes: true,
            callers_deadline: false,
        })
    }

    /// The policy of a route or a request that says `own`. `stacked` is `own` on top of the
    /// settings from which `self` was made.
    pub(super) fn overridden(
        &self,
        own: &CallSettings,
        stacked: &CallSettings,
    ) -> Result<Self, InvalidSetting> {
        let mut policy = Self::new(stacked)?;
        let limit = own
            .has_count()
            .then(|| StrategyLimit { attempts: policy.plan.max_attempts(), exempt: 0 });
        policy.strategy_limit = limit.or(self.strategy_limit);
        policy.fallback.is_for_route = own.has_fixed_fallback() || self.fallback.is_for_route;
        policy.fallback.answers_writes = own.has_fixed_fallback() || self.fallback.answers_writes;
        policy.hooks_resend_writes = self.hooks_resend_writes;
        policy.is_ordinary_url = self.is_ordinary_url;
        policy.unavailable_resends_writes =
            own.uses_503_strategy() || self.unavailable_resends_writes;
        Ok(policy)
    }

    /// The most times one call can reach an instance. All retrying shares one count, so this is
    /// the larger of the plan's and the 503 strategy's, not their product.
    pub fn max_attempts(&self) -> u32 {
        let unavailable = self.unavailable.map_or(0, |retry| retry.max_retries() + 1);
        self.plan.max_attempts().max(unavailable)
    }

    /// How long `attempts` take if each uses up its connect and read timeouts and each pause is at
    /// its longest. `None` if either timeout is off. The total timeout is not applied.
    pub fn time_for(&self, attempts: u32) -> Option<Duration> {
        let attempt = self.connect_timeout?.saturating_add(self.read_timeout?);
        let revisit = matches!(self.plan, Plan::Adaptive { .. }).then_some(Self::REVISIT);
        let strategy_retries = self.unavailable.map_or(0, |retry| retry.max_retries());
        let pause = |step| {
            let planned = self.backoff.or(revisit).map(|backoff| backoff.pause(step, 1.0));
            let strategy = self.unavailable.filter(|_| step < strategy_retries);
            planned.max(strategy.map(|retry| retry.retry_interval())).unwrap_or_default()
        };
        // Ribbon's counts multiply, so the pauses past this many are not added one by one.
        let pauses = (0..attempts.saturating_sub(1).min(Self::MAX_RETRIES)).map(pause);
        let later =
            pause(Self::MAX_RETRIES).saturating_mul(attempts.saturating_sub(Self::MAX_RETRIES + 1));
        Some(
            pauses.fold(
                attempt.saturating_mul(attempts).saturating_add(later),
                Duration::saturating_add,
            ),
        )
    }
}

fn backoff(settings: &CallSettings) -> Result<Option<Backoff>, InvalidSetting> {
    let multiplier = within("retry_wait_multiplier", settings.retry_wait_multiplier, 1.0..=100.0)?;
    let jitter = within("retry_wait_jitter", settings.retry_wait_jitter, 0.0..=1.0)?;
    Ok(settings.retry_wait.map(|first| Backoff {
        first,
        multiplier: multiplier.unwrap_or(1.0),
        max: settings.retry_wait_max.unwrap_or(Duration::MAX),
        jitter: jitter.unwrap_or(0.0),
    }))
}

fn unavailable(settings: &CallSettings) -> Result<Option<ServiceUnavailableRetry>, InvalidSetting> {
    let (retries, interval) = (settings.unavailable_max_retries, settings.unavailable_interval);
    let usual = ServiceUnavailableRetry::default();
    let retry = ServiceUnavailableRetry::new(
        retries.unwrap_or(usual.max_retries()),
        interval.unwrap_or(usual.retry_interval()),
    )?;
    within("unavailable_max_retries", retries, 1..=CallPolicy::MAX_RETRIES)?;
    Ok(settings.uses_503_strategy().then_some(retry))
}
