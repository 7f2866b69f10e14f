//! Overload control: keeps a backlog in the client, where calls can be dropped, instead of in the
//! service, where abandoned ones still run and the backlog outlives its cause.
//!
//! It is dormant until there is proof of queueing, and again once its own queue stays empty. Its
//! times are parts of the callers' *patience*: the service's timeout, or less if callers are
//! seen or expected to leave sooner.

mod admitted;
mod detector;
mod limit;
mod queue;

use std::task::Waker;
use std::time::Duration;

use admitted::{Admitted, Period};
use detector::Detector;
use limit::{Limit, Usefulness};
use queue::{Place, Queue};

use crate::event::PendingEvents;
use crate::policy::{CallPolicy, Policy};
use crate::units::{Ratio, Seconds};
use crate::{Event, Instant};

/// Whatever timeout is set, callers are not expected to wait for more than this many times the
/// usual latency, or this long. Most bring a timeout of their own, and simply hang up.
const PATIENCE_LATENCIES: Ratio = Ratio(100.0);
const LEAST_PATIENCE: Seconds = Seconds(1.0);
/// The callers that the patience averages over, once it has been seen.
const PATIENCE_MEMORY: f32 = 4.0;
/// A call that is still open after this many times the patience no longer counts towards the limit.
const LONGEST_CALL: Ratio = Ratio(2.0);
/// A caller that leaves sooner than this many times the usual latency is merely impatient.
const FAIR_WAIT: Ratio = Ratio(2.0);
/// The calls that shares of calls average over.
const MEMORY: f32 = 16.0;
/// If more than this share of the calls that are let in expire, their wait is the patience.
const MANY_LEAVE: Ratio = Ratio(0.25);
/// If more than this share do, the service is swamped, and its latency cannot be measured.
const SWAMPED: Ratio = Ratio(0.75);
/// A swamped service that answers nothing gets one call over the limit in each such part of the
/// patience, to find out whether it has recovered.
const PROBE_INTERVAL: Ratio = Ratio(0.125);
/// While many calls expire in the service, none is let in that has used this part of its longest
/// wait. It would probably fail too, and keep its caller for a further timeout.
const SPENT_WAIT: Ratio = Ratio(0.25);
/// The limit is lifted once no call has had to wait for this part of the patience.
const CALM: Ratio = Ratio(0.5);

#[derive(Debug, Default)]
pub(crate) struct Overload {
    /// The service's timeout, unless this is switched off.
    timeout: Option<Seconds>,
    admitted: Admitted,
    /// The calls that have been taken from the queue and woken, and have not yet asked again.
    dequeued: u32,
    detector: Detector,
    limit: Option<Limit>,
    /// The calls that were in flight when queueing was proved. As many may stay in flight until a call
    /// is lost. An overload that clears in time then fails nobody, and a client that notices it first
    /// does not give up its share to those that have yet to.
    initial_limit: Option<u32>,
    /// Whether a call has run out of time since queueing was last proved. Until one has, the overload
    /// may yet clear in time, so a full queue sheds nothing. For each new call it lets one in over
    /// the limit: the oldest, or the new one if there is no memory for its body.
    has_lost_calls: bool,
    queue: Queue,
    /// The share of the calls lately let in that ran out of time.
    expired: Ratio,
    /// The share of those lately served whose head came before their work was done.
    early_heads: Ratio,
    /// How long callers wait before they leave, once many have.
    seen_patience: Option<Seconds>,
    last_queued: Instant,
    last_answer: Instant,
    last_expiry: Instant,
    last_admitted: Instant,
    /// To be woken once the service's lock is released.
    pub(crate) woken: Vec<Waker>,
}

/// How far a call has got with overload control.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AdmissionState {
    /// It has not asked, has been refused or has left.
    NotAdmitted,
    Queued(Place),
    /// It was let in then.
    Admitted(Instant, Period),
}

/// How a call ended, as far as that shows how loaded the service is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Exit {
    /// It got a good answer at the first try. This much of its time was its caller's. It
    /// `has_early_head` if most of the rest passed after the response's head had come.
    Served {
        callers_time: Seconds,
        has_early_head: bool,
    },
    /// A timeout passed, or its caller left, after it had `waited` so long.
    Expired {
        waited: Seconds,
    },
    Other,
}

