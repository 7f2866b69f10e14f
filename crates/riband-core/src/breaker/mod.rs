//! The circuit breakers of one service. They count calls, not attempts.
//!
//! Each route has a breaker, so that a broken route takes no other down with it, and the service has
//! one for failure across routes. A configured route with breaker settings of its own stands alone.

mod circuit;
mod routes;
mod window;

use std::time::Duration;

use circuit::{Circuit, Epoch};
use routes::LearntRoutes;
use window::CallCounts;

use crate::balancer::RouteKey;
use crate::event::PendingEvents;
use crate::policy::{BreakerPolicy, Policy, RouteBreakerPolicy};
use crate::settings::BreakerScope;
use crate::ticket::RouteId;
use crate::{BreakerState, CallRequest, Event, Instant, RouteBreaker};

#[derive(Debug, Default)]
pub(crate) struct Breakers {
    /// That of the service and of its learnt routes.
    policy: Option<BreakerPolicy>,
    scope: BreakerScope,
    service: Circuit,
    learnt: LearntRoutes,
    /// In the order of [`Policy::route_breakers`].
    configured: Vec<(RouteBreakerPolicy, Circuit)>,
    /// Rises when the settings change, which voids the permits that are out.
    generation: u32,
}

/// A call's permission to run. It goes back through [`Breakers::record`] or [`Breakers::release`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct Permit {
    /// The breaker that let the call in.
    breaker_id: BreakerId,
    generation: u32,
    epoch: Epoch,
    route: RouteKey,
    issued: Instant,
    /// Whether the call has a response head, and only its body is outstanding.
    is_answered: bool,
}

/// One of a service's breakers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum BreakerId {
    Service,
    /// A learnt route whose breaker is not closed, so the call is one of its trials.
    Learnt(usize),
    Configured(usize),
}

/// A call that succeeded or failed.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sample<'a> {
    pub(crate) failed: bool,
    pub(crate) latency: Duration,
    /// Its place among the learnt routes.
    pub(crate) route: RouteId,
    pub(crate) request: &'a CallRequest<'a>,
}

impl Breakers {
    /// Takes up a policy. A breaker whose settings are unchanged keeps its state.
    pub(crate) fn configure(&mut self, policy: &Policy) {
        if (self.policy, self.scope) != (policy.breaker, policy.breaker_scope) {
            (self.policy, self.scope) = (policy.breaker, policy.breaker_scope);
            (self.service, self.learnt) = Default::default();
            self.generation += 1;
        }
        if !self.configured.iter().map(|(route, _)| route).eq(&policy.route_breakers) {
            let mut old = std::mem::take(&mut self.configured);
            for route in &policy.route_breakers {
                let kept = (old.iter_mut())
                    .find(|(was, _)| (&was.name, was.policy) == (&route.name, route.policy))
                    .map(|(_, circuit)| std::mem::take(circuit));
                self.configured.push((route.clone(), kept.unwrap_or_default()));
            }
            self.generation += 1;
        }
    }

    /// Whether there is no breaker at all, so that no permit need come back.
    #[inline]
    pub(crate) fn is_off(&self) -> bool {
        self.policy.is_none() && self.configured.is_empty()
    }

    /// The service's state, if it has a breaker. With every route that is in use cut off, the
    /// service is as good as open, whichever breakers did it.
    pub(crate) fn state(&self) -> Option<BreakerState> {
        Some(match self.service.state(self.policy.as_ref()?) {
            BreakerState::Closed => self.learnt.common_state().unwrap_or(BreakerState::Closed),
            state => state,
        })
    }

    /// The routes whose breakers are not closed, and that are still being called.
    pub(crate) fn tripped_routes(&self, now: Instant) -> Vec<RouteBreaker> {
        let configured = self.configured.iter().filter_map(|(route, circuit)| {
            let state = circuit.state(route.policy.as_ref()?);
            (state != BreakerState::Closed && !circuit.is_unused(now))
                .then(|| RouteBreaker { route: route.name.clone(), state })
        });
        configured.chain(self.learnt.tripped(now)).collect()
    }

    /// Lets a call in, unless its breaker is open. `configured` is the place of its route in
    /// [`Policy::route_breakers`], if it has one.
    #[inline]
    pub(crate) fn admit(
        &mut self,
        route: RouteKey,
        configured: Option<usize>,
        now: Instant,
        events: &mut PendingEvents,
    ) -> Option<Permit> {
        let breaker_id = (configured.map(BreakerId::Configured))
            .or_else(|| self.learnt.find_tripped(route).map(BreakerId::Learnt))
            .unwrap_or(BreakerId::Service);
        let admitted =
            self.change(breaker_id, events, |circuit, policy| circuit.admit(policy, now));
        let (generation, epoch) = (self.generation, admitted.unwrap_or(Some(Epoch::default()))?);
        Some(Permit { breaker_id, generation, epoch, route, issued: now, is_answered: false })
    }

