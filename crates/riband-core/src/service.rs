//! A service: its policy, and the state that its calls share.

use std::fmt;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use crate::balancer::{Balancer, Change, InstanceSet};
use crate::breaker::Breakers;
use crate::budget::Budget;
use crate::event::PendingEvents;
use crate::overload::Overload;
use crate::policy::Policy;
use crate::rng::Rng;
use crate::{
    BreakerState, Event, GroupStatus, Instance, InstanceStatus, Instant, Member, Observer,
    RetryStrategy, RouteBreaker, Rule, ServiceName,
};

/// One service, shared by all the threads that call it.
///
/// The policy never changes. [`reconfigured`](Self::reconfigured) makes a second `Service` on the
/// same state, so calls under way finish as they began while health and counts carry over.
pub struct Service {
    pub(crate) policy: Policy,
    pub(crate) strategies: Vec<Arc<dyn RetryStrategy>>,
    pub(crate) rule: Option<Arc<dyn Rule>>,
    pub(crate) shared: Arc<Shared>,
}

/// The part of a service that outlives a reload.
pub(crate) struct Shared {
    pub(crate) name: ServiceName,
    observer: Option<Arc<dyn Observer>>,
    /// Held only while the list changes, so that comparing two long lists stalls no call.
    instance_set: Mutex<InstanceSet>,
    state: Mutex<State>,
}

/// What calls read and write. Its lock is never held across user code.
#[derive(Debug)]
pub(crate) struct State {
    pub(crate) balancer: Balancer,
    pub(crate) breakers: Breakers,
    pub(crate) budget: Budget,
    pub(crate) overload: Overload,
    pub(crate) calls_in_flight: u32,
    pub(crate) rng: Rng,
    pub(crate) events: PendingEvents,
}

/// A service's state at one moment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ServiceStatus {
    /// The calls that are running, waiting to retry or streaming a response.
    pub calls_in_flight: u32,
    /// The most calls that are let in at once, if a limit is set or the service is overloaded.
    pub limit: Option<u32>,
    /// Of the calls in flight, those that wait for their turn because the service is overloaded.
    pub calls_queued: usize,
    /// The retries that the budget would allow now, unless it is switched off.
    pub retry_budget: Option<f64>,
    /// The state of the service's breaker, if it has one. It also reads as open while the breaker of
    /// every route that has been called is.
    pub breaker: Option<BreakerState>,
    /// The routes whose own breakers are open or half-open, unless nobody calls them any more.
    pub route_breakers: Vec<RouteBreaker>,
    /// The instances, in the order they were listed.
    pub instances: Vec<InstanceStatus>,
    /// The groups that calls are split between, if they are.
    pub groups: Vec<GroupStatus>,
    /// The faults that are being injected, each in a sentence.
    pub injections: Vec<String>,
    /// What `split.by` and `exclude` name that no instance has, each in a sentence.
    pub unmatched: Vec<String>,
}

impl Service {
    /// A service with no instances yet. All its random choices follow from `seed`.
    pub fn new(
        name: ServiceName,
        policy: Policy,
        seed: u64,
        observer: Option<Arc<dyn Observer>>,
    ) -> Self {
        let mut breakers = Breakers::default();
        breakers.configure(&policy);
        let mut overload = Overload::default();
        overload.configure(&policy, Instant::ZERO, &mut Vec::new());
        let state = Mutex::new(State {
            balancer: Balancer::new(&policy.balancing),
            breakers,
            budget: Budget::new(&policy),
            overload,
            calls_in_flight: 0,
            rng: Rng::new(seed),
            events: Vec::new(),
        });
        let instance_set = Mutex::new(InstanceSet::new(&policy.balancing));
        let shared = Arc::new(Shared { name, observer, instance_set, state });
        Self { policy, strategies: Vec::new(), rule: None, shared }
    }

    /// The same service under another policy, without a strategy or a rule of its own.
    #[must_use]
    pub fn reconfigured(&self, policy: Policy, now: Instant) -> Self {
        let mut instance_set = self.shared.instance_set.lock();
        let change = instance_set.reconfigure(&policy.balancing);
        self.shared.swap_view(instance_set, change, now, |state| {
            state.breakers.configure(&policy);
            state.budget.reconfigure(&policy);
            state.overload.configure(&policy, now, &mut state.events);
            state.balancer.reconfigure(&policy.balancing);
        });
        Self { policy, strategies: Vec::new(), rule: None, shared: self.shared.clone() }
    }

