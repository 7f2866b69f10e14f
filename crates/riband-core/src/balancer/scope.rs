//! Which instances a call looks at first: by hint, then priority, then zone.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use super::affinity::Ring;
use super::walk::Walk;
use crate::Member;

/// How many instances a rule that compares them looks at. The best of 8 is as good as the best of
/// all, and costs the same in a fleet of any size.
pub(super) const SAMPLE: usize = 8;

/// Some of a service's instances.
#[derive(Debug)]
pub(super) struct Tier {
    /// Never empty. An instance that is listed twice stands here twice.
    pub(super) slots: Vec<u32>,
    /// The same, ordered so that any few in a row come from all over the list. Neighbours in a list
    /// often share a rack, a weight or the time they joined. That order stands here twice over, so
    /// that a full round from any place is one slice.
    mixed: Vec<u32>,
    /// The greatest weight among them.
    pub(super) max_weight: f32,
    pub(super) mean_weight: f32,
    pub(super) walk: Cell<Option<Walk>>,
    /// Whose turn it is under the rules that take turns, once the tier has had a call. If tiers
    /// shared one, each call to a small tier would send a large one back to its first instances.
    pub(super) cursor: Cell<Option<usize>>,
    /// For the caller's own zone, the share of calls that it is big enough to take.
    pub(super) local_share: Option<f64>,
    /// Empty unless the rule is consistent hashing.
    pub(super) ring: Ring,
}

/// Tiers in order of preference. Between them, those of any call hold every instance.
#[derive(Debug, Default)]
pub(super) struct Scopes {
    everyone: Vec<Tier>,
    by_hint: BTreeMap<String, Vec<Tier>>,
}

impl Tier {
    /// Every instance in mixed order, beginning at the place `start`.
    #[inline]
    pub(super) fn mixed_from(&self, start: usize) -> &[u32] {
        &self.mixed[start..start + self.slots.len()]
    }
}

impl Scopes {
    pub(super) fn new(members: &[&Member], zone: Option<&str>) -> Self {
        let hinted =
            partition(members, |it| it.instance().metadata.get("hint").map(String::as_str));
        Self {
            everyone: tiers(members, zone),
            by_hint: (hinted.into_iter())
                .map(|(hint, members)| (hint.to_owned(), tiers(&members, zone)))
                .collect(),
        }
    }

    pub(super) fn has_hints(&self) -> bool {
        !self.by_hint.is_empty()
    }

    /// The tiers of a call that has no hint.
    #[inline]
    pub(super) fn without_hint(&self) -> &[Tier] {
        &self.everyone
    }

    pub(super) fn tiers_mut(&mut self) -> impl Iterator<Item = &mut Tier> {
        self.everyone.iter_mut().chain(self.by_hint.values_mut().flatten())
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = u32> {
        self.everyone.iter().flat_map(|tier| tier.slots.iter().copied())
    }

    /// The tiers for a call: those of its request's hint, those of the default hint, then everyone.
    /// A hint that no instance has is so passed over. `hints` is asked only if some instance has one.
    #[inline]
    pub(super) fn tiers<'a>(
        &self,
        hints: impl FnOnce() -> [Option<&'a str>; 2],
    ) -> impl Iterator<Item = &Tier> + Clone {
        let hints = if self.by_hint.is_empty() { [None; 2] } else { hints() };
        let [asked, default] = hints.map(|hint| {
            hint.and_then(|hint| self.by_hint.get(hint)).map_or(&[][..], Vec::as_slice)
        });
        asked.iter().chain(default).chain(&self.everyone)
    }
}

/// The members by `key`, without those that have none.
pub(super) fn partition<'a>(
    members: &[&'a Member],
    key: impl Fn(&'a Member) -> Option<&'a str>,
) -> BTreeMap<&'a str, Vec<&'a Member>> {
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    for (key, &member) in members.iter().filter_map(|member| Some((key(member)?, member))) {
        parts.entry(key).or_default().push(member);
    }
    parts
}

fn tiers(members: &[&Member], zone: Option<&str>) -> Vec<Tier> {
    let mut by_priority = BTreeMap::<u16, Vec<&Member>>::new();
    for member in members {
        by_priority.entry(member.instance().priority).or_default().push(member);
    }
    let local = by_priority.values().next().zip(zone).and_then(|(first, zone)| local(first, zone));
    local.into_iter().chain(by_priority.values().map(|members| tier(members, None))).collect()
}

fn local(members: &[&Member], zone: &str) -> Option<Tier> {
    let is_local = |member: &&Member| {
        member.instance().zone.as_deref().is_some_and(|theirs| theirs.eq_ignore_ascii_case(zone))
    };
    let local: Vec<_> = members.iter().copied().filter(is_local).collect();
    if local.is_empty() || local.len() == members.len() {
        return None;
    }
    // If callers are spread evenly over the zones, a zone with half an even share of the instances
    // loads each of them twice as much as the mean. A smaller zone passes the excess on.
    let zones: BTreeSet<_> = members.iter().map(|member| &member.instance().zone).collect();
    let even_share = members.len() as f64 / zones.len() as f64;
    Some(tier(&local, Some((2.0 * local.len() as f64 / even_share).min(1.0))))
}

fn tier(members: &[&Member], local_share: Option<f64>) -> Tier {
    let slots: Vec<_> = members.iter().map(|member| member.slot).collect();
    let stride = slots.len().div_ceil(SAMPLE);
    let mixed: Vec<_> =
        (0..stride).flat_map(|first| slots[first..].iter().step_by(stride)).copied().collect();
    Tier {
        slots,
        mixed: mixed.repeat(2),
        max_weight: members.iter().map(|member| member.weight()).fold(0.0, f32::max),
        mean_weight: (members.iter().map(|member| f64::from(member.weight())).sum::<f64>()
            / members.len() as f64) as f32,
        walk: Cell::new(None),
        cursor: Cell::new(None),
        local_share,
        ring: Ring::default(),
    }
}