    /// Notes that a call has its response head, and that the body may take any time.
    pub(crate) fn on_answer(&mut self, permit: &mut Permit, now: Instant) {
        permit.is_answered = true;
        if permit.generation == self.generation
            && let Some((circuit, _)) = self.circuit(permit.breaker_id)
        {
            circuit.on_answer(permit.epoch, now);
        }
    }

    /// Takes back the permit of a call that says nothing about the service.
    pub(crate) fn release(&mut self, permit: Permit) {
        if permit.generation == self.generation
            && let Some((circuit, _)) = self.circuit(permit.breaker_id)
        {
            circuit.release(permit.epoch, permit.is_answered);
        }
    }

    /// Takes back the permit of a call that succeeded or failed.
    #[inline]
    pub(crate) fn record(
        &mut self,
        permit: Permit,
        sample: &Sample<'_>,
        now: Instant,
        events: &mut PendingEvents,
    ) {
        let is_current = permit.generation == self.generation;
        let Some((circuit, policy)) = self.circuit(permit.breaker_id) else { return };
        if !is_current || policy.force_closed {
            return;
        }
        let call =
            CallCounts::of(sample.failed, policy.slow_time.is_some_and(|t| sample.latency > t));
        let (is_trial, policy) = (circuit.is_trying(permit.epoch), *policy);
        let has_routes =
            permit.breaker_id == BreakerId::Service && self.scope == BreakerScope::Route;
        if has_routes {
            self.learnt.record(&policy, &permit, sample, call, is_trial, now, events);
        }
        let is_due = self.change(permit.breaker_id, events, |circuit, policy| {
            circuit.record(policy, permit.epoch, permit.is_answered, call, now)
        });
        // A learnt route that has closed again counts its calls through `self.learnt`.
        let is_due = is_due == Some(true) && !matches!(permit.breaker_id, BreakerId::Learnt(_));
        if is_due && (!has_routes || self.learnt.fail_across_routes(&policy)) {
            self.change(permit.breaker_id, events, |circuit, policy| circuit.open(policy, now));
        }
    }

    /// The breaker that `breaker_id` stands for, unless it is switched off.
    #[inline]
    fn circuit(&mut self, breaker_id: BreakerId) -> Option<(&mut Circuit, &BreakerPolicy)> {
        match breaker_id {
            BreakerId::Service => Some((&mut self.service, self.policy.as_ref()?)),
            BreakerId::Learnt(index) => Some((self.learnt.circuit(index)?, self.policy.as_ref()?)),
            BreakerId::Configured(index) => {
                let (route, circuit) = self.configured.get_mut(index)?;
                Some((circuit, route.policy.as_ref()?))
            }
        }
    }

    /// Acts on one breaker, and reports it if that changes its state.
    #[inline]
    fn change<T>(
        &mut self,
        breaker_id: BreakerId,
        events: &mut PendingEvents,
        act: impl FnOnce(&mut Circuit, &BreakerPolicy) -> T,
    ) -> Option<T> {
        let (circuit, policy) = self.circuit(breaker_id)?;
        let (before, result) = (circuit.state(policy), act(circuit, policy));
        let state = circuit.state(policy);
        if state != before {
            let of_route = |route| Event::RouteBreakerChanged(RouteBreaker { route, state });
            events.push(match breaker_id {
                BreakerId::Service => Event::BreakerChanged(state),
                BreakerId::Learnt(index) => of_route(self.learnt.note_state(index, state)),
                BreakerId::Configured(index) => of_route(self.configured[index].0.name.clone()),
            });
        }
        Some(result)
    }
}

#[cfg(test)]
mod tests {
    use http::{HeaderMap, Method};

    use super::*;
    use crate::settings::{BreakerStyle, BreakerWindow, ServiceSettings};
    use crate::time::at;

    impl Breakers {
        fn with(settings: &ServiceSettings) -> Self {
            let settings = settings.clone().breaker_scope(BreakerScope::Service);
            let mut breaker = Self::default();
            breaker.configure(&Policy::new(&settings).unwrap());
            breaker
        }

        fn ask(&mut self, millis: u64) -> Option<Permit> {
            let route = RouteKey::of(&CallRequest::new(&Method::GET, "/", &HeaderMap::new()));
            self.admit(route, None, at(millis), &mut Vec::new())
        }

