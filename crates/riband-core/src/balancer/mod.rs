//! Chooses the instance for each attempt, and learns from how attempts end.
//!
//! A pick narrows the list in steps: [`groups`] chooses a group of a split, [`scope`] a tier by hint,
//! priority and zone, and then a rule one instance. [`cheapest`] is the adaptive rule's choice and
//! [`rules`] has Ribbon's. An instance is known here by its *slot*, its index in the [`table`].

mod adaptive;
mod affinity;
mod cheapest;
mod counts;
mod groups;
mod health;
mod instance_set;
mod rules;
mod scope;
mod scoring;
mod status;
mod streams;
mod table;
mod walk;

use std::sync::Arc;

pub(crate) use adaptive::RouteKey;
pub use counts::AttemptCounts;
pub(crate) use instance_set::{Change, InstanceSet};
pub use rules::{Candidate, Rule};
pub(crate) use scoring::Evidence;
pub use status::InstanceStatus;

use adaptive::Adaptive;
use cheapest::Cheapest;
use instance_set::View;
use rules::Choice;
use scope::Tier;
use streams::OpenAttempts;
use table::{Filter, Table};

use crate::event::PendingEvents;
use crate::policy::BalancingPolicy;
use crate::rng::Rng;
use crate::settings::RuleKind;
use crate::ticket::Retryability;
use crate::{Attempt, CallRequest, Event, GroupStatus, Instant, Member, OutOfService};

#[derive(Debug)]
pub(crate) struct Balancer {
    policy: BalancingPolicy,
    view: View,
    table: Table,
    adaptive: Adaptive,
    open: OpenAttempts,
    /// Where the last pick by a rule that takes turns left off.
    cursor: usize,
    /// Whether the last first attempt found no instance in service.
    all_were_out: bool,
}

/// What a pick needs to know of the call.
#[derive(Clone, Copy)]
pub(crate) struct PickContext<'a> {
    pub(crate) request: &'a CallRequest<'a>,
    pub(crate) tried: &'a [Attempt],
    pub(crate) retryability: Retryability,
    /// Whether overload control is holding calls back, which hides the crowding from the balancer.
    pub(crate) overloaded: bool,
    pub(crate) now: Instant,
}

impl Balancer {
    pub(crate) fn new(policy: &BalancingPolicy) -> Self {
        Self {
            policy: policy.clone(),
            view: View::default(),
            table: Table::default(),
            adaptive: Adaptive::new(),
            open: OpenAttempts::default(),
            cursor: 0,
            all_were_out: false,
        }
    }

    pub(crate) fn reconfigure(&mut self, policy: &BalancingPolicy) {
        self.policy.clone_from(policy);
    }

    /// Swaps in a new list, and returns what is left over to be dropped outside the lock.
    pub(crate) fn apply(
        &mut self,
        change: Change,
        now: Instant,
        events: &mut PendingEvents,
    ) -> (View, Vec<Arc<Member>>) {
        let is_newly_empty = |group: &&GroupStatus| {
            group.lacks_instances()
                && !change.view.slots.is_empty()
                && (self.view.slots.is_empty() || !self.groups().contains(group))
        };
        let empty_groups = change.view.groups.statuses().iter().filter(is_newly_empty);
        events.extend(empty_groups.cloned().map(Event::GroupEmpty));
        self.table.update(&change, now);
        (std::mem::replace(&mut self.view, change.view), change.added)
    }

    /// Whether `member` is still on the list, and not excluded.
    pub(crate) fn lists(&self, member: &Member) -> bool {
        let listed = self.view.by_slot[member.slot as usize].as_ref();
        listed.is_some_and(|listed| listed.serial == member.serial && !listed.is_excluded())
    }

    /// Whether the call could go to some instance that is not among `tried`.
    pub(crate) fn has_untried(&self, tried: &[Attempt]) -> bool {
        self.view.groups.slots_for_retry(tried).any(|slot| self.table.is_untried(slot, tried))
    }

    /// Whether `attempt` went to an instance of a split that fails far more often than the others.
    pub(crate) fn fails_in_group(&self, attempt: &Attempt, now: Instant) -> bool {
        let member = &attempt.member;
        member.group().is_some()
            && self.lists(member)
            && self.status(member.slot, now).excess_failures() > 0.0
    }

