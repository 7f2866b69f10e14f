//! Which group of instances a call goes to, when a service's traffic is split.
//!
//! The group is chosen before any instance is, so its share does not depend on how many instances
//! it has or on how busy they are. Without a split, every instance is in one group.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::affinity;
use super::scope::{Scopes, Tier, partition};
use crate::policy::SplitPolicy;
use crate::rng::Rng;
use crate::{Attempt, CallRequest, GroupStatus, Member};

#[derive(Debug, Default)]
pub(super) struct Groups {
    split: Option<SplitPolicy>,
    /// The groups that have both instances and a share of the calls, the largest share first.
    weighted: Vec<Group>,
    /// What a request's header can ask for: the instances with each value of the metadata entry.
    by_value: BTreeMap<String, Scopes>,
    statuses: Vec<GroupStatus>,
    /// Whether any instance with a share of the calls has a hint.
    has_hints: bool,
}

#[derive(Debug)]
struct Group {
    name: Arc<str>,
    name_hash: u64,
    percent: f64,
    scopes: Scopes,
}

impl Groups {
    /// `members` are those that may be called.
    pub(super) fn new(
        members: &[&Member],
        split: Option<&SplitPolicy>,
        zone: Option<&str>,
    ) -> Self {
        let group = |name: Arc<str>, percent, members: &[&Member]| {
            let name_hash = affinity::hash(name.as_bytes());
            Group { name, name_hash, percent, scopes: Scopes::new(members, zone) }
        };
        let Some(split) = split else {
            let everyone = group(SplitPolicy::REST.into(), 100.0, members);
            let has_hints = everyone.scopes.has_hints();
            return Self { weighted: vec![everyone], has_hints, ..Self::default() };
        };
        let by_group = partition(members, |member| member.group().map(AsRef::as_ref));
        let named = split.percents.iter().map(|(name, &percent)| (name.clone(), percent, percent));
        // The rest take over the shares of the groups that have no instance.
        let left = split.percent_left(|name| by_group.contains_key(name));
        let rest = (SplitPolicy::REST.into(), split.percent_left(|_| true), left);

        let mut groups = Self { split: Some(split.clone()), ..Self::default() };
        for (name, stated, percent) in named.chain([rest]) {
            let members = by_group.get(&*name).map_or(&[][..], Vec::as_slice);
            if percent > 0.0 && !members.is_empty() {
                groups.weighted.push(group(name.clone(), percent, members));
            }
            groups.statuses.push(GroupStatus { name, percent: stated, instances: members.len() });
        }
        groups.weighted.sort_by(|a, b| b.percent.total_cmp(&a.percent));
        groups.has_hints = groups.weighted.iter().any(|group| group.scopes.has_hints());
        if split.header.is_some() {
            let by_value = partition(members, |member| value_of(member, split)).into_iter();
            let scoped = by_value.map(|(value, own)| (value.to_owned(), Scopes::new(&own, zone)));
            groups.by_value = scoped.collect();
        }
        groups
    }

    pub(super) fn statuses(&self) -> &[GroupStatus] {
        &self.statuses
    }

    pub(super) fn tiers_mut(&mut self) -> impl Iterator<Item = &mut Tier> {
        let weighted = self.weighted.iter_mut().map(|group| &mut group.scopes);
        weighted.chain(self.by_value.values_mut()).flat_map(Scopes::tiers_mut)
    }

    /// The tiers of every call, unless a split or hints make them depend on the call.
    #[inline]
    pub(super) fn fixed_tiers(&self) -> Option<&[Tier]> {
        let everyone = self.weighted.first().filter(|_| self.split.is_none() && !self.has_hints);
        Some(everyone?.scopes.without_hint())
    }

    /// Where an attempt looks for an instance: in the call's own group, then in the others that
    /// have a share. A group at 0% is among them only if the request asks for it.
    #[inline]
    pub(super) fn search_order(
        &self,
        request: &CallRequest<'_>,
        tried: &[Attempt],
        rng: &mut Rng,
    ) -> impl Iterator<Item = &Scopes> + Clone + use<'_> {
        let own = self.split.as_ref().and_then(|split| self.choose(split, request, tried, rng));
        own.into_iter().chain(self.weighted.iter().map(|group| &group.scopes))
    }

    /// The slots that a call can still reach after the attempts in `tried`.
    pub(super) fn slots_for_retry(&self, tried: &[Attempt]) -> impl Iterator<Item = u32> {
        // A first attempt is in a group without a share only if the request asked for that group.
        let first = self.split.as_ref().zip(tried.first());
        let own = first.and_then(|(split, it)| self.by_value.get(value_of(&it.member, split)?));
        self.weighted.iter().map(|group| &group.scopes).chain(own).flat_map(Scopes::slots)
    }

    #[inline]
    pub(super) fn has_hints(&self) -> bool {
        self.has_hints
    }

    /// Whether the request's header names a group.
    #[inline]
    pub(super) fn is_asked_for(&self, request: &CallRequest<'_>) -> bool {
        self.split.as_ref().is_some_and(|split| self.asked_for(split, request).is_some())
    }

    /// Whether a sticky session may stay on `member`.
    pub(super) fn allows(&self, member: &Member, request: &CallRequest<'_>) -> bool {
        let Some(split) = &self.split else { return true };
        match self.asked_for(split, request) {
            Some((value, _)) => value_of(member, split) == Some(value),
            None => self.group_of(member).is_some(),
        }
    }

    fn choose(
        &self,
        split: &SplitPolicy,
        request: &CallRequest<'_>,
        tried: &[Attempt],
        rng: &mut Rng,
    ) -> Option<&Scopes> {
        if let Some((_, scopes)) = self.asked_for(split, request) {
            return Some(scopes);
        }
        let group = match tried.first() {
            Some(first) => self.group_of(&first.member),
            None => {
                let key = split.hash_on.as_ref().and_then(|key| affinity::hash_of(request, key));
                self.draw(key.unwrap_or_else(|| rng.next_u64()))
            }
        };
        Some(&group?.scopes)
    }

    fn asked_for(&self, split: &SplitPolicy, request: &CallRequest<'_>) -> Option<(&str, &Scopes)> {
        let value = request.headers.get(split.header.as_ref()?)?;
        let (value, scopes) =
            self.by_value.get_key_value(str::from_utf8(value.as_bytes()).ok()?)?;
        Some((value, scopes))
    }

    fn group_of(&self, member: &Member) -> Option<&Group> {
        self.weighted.iter().find(|group| Some(&group.name) == member.group())
    }

    /// Weighted rendezvous hashing: every client puts a key in the same group, and raising a
    /// group's share takes no key out of it.
    fn draw(&self, key: u64) -> Option<&Group> {
        let rank = |group: &Group| affinity::draw(key, group.name_hash).ln() / group.percent;
        let ranked = self.weighted.iter().map(|group| (rank(group), group));
        ranked.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, group)| group)
    }
}

fn value_of<'a>(member: &'a Member, split: &SplitPolicy) -> Option<&'a str> {
    member.instance().metadata.get(&split.by).map(String::as_str)
}