/// How long a call can wait in the service before it fails.
fn timeout(policy: &CallPolicy) -> Duration {
    let timeouts = [policy.read_timeout, policy.total_timeout].into_iter().flatten();
    timeouts.min().unwrap_or(CallPolicy::MAX_WAIT)
}

/// A call that asks to be let in.
#[derive(Debug, Clone, Copy)]
pub(crate) struct AdmissionRequest<'a> {
    pub(crate) policy: &'a CallPolicy,
    pub(crate) began: Instant,
    pub(crate) deadline: Option<Instant>,
    /// Whether it would get another attempt after a read timeout.
    pub(crate) is_retried: bool,
    /// The memory that it holds.
    pub(crate) bytes: u64,
    pub(crate) waker: &'a Waker,
}

/// What overload control tells a call to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Decision {
    Admit,
    /// Ask again when woken, or at this time.
    Wait(Instant),
    Shed,
}

impl Overload {
    pub(crate) fn configure(&mut self, policy: &Policy, now: Instant, events: &mut PendingEvents) {
        self.timeout = policy.overload_control.then(|| timeout(&policy.call).into());
        if !policy.overload_control {
            self.stop_limiting(now, events);
        }
    }

    /// The most calls that are let in at once, while the service is overloaded.
    pub(crate) fn limit(&self) -> Option<u32> {
        self.limit.as_ref().map(|limit| limit.calls().max(self.initial_limit.unwrap_or(0)))
    }

    pub(crate) fn queued(&self) -> usize {
        self.queue.len()
    }

    /// Lets a call in, queues it or refuses it, and brings its `state` up to date.
    #[inline]
    pub(crate) fn ask(
        &mut self,
        state: &mut AdmissionState,
        call: &AdmissionRequest<'_>,
        now: Instant,
        events: &mut PendingEvents,
    ) -> Decision {
        if let AdmissionState::Admitted(..) = state {
            return Decision::Admit;
        }
        let patience = self.patience();
        self.admitted.advance(patience * LONGEST_CALL, now);
        if self.limit.is_none() && *state == AdmissionState::NotAdmitted {
            return self.admit(state, now);
        }
        let silence = now.since(self.last_answer.max(self.last_expiry));
        if *state == AdmissionState::NotAdmitted && silence > patience {
            // Whatever fills the limit now, it is not a queue that is being served.
            self.stop_limiting(now, events);
        }
        self.serve_queue(now);
        let place = match *state {
            AdmissionState::Queued(place) => place,
            _ if self.has_room() || self.is_probe_due(now) => return self.admit(state, now),
            _ if !self.has_lost_calls && !self.queue.has_memory_for(call.bytes) => {
                return self.admit(state, now);
            }
            _ => {
                let Some(place) = self.join_queue(call, now) else { return Decision::Shed };
                *state = AdmissionState::Queued(place);
                place
            }
        };
        let decision = self.decide_for_queued(place, call, now);
        match decision {
            Decision::Admit => return self.admit(state, now),
            Decision::Shed => self.on_lost(now),
            Decision::Wait(_) => {}
        }
        decision
    }

    /// What the call at `place` is to do. If it is admitted, it has given up that place.
    fn decide_for_queued(
        &mut self,
        place: Place,
        call: &AdmissionRequest<'_>,
        now: Instant,
    ) -> Decision {
        let gives_up = self.gives_up_at(call, now);
        // A service's total timeout ends at the response's head. Where that comes at once, the call
        // is safe from it in the service's queue, but not in this one.
        let is_safer_in_service = self.has_early_heads() && !call.policy.callers_deadline;
        let deadline = call.deadline.filter(|_| is_safer_in_service);
        let goes_anyway = deadline.map_or(Instant::NEVER, |at| call.began + (at - call.began) / 2);
        if now >= goes_anyway
            && let Some(waker) = self.queue.leave(place)
        {
            self.woken.push(waker);
            return Decision::Admit;
        }
        if self.queue.holds(place, call.waker) {
            // Calls that never end make room without waking anybody.
            let looks_again = goes_anyway.min(now + self.patience() * LONGEST_CALL);
            return if now < gives_up {
                Decision::Wait(gives_up.min(looks_again))
            } else {
                Decision::Shed
            };
        }
        // It would keep a worker busy with an answer that nobody gets.
        if !is_safer_in_service
            && call.deadline.is_some_and(|deadline| now + self.latency() > deadline)
        {
            return Decision::Shed;
        }
        // A caller that is still there when most have left is evidently more patient.
        let waited = now.since(call.began);
        if self.seen_patience.is_some_and(|seen| waited < seen && waited + self.latency() > seen) {
            return Decision::Shed;
        }
        if self.expired > MANY_LEAVE && waited > Seconds::from(self.longest_wait(call)) * SPENT_WAIT
        {
            return Decision::Shed;
        }
        self.dequeued -= 1;
        Decision::Admit
    }

