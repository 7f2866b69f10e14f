//! Makes a `max_attempts` that is stated in code beat the counts in files.
//!
//! Stacking alone lets a file's service or route beat the defaults in code. That is right for a
//! timeout. But whoever writes `max_attempts(1)` means that nothing is sent twice, and does not
//! expect a Ribbon count in a shared file, or a default strategy hook, to undo that.

use std::collections::BTreeMap;

use super::{CallPolicy, StrategyLimit};
use crate::ServiceName;
use crate::settings::{CallSettings, ServiceSettings};

/// The call settings and the routes that were made in code, without those from files.
#[derive(Debug, Clone, Default)]
pub struct AttemptLimits {
    default: ServiceSettings,
    services: BTreeMap<ServiceName, ServiceSettings>,
}

impl AttemptLimits {
    /// Records a layer that code has set for `service`, or else as the default.
    pub fn record(&mut self, service: Option<&ServiceName>, layer: &ServiceSettings) {
        let earlier = match service {
            Some(name) => self.services.entry(name.clone()).or_default(),
            None => &mut self.default,
        };
        let (call, routes) = (layer.call.clone(), layer.routes.clone());
        *earlier = ServiceSettings { call, routes, ..ServiceSettings::default() }.or(earlier);
    }

    /// Lowers the counts that files gave the service and its routes to the limits in code. Returns
    /// a limit that a count was above, if any was.
    pub fn apply(&self, service: &ServiceName, effective: &mut ServiceSettings) -> Option<u32> {
        let in_code = self.services.get(service).cloned().unwrap_or_default().or(&self.default);
        let mut exceeded = lower(&mut effective.call, &CallSettings::new(), &in_code.call);
        for route in effective.routes.iter_mut().flatten() {
            let own = in_code.routes.iter().flatten().find(|stated| stated.includes(route));
            let in_code = own.map(|own| own.call.clone()).unwrap_or_default().or(&in_code.call);
            exceeded = exceeded.or(lower(&mut route.call, &effective.call, &in_code));
        }
        exceeded
    }

    /// The limit on the strategy hooks of `service`, or else of ordinary URLs. A default count does
    /// not limit the service's `own_strategies`, which are asked first.
    pub fn on_strategies(
        &self,
        service: Option<&ServiceName>,
        own_strategies: usize,
    ) -> Option<StrategyLimit> {
        let own = service.and_then(|name| self.services.get(name));
        let (level, exempt) = match own.filter(|own| own.call.has_count()) {
            Some(own) => (own, 0),
            None => (&self.default, own_strategies),
        };
        Some(StrategyLimit { attempts: limit(&level.call)?, exempt })
    }
}

/// `max_attempts`, unless Ribbon's counts stand beside it.
fn limit(in_code: &CallSettings) -> Option<u32> {
    in_code.max_attempts.filter(|_| !in_code.has_ribbon_counts())
}

/// Limits `call`, which is stacked on `inherited`. Returns the limit if `call` was above it.
fn lower(call: &mut CallSettings, inherited: &CallSettings, in_code: &CallSettings) -> Option<u32> {
    let limit = limit(in_code)?;
    // A 503 strategy that is itself stated in code keeps its count.
    let most_503_retries = CallPolicy::new(in_code).ok()?.max_attempts().saturating_sub(1);
    let policy = CallPolicy::new(&call.clone().or(inherited)).ok()?;

    let plan_is_above = policy.plan.max_attempts() > limit;
    if plan_is_above {
        call.max_attempts = Some(limit);
        (call.retries_same_instance, call.retries_next_instance) = (None, None);
    }
    let strategy_is_above =
        policy.unavailable.is_some_and(|it| it.max_retries() > most_503_retries);
    if strategy_is_above {
        call.unavailable_retry = Some(most_503_retries > 0);
        call.unavailable_max_retries = Some(most_503_retries.max(1));
    }
    (plan_is_above || strategy_is_above).then_some(limit)
}
