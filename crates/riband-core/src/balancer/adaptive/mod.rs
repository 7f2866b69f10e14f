//! What the adaptive rule knows: of each route, of each instance, and of the fleet as a whole.
//!
//! The rule is least-in-flight until there is evidence for something else. Evidence always compares
//! an instance with the others, so whatever strikes them all, or the client itself, marks nobody.
//!
//! An instance with enough evidence against it is *marked*, and gets only occasional *probes*.
//!
//! This file turns the evidence into a cost. [`timing`] decides what an attempt's duration shows.

mod answers;
mod errors;
mod fleet_stats;
mod hedging;
mod latency;
mod routes;
mod slowness;
mod stall;
mod timing;
mod wrong_answers;

pub(super) use errors::Failed;
pub(crate) use routes::RouteKey;
pub(super) use timing::{Timing, Wait};

use errors::Errors;
use fleet_stats::FleetStats;
use routes::Routes;
use slowness::Slowness;
use stall::StallDetector;
use wrong_answers::WrongAnswers;

use crate::ticket::{Retryability, RouteId, Ticket};
use crate::units::{Ratio, Seconds};
use crate::{CallRequest, Instant};

/// While the other instances struggle, one that is being avoided is probed after this many of the
/// service's latencies. That is quick, yet a sick instance holds only one call.
const PROBE_INTERVAL: Ratio = Ratio(2.0);
/// A probe whose failure would reach its caller waits this many latencies, so that a read goes first.
const COSTLY_PROBE_INTERVAL: Ratio = Ratio(32.0);
/// A silent instance is probed after this many times the silence that its last attempt found.
const SILENT_PROBE_INTERVAL: Ratio = Ratio(2.0);

/// Queueing that adds so many doublings to latency is some strain, or a severe one. One of many
/// clients has few calls in flight, and sees a queue only by its latency.
const SOME_QUEUEING: f32 = 0.5;
const SEVERE_QUEUEING: f32 = 1.0;

/// How badly the instances that are in use need help.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Strain {
    None,
    /// The best of them is overdue or crowded, which also happens by chance.
    Some,
    /// A queue is building on them.
    Severe,
}

#[derive(Debug)]
pub(super) struct Adaptive {
    routes: Routes,
    fleet_stats: FleetStats,
}

/// The evidence about one instance.
#[derive(Debug, Clone, Default)]
pub(super) struct Record {
    slowness: Slowness,
    stall: StallDetector,
    errors: Errors,
    wrong_answers: WrongAnswers,
    /// Until then it is taken to be still working on an attempt that nobody waits for.
    busy_until: Instant,
    last_send: Instant,
    /// When the latest of the attempts that it answered in good time began.
    timely_up_to: Instant,
}

impl Record {
    /// Until when the instance's cost is just its calls in flight, unless an attempt begins or ends.
    #[inline]
    pub(super) fn clear_until(&self, now: Instant) -> Instant {
        let is_suspect = self.slowness.is_marked()
            || self.errors.matters()
            || self.wrong_answers.is_marked()
            || now < self.busy_until;
        if is_suspect { Instant::ZERO } else { self.stall.overdue_at() }
    }

    /// When its oldest unanswered attempt will have taken longer than is typical.
    #[inline]
    pub(super) fn lags_at(&self) -> Instant {
        self.stall.lags_at()
    }

    /// Whether the instance has answered, in good time, an attempt that is newer than this.
    pub(super) fn has_overtaken(&self, began: Instant) -> bool {
        self.timely_up_to > began
    }

    /// Stops waiting for the attempt that `began` then, since its silence is no sign of trouble.
    pub(super) fn stop_watching(&mut self, began: Instant) {
        self.stall.forget(began);
    }
}

impl Adaptive {
    pub(super) fn new() -> Self {
        Self { routes: Routes::new(), fleet_stats: FleetStats::default() }
    }

