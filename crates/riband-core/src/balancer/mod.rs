//! Chooses instances and keeps score of them.

mod health;
mod roster;
mod rules;
mod scope;

use std::sync::Arc;
use std::time::Duration;

pub use health::OutOfService;
pub use roster::Member;
pub(crate) use roster::Roster;
pub use rules::{Candidate, Rule};

use health::Health;
use roster::{Change, View};
use rules::Choice;
use scope::Tier;

use crate::event::Notices;
use crate::policy::BalancingPolicy;
use crate::rng::Rng;
use crate::settings::RuleKind;
use crate::{Attempt, CallRequest, Event, Instant};

#[derive(Debug)]
pub(crate) struct Balancer {
    policy: BalancingPolicy,
    view: View,
    /// Indexed by slot.
    stats: Vec<Stats>,
    cursor: usize,
}

#[derive(Debug, Clone, Default)]
struct Stats {
    /// Whose numbers these are. News of an earlier holder of the slot is ignored.
    serial: u64,
    in_flight: u32,
    /// In seconds.
    mean_latency: Option<f64>,
    health: Health,
}

/// What an attempt showed about its instance.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Evidence {
    /// It answered well, after this long.
    Good(Duration),
    /// It is down, hanging or unable to serve.
    Bad,
    /// It asked to be left alone for this long.
    Rest(Duration),
    /// Nothing that can be held against the instance rather than the request or the connection.
    Unclear,
}

/// One instance's state at one moment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct InstanceStatus {
    /// The instance.
    pub member: Arc<Member>,
    /// This client's attempts that are running on it.
    pub in_flight: u32,
    /// The mean time of its recent successes, once it has had one.
    pub mean_latency: Option<Duration>,
    /// Why it is avoided, if it is.
    pub out_of_service: Option<OutOfService>,
}

impl Balancer {
    pub(crate) fn new(policy: &BalancingPolicy) -> Self {
        Self { policy: policy.clone(), view: View::default(), stats: Vec::new(), cursor: 0 }
    }

    pub(crate) fn reconfigure(&mut self, policy: &BalancingPolicy) {
        self.policy.clone_from(policy);
    }

    /// Swaps in a new list, and returns the old one to be dropped outside the lock.
    pub(crate) fn apply(&mut self, change: Change) -> View {
        self.stats.resize_with(change.view.by_slot.len(), Stats::default);
        for member in &change.added {
            self.stats[member.slot as usize] = Stats { serial: member.serial, ..Stats::default() };
        }
        std::mem::replace(&mut self.view, change.view)
    }

    /// Whether `member` is still on the list.
    pub(crate) fn lists(&self, member: &Member) -> bool {
        self.view.by_slot[member.slot as usize].as_ref().is_some_and(|m| m.serial == member.serial)
    }

    /// Whether some instance is not among `tried`.
    pub(crate) fn has_untried(&self, tried: &[Attempt]) -> bool {
        self.view.slots.iter().any(|&slot| is_untried(&self.stats, slot, tried))
    }

    /// Chooses an instance that is not among `tried`: one in service if there is any.
    pub(crate) fn pick(
        &mut self,
        request: &CallRequest<'_>,
        tried: &[Attempt],
        now: Instant,
        rng: &mut Rng,
    ) -> Option<Arc<Member>> {
        let mut cursor = self.cursor;
        let slot = self.search(request, tried, now, rng, |tier, allowed, rng| {
            let choice = Choice { tier, view: &self.view, stats: &self.stats, allowed };
            let in_flight = |slot: u32| f64::from(self.stats[slot as usize].in_flight);
            let limit = self.policy.instance_max_active;
            match self.policy.rule {
                RuleKind::RoundRobin => choice.in_turn(&mut cursor, |_| true),
                RuleKind::Random => choice.at_random(rng),
                RuleKind::LeastActive => choice.cheapest(rng, in_flight),
                RuleKind::WeightedResponseTime => choice.by_response_time(&mut cursor, rng),
                RuleKind::AvailabilityFiltering => choice.available(&mut cursor, limit),
                RuleKind::ZoneAvoidance => choice.outside_busiest_zone(&mut cursor, limit, rng),
                _ => choice.cheapest(rng, |slot| (in_flight(slot) + 1.0) / choice.weight(slot)),
            }
        })?;
        self.cursor = cursor;
        Some(self.view.member(slot).clone())
    }

