//! The circuit breaker's numbers.

use std::sync::Arc;
use std::time::Duration;

use super::{InvalidSetting, within};
use crate::settings::{BreakerStyle, BreakerWindow, CallSettings, ServiceSettings};

/// When a breaker opens and closes. See the `breaker_*` fields of [`CallSettings`].
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct BreakerPolicy {
    /// The calls that it judges by.
    pub window: BreakerWindow,
    /// The fewest calls in the window that can open it. A window of fewer calls lowers this.
    pub min_calls: u32,
    /// The percentage of failed calls that opens it.
    pub error_percent: f64,
    /// The percentage of slow calls that opens it.
    pub slow_percent: f64,
    /// The time past which a call is slow, if any is.
    pub slow_time: Option<Duration>,
    /// How long it stays open.
    pub open_time: Duration,
    /// How many trial calls decide whether it closes.
    pub trial_calls: u32,
    /// Whether it refuses every call.
    pub force_open: bool,
    /// Whether it refuses none.
    pub force_closed: bool,
}

/// The breaker of a configured route that has breaker settings of its own. All the calls that match
/// the route share it, and the service's breaker neither counts nor refuses them.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct RouteBreakerPolicy {
    /// The route's methods and path pattern.
    pub name: Arc<str>,
    /// The breaker, unless the route switches it off.
    pub policy: Option<BreakerPolicy>,
    /// The places among the service's routes of the route and of its overlaps with others.
    pub(super) routes: Vec<usize>,
}

impl RouteBreakerPolicy {
    pub(super) fn all(settings: &ServiceSettings) -> Result<Vec<Self>, InvalidSetting> {
        let mut all: Vec<Self> = Vec::new();
        let routes = settings.routes.iter().flatten().enumerate();
        for (place, route) in routes.filter(|(_, route)| route.call.mentions_breaker()) {
            let policy = BreakerPolicy::new(&route.call.clone().or(&settings.call))?;
            let name: Arc<str> = route.breaker_name().into();
            match all.iter_mut().find(|known| (&known.name, known.policy) == (&name, policy)) {
                Some(known) => known.routes.push(place),
                None => all.push(Self { name, policy, routes: vec![place] }),
            }
        }
        Ok(all)
    }
}

impl BreakerPolicy {
    /// The most calls in a window.
    pub const MAX_WINDOW_CALLS: u32 = 1_000_000;

    const HYSTRIX: Self = Self {
        window: BreakerWindow::Time(Duration::from_secs(10)),
        min_calls: 20,
        error_percent: 50.0,
        slow_percent: 100.0,
        slow_time: None,
        open_time: Duration::from_secs(5),
        trial_calls: 1,
        force_open: false,
        force_closed: false,
    };

    const RESILIENCE4J: Self = Self {
        window: BreakerWindow::Calls(100),
        min_calls: 100,
        slow_time: Some(Duration::from_secs(60)),
        open_time: Duration::from_secs(60),
        trial_calls: 10,
        ..Self::HYSTRIX
    };

    pub(super) fn new(settings: &CallSettings) -> Result<Option<Self>, InvalidSetting> {
        let base = match settings.breaker_style.unwrap_or_default() {
            BreakerStyle::Hystrix => Self::HYSTRIX,
            BreakerStyle::Resilience4j => Self::RESILIENCE4J,
        };
        let percent = |field, value| within(field, value, 0.0..=100.0);
        let mut policy = Self {
            window: settings.breaker_window.unwrap_or(base.window),
            min_calls: settings.breaker_min_calls.unwrap_or(base.min_calls),
            error_percent: percent("breaker_error_percent", settings.breaker_error_percent)?
                .unwrap_or(base.error_percent),
            slow_percent: percent("breaker_slow_percent", settings.breaker_slow_percent)?
                .unwrap_or(base.slow_percent),
            slow_time: settings.breaker_slow_time.or(base.slow_time),
            open_time: settings.breaker_open_time.unwrap_or(base.open_time),
            trial_calls: within("breaker_trial_calls", settings.breaker_trial_calls, 1..=u32::MAX)?
                .unwrap_or(base.trial_calls),
            force_open: settings.breaker_force_open.unwrap_or(false),
            force_closed: settings.breaker_force_closed.unwrap_or(false),
        };
        match policy.window {
            BreakerWindow::Calls(calls) => {
                within("breaker_window", Some(calls), 1..=Self::MAX_WINDOW_CALLS)?;
                policy.min_calls = policy.min_calls.min(calls);
            }
            BreakerWindow::Time(Duration::ZERO) => {
                return Err(InvalidSetting::new("breaker_window", "must be positive"));
            }
            BreakerWindow::Time(_) => {}
        }
        Ok(settings.breaker.unwrap_or_else(|| settings.mentions_breaker()).then_some(policy))
    }
}
