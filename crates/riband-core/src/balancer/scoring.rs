//! Counts attempts, and learns from how they end.

use std::time::Duration;

use super::adaptive::{Failed, RouteKey, Timing, Wait};
use super::{Balancer, PickContext};
use crate::event::PendingEvents;
use crate::policy::EjectionPolicy;
use crate::settings::RuleKind;
use crate::ticket::{Retryability, Ticket};
use crate::units::{Ratio, Seconds};
use crate::{Attempt, Event, Instant, Member, OutOfService, Outcome};

/// The attempts that an instance's mean latency averages over.
const LATENCY_MEMORY: f32 = 16.0;
/// Under the adaptive rule, ejections grow only up to this many times what a failure took, if the
/// call got another attempt. Trying such an instance costs next to nothing, and it may be needed.
const EJECTION_PER_FAILURE: u32 = 50;

/// What an attempt showed about its instance.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Evidence {
    /// It answered well.
    Good,
    /// It faulted the request, as with a 404. That neither ejects nor ends an ejection.
    Wrong,
    /// It redirected the caller. That shows that it is up, but is the wrong answer on a route that
    /// other instances serve, as when a bad deploy sends everyone to a login page.
    Redirected,
    /// It answered with an error that is as often the request's fault, and so never ejects.
    Erred,
    /// It is unable to serve, or broke the exchange off.
    Bad,
    /// One of the service's timeouts passed.
    TimedOut,
    /// It took so long that the caller left, or that the request's own deadline passed.
    Overdue,
    /// It cannot be reached, whatever the request.
    Unreachable,
    /// It asked to be left alone for this long.
    Rest(Duration),
    /// Nobody waited for its answer, which is not held against it.
    Abandoned,
    /// Nothing that can be held against the instance rather than the caller or the connection.
    Unclear,
}

impl Evidence {
    fn wait(self) -> Wait {
        match self {
            Self::Good => Wait::Served,
            Self::TimedOut | Self::Overdue | Self::Abandoned => Wait::Abandoned,
            _ => Wait::Erred,
        }
    }
}

impl Balancer {
    /// Counts an attempt as running on `member`. [`release`](Self::release) must follow.
    #[inline]
    pub(crate) fn acquire(
        &mut self,
        member: &Member,
        route: RouteKey,
        context: &PickContext<'_>,
    ) -> Ticket {
        let PickContext { request, retryability, now, .. } = *context;
        let mut ticket = Ticket::default();
        if let Some(slot) = self.table.slot_of(member) {
            let load = self.table.calls(member.slot);
            self.table.loads[slot].in_flight += 1;
            let record = &mut self.table.stats[slot].record;
            ticket = self.adaptive.on_send(record, route, load, retryability, now);
            self.table.refresh(slot, now);
        }
        ticket.is_pinned = self.pins(request);
        ticket.entry = self.open.open(member.slot, member.serial, ticket.route, now);
        ticket
    }

    /// Takes the head of a response whose body is still arriving.
    pub(crate) fn on_head(&mut self, attempt: &Attempt, has_length: bool, now: Instant) {
        self.open.on_head(attempt.ticket.entry, has_length, &self.adaptive, &mut self.table, now);
    }

    /// Notes that an attempt is waiting for its caller's upload, so its silence is not its instance's.
    pub(crate) fn on_slow_upload(&mut self, attempt: &Attempt, now: Instant) {
        if let Some(slot) = self.table.slot_of(&attempt.member) {
            self.table.stats[slot].record.stop_watching(attempt.began);
            self.table.refresh(slot, now);
        }
    }

    /// Takes the end of an attempt, and learns from it.
    #[inline]
    pub(crate) fn release(
        &mut self,
        attempt: &Attempt,
        evidence: Evidence,
        now: Instant,
        events: &mut PendingEvents,
    ) {
        let member = &attempt.member;
        let was_stream = self.open.close(attempt.ticket.entry, &mut self.table);
        let Some(slot) = self.table.slot_of(member) else { return };
        self.table.loads[slot].in_flight -= 1;

        let wait = match evidence {
            // On a route that only redirects, that is the work whose time counts.
            Evidence::Redirected if self.adaptive.is_never_served(attempt.ticket.route) => {
                Wait::Served
            }
            _ => evidence.wait(),
        };
        let timing = self.timing(attempt, attempt.instance_time().into(), wait, now);
        let record = &mut self.table.stats[slot].record;
        let mut evidence = evidence;
        if !was_stream {
            self.adaptive.on_timing(record, &timing);
        } else if !self.open.is_brief(self.adaptive.typical(attempt.ticket.route)) {
            if evidence == Evidence::Good {
                self.adaptive.on_stream_end(attempt.ticket, timing.took);
            }
        } else if !record.has_overtaken(attempt.began) {
            // The instance has answered nothing well since, so this may have been a hang after all.
            self.adaptive.on_timing(record, &timing);
        } else if evidence == Evidence::Overdue {
            // Leaving is how a stream ordinarily ends.
            evidence = Evidence::Abandoned;
        }

        match evidence {
            Evidence::Good | Evidence::Wrong | Evidence::Redirected => {
                if self.record_answer(slot, evidence, &timing, now) {
                    events.push(Event::Returned(member.clone()));
                }
            }
            Evidence::Abandoned | Evidence::Unclear => {}
            _ => {
                if let Some(cause) = self.record_failure(slot, attempt, evidence, now) {
                    events.push(Event::Ejected { member: member.clone(), cause });
                }
            }
        }
        self.table.refresh(slot, now);
    }