    /// What [`pick`](Self::pick) would choose among, for a user's rule.
    pub(crate) fn candidates(
        &self,
        request: &CallRequest<'_>,
        tried: &[Attempt],
        now: Instant,
        rng: &mut Rng,
    ) -> Vec<InstanceStatus> {
        let found = self.search(request, tried, now, rng, |tier, allowed, _| {
            let allowed = tier.slots.iter().filter(|&&slot| allowed(slot));
            Some(allowed.map(|&slot| self.status(slot, now)).collect::<Vec<_>>())
                .filter(|candidates| !candidates.is_empty())
        });
        found.unwrap_or_default()
    }

    /// Offers `choose` each tier's untried instances that are in service, then those that are not.
    fn search<T>(
        &self,
        request: &CallRequest<'_>,
        tried: &[Attempt],
        now: Instant,
        rng: &mut Rng,
        mut choose: impl FnMut(&Tier, &dyn Fn(u32) -> bool, &mut Rng) -> Option<T>,
    ) -> Option<T> {
        let mut tiers = self.view.scopes.tiers(|| {
            let header = request.headers.get(&self.policy.hint_header);
            header.and_then(|hint| hint.to_str().ok()).or(self.policy.hint.as_deref())
        });
        let untried = |slot| is_untried(&self.stats, slot, tried);
        let serves = |slot: u32| self.stats[slot as usize].health.out_of_service(now).is_none();
        for tier in tiers.clone() {
            // A zone passes on as large a share of its calls as it has of sick instances.
            let spills = tier.local_share.is_some_and(|share| {
                rng.unit() >= share || !serves(tier.slots[rng.below(tier.slots.len())])
            });
            if !spills && let Some(found) = choose(tier, &|at| serves(at) && untried(at), rng) {
                return Some(found);
            }
        }
        tiers.find_map(|tier| choose(tier, &untried, rng))
    }

    /// Counts an attempt as running on `member`.
    pub(crate) fn acquire(&mut self, member: &Member) {
        if let Some(stats) = self.stats_of(member) {
            stats.in_flight += 1;
        }
    }

    /// Undoes [`acquire`](Self::acquire).
    pub(crate) fn release(&mut self, member: &Member) {
        if let Some(stats) = self.stats_of(member) {
            stats.in_flight -= 1;
        }
    }

    pub(crate) fn record(
        &mut self,
        member: &Arc<Member>,
        evidence: Evidence,
        now: Instant,
        notices: &mut Notices,
    ) {
        let ejection = self.policy.ejection;
        let Some(stats) = self.stats_of(member) else { return };
        let cause = match evidence {
            Evidence::Good(latency) => {
                let (latency, mean) = (latency.as_secs_f64(), stats.mean_latency);
                stats.mean_latency = Some(mean.map_or(latency, |m| m + (latency - m) / 16.0));
                if stats.health.on_success(now) {
                    notices.push(Event::Returned(member.clone()));
                }
                None
            }
            Evidence::Bad => ejection
                .is_some_and(|policy| stats.health.on_failure(&policy, now))
                .then_some(OutOfService::Failing),
            Evidence::Rest(wait) => {
                stats.health.on_retry_after(wait, now).then_some(OutOfService::Resting)
            }
            Evidence::Unclear => None,
        };
        notices.extend(cause.map(|cause| Event::Ejected { member: member.clone(), cause }));
    }

    pub(crate) fn set_probe_result(
        &mut self,
        member: &Arc<Member>,
        healthy: bool,
        notices: &mut Notices,
    ) {
        if self.stats_of(member).is_some_and(|stats| stats.health.on_probe(healthy)) {
            let (member, cause) = (member.clone(), OutOfService::HealthCheck);
            notices.push(if healthy {
                Event::Returned(member)
            } else {
                Event::Ejected { member, cause }
            });
        }
    }

    pub(crate) fn statuses(&self, now: Instant) -> Vec<InstanceStatus> {
        self.view.slots.iter().map(|&slot| self.status(slot, now)).collect()
    }

    fn status(&self, slot: u32, now: Instant) -> InstanceStatus {
        let stats = &self.stats[slot as usize];
        InstanceStatus {
            member: self.view.member(slot).clone(),
            in_flight: stats.in_flight,
            mean_latency: stats.mean_latency.map(Duration::from_secs_f64),
            out_of_service: stats.health.out_of_service(now),
        }
    }

    fn stats_of(&mut self, member: &Member) -> Option<&mut Stats> {
        self.stats.get_mut(member.slot as usize).filter(|stats| stats.serial == member.serial)
    }
}

impl View {
    fn member(&self, slot: u32) -> &Arc<Member> {
        self.by_slot[slot as usize].as_ref().expect("tiers hold only the slots of listed members")
    }
}

fn is_untried(stats: &[Stats], slot: u32, tried: &[Attempt]) -> bool {
    tried.iter().all(|attempt| attempt.member.serial != stats[slot as usize].serial)
}
