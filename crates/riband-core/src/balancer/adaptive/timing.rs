//! Decides what an attempt's duration shows: about its route, about its instance, or nothing.

use super::latency::{self, Limits};
use super::slowness::{self, Sample};
use super::{Adaptive, Record};
use crate::Instant;
use crate::ticket::Ticket;
use crate::units::{Ratio, Seconds};

/// How an attempt ended, as far as its duration is concerned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    /// With the last byte of a good answer: a true sample of latency.
    Served,
    /// With an error or a wrong answer. It may show that the instance is slow, but not that it is
    /// quick.
    Erred,
    /// Nobody waits for it any more, so an answer would have taken at least this long.
    Abandoned,
}

/// One attempt's wait for its response.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Timing {
    pub(crate) ticket: Ticket,
    pub(crate) began: Instant,
    pub(crate) ended: Instant,
    /// The part of that time which was the instance's and not the caller's.
    pub(crate) took: Seconds,
    pub(crate) wait: Wait,
    /// The attempts that other instances have in flight.
    pub(crate) elsewhere: u32,
}

impl Adaptive {
    /// Learns from how long an attempt took.
    #[inline]
    pub(crate) fn on_timing(&mut self, record: &mut Record, timing: &Timing) {
        let Timing { ticket, began, ended, took, wait, .. } = *timing;
        let served = wait == Wait::Served;
        if served {
            record.stall.on_answer(began, ended);
            record.busy_until = Instant::ZERO;
        } else {
            record.stall.forget(began);
        }
        if wait == Wait::Abandoned {
            // Servers seldom stop when their caller does. It is taken to need as long again, or the
            // rest of the usual time.
            record.busy_until = record.busy_until.max(ended + took.max(ticket.typical - took));
        }

        let route = &self.routes[ticket.route];
        let doublings = route.latency.doublings(took);
        let limits = route.latency.limits();
        let within =
            |limit: fn(Limits) -> Seconds| limits.is_none_or(|limits| took <= limit(limits));
        if served && within(|limits| limits.prompt) {
            self.fleet_stats.last_prompt = ended;
        }
        if served && within(|limits| limits.odd) {
            record.timely_up_to = record.timely_up_to.max(began);
        }
        let is_quick = within(|limits| limits.prompt.min(limits.typical * slowness::LEAST_RATIO));
        let is_usual = match (is_quick, served) {
            (true, true) => {
                record.slowness.on_usual();
                true
            }
            (true, false) => {
                record.slowness.on_inconclusive(began, ended);
                false
            }
            (false, _) => self.judge(record, timing),
        };

        let route = &mut self.routes[ticket.route];
        if is_usual {
            route.latency.accept(doublings);
        }
        if served {
            self.fleet_stats.on_served(route.latency.inflation(doublings), ticket.load);
            if ticket.is_among_first {
                route.latency.note_first(doublings);
            }
            route.latency.follow(took, doublings, timing.elsewhere);
            route.note_load(ticket.load);
            route.hedging.earn();
        }
    }

    /// Learns how long a stream lasted on a route of streams, which is no evidence about its instance.
    pub(crate) fn on_stream_end(&mut self, ticket: Ticket, took: Seconds) {
        let latency = &mut self.routes[ticket.route].latency;
        let doublings = latency.doublings(took);
        latency.accept(doublings);
        latency.follow(took, doublings, 0);
    }

    /// Weighs an attempt that was on the slow side. Returns whether any instance might take so long.
    fn judge(&mut self, record: &mut Record, timing: &Timing) -> bool {
        let Timing { ticket, began, ended, took, wait, elsewhere } = *timing;
        let (route, fleet_stats) = (&self.routes[ticket.route], &mut self.fleet_stats);
        // If the instance has dealt with a later attempt in good time, this one is a straggler.
        if record.has_overtaken(began) || !ticket.is_timed {
            return true;
        }

        // It must be slow by the standards of both its start and its end, and by more than the
        // attempts ahead of it explain.
        let typical = route.latency.typical();
        let excuse = route.crowding(ticket.load) * (ticket.typical / typical).max(Ratio::ONE);
        let doublings = route.latency.doublings(took / excuse);
        let surprise = route.latency.surprise(doublings);
        let is_rare = surprise > -latency::RARE_TAIL.0.ln();

        // Unless another call was answered promptly meanwhile, the whole fleet may have been slow,
        // or the client itself. A client that makes one call at a time has no such witness.
        let has_witness = fleet_stats.has_witness(began, ended);
        let is_alone = elsewhere == 0 && fleet_stats.last_unexplained <= began;
        if !has_witness && !is_alone {
            if is_rare {
                fleet_stats.last_unexplained = ended;
            }
            return wait == Wait::Served && !is_rare;
        }
        // An attempt that was cut short can add to the evidence, but not take from it.
        if wait != Wait::Served && surprise < slowness::DRIFT {
            return false;
        }
        let was_marked = record.slowness.is_marked();
        let route = ticket.route;
        let sample = Sample { route, began, ended, typical, doublings, surprise, has_witness };
        record.slowness.on_slower(&sample, fleet_stats);
        !was_marked
    }
}
