//! Turns settings into a policy: checked values, with every default filled in.
//!
//! This is the only place that defaults or validates a service's settings. Calls, probes and
//! `riband check` all read the result, so they cannot disagree.

mod attempt_limits;
mod backoff;
mod balancing;
mod breaker;
mod call;
mod exclusion;
mod fallback;
mod health_check;
mod injection;
mod message;
mod split;
mod transport;

use std::ops::RangeInclusive;
use std::time::Duration;

use http::Method;

pub use crate::invalid_setting::InvalidSetting;
pub use attempt_limits::AttemptLimits;
pub use backoff::Backoff;
pub use balancing::{BalancingPolicy, EjectionPolicy};
pub use breaker::{BreakerPolicy, RouteBreakerPolicy};
pub use call::{CallPolicy, Plan, StrategyLimit};
pub use exclusion::{Exclusion, Exclusions};
pub use fallback::{FallbackPolicy, FixedResponse};
pub use health_check::HealthCheckPolicy;
pub use injection::{InjectedFault, InjectionPolicy};
pub use message::{FailureRule, HttpPolicy};
pub use split::SplitPolicy;
pub use transport::{TlsFiles, TransportPolicy};

use crate::settings::{BreakerScope, CallSettings, RouteSettings, ServiceSettings};

/// A limit on time, as a policy holds it: `None` means no limit, and it is never zero.
pub type Timeout = Option<Duration>;

/// The limit that a setting stands for. In settings, zero means no limit.
pub fn timeout(setting: Duration) -> Timeout {
    Some(setting).filter(|time| !time.is_zero())
}

fn timeout_or(setting: Option<Duration>, default: Duration) -> Timeout {
    timeout(setting.unwrap_or(default))
}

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
    /// Whether each route has such a breaker, or only the service.
    pub breaker_scope: BreakerScope,
    /// The routes that have breaker settings of their own.
    pub route_breakers: Vec<RouteBreakerPolicy>,
    /// The most calls in flight, if there is a fixed limit.
    pub max_concurrent_calls: Option<u32>,
    /// Whether overload control is on. A fixed limit takes its place.
    pub overload_control: bool,
    /// The retry budget, unless it is switched off.
    pub budget: Option<BudgetPolicy>,
    /// How connections are made and kept.
    pub transport: TransportPolicy,
    /// What is added to requests and done with responses.
    pub http: HttpPolicy,
    /// What makes a 2xx response a failure, if anything does.
    pub failure_rule: Option<FailureRule>,
    /// Active health checks, if they are switched on.
    pub health_check: Option<HealthCheckPolicy>,
    /// Whether the library's default hooks apply.
    pub inherit_hooks: bool,
    settings: CallSettings,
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

impl Policy {
    /// Checks `settings` and fills in the defaults.
    ///
    /// # Errors
    /// With the first setting that cannot be used.
    pub fn new(settings: &ServiceSettings) -> Result<Self, InvalidSetting> {
        let call = CallPolicy::new(&settings.call)?;
        let route = |own: &RouteSettings| {
            if let Some(problem) = &own.parse_error {
                return Err(InvalidSetting::new("routes", problem));
            }
            let mut route = own.clone();
            route.call = route.call.or(&settings.call);
            let mut policy = call.overridden(&own.call, &route.call)?;
            policy.fallback.answers_writes &= own.fallback_answers_writes();
            Ok((route, policy))
        };
        let balancing = BalancingPolicy::new(settings)?;
        let limit = within("max_concurrent_calls", settings.max_concurrent_calls, 1..=u32::MAX)?;
        Ok(Self {
            routes: settings.routes.iter().flatten().map(route).collect::<Result<_, _>>()?,
            breaker: BreakerPolicy::new(&settings.call)?,
            breaker_scope: settings.breaker_scope.unwrap_or_default(),
            route_breakers: RouteBreakerPolicy::all(settings)?,
            max_concurrent_calls: limit,
            overload_control: settings.overload_control != Some(false) && limit.is_none(),
            budget: BudgetPolicy::new(settings)?,
            transport: TransportPolicy::new(settings)?,
            http: HttpPolicy::new(settings, &balancing)?,
            failure_rule: FailureRule::new(settings)?,
            health_check: HealthCheckPolicy::new(settings)?,
            inherit_hooks: settings.inherit_hooks.unwrap_or(true),
            settings: settings.call.clone(),
            call,
            balancing,
        })
    }

    /// The policy of ordinary URLs, which takes only what is harmless from the default settings.
    ///
    /// `has_services` is whether the client can call any service. If so, its default strategy hooks
    /// may have been written for those, and are not asked about a write to an ordinary URL.
    ///
    /// # Errors
    /// With the first such setting that cannot be used.
    pub fn for_ordinary_urls(
        defaults: &ServiceSettings,
        has_services: bool,
    ) -> Result<Self, InvalidSetting> {
        let mut policy = Self::new(&defaults.for_ordinary_urls())?;
        policy.call.unavailable_resends_writes = false;
        policy.call.hooks_resend_writes = !has_services;
        policy.call.is_ordinary_url = true;
        Ok(policy)
    }

    /// Limits the attempts that strategy hooks can ask for, except on routes with their own count.
    pub fn limit_strategies(&mut self, limit: Option<StrategyLimit>) {
        let of_routes = self.routes.iter_mut().map(|(_, call)| call);
        for call in of_routes.chain([&mut self.call]) {
            call.strategy_limit = call.strategy_limit.or(limit);
        }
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
        if own.mentions_breaker() {
            return Err(InvalidSetting::new(
                "breaker",
                "belongs to a service or a route, not a request",
            ));
        }
        let (settings, usual) = self.route(method, path);
        let mut policy = usual.overridden(own, &own.clone().or(settings))?;
        policy.callers_deadline = own.total_timeout.is_some();
        Ok(policy)
    }

    /// The place in [`route_breakers`](Self::route_breakers) of the route that a call matches.
    #[inline]
    pub(crate) fn route_breaker(&self, method: &Method, path: &str) -> Option<usize> {
        self.route_breakers.first()?;
        let route = self.routes.iter().position(|(route, _)| route.matches(method, path))?;
        self.route_breakers.iter().position(|breaker| breaker.routes.contains(&route))
    }

    /// Says which faults are injected into the service's calls, and into those of its routes.
    pub fn injections(&self) -> Vec<String> {
        let differing = self.routes.iter().filter(|(_, own)| own.injection != self.call.injection);
        let of_routes = differing.filter_map(|(route, own)| {
            let methods: String = route.methods.iter().map(|method| format!("{method} ")).collect();
            Some(own.injection?.describe(&format!("{methods}calls to {}", route.path)))
        });
        self.call.injection.map(|it| it.describe("calls")).into_iter().chain(of_routes).collect()
    }

    fn route(&self, method: &Method, path: &str) -> (&CallSettings, &CallPolicy) {
        match self.routes.iter().find(|(route, _)| route.matches(method, path)) {
            Some((route, policy)) => (&route.call, policy),
            None => (&self.settings, &self.call),
        }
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