    /// What one more attempt on an instance that has `load` in flight would cost, in calls in flight.
    pub(super) fn cost(
        &self,
        record: &Record,
        load: u32,
        request: &CallRequest<'_>,
        retryability: Retryability,
        now: Instant,
    ) -> f32 {
        let calls = (load + 1 + u32::from(now < record.busy_until)) as f32;
        let by_answers = record.slowness.ratio(retryability, &self.routes, &self.fleet_stats, now);
        // If the others have gone silent too, the instance that did so first is no worse than they.
        let by_silence = record.stall.ratio(self.clock()) / self.fleet_stats.slowdown(now);
        let slowdown = Ratio(by_answers.max(by_silence).0.powf(self.trust_in_marks(now)));
        let cost = calls * slowness::factor(slowdown).0;
        let cost = record.errors.weigh(cost, retryability, &self.fleet_stats, now);
        errors::weigh_final(cost, self.wrong_share(record, request, now), &self.fleet_stats)
    }

    /// How far slowness and silence count, from 0 to 1. Where all instances queue, calls in flight
    /// show which is quickest, and marks only make calls rush from one instance to another.
    fn trust_in_marks(&self, now: Instant) -> f32 {
        if self.fleet_stats.has_just_stalled(now) {
            return 1.0;
        }
        let to_severe = SEVERE_QUEUEING - self.fleet_stats.queueing();
        (to_severe / (SEVERE_QUEUEING - SOME_QUEUEING)).clamp(0.0, 1.0)
    }

    /// Whether calls queue so badly that an instance is needed in spite of its failures. One that
    /// cannot be reached is of no use.
    pub(super) fn is_needed(&self, record: &Record, now: Instant) -> bool {
        !record.errors.is_unreached()
            && errors::need(self.excess_failures(record, now), &self.fleet_stats) >= 1.0
    }

    /// The clock that silence is measured on. It stands still while no instance answers promptly.
    #[inline]
    pub(super) fn clock(&self) -> Instant {
        self.fleet_stats.last_prompt
    }

    /// How many times slower than the fleet an instance is taken to be.
    pub(super) fn slowdown(
        &self,
        record: &Record,
        retryability: Retryability,
        now: Instant,
    ) -> Ratio {
        let by_answers = record.slowness.ratio(retryability, &self.routes, &self.fleet_stats, now);
        by_answers.max(record.stall.ratio(self.clock()))
    }

    /// The share of attempts that an instance is taken to fail through its own fault.
    pub(super) fn excess_failures(&self, record: &Record, now: Instant) -> Ratio {
        record.errors.excess(Retryability::NotRetryable, &self.fleet_stats, now)
    }

    /// The share of wrong answers that keeps calls away from an instance, on its worst route.
    pub(super) fn wrong_answers(&self, record: &Record, now: Instant) -> Ratio {
        record.wrong_answers.worst_share(&self.routes, now)
    }

    fn wrong_share(&self, record: &Record, request: &CallRequest<'_>, now: Instant) -> Ratio {
        if !record.wrong_answers.is_marked() {
            return Ratio::ZERO;
        }
        record.wrong_answers.share(self.routes.find(RouteKey::of(request)), &self.routes, now)
    }

    /// How long calls on a route usually take, once one has succeeded.
    pub(super) fn typical(&self, route: RouteId) -> Option<Seconds> {
        self.routes[route].latency.typical_if_known()
    }

    /// The same for the route of `request`.
    pub(super) fn typical_for(&self, request: &CallRequest<'_>) -> Option<Seconds> {
        self.typical(self.routes.find(RouteKey::of(request))?)
    }

    /// The same for the service's quickest route.
    pub(super) fn quickest(&self) -> Option<Seconds> {
        self.routes.iter().filter_map(|route| route.latency.typical_if_known()).reduce(Seconds::min)
    }

    /// Whether a route has been called only once.
    pub(super) fn is_one_off(&self, route: RouteId) -> bool {
        self.routes[route].latency.is_one_off()
    }