    /// Returns whether the instance has now returned to service.
    #[inline]
    fn record_answer(
        &mut self,
        slot: usize,
        evidence: Evidence,
        timing: &Timing,
        now: Instant,
    ) -> bool {
        let stats = &mut self.table.stats[slot];
        self.adaptive.on_answer(&mut stats.record, timing.ticket, evidence != Evidence::Good, now);
        // A 4xx may come from a filter in front of a broken application, or from another service.
        if evidence == Evidence::Wrong {
            // A stated count is of failures in a row, which any response ends in Ribbon.
            if self.policy.ejection.is_some_and(|ejection| ejection.stated) {
                stats.health.forget_failures();
            }
            return false;
        }
        stats.mean_latency.get_or_insert(timing.took).average_in(timing.took, LATENCY_MEMORY);
        let has_returned = stats.health.on_success(now);
        // After an outage, the first instance to return must not get every call. Marks for
        // failures remain, and one more failure ejects again.
        if has_returned && std::mem::take(&mut self.all_were_out) && self.adapts_ejection() {
            self.table.stats.iter_mut().for_each(|stats| stats.health.end_ejection());
        }
        has_returned
    }

    /// Returns why the instance has now gone out of service, if it has.
    fn record_failure(
        &mut self,
        slot: usize,
        attempt: &Attempt,
        evidence: Evidence,
        now: Instant,
    ) -> Option<OutOfService> {
        let ticket = attempt.ticket;
        // The user's rule and numbers are obeyed to the letter for the service's own timeouts, but
        // they say nothing of callers that leave.
        let is_adaptive = self.adapts_ejection();
        let adapts = is_adaptive || evidence == Evidence::Overdue;
        // Avoiding an instance that was too crowded to answer in time would crowd the rest more.
        if adapts && evidence.wait() == Wait::Abandoned && self.adaptive.was_crowded(ticket) {
            return None;
        }
        let failed = match evidence {
            Evidence::Unreachable => Failed::Unreached,
            _ if attempt.has_streamed || attempt.outcome == Outcome::Cancelled => Failed::ForGood,
            _ => Failed::BeforeResponse,
        };
        let is_retried = match failed {
            Failed::BeforeResponse => ticket.retryability == Retryability::Retryable,
            _ => failed == Failed::Unreached,
        };
        let stats = &mut self.table.stats[slot];
        let blame =
            self.adaptive.on_failure(&mut stats.record, stats.serial, ticket.route, failed, now);
        match evidence {
            Evidence::Rest(wait) => {
                stats.health.on_retry_after(wait, now).then_some(OutOfService::Resting)
            }
            Evidence::Erred => None,
            // The rule avoids it already, and can still use it if the others cannot cope.
            Evidence::Overdue if is_adaptive => None,
            _ => {
                let mut policy: EjectionPolicy = self.policy.ejection?;
                if is_adaptive && is_retried {
                    let worth = attempt.instance_time().saturating_mul(EJECTION_PER_FAILURE);
                    policy.max_time = worth.clamp(policy.time, policy.max_time);
                }
                let weight = if adapts { blame } else { Ratio::ONE };
                stats.health.on_failure(&policy, weight, now).then_some(OutOfService::Failing)
            }
        }
    }

    /// Whether ejection is the adaptive rule's to time, as the user has said nothing about it.
    pub(super) fn adapts_ejection(&self) -> bool {
        self.policy.rule == RuleKind::Adaptive
            && self.policy.ejection.is_some_and(|ejection| !ejection.stated)
    }

    /// Whether the route of `attempt` fails nearly always, on whichever instance.
    pub(crate) fn blames_route(&self, attempt: &Attempt) -> bool {
        self.adaptive.is_broken(attempt.ticket.route)
    }

    /// When an attempt that begins `now` is due a hedge, if its route is known well enough.
    pub(crate) fn hedge_time(&self, ticket: Ticket, now: Instant) -> Option<Instant> {
        let delay = self.adaptive.hedge_delay(ticket).filter(|_| self.view.slots.len() > 1)?;
        Some(now + delay)
    }

    /// Whether a `slow` attempt is worth a hedge now.
    pub(crate) fn wants_hedge(&self, slow: &Attempt, now: Instant) -> bool {
        let timing = self.timing(slow, now.since(slow.began), Wait::Abandoned, now);
        self.adaptive.wants_hedge(&self.table.stats[slow.member.slot as usize].record, &timing)
    }

    /// Pays for racing a `slow` attempt on `member`, unless that is unlikely to do better.
    pub(crate) fn try_hedge(&mut self, slow: &Attempt, member: &Member, now: Instant) -> bool {
        let (slot, table) = (member.slot, &self.table);
        let record = &table.stats[slot as usize].record;
        let (load, waited) = (table.calls(slot), now.since(slow.began));
        table.out_of_service(slot, now).is_none()
            && self.adaptive.try_hedge(slow.ticket.route, record, load, waited, now)
    }

    /// Takes the end of a call that hedged, in which `winner` gave the answer.
    pub(crate) fn settle_hedges(&mut self, attempts: &[Attempt], winner: Option<usize>) {
        for (index, hedge) in attempts.iter().enumerate().filter(|(_, attempt)| attempt.hedge) {
            let rival = (winner != Some(index)).then(|| winner.map_or(hedge, |at| &attempts[at]));
            if rival.is_none() {
                let waited = hedge.began.since(attempts[index - 1].began);
                self.adaptive.on_hedge_win(hedge.ticket.route, waited);
            }
            let rival = rival.map(|rival| rival.duration().into());
            self.adaptive.settle_hedge(hedge.ticket.route, hedge.duration().into(), rival);
        }
    }

    #[inline]
    fn timing(&self, attempt: &Attempt, took: Seconds, wait: Wait, ended: Instant) -> Timing {
        let elsewhere = self.open.calls().saturating_sub(self.table.calls(attempt.member.slot));
        Timing { ticket: attempt.ticket, began: attempt.began, ended, took, wait, elsewhere }
    }
}