    /// Whether a body that has fallen silent looks hung rather than idle: its route's bodies are
    /// known to end soon, and its instance has answered no later attempt in good time.
    pub(crate) fn looks_hung(&self, attempt: &Attempt) -> bool {
        let is_overtaken = |slot: usize| self.table.stats[slot].record.has_overtaken(attempt.began);
        attempt.ticket.is_timed
            && self.open.is_brief(Some(attempt.ticket.typical))
            && !self.table.slot_of(&attempt.member).is_some_and(is_overtaken)
    }

    pub(crate) fn groups(&self) -> &[GroupStatus] {
        self.view.groups.statuses()
    }

    /// Adds an attempt that has ended to its instance's totals.
    #[inline]
    pub(crate) fn count(&mut self, attempt: &Attempt) {
        if let Some(slot) = self.table.slot_of(&attempt.member) {
            let is_route_failing = || self.adaptive.is_failing_everywhere(attempt.ticket.route);
            self.table.stats[slot].counts.add(attempt, is_route_failing);
        }
    }

    /// Chooses an instance that the call has not tried: one in service if there is any.
    #[inline]
    pub(crate) fn pick(&mut self, context: &PickContext<'_>, rng: &mut Rng) -> Option<Arc<Member>> {
        self.open.sweep(&self.adaptive, &mut self.table, context.now);
        let mut cursor = self.cursor;
        let mut is_last_resort = false;
        let slot = match self.policy.rule {
            RuleKind::Adaptive => self.search(context, rng, |choice, rng| {
                is_last_resort = choice.filter.last_resort;
                self.cheapest(choice, context, rng)
            }),
            _ => self.sticky(context).or_else(|| {
                self.search(context, rng, |choice, rng| {
                    // The tiers of a new list go on from where the last call left off.
                    cursor = choice.tier.cursor.get().unwrap_or(self.cursor);
                    let slot = self.by_rule(choice, context, &mut cursor, rng);
                    choice.tier.cursor.set(Some(cursor));
                    slot
                })
            }),
        }?;
        self.cursor = cursor;
        if context.tried.is_empty() {
            self.all_were_out =
                is_last_resort && self.table.out_of_service(slot, context.now).is_some();
        }
        Some(self.view.member(slot).clone())
    }

    /// The adaptive rule's choice.
    #[inline]
    fn cheapest(
        &self,
        choice: &Choice<'_>,
        context: &PickContext<'_>,
        rng: &mut Rng,
    ) -> Option<u32> {
        // Streams are no load to a call, but a new stream goes where there are fewest.
        let ignores_streams = self.open.has_streams()
            && self.open.is_brief(self.adaptive.typical_for(context.request));
        Cheapest { choice, adaptive: &self.adaptive, context, ignores_streams }.pick(rng)
    }

    /// Whether a hash, a cookie or a header of `request` says where it goes.
    #[inline]
    fn pins(&self, request: &CallRequest<'_>) -> bool {
        let by_rule = match self.policy.rule {
            RuleKind::ConsistentHash => affinity::key_of(request, &self.policy.hash_on),
            RuleKind::Sticky => affinity::cookie(request, &self.policy.sticky_cookie),
            _ => None,
        };
        by_rule.is_some()
            || self.view.groups.is_asked_for(request)
            || (self.view.groups.has_hints()
                && request.headers.contains_key(&self.policy.hint_header))
    }

    /// The instance that the request's cookie names, if the rule is sticky and it can take the call.
    fn sticky(&self, context: &PickContext<'_>) -> Option<u32> {
        let slot = self.view.ids.as_ref()?.named_by(context.request, &self.policy.sticky_cookie)?;
        let is_in_group = self.view.groups.allows(self.view.member(slot), context.request);
        (is_in_group && self.filter(context, false).allows(slot)).then_some(slot)
    }