    /// The strain that the best instance of a pick shows, with `load` in flight.
    pub(super) fn strain(&self, record: &Record, load: u32, now: Instant) -> Strain {
        let (fleet_stats, queueing) = (&self.fleet_stats, self.fleet_stats.queueing());
        if fleet_stats.has_just_stalled(now) {
            Strain::None
        } else if fleet_stats.is_crowded(load / 2) || queueing > SEVERE_QUEUEING {
            Strain::Severe
        } else if fleet_stats.is_crowded(load)
            || queueing > SOME_QUEUEING
            || now >= record.stall.overdue_at()
            || (load > 0 && fleet_stats.is_silent(now))
        {
            Strain::Some
        } else {
            Strain::None
        }
    }

    /// Whether `load` is more than an instance has in flight by chance.
    pub(super) fn is_crowded(&self, load: u32) -> bool {
        self.fleet_stats.is_crowded(load)
    }

    /// Whether an attempt was sent to an instance that was busier than chance explains.
    pub(super) fn was_crowded(&self, ticket: Ticket) -> bool {
        self.is_crowded(ticket.load)
    }

    /// Whether an instance that is being avoided could be probed now, under this much `strain`.
    pub(super) fn may_probe(
        &self,
        record: &Record,
        load: u32,
        retryability: Retryability,
        strain: Strain,
        now: Instant,
    ) -> bool {
        let waited = now.since(record.last_send);
        if load > 0 {
            // The calls that a hang swallowed stay unanswered after it has ended. Each probe may be
            // swallowed too, so they come at ever longer intervals.
            let silence_found = |since| record.last_send.since(since).max(self.fleet_stats.latency);
            let silent_since = record.stall.since(now);
            return silent_since
                .is_some_and(|since| waited > silence_found(since) * SILENT_PROBE_INTERVAL);
        }
        let unit = self.fleet_stats.calm_latency().max(self.fleet_stats.gap);
        let failing_since = (record.errors.costly_since(retryability))
            .or_else(|| record.wrong_answers.marked_since());
        let Some(since) = failing_since else { return waited > unit * PROBE_INTERVAL };
        // Each such probe may cost a caller its call, so they come at ever longer intervals too,
        // unless the instance is badly needed.
        waited > unit * COSTLY_PROBE_INTERVAL
            && (strain == Strain::Severe || waited > record.last_send.since(since))
    }

    /// Notes an attempt on an instance that already has `load` in flight.
    #[inline]
    pub(super) fn on_send(
        &mut self,
        record: &mut Record,
        key: RouteKey,
        load: u32,
        retryability: Retryability,
        now: Instant,
    ) -> Ticket {
        self.fleet_stats.on_send(load, retryability, now);
        record.last_send = now;

        let id = self.routes.enter(key);
        let route = &mut self.routes[id];
        let is_among_first = route.latency.on_send();
        let typical = route.latency.typical_if_known().unwrap_or_default();
        let limits = route.limits(load);
        if let Some(limits) = limits {
            self.fleet_stats.latency = typical;
            record.stall.on_send(limits, now);
            record.slowness.on_send(now);
        }
        let is_timed = limits.is_some();
        let odd = limits.map_or(Seconds::ZERO, |limits| limits.odd);
        Ticket {
            route: id,
            retryability,
            load,
            typical,
            odd,
            is_timed,
            is_among_first,
            ..Ticket::default()
        }
    }

    /// Takes a response that is no server error, and that `is_wrong` if it faults the request.
    #[inline]
    pub(super) fn on_answer(
        &mut self,
        record: &mut Record,
        ticket: Ticket,
        is_wrong: bool,
        now: Instant,
    ) {
        let route = &mut self.routes[ticket.route];
        let expected = route.errors.rate();
        route.errors.on_success(&record.errors, now);
        record.errors.on_success(expected);
        self.fleet_stats.on_end(is_wrong, || expected + route.answers.usual);
        // The requests that are pinned to an instance differ from those that the others get.
        if !ticket.is_pinned {
            record.wrong_answers.note(ticket.route, is_wrong, &mut self.routes, now);
        }
    }

