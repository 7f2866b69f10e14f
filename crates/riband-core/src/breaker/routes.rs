//! A breaker for each of the routes that the balancer has learnt, and the question whether failure
//! has spread across them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::circuit::Circuit;
use super::window::CallCounts;
use super::{Permit, Sample};
use crate::balancer::RouteKey;
use crate::event::PendingEvents;
use crate::policy::BreakerPolicy;
use crate::{BreakerState, Event, Instant, RouteBreaker, text};

/// With this many good calls in its window, a route shows that the service works.
const MIN_GOOD_CALLS: u32 = 2;
/// The routes other than the worst must have failed this share of a breaker's minimum of calls.
const SPREAD_DIVISOR: u32 = 4;
/// The most bytes of a path's first segment that are kept.
const MAX_SEGMENT: usize = 64;

#[derive(Debug, Default)]
pub(super) struct LearntRoutes {
    /// By their place in the balancer's table, which bounds their number.
    routes: Vec<Route>,
    /// Those that are not closed, with their places. It is empty while all is well.
    tripped: Vec<(usize, RouteBreaker)>,
    /// How many calls have been counted. It serves as the clock for what is recent.
    calls: u64,
    /// How many bad calls the routes that the table has no room for have had, and when the last was.
    overflow: (u32, u64),
}

#[derive(Debug, Default)]
struct Route {
    key: Option<RouteKey>,
    circuit: Circuit,
    /// A call that began before this was let in by an earlier phase of the breaker.
    last_trip: Instant,
    last_good: u64,
    last_bad: u64,
    /// The first segment of its path, once a call has failed.
    first_segment: Box<str>,
}

impl LearntRoutes {
    /// The place of a route, if its breaker is not closed.
    #[inline]
    pub(super) fn find_tripped(&self, key: RouteKey) -> Option<usize> {
        let mut places = self.tripped.iter().map(|&(index, _)| index);
        places.find(|&index| self.routes[index].key == Some(key))
    }

    pub(super) fn circuit(&mut self, index: usize) -> Option<&mut Circuit> {
        Some(&mut self.routes.get_mut(index)?.circuit)
    }

    pub(super) fn tripped(&self, now: Instant) -> impl Iterator<Item = RouteBreaker> {
        (self.tripped.iter())
            .filter(move |&&(index, _)| !self.routes[index].circuit.is_unused(now))
            .map(|(_, breaker)| breaker.clone())
    }

    /// The state of the routes, if no route that has been called is closed.
    pub(super) fn common_state(&self) -> Option<BreakerState> {
        let known = self.routes.iter().filter(|route| route.key.is_some()).count();
        let is_open = self.tripped.iter().any(|(_, breaker)| breaker.state == BreakerState::Open);
        (known > 0 && known == self.tripped.len()).then_some(if is_open {
            BreakerState::Open
        } else {
            BreakerState::HalfOpen
        })
    }

    /// Notes the new state of a route that was not closed, and returns its name.
    pub(super) fn note_state(&mut self, index: usize, state: BreakerState) -> Arc<str> {
        let place = self.tripped.iter().position(|&(tripped, _)| tripped == index);
        let place = place.expect("only a tripped route issues permits");
        self.tripped[place].1.state = state;
        match state {
            BreakerState::Closed => self.tripped.remove(place).1.route,
            _ => self.tripped[place].1.route.clone(),
        }
    }

    /// Counts a call that the service's breaker let in, as one of its trials if `is_trial`.
    #[expect(clippy::too_many_arguments)]
    pub(super) fn record(
        &mut self,
        policy: &BreakerPolicy,
        permit: &Permit,
        sample: &Sample<'_>,
        call: CallCounts,
        is_trial: bool,
        now: Instant,
        events: &mut PendingEvents,
    ) {
        self.calls += 1;
        let Some(index) = sample.route.index() else {
            if call.bad() > 0 {
                let before =
                    if self.is_recent(self.overflow.1, policy) { self.overflow.0 } else { 0 };
                self.overflow = (before.saturating_add(1), self.calls);
            }
            return;
        };
        let calls = self.calls;
        let route = self.route_at(index, permit.route);
        if route.circuit.recent().is_none() || permit.issued < route.last_trip {
            return;
        }
        *if call.bad() > 0 { &mut route.last_bad } else { &mut route.last_good } = calls;
        if call.bad() > 0 && route.last_good == 0 && route.first_segment.is_empty() {
            let segment = sample.request.path.split('/').nth(1).unwrap_or_default();
            route.first_segment = text::truncate(segment, MAX_SEGMENT).into();
        }
        let is_due = route.circuit.record(policy, route.circuit.epoch(), false, call, now);
        // A route that fails the service's trial makes its own from now on. Otherwise a busy, broken
        // route could take every trial, and keep the service open for the routes that work.
        let looks_broken = || route.circuit.recent().is_some_and(|recent| recent.trips(policy));
        if is_due || (is_trial && call.bad() > 0 && looks_broken()) {
            route.circuit.open(policy, now);
            route.last_trip = now;
            let route = RouteKey::describe(sample.request).into();
            let breaker = RouteBreaker { route, state: BreakerState::Open };
            events.push(Event::RouteBreakerChanged(breaker.clone()));
            self.tripped.push((index, breaker));
        }
    }

    /// Whether several routes are failing, and none shows that the service works.
    pub(super) fn fail_across_routes(&self, policy: &BreakerPolicy) -> bool {
        let (mut bad, mut worst) = (0, 0);
        // Ids that are words make a route of each, as in `/report/alice` and `/report/bob`. So routes
        // that have never worked count as one if their paths begin alike.
        let mut never_good = BTreeMap::<&str, u32>::new();
        for route in &self.routes {
            let Some(recent) = route.circuit.recent() else { continue };
            if recent.trips(policy) {
                let own = if self.is_recent(route.last_bad, policy) { recent.bad() } else { 0 };
                let alike = match route.last_good {
                    0 => *never_good
                        .entry(&route.first_segment)
                        .and_modify(|it| *it += own)
                        .or_insert(own),
                    _ => own,
                };
                (bad, worst) = (bad + own, worst.max(alike));
            } else if self.is_recent(route.last_good, policy)
                && recent.calls - recent.bad() >= MIN_GOOD_CALLS
            {
                return false;
            }
        }
        let overflow = if self.is_recent(self.overflow.1, policy) { self.overflow.0 } else { 0 };
        (bad - worst).saturating_add(overflow) >= (policy.min_calls / SPREAD_DIVISOR).max(1)
    }

    fn is_recent(&self, call: u64, policy: &BreakerPolicy) -> bool {
        call > 0 && self.calls - call < u64::from(policy.min_calls.max(1))
    }

    /// The route at `index`, which starts afresh if the table has given the place to another.
    fn route_at(&mut self, index: usize, key: RouteKey) -> &mut Route {
        if index >= self.routes.len() {
            self.routes.resize_with(index + 1, Route::default);
        }
        let route = &mut self.routes[index];
        if route.key != Some(key) {
            self.tripped.retain(|&(tripped, _)| tripped != index);
            let mut circuit = std::mem::take(&mut route.circuit);
            circuit.reset();
            *route = Route { key: Some(key), circuit, ..Route::default() };
        }
        route
    }
}
