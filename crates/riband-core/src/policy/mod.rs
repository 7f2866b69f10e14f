//! Settings made definite: checked, with every default filled in.

mod backoff;
mod breaker;
mod call;

use std::ops::RangeInclusive;
use std::time::Duration;

use http::{HeaderName, Method};

pub use backoff::Backoff;
pub use breaker::BreakerPolicy;
pub use call::{CallPolicy, Plan};

use crate::settings::{CallSettings, HashKey, RouteSettings, RuleKind, ServiceSettings};

/// What one service does, derived from its effective settings.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Policy {
    /// What holds for calls that match no route.
    pub call: CallPolicy,
    /// The routes, each stacked on the service's settings, in the order they are tried.
    pub routes: Vec<(RouteSettings, CallPolicy)>,
    /// How instances are chosen.
    pub balancing: BalancingPolicy,
    /// The circuit breaker, if there is one.
    pub breaker: Option<BreakerPolicy>,
    /// The most calls in flight, if there is a fixed limit.
    pub max_concurrent_calls: Option<u32>,
    /// Whether overload control is on. A fixed limit takes its place.
    pub overload_control: bool,
    /// The retry budget, unless it is switched off.
    pub budget: Option<BudgetPolicy>,
    settings: CallSettings,
}

/// How instances are chosen. See the [`ServiceSettings`] of the same names.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct BalancingPolicy {
    /// The rule.
    pub rule: RuleKind,
    /// What consistent hashing keys on.
    pub hash_on: HashKey,
    /// The cookie that names a sticky session's instance.
    pub sticky_cookie: String,
    /// The calls in flight at which the availability rules skip an instance.
    pub instance_max_active: u32,
    /// The caller's zone.
    pub zone: Option<String>,
    /// The preferred `hint` metadata.
    pub hint: Option<String>,
    /// The request header that overrides the hint.
    pub hint_header: HeaderName,
    /// Passive ejection, unless it is switched off.
    pub ejection: Option<EjectionPolicy>,
}

/// When an instance that keeps failing is taken out of service, and for how long.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct EjectionPolicy {
    /// The failures in a row that eject.
    pub failures: u32,
    /// The first ejection's length; each further one is twice as long.
    pub time: Duration,
    /// The longest ejection.
    pub max_time: Duration,
    /// Whether the user set any of this, in which case the adaptive rule obeys it too.
    pub stated: bool,
}

/// How many retries a service's calls may make between them.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct BudgetPolicy {
    /// The retries that each call earns.
    pub ratio: f64,
    /// The retries earned each second, calls or no calls.
    pub floor: f64,
}

/// A setting holds a value that cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{field}` {problem}")]
#[non_exhaustive]
pub struct InvalidSetting {
    /// The field of [`ServiceSettings`] or [`CallSettings`].
    pub field: &'static str,
    /// What is wrong, as the rest of a sentence.
    pub problem: String,
}

impl InvalidSetting {
    /// Says that `field` has `problem`, such as "must be positive".
    pub fn new(field: &'static str, problem: impl Into<String>) -> Self {
        Self { field, problem: problem.into() }
    }
}

impl Policy {
    /// Checks `settings` and fills in the defaults.
    ///
    /// # Errors
    /// With the first setting that is out of range.
    pub fn new(settings: &ServiceSettings) -> Result<Self, InvalidSetting> {
        let route = |route: &RouteSettings| {
            let mut route = route.clone();
            route.call = route.call.overriding(&settings.call);
            CallPolicy::new(&route.call).map(|policy| (route, policy))
        };
        let limit = within("max_concurrent_calls", settings.max_concurrent_calls, 1..=u32::MAX)?;
        Ok(Self {
            call: CallPolicy::new(&settings.call)?,
            routes: settings.routes.iter().flatten().map(route).collect::<Result<_, _>>()?,
            balancing: BalancingPolicy::new(settings)?,
            breaker: BreakerPolicy::new(settings)?,
            max_concurrent_calls: limit,
            overload_control: settings.overload_control != Some(false) && limit.is_none(),
            budget: BudgetPolicy::new(settings)?,
            settings: settings.call.clone(),
        })
    }

    /// The policy of calls with this method and path.
    pub fn for_route(&self, method: &Method, path: &str) -> &CallPolicy {
        self.route(method, path).1
    }

    /// The policy of a request that brings settings of its own.
    ///
    /// # Errors
    /// If one of them is out of range.
    pub fn for_request(
        &self,
        method: &Method,
        path: &str,
        own: &CallSettings,
    ) -> Result<CallPolicy, InvalidSetting> {
        let mut policy = CallPolicy::new(&own.clone().overriding(self.route(method, path).0))?;
        policy.callers_deadline = own.total_timeout.is_some();
        Ok(policy)
    }

    fn route(&self, method: &Method, path: &str) -> (&CallSettings, &CallPolicy) {
        match self.routes.iter().find(|(route, _)| route.matches(method, path)) {
            Some((route, policy)) => (&route.call, policy),
            None => (&self.settings, &self.call),
        }
    }
}

impl BalancingPolicy {
    fn new(settings: &ServiceSettings) -> Result<Self, InvalidSetting> {
        let hint_header = settings.hint_header.as_deref().unwrap_or("x-sc-lb-hint");
        let max_active = within("instance_max_active", settings.instance_max_active, 1..=u32::MAX)?;
        Ok(Self {
            rule: settings.rule.unwrap_or_default(),
            hash_on: settings.hash_on.clone().unwrap_or_default(),
            sticky_cookie: settings.sticky_cookie.as_deref().unwrap_or("sc-lb-instance-id").into(),
            instance_max_active: max_active.unwrap_or(u32::MAX),
            zone: settings.zone.clone(),
            hint: settings.hint.clone(),
            hint_header: HeaderName::try_from(hint_header)
                .map_err(|_| InvalidSetting::new("hint_header", "is not a header name"))?,
            ejection: EjectionPolicy::new(settings)?,
        })
    }
}

impl EjectionPolicy {
    fn new(settings: &ServiceSettings) -> Result<Option<Self>, InvalidSetting> {
        let failures = within("ejection_failures", settings.ejection_failures, 1..=u32::MAX)?;
        let (time, max_time) = (settings.ejection_time, settings.ejection_max_time);
        Ok((settings.ejection != Some(false)).then(|| Self {
            failures: failures.unwrap_or(3),
            time: time.unwrap_or(Duration::from_secs(1)),
            max_time: max_time.unwrap_or(Duration::from_secs(30).max(time.unwrap_or_default())),
            stated: failures.is_some() || time.is_some() || max_time.is_some(),
        }))
    }
}

impl BudgetPolicy {
    fn new(settings: &ServiceSettings) -> Result<Option<Self>, InvalidSetting> {
        let percent = within("retry_budget_percent", settings.retry_budget_percent, 0.0..=1e4)?;
        Ok((settings.retry_budget != Some(false)).then(|| Self {
            ratio: percent.unwrap_or(10.0) / 100.0,
            floor: settings.retry_budget_floor.unwrap_or(10).into(),
        }))
    }
}

/// Passes `value` on if it is unset or lies in `range`.
fn within<T: PartialOrd + std::fmt::Display>(
    field: &'static str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result<Option<T>, InvalidSetting> {
    match value {
        Some(value) if !range.contains(&value) => {
            let (low, high) = range.into_inner();
            Err(InvalidSetting::new(field, format!("must be from {low} to {high}, not {value}")))
        }
        value => Ok(value),
    }
}