    fn by_rule(
        &self,
        choice: &Choice<'_>,
        context: &PickContext<'_>,
        cursor: &mut usize,
        rng: &mut Rng,
    ) -> Option<u32> {
        let limit = self.policy.instance_max_active;
        match self.policy.rule {
            RuleKind::RoundRobin => choice.in_turn(cursor, |_| true),
            RuleKind::Random => choice.at_random(rng),
            RuleKind::LeastActive => choice.least_active(rng),
            RuleKind::WeightedResponseTime => choice.by_response_time(cursor, rng),
            RuleKind::AvailabilityFiltering => choice.available(cursor, limit),
            RuleKind::ZoneAvoidance => choice.outside_busiest_zone(cursor, limit, rng),
            RuleKind::ConsistentHash => {
                match affinity::hash_of(context.request, &self.policy.hash_on) {
                    Some(key) => choice.by_hash(key),
                    None => self.cheapest(choice, context, rng),
                }
            }
            RuleKind::Adaptive | RuleKind::Sticky => self.cheapest(choice, context, rng),
        }
    }

    /// What [`pick`](Self::pick) would choose among, for a user's rule.
    pub(crate) fn candidates(
        &self,
        context: &PickContext<'_>,
        rng: &mut Rng,
    ) -> Vec<InstanceStatus> {
        let found = self.search(context, rng, |choice, _| {
            let allowed = choice.tier.slots.iter().filter(|&&slot| choice.filter.allows(slot));
            Some(allowed.map(|&slot| self.status(slot, context.now)).collect::<Vec<_>>())
                .filter(|candidates| !candidates.is_empty())
        });
        found.unwrap_or_default()
    }

    /// Offers `choose` the call's tiers in turn, until it finds what it wants.
    #[inline]
    fn search<T>(
        &self,
        context: &PickContext<'_>,
        rng: &mut Rng,
        choose: impl FnMut(&Choice<'_>, &mut Rng) -> Option<T>,
    ) -> Option<T> {
        if let Some(tiers) = self.view.groups.fixed_tiers() {
            return self.search_in(tiers.iter(), context, rng, choose);
        }
        let hints = || {
            let header = context.request.headers.get(&self.policy.hint_header);
            [header.and_then(|hint| hint.to_str().ok()), self.policy.hint.as_deref()]
        };
        let groups = self.view.groups.search_order(context.request, context.tried, rng);
        self.search_in(groups.flat_map(|scopes| scopes.tiers(hints)), context, rng, choose)
    }

    /// Offers each tier's untried instances that are in service, then those that are not.
    #[inline(never)]
    fn search_in<'a, T>(
        &'a self,
        mut tiers: impl Iterator<Item = &'a Tier> + Clone,
        context: &PickContext<'_>,
        rng: &mut Rng,
        mut choose: impl FnMut(&Choice<'_>, &mut Rng) -> Option<T>,
    ) -> Option<T> {
        let is_out = |slot| self.table.out_of_service(slot, context.now).is_some();
        for tier in tiers.clone() {
            // A zone passes on as large a share of its calls as it has of sick instances.
            let spills = tier.local_share.is_some_and(|share| {
                rng.unit() >= share || is_out(tier.slots[rng.below(tier.slots.len())])
            });
            if !spills && let Some(found) = choose(&self.choice(tier, context, false), rng) {
                return Some(found);
            }
        }
        tiers.find_map(|tier| choose(&self.choice(tier, context, true), rng))
    }

    #[inline]
    fn choice<'a>(
        &'a self,
        tier: &'a Tier,
        context: &PickContext<'a>,
        last_resort: bool,
    ) -> Choice<'a> {
        let filter = self.filter(context, last_resort);
        Choice { tier, view: &self.view, filter, adapts_ejection: self.adapts_ejection() }
    }

    fn filter<'a>(&'a self, context: &PickContext<'a>, last_resort: bool) -> Filter<'a> {
        Filter { table: &self.table, tried: context.tried, last_resort, now: context.now }
    }

    pub(crate) fn set_probe_result(
        &mut self,
        member: &Arc<Member>,
        healthy: bool,
        now: Instant,
        events: &mut PendingEvents,
    ) {
        let Some(slot) = self.table.slot_of(member) else { return };
        if self.table.stats[slot].health.on_probe(healthy) {
            self.table.refresh(slot, now);
            let (member, cause) = (member.clone(), OutOfService::HealthCheck);
            events.push(if healthy {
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
        InstanceStatus::new(self.view.member(slot), &self.table, &self.adaptive, now)
    }
}

impl View {
    fn member(&self, slot: u32) -> &Arc<Member> {
        self.by_slot[slot as usize].as_ref().expect("tiers hold only the slots of listed members")
    }
}