    /// Lets `strategies` judge responses, in this order and before the configured 503 strategy.
    #[must_use]
    pub fn with_strategies(mut self, strategies: Vec<Arc<dyn RetryStrategy>>) -> Self {
        self.strategies = strategies;
        self
    }

    /// Lets `rule` choose instances, in place of the configured rule.
    #[must_use]
    pub fn with_rule(mut self, rule: Option<Arc<dyn Rule>>) -> Self {
        self.rule = rule;
        self
    }

    /// The service's name.
    pub fn name(&self) -> &ServiceName {
        &self.shared.name
    }

    /// The service's policy.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Replaces the list of instances. Those that stay keep their health and their connections.
    pub fn set_instances(&self, instances: Vec<Instance>, now: Instant) {
        let mut instance_set = self.shared.instance_set.lock();
        let Some(change) = instance_set.replace(instances) else { return };
        let event = change.event();
        self.shared.swap_view(instance_set, change, now, |_| {});
        self.shared.notify(now, &event);
    }

    /// The instances, each once, in the order they were listed.
    pub fn members(&self) -> Vec<Arc<Member>> {
        self.shared.instance_set.lock().members()
    }

    /// Takes the result of an active health check. An instance that failed its last one is out of
    /// service.
    pub fn set_probe_result(&self, member: &Arc<Member>, healthy: bool, now: Instant) {
        self.shared.with_state(now, |state| {
            state.balancer.set_probe_result(member, healthy, now, &mut state.events);
        });
    }

    /// The state now.
    pub fn status(&self, now: Instant) -> ServiceStatus {
        let injections = self.policy.injections();
        let mut status = self.shared.with_state(now, |state| ServiceStatus {
            calls_in_flight: state.calls_in_flight,
            limit: self.policy.max_concurrent_calls.or(state.overload.limit()),
            calls_queued: state.overload.queued(),
            retry_budget: state.budget.balance(now),
            breaker: state.breakers.state(),
            route_breakers: state.breakers.tripped_routes(now),
            instances: state.balancer.statuses(now),
            groups: state.balancer.groups().to_vec(),
            injections,
            unmatched: Vec::new(),
        });
        let instances = status.instances.iter().map(|it| it.member.instance());
        status.unmatched = self.policy.balancing.unmatched(instances);
        status
    }
}

impl Shared {
    /// Runs `change` under the lock, then wakes the calls whose turn it is and tells the observer.
    #[inline]
    pub(crate) fn with_state<T>(&self, now: Instant, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        if !state.events.is_empty() || !state.overload.woken.is_empty() {
            self.unlock_and_notify(state, now);
        }
        result
    }

    /// Gives the balancer the list's new view, in one step with whatever `prepare` changes.
    fn swap_view(
        &self,
        instance_set: MutexGuard<'_, InstanceSet>,
        change: Change,
        now: Instant,
        prepare: impl FnOnce(&mut State),
    ) {
        let old_view = self.with_state(now, |state| {
            prepare(state);
            let old_view = state.balancer.apply(change, now, &mut state.events);
            // The observer is notified next, and may ask for the members.
            drop(instance_set);
            old_view
        });
        // Freeing a long list takes time, so it waits until the lock is released.
        drop(old_view);
    }

    #[cold]
    fn unlock_and_notify(&self, mut state: MutexGuard<'_, State>, now: Instant) {
        let events = std::mem::take(&mut state.events);
        let woken = std::mem::take(&mut state.overload.woken);
        drop(state);
        woken.into_iter().for_each(std::task::Waker::wake);
        events.iter().for_each(|event| self.notify(now, event));
    }

    #[inline]
    pub(crate) fn notify(&self, now: Instant, event: &Event<'_>) {
        if let Some(observer) = &self.observer {
            observer.observe(&self.name, now, event);
        }
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service").field("name", self.name()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}
