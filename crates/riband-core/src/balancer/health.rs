//! Whether one instance is in service.

use std::time::Duration;

use crate::policy::EjectionPolicy;
use crate::units::Ratio;
use crate::{Instant, OutOfService};

/// The longest that one `Retry-After` keeps other calls away from an instance.
const MAX_REST: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Default)]
pub(super) struct Health {
    /// Failures since the last success, each by its weight.
    failures: f32,
    /// Ejections since the last success.
    ejections: u32,
    ejected_until: Instant,
    resting_until: Instant,
    failed_probe: bool,
}

impl Health {
    #[inline]
    pub(super) fn out_of_service(&self, now: Instant) -> Option<OutOfService> {
        if self.failed_probe {
            Some(OutOfService::HealthCheck)
        } else if now < self.ejected_until {
            Some(OutOfService::Failing)
        } else if now < self.resting_until {
            Some(OutOfService::Resting)
        } else {
            None
        }
    }

    /// Whether nothing but its own failures keeps the instance out of service.
    pub(super) fn is_only_ejected(&self, now: Instant) -> bool {
        !self.failed_probe && now >= self.resting_until
    }

    /// Returns whether this is the instance's return to service.
    #[inline]
    pub(super) fn on_success(&mut self, now: Instant) -> bool {
        let rested = self.resting_until != Instant::ZERO && now >= self.resting_until;
        if rested {
            self.resting_until = Instant::ZERO;
        }
        self.failures = 0.0;
        self.ejected_until = Instant::ZERO;
        (std::mem::take(&mut self.ejections) > 0 || rested) && self.out_of_service(now).is_none()
    }

    pub(super) fn forget_failures(&mut self) {
        self.failures = 0.0;
    }

    /// Lets the instance be tried again now. It has not returned until it has succeeded.
    pub(super) fn end_ejection(&mut self) {
        self.ejected_until = Instant::ZERO;
    }

    /// Takes a failure that counts for `weight`, from 0 to 1. Returns whether it ejects the instance.
    pub(super) fn on_failure(
        &mut self,
        policy: &EjectionPolicy,
        weight: Ratio,
        now: Instant,
    ) -> bool {
        self.failures += weight.0;
        // Attempts that were already in flight fail together, and eject only once.
        if self.failures < policy.failures as f32 || now < self.ejected_until {
            return false;
        }
        let time = policy.time.saturating_mul(1 << self.ejections.min(16));
        self.ejected_until = now + time.min(policy.max_time);
        self.ejections = self.ejections.saturating_add(1);
        true
    }

    /// Returns whether this begins a rest.
    pub(super) fn on_retry_after(&mut self, wait: Duration, now: Instant) -> bool {
        let begins = now >= self.resting_until;
        self.resting_until = now + wait.min(MAX_REST);
        begins
    }

    /// Returns whether the verdict is new.
    pub(super) fn on_probe(&mut self, healthy: bool) -> bool {
        std::mem::replace(&mut self.failed_probe, !healthy) == healthy
    }
}