        fn tell(&mut self, permit: Permit, failed: bool, millis: u64) {
            let (latency, route, headers) = (at(10) - at(0), RouteId::default(), HeaderMap::new());
            let request = &CallRequest::new(&Method::GET, "/", &headers);
            let sample = Sample { failed, latency, route, request };
            self.record(permit, &sample, at(millis), &mut Vec::new());
        }

        fn run(&mut self, calls: u32, failed: bool, millis: u64) -> BreakerState {
            for _ in 0..calls {
                let permit = self.ask(millis).unwrap();
                self.tell(permit, failed, millis);
            }
            self.state().unwrap()
        }
    }

    fn opened_hystrix() -> Breakers {
        let mut breaker = Breakers::with(&ServiceSettings::new().breaker(true));
        assert_eq!(breaker.run(10, false, 0), BreakerState::Closed);
        assert_eq!(breaker.run(9, true, 0), BreakerState::Closed);
        assert_eq!(breaker.run(1, true, 100), BreakerState::Open);
        breaker
    }

    #[test]
    fn admits_one_trial_after_the_cool_down() {
        let mut breaker = opened_hystrix();
        assert!(breaker.ask(5_099).is_none());
        let trial = breaker.ask(5_100).unwrap();
        assert!(breaker.ask(5_101).is_none());

        breaker.tell(trial, true, 5_200);
        assert!(breaker.ask(10_199).is_none());
        assert_eq!(breaker.run(1, false, 10_200), BreakerState::Closed);
        assert_eq!(breaker.run(19, true, 10_201), BreakerState::Closed, "the window starts empty");
    }

    #[test]
    fn a_cancelled_or_hanging_trial_does_not_hold_it_half_open() {
        let mut breaker = opened_hystrix();
        let cancelled = breaker.ask(5_100).unwrap();
        breaker.release(cancelled);
        let hanging = breaker.ask(5_101).unwrap();
        assert!(breaker.ask(10_100).is_none());
        assert_eq!(breaker.run(1, false, 10_101), BreakerState::Closed);

        breaker.tell(hanging, true, 60_000);
        assert_eq!(breaker.state(), Some(BreakerState::Closed));
    }

    #[test]
    fn a_trial_that_streams_on_closes_it_but_one_that_is_cut_off_does_not() {
        let mut breaker = opened_hystrix();
        let mut cut_off = breaker.ask(5_100).unwrap();
        breaker.on_answer(&mut cut_off, at(5_110));
        breaker.tell(cut_off, true, 5_200);
        assert_eq!(breaker.state(), Some(BreakerState::Open));

        let mut stream = breaker.ask(10_200).unwrap();
        breaker.on_answer(&mut stream, at(10_210));
        assert!(breaker.ask(11_209).is_none());
        assert!(breaker.ask(11_210).is_some());
        assert_eq!(breaker.state(), Some(BreakerState::Closed));
    }

    #[test]
    fn old_failures_leave_a_window_in_time() {
        let mut breaker = Breakers::with(&ServiceSettings::new().breaker(true));
        breaker.run(19, true, 0);
        assert_eq!(breaker.run(19, true, 10_000), BreakerState::Closed);
        assert_eq!(breaker.run(1, true, 19_999), BreakerState::Open);
    }

    #[test]
    fn resilience4j_judges_the_last_calls_and_ten_trials() {
        let settings = ServiceSettings::new()
            .breaker_style(BreakerStyle::Resilience4j)
            .breaker_window(BreakerWindow::Calls(4));
        let mut breaker = Breakers::with(&settings);
        breaker.run(50, false, 0);
        assert_eq!(breaker.run(1, true, 0), BreakerState::Closed);
        assert_eq!(breaker.run(1, true, 0), BreakerState::Open);
        assert_eq!(breaker.run(4, true, 60_000), BreakerState::HalfOpen);
        assert_eq!(breaker.run(6, false, 60_000), BreakerState::Closed);
    }

    #[test]
    fn slow_calls_open_it() {
        let slow = ServiceSettings::new().breaker_slow_time(Duration::from_millis(9));
        assert_eq!(Breakers::with(&slow).run(20, false, 0), BreakerState::Open);
    }

    #[test]
    fn forced_open_beats_forced_closed() {
        let closed = ServiceSettings::new().breaker_force_closed(true);
        assert_eq!(Breakers::with(&closed).run(100, true, 0), BreakerState::Closed);
        assert!(Breakers::with(&closed.breaker_force_open(true)).ask(0).is_none());
    }
}