    /// Takes a call that has run out of time, here or in the service.
    fn on_lost(&mut self, now: Instant) {
        self.has_lost_calls = true;
        self.queue.on_lost();
        self.cut_back(now);
    }

    /// Takes the end of a call.
    #[inline]
    pub(crate) fn leave(
        &mut self,
        state: AdmissionState,
        exit: Exit,
        now: Instant,
        events: &mut PendingEvents,
    ) {
        let has_expired = matches!(exit, Exit::Expired { waited } if waited > self.fair_wait());
        if has_expired {
            self.last_expiry = now;
            self.on_lost(now);
            if let Exit::Expired { waited } = exit
                && self.expired > MANY_LEAVE
            {
                self.seen_patience.get_or_insert(waited).average_in(waited, PATIENCE_MEMORY);
            }
        }
        match state {
            AdmissionState::NotAdmitted => return,
            AdmissionState::Queued(place) => match self.queue.leave(place) {
                // Dropping a waker can run foreign code too, so that also waits for the unlock.
                Some(waker) => return self.woken.push(waker),
                None => self.dequeued -= 1,
            },
            AdmissionState::Admitted(since, period) => {
                match exit {
                    _ if self.timeout.is_none() => {}
                    Exit::Served { callers_time, has_early_head } => {
                        self.early_heads
                            .average_in(Ratio::of(has_early_head) + Ratio(1e-9), MEMORY);
                        self.on_answer(since, now.since(since) - callers_time, now, events);
                    }
                    _ if has_expired => self.on_expiry(since, now, events),
                    _ => {}
                }
                self.admitted.remove(period);
            }
        }
        self.serve_queue(now);
    }

    #[inline]
    fn on_answer(
        &mut self,
        began: Instant,
        latency: Seconds,
        now: Instant,
        events: &mut PendingEvents,
    ) {
        let (patience, last_answer) =
            (self.patience(), std::mem::replace(&mut self.last_answer, now));
        // A caller that waits twice as long shows that it no longer holds.
        self.seen_patience.take_if(|seen| latency > *seen * Ratio(2.0));
        let was_swamped = self.expired > SWAMPED;
        // The tiny term keeps the share from decaying into a subnormal number, which is slow.
        self.expired.average_in(Ratio(1e-9), MEMORY);
        let Some(limit) = &mut self.limit else {
            if self.detector.on_answer(latency, self.admitted.count(), patience, now) {
                self.start_limiting(now, events);
                // The call that brought the proof is still counted, but has ended.
                self.initial_limit = Some(self.admitted.count().saturating_sub(1));
                self.has_lost_calls = false;
            }
            return;
        };
        if was_swamped && began.since(last_answer) > patience * PROBE_INTERVAL {
            // The service has recovered from a hang, and will never answer the calls before this.
            self.admitted.write_off();
        }
        if !self.queue.is_empty() {
            limit.on_held_back();
            self.last_queued = now;
        }
        let is_useless = self.initial_limit.is_none()
            && limit.on_answer(began, latency, patience, now) == Usefulness::Useless;
        if self.queue.is_stale(now + latency) {
            self.cut_back(now);
        }
        if is_useless {
            self.detector.relearn_usual();
        }
        if is_useless || now.since(self.last_queued) > self.expected_patience() * CALM {
            self.stop_limiting(now, events);
        }
    }

    fn on_expiry(&mut self, began: Instant, now: Instant, events: &mut PendingEvents) {
        self.expired.average_in(Ratio::ONE, MEMORY);
        let (patience, is_swamped) = (self.patience(), self.expired > SWAMPED);
        match &mut self.limit {
            // Callers that leave first hide the climb in latency, as no slow answer is ever seen.
            None if is_swamped && self.detector.has_piled_up(self.admitted.count()) => {
                self.start_limiting(now, events);
            }
            None => {}
            Some(limit) => limit.on_expiry(began, is_swamped, patience, now),
        }
    }

