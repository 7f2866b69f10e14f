//! Makes a `max_attempts` that is stated in code beat the counts in files.
//!
//! Stacking alone lets a file's service or route beat the defaults in code. That is right for a
//! timeout. But whoever writes `max_attempts(1)` means that nothing is sent twice, and does not
//! expect a Ribbon count in a shared file, or a default strategy hook, to undo that.

use std::collections::BTreeMap;

use super::{CallPolicy, StrategyLimit};
use crate::ServiceName;
use crate::settings::{CallSettings, RouteSettings, ServiceSettings};

/// What code has said about the number of attempts.
#[derive(Debug, Clone, Default)]
pub struct AttemptLimits {
    default: Counts,
    services: BTreeMap<ServiceName, Counts>,
}

/// What code has said at one level.
#[derive(Debug, Clone, Default)]
struct Counts {
    /// Whether it states a count of any kind.
    is_stated: bool,
    /// That count, if it is a plain `max_attempts`.
    limit: Option<u32>,
    /// The routes for which it states a count.
    routes: Vec<RouteSettings>,
}

impl AttemptLimits {
    /// Records a layer that code has set for `service`, or else as the default.
    pub fn record(&mut self, service: Option<&ServiceName>, layer: &ServiceSettings) {
        let counts = match service {
            Some(name) => self.services.entry(name.clone()).or_default(),
            None => &mut self.default,
        };
        let call = &layer.call;
        if states_count(call) {
            let has_other_count = call.has_ribbon_counts() || call.uses_503_strategy();
            counts.is_stated = true;
            counts.limit = call.max_attempts.filter(|_| !has_other_count);
        }
        let routes = layer.routes.iter().flatten().filter(|route| states_count(&route.call));
        counts.routes.extend(routes.cloned());
    }

    /// Lowers the counts that files gave the service and its routes to the limit in code. Returns
    /// that limit if any count was above it.
    pub fn apply(&self, service: &ServiceName, effective: &mut ServiceSettings) -> Option<u32> {
        let own = self.services.get(service);
        let limit = own.filter(|own| own.is_stated).unwrap_or(&self.default).limit?;
        let mut was_above = lower(&mut effective.call, &CallSettings::new(), limit);
        for route in effective.routes.iter_mut().flatten() {
            let mut in_code = own.into_iter().chain([&self.default]).flat_map(|it| &it.routes);
            if !in_code.any(|stated| stated.includes(route)) {
                was_above |= lower(&mut route.call, &effective.call, limit);
            }
        }
        was_above.then_some(limit)
    }

    /// The limit on the strategy hooks of `service`, or else of ordinary URLs. A default count does
    /// not limit the service's `own_strategies`, which are asked first.
    pub fn on_strategies(
        &self,
        service: Option<&ServiceName>,
        own_strategies: usize,
    ) -> Option<StrategyLimit> {
        match service.and_then(|name| self.services.get(name)).filter(|own| own.is_stated) {
            Some(own) => Some(StrategyLimit { attempts: own.limit?, exempt: 0 }),
            None => Some(StrategyLimit { attempts: self.default.limit?, exempt: own_strategies }),
        }
    }
}

fn states_count(call: &CallSettings) -> bool {
    call.has_count() || call.uses_503_strategy()
}

/// Limits `call`, which is stacked on `inherited`, and returns whether it allowed more attempts.
fn lower(call: &mut CallSettings, inherited: &CallSettings, limit: u32) -> bool {
    let policy = CallPolicy::new(&call.clone().or(inherited));
    let Some(policy) = policy.ok().filter(|policy| policy.max_attempts() > limit) else {
        return false;
    };
    *call = CallSettings::new().max_attempts(policy.plan.max_attempts().min(limit)).or(call);
    true
}
