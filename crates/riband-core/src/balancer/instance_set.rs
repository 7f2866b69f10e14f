//! Keeps track of which instance is which while the list changes.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::HashMap;

use super::affinity::Ring;
use super::groups::Groups;
use crate::policy::BalancingPolicy;
use crate::settings::RuleKind;
use crate::{Event, Instance, Member};

/// The list as picks see it. It is built outside the service's lock and swapped in whole.
#[derive(Debug, Default)]
pub(crate) struct View {
    pub(super) by_slot: Vec<Option<Arc<Member>>>,
    /// Each member once, in the order of the list.
    pub(super) slots: Vec<u32>,
    pub(super) groups: Groups,
    /// Under the sticky rule, the members by their ids.
    pub(super) ids: Option<Ring>,
}

/// A new view, and how it differs from the last.
#[derive(Debug)]
pub(crate) struct Change {
    pub(super) view: View,
    pub(super) added: Vec<Arc<Member>>,
    /// By slot.
    pub(super) weights: Vec<f32>,
    removed: usize,
}

impl Change {
    fn new(view: View, added: Vec<Arc<Member>>, removed: usize) -> Self {
        let weight = |member: &Option<Arc<Member>>| member.as_deref().map_or(1.0, Member::weight);
        Self { weights: view.by_slot.iter().map(weight).collect(), view, added, removed }
    }

    pub(crate) fn event(&self) -> Event<'static> {
        let (added, total) = (self.added.len(), self.view.slots.len());
        Event::InstancesChanged { added, removed: self.removed, total }
    }
}

#[derive(Debug)]
pub(crate) struct InstanceSet {
    /// The list as given: an instance that stands twice gets two turns, as in Ribbon.
    listed: Vec<Arc<Member>>,
    policy: BalancingPolicy,
    free_slots: Vec<u32>,
    slot_count: u32,
    serials: u64,
}

impl InstanceSet {
    pub(crate) fn new(policy: &BalancingPolicy) -> Self {
        let policy = policy.clone();
        Self { listed: Vec::new(), policy, free_slots: Vec::new(), slot_count: 0, serials: 0 }
    }

    pub(crate) fn reconfigure(&mut self, policy: &BalancingPolicy) -> Change {
        self.policy.clone_from(policy);
        let mut by_slot = HashMap::default();
        for member in &mut self.listed {
            let update = || member.updated(member.instance().clone(), policy);
            *member = by_slot.entry(member.slot).or_insert_with(update).clone();
        }
        Change::new(self.view(), Vec::new(), 0)
    }

    /// Takes a new list, unless it is the old one.
    pub(crate) fn replace(&mut self, instances: Vec<Instance>) -> Option<Change> {
        if self.listed.iter().map(|member| member.instance()).eq(&instances) {
            return None;
        }
        let before = std::mem::take(&mut self.listed);
        let known: HashMap<_, _> =
            before.iter().map(|old| (Address(old.instance()), old)).collect();
        let mut first_at = HashMap::default();
        let matches: Vec<_> = (instances.iter().enumerate())
            .map(|(at, new)| {
                (*first_at.entry(Address(new)).or_insert(at), known.get(&Address(new)).copied())
            })
            .collect();
        let gone = known.iter().filter(|(address, _)| !first_at.contains_key(address));
        let mut freed: Vec<_> = gone.map(|(_, member)| member.slot).collect();
        let removed = freed.len();
        // Sorted, so that a seed's run does not depend on the order of a hash map.
        freed.sort_unstable();
        self.free_slots.append(&mut freed);

        let mut added = Vec::new();
        for (instance, (first, old)) in instances.into_iter().zip(matches) {
            let member = match (self.listed.get(first), old) {
                (Some(duplicate), _) => duplicate.clone(),
                (None, Some(old)) => old.updated(instance, &self.policy),
                (None, None) => {
                    let member = self.new_member(instance);
                    added.push(member.clone());
                    member
                }
            };
            self.listed.push(member);
        }
        Some(Change::new(self.view(), added, removed))
    }

    pub(crate) fn members(&self) -> Vec<Arc<Member>> {
        self.distinct().cloned().collect()
    }

    fn distinct(&self) -> impl Iterator<Item = &Arc<Member>> {
        let mut seen = vec![false; self.slot_count as usize];
        let is_first =
            move |member: &&Arc<Member>| !std::mem::replace(&mut seen[member.slot as usize], true);
        self.listed.iter().filter(is_first)
    }

    fn new_member(&mut self, instance: Instance) -> Arc<Member> {
        let slot = self.free_slots.pop().unwrap_or(self.slot_count);
        self.slot_count = self.slot_count.max(slot + 1);
        self.serials += 1;
        Arc::new(Member::new(instance, slot, self.serials, &self.policy))
    }

    fn view(&self) -> View {
        let mut by_slot = vec![None; self.slot_count as usize];
        let mut slots = Vec::new();
        for member in self.distinct() {
            by_slot[member.slot as usize] = Some(member.clone());
            slots.push(member.slot);
        }
        let BalancingPolicy { rule, split, zone, .. } = &self.policy;
        let callable: Vec<_> =
            self.listed.iter().map(Arc::as_ref).filter(|it| !it.is_excluded()).collect();
        let mut groups = Groups::new(&callable, split.as_ref(), zone.as_deref());
        if *rule == RuleKind::ConsistentHash {
            for tier in groups.tiers_mut() {
                let members =
                    tier.slots.iter().filter_map(|&slot| by_slot[slot as usize].as_deref());
                tier.ring = Ring::by_address(members);
            }
        }
        let ids = (*rule == RuleKind::Sticky).then(|| Ring::by_id(callable.iter().copied()));
        View { by_slot, slots, groups, ids }
    }
}

/// Compares instances by where they are, whatever their weight or labels.
struct Address<'a>(&'a Instance);

impl Address<'_> {
    fn key(&self) -> impl Hash + Eq {
        (&self.0.host, self.0.port, self.0.secure, &self.0.addresses, self.0.grpc_port())
    }
}

impl Hash for Address<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.key().hash(hasher);
    }
}

impl PartialEq for Address<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Address<'_> {}