    /// Takes a failure of the instance numbered `serial`. Returns how much it counts towards an
    /// ejection, from 0 to 1.
    pub(super) fn on_failure(
        &mut self,
        record: &mut Record,
        serial: u64,
        route: RouteId,
        failed: Failed,
        now: Instant,
    ) -> Ratio {
        if failed == Failed::Unreached {
            record.errors.on_failure(failed, Ratio::ZERO, now);
            return Ratio::ONE;
        }
        let route = &mut self.routes[route].errors;
        let (expected, blame) = (route.rate(), route.blame_on_instance());
        route.on_failure(&record.errors, serial);
        record.errors.on_failure(failed, expected, now);
        self.fleet_stats.on_end(true, || expected);
        blame
    }

    /// Whether a route fails nearly always, on whichever instance.
    pub(super) fn is_broken(&self, route: RouteId) -> bool {
        self.routes[route].errors.is_broken()
    }

    /// Whether every instance has long given only redirects and wrong answers on `route`.
    pub(super) fn is_never_served(&self, route: RouteId) -> bool {
        self.routes[route].answers.are_all_wrong()
    }

    /// Whether several instances have failed `route` since any served it.
    pub(super) fn is_failing_everywhere(&self, route: RouteId) -> bool {
        self.routes[route].errors.is_failing_everywhere()
    }

    /// The wait after which an attempt is due a hedge, if its route is known well enough.
    pub(super) fn hedge_delay(&self, ticket: Ticket) -> Option<Seconds> {
        if ticket.route == RouteId::OVERFLOW {
            return None;
        }
        let route = &self.routes[ticket.route];
        // Ordinary swings in load must not blur the delay.
        let load = if self.was_crowded(ticket) { ticket.load } else { 0 };
        let prompt = route.limits(load)?.prompt / route.latency.level_jitter();
        Some(prompt * route.hedging.delay())
    }

    /// Whether an attempt that is still waiting, on the instance with `record`, is worth a hedge.
    pub(super) fn wants_hedge(&self, record: &Record, timing: &Timing) -> bool {
        let Timing { ticket, began, ended: now, took, elsewhere, .. } = *timing;
        let has_witness = self.fleet_stats.has_witness(began, now);
        // A quiet client has no other answers to go by, and its copies add little.
        let is_quiet = elsewhere <= hedging::QUIET;
        let route = &self.routes[ticket.route];
        (has_witness || is_quiet)
            && route.hedging.can_pay(route.latency.in_means(took), record.slowness.is_marked())
    }

    /// Pays for hedging an attempt that has `waited` so long, unless the instance that the hedge
    /// would go to is in doubt or unusually busy.
    pub(super) fn try_hedge(
        &mut self,
        route: RouteId,
        record: &Record,
        load: u32,
        waited: Seconds,
        now: Instant,
    ) -> bool {
        // Only an answer clears a mark, and a slow instance still beats one that hangs.
        let slow_latency = record.slowness.marked_latency();
        let is_quicker = slow_latency.is_none_or(|slow| waited > slow * hedging::SLOW_DELAY);
        // A quick wrong answer would win the race.
        let is_right = record.wrong_answers.share(Some(route), &self.routes, now) == Ratio::ZERO;
        let route = &mut self.routes[route];
        let agreed = is_quicker
            && is_right
            && now < record.stall.overdue_at()
            && !self.fleet_stats.is_crowded(load)
            && route.crowding(load.saturating_sub(1)) <= hedging::MOST_CROWDING;
        if agreed {
            route.hedging.pay();
        }
        agreed
    }

    /// Takes a hedge's win over an attempt that had `waited` so long when the hedge was sent.
    pub(super) fn on_hedge_win(&mut self, route: RouteId, waited: Seconds) {
        let route = &mut self.routes[route];
        route.hedging.earn_for_loser(route.latency.in_means(waited));
    }

    /// Takes the end of a race in which the hedge `ran` so long. If it lost, `winner` is how long
    /// the attempt that won took.
    pub(super) fn settle_hedge(&mut self, route: RouteId, ran: Seconds, winner: Option<Seconds>) {
        let route = &mut self.routes[route];
        let in_means = |time| route.latency.in_means(time);
        let (ran, winner) = (in_means(ran), winner.map(in_means));
        route.hedging.settle(ran, winner);
    }
}
