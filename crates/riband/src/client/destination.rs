//! Everything that calls to one service, or to one ordinary origin, share.

use std::hash::BuildHasher;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use riband_core::policy::Policy;
use riband_core::settings::ServiceSettings;
use riband_core::{Instance, Instant, Service, ServiceName};

use super::origin::Origin;
use crate::driver::{Dress, FailureRule, fallback_of};
use crate::hooks::{BeforeAttempt, Fallback};
use crate::transport::Transport;
use crate::{Error, Hooks, clock};

pub(crate) struct Destination {
    pub(crate) service: Arc<Service>,
    pub(crate) transport: Transport,
    pub(crate) dress: Dress,
    pub(crate) failure_rule: Option<FailureRule>,
    pub(crate) fallback: Option<Arc<Fallback>>,
    pub(crate) before_attempt: Option<Arc<BeforeAttempt>>,
    supply: Supply,
}

/// Where a destination's instances come from.
pub(super) enum Supply {
    /// A list in the settings, which may be empty.
    Fixed(Vec<Instance>),
    /// The addresses of an ordinary URL's host.
    Origin(Arc<Origin>),
}

/// A destination whose settings have all been found usable. Nothing has changed yet, so that a
/// reload can check every service before it touches any.
pub(super) struct Checked {
    name: ServiceName,
    policy: Policy,
    transport: Transport,
    dress: Dress,
    failure_rule: Option<FailureRule>,
    hooks: Hooks,
    old: Option<Arc<Destination>>,
}

impl Checked {
    /// `old` is the destination that this one succeeds, whose health and connections carry over.
    pub(super) fn new(
        name: ServiceName,
        settings: &ServiceSettings,
        mut hooks: Hooks,
        old: Option<Arc<Destination>>,
    ) -> Result<Self, Error> {
        let policy = Policy::new(settings).map_err(|invalid| Error::config(invalid.to_string()))?;
        hooks.fallback = fallback_of(settings, &hooks)?;
        Ok(Self {
            name,
            transport: Transport::new(settings, old.as_ref().map(|old| &old.transport))?,
            dress: Dress::new(settings, &policy)?,
            failure_rule: FailureRule::new(settings)?,
            policy,
            hooks,
            old,
        })
    }

    pub(super) fn commit(self, supply: Supply) -> Arc<Destination> {
        let Hooks { strategy, rule, fallback, before_attempt } = self.hooks;
        let now = clock::now();
        let service = match &self.old {
            Some(old) => old.service.reconfigured(self.policy, now),
            None => {
                let seed = std::hash::RandomState::new().hash_one(&self.name);
                Service::new(self.name, self.policy, seed, None)
            }
        };
        if let Supply::Fixed(instances) = &supply {
            service.set_instances(instances.clone(), now);
        }
        Arc::new(Destination {
            service: Arc::new(service.with_strategy(strategy).with_rule(rule)),
            transport: self.transport,
            dress: self.dress,
            failure_rule: self.failure_rule,
            fallback,
            before_attempt,
            supply,
        })
    }
}

impl Destination {
    /// What a call must wait for before there is a list to pick from, if anything. It ends by
    /// `deadline`.
    #[inline]
    pub(crate) fn await_instances(
        &self,
        now: Instant,
        deadline: Option<Instant>,
    ) -> Option<BoxFuture<'_, ()>> {
        let listing = match &self.supply {
            Supply::Fixed(_) => return None,
            Supply::Origin(origin) => origin.keep_fresh(&self.service, now)?,
        };
        let Some(deadline) = deadline else { return Some(listing) };
        Some(Box::pin(async move {
            // The call itself reports the timeout.
            tokio::time::timeout_at(clock::to_tokio(deadline), listing).await.ok();
        }))
    }

    pub(super) fn origin(&self) -> Option<&Arc<Origin>> {
        match &self.supply {
            Supply::Origin(origin) => Some(origin),
            Supply::Fixed(_) => None,
        }
    }
}