    /// The wait after which a caller that leaves is not merely impatient.
    fn fair_wait(&self) -> Seconds {
        // A client that starts in the middle of an overload knows no usual latency, or too high a one.
        let most = self.expected_patience() / FAIR_WAIT;
        self.detector.usual_latency().map_or(most, |usual| most.min(usual * FAIR_WAIT))
    }

    #[inline]
    fn patience(&self) -> Seconds {
        let seen = self.seen_patience.zip(self.timeout).map(|(seen, timeout)| seen.min(timeout));
        seen.unwrap_or_else(|| self.expected_patience())
    }

    #[inline]
    fn expected_patience(&self) -> Seconds {
        let usual = self.detector.usual_latency().unwrap_or_default();
        let guess = LEAST_PATIENCE.max(usual * PATIENCE_LATENCIES);
        self.timeout.map_or(guess, |timeout| timeout.min(guess))
    }

    fn has_early_heads(&self) -> bool {
        self.early_heads > Ratio(0.5)
    }

    /// The longest that a call waits in the queue: as long as it would in the service, with one
    /// retry. A response that has begun is not retried.
    fn longest_wait(&self, call: &AdmissionRequest<'_>) -> Duration {
        let timeouts = if self.has_early_heads() { 1 } else { 2 };
        let wait =
            call.policy.read_timeout.unwrap_or(CallPolicy::MAX_WAIT).saturating_mul(timeouts);
        call.policy.total_timeout.map_or(wait, |total| total.min(wait))
    }

    /// When a queued call next has to decide whether to give up. One that is not retried would have
    /// failed in the service after one timeout. It waits longer only if the queue is losing few calls.
    fn gives_up_at(&self, call: &AdmissionRequest<'_>, now: Instant) -> Instant {
        let first = call.began + timeout(call.policy);
        let waits_on = call.is_retried || (now >= first && !self.queue.has_lost_many());
        if waits_on { call.began + self.longest_wait(call) } else { first }
    }

    /// How long a call that is let in now is likely to take.
    fn latency(&self) -> Seconds {
        let measured = self.limit.as_ref().and_then(Limit::latency);
        measured.or(self.detector.usual_latency()).unwrap_or_default()
    }

    #[inline]
    fn admit(&mut self, state: &mut AdmissionState, now: Instant) -> Decision {
        (*state, self.last_admitted) = (AdmissionState::Admitted(now, self.admitted.add()), now);
        Decision::Admit
    }

    fn join_queue(&mut self, call: &AdmissionRequest<'_>, now: Instant) -> Option<Place> {
        self.limit.iter_mut().for_each(Limit::on_held_back);
        self.last_queued = now;
        if !self.has_lost_calls && self.queue.has_most_calls() {
            self.dequeue(now);
        }
        // It would have timed out by then, had it been waiting in the service.
        let stale_at = now + timeout(call.policy);
        self.queue.join(call.bytes, stale_at, call.waker)
    }

    fn has_room(&self) -> bool {
        self.limit().is_none_or(|limit| self.admitted.count() + self.dequeued < limit)
    }

    fn is_probe_due(&self, now: Instant) -> bool {
        let quiet = now.since(self.last_answer.max(self.last_admitted));
        self.expired > SWAMPED && quiet > self.patience() * PROBE_INTERVAL
    }

    fn start_limiting(&mut self, now: Instant, events: &mut PendingEvents) {
        (self.limit, self.last_queued) = (Some(Limit::new(self.detector.usual_load(), now)), now);
        events.push(Event::OverloadChanged { overloaded: true });
    }

    /// Cuts the calls in flight back to what the service used to cope with, if that is yet to be done.
    fn cut_back(&mut self, now: Instant) {
        if let Some(calls) = self.initial_limit.take() {
            self.limit = Some(Limit::new(self.detector.usual_load(), now).cut_from(calls));
        }
    }

    fn stop_limiting(&mut self, now: Instant, events: &mut PendingEvents) {
        self.initial_limit = None;
        if self.limit.take().is_some() {
            self.detector.restart();
            self.serve_queue(now);
            events.push(Event::OverloadChanged { overloaded: false });
        }
    }

    #[inline]
    fn serve_queue(&mut self, now: Instant) {
        while !self.queue.is_empty() && self.has_room() {
            self.dequeue(now);
        }
    }

    /// Wakes the queued call whose turn it is.
    fn dequeue(&mut self, now: Instant) {
        self.dequeued += 1;
        self.woken.extend(self.queue.next(now));
    }
}
