//! Which of a service's instances this client uses.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use riband_core::policy::{BalancingPolicy, Exclusions};
use riband_core::settings::ServiceSettings;
use riband_core::{Instance, ServiceName};

/// Filters a list by metadata, and then takes a stable subset of it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct InstanceFilter {
    metadata: BTreeMap<String, String>,
    subset_size: Option<usize>,
    hint: Option<String>,
    /// The metadata entry that calls are split by. Each of its values has a subset of its own.
    split_by: Option<String>,
    /// The excluded instances, which take no place in a subset. It is empty if there is no subset,
    /// so that a change of `exclude` does not restart the look-up.
    excluded: Exclusions,
    /// Differs between clients, so that their subsets do.
    seed: u64,
}

/// The list that a service asks its source for, and what it keeps of it.
#[derive(Clone, PartialEq)]
pub(crate) struct ListQuery {
    /// The name as the source is asked for it.
    pub(super) name: String,
    /// The port of instances that come without one.
    pub(super) port: u16,
    /// Whether that port is a URL's. The service then has a list for each such port.
    pub(super) is_url_port: bool,
    pub(super) secure: bool,
    pub(super) filter: InstanceFilter,
}

impl ListQuery {
    /// What the on-disk copy calls this list of `service`.
    pub(super) fn saved_name(&self, service: &ServiceName) -> String {
        if self.is_url_port { format!("{service}:{}", self.port) } else { service.to_string() }
    }

    pub(super) fn choose(&self, mut instances: Vec<Instance>) -> Vec<Instance> {
        for instance in &mut instances {
            instance.secure |= self.secure;
            if instance.port == 0 {
                instance.port = self.port;
            }
        }
        self.filter.apply(instances)
    }
}

impl InstanceFilter {
    pub(crate) fn new(settings: &ServiceSettings, seed: u64) -> Self {
        Self {
            metadata: settings.metadata.clone().unwrap_or_default(),
            subset_size: settings.subset_size.filter(|&size| size > 0).map(|size| size as usize),
            hint: settings.hint.clone(),
            split_by: None,
            excluded: Exclusions::default(),
            seed,
        }
    }

    /// Keeps a subset from leaving a group, or the whole service, with no instance to call.
    pub(crate) fn balanced_by(mut self, policy: &BalancingPolicy) -> Self {
        self.split_by = policy.split.as_ref().map(|split| split.by.clone());
        if self.subset_size.is_some() {
            self.excluded = policy.excluded.clone();
        }
        self
    }

    /// Whether this metadata entry decides where calls go.
    pub(super) fn depends_on(&self, key: &str) -> bool {
        self.metadata.contains_key(key) || self.split_by.as_deref() == Some(key)
    }

    pub(crate) fn apply(&self, mut instances: Vec<Instance>) -> Vec<Instance> {
        instances.retain(|instance| {
            self.metadata.iter().all(|(key, value)| instance.metadata.get(key) == Some(value))
        });
        let Some(size) = self.subset_size else { return instances };
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (index, instance) in instances.iter().enumerate() {
            if !self.excluded.contains(instance) {
                let group = self.split_by.as_ref().and_then(|key| instance.metadata.get(key));
                groups.entry(group).or_default().push((self.rank(instance), index));
            }
        }
        let mut is_kept = vec![true; instances.len()];
        for mut ranked in groups.into_values().filter(|ranked| ranked.len() > size) {
            let (_, &mut (last, _), surplus) = ranked.select_nth_unstable(size - 1);
            // An instance that is listed twice has one rank, and stays or goes as one.
            surplus.iter().for_each(|&(rank, index)| is_kept[index] = rank == last);
        }
        instances.into_iter().zip(is_kept).filter_map(|(it, kept)| kept.then_some(it)).collect()
    }

    /// Rendezvous hashing: an instance's rank depends on no other, so one that joins or leaves
    /// changes at most one place in the subset. Those that calls would prefer come first.
    fn rank(&self, instance: &Instance) -> (bool, u16, u64) {
        let lacks_hint = self.hint.is_some() && instance.metadata.get("hint") != self.hint.as_ref();
        let address = (&instance.host, instance.port, &instance.addresses);
        let hash = foldhash::quality::FixedState::with_seed(self.seed).hash_one(address);
        (lacks_hint, instance.priority, hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn subset(seed: u64, ports: impl IntoIterator<Item = u16>) -> Vec<u16> {
        let fleet = ports.into_iter().map(|port| Instance::new("host", port)).collect();
        let chosen =
            InstanceFilter::new(&ServiceSettings::new().subset_size(10), seed).apply(fleet);
        chosen.iter().map(|instance| instance.port).collect()
    }

    #[test]
    fn one_departure_changes_at_most_one_place() {
        let before = subset(7, 0..100);
        for gone in 0..100 {
            let after = subset(7, (0..100).filter(|&port| port != gone));
            let new = after.iter().filter(|port| !before.contains(port)).count();
            assert_eq!((after.len(), new), (10, usize::from(before.contains(&gone))));
        }
    }

    #[test]
    fn many_clients_load_the_fleet_evenly() {
        let mut clients = [0; 100];
        (0..2000)
            .flat_map(|seed| subset(seed, 0..100))
            .for_each(|port| clients[port as usize] += 1);
        assert!(clients.iter().all(|count| (140..260).contains(count)), "{clients:?}");
    }

    #[test]
    fn every_group_has_a_subset_and_an_excluded_instance_takes_no_place_in_it() {
        let mut fleet: Vec<_> = (1..=50).map(|port| Instance::new("host", port)).collect();
        fleet[..2].iter_mut().for_each(|it| it.metadata = [("track".into(), "new".into())].into());
        let settings = ServiceSettings::new().subset_size(1).split_by("track");
        let settings = settings.exclude(["host:1".to_owned()]);
        let policy = riband_core::policy::Policy::new(&settings).unwrap();
        for seed in 0..20 {
            let filter = InstanceFilter::new(&settings, seed).balanced_by(&policy.balancing);
            let ports: Vec<_> = filter.apply(fleet.clone()).iter().map(|it| it.port).collect();
            assert!(matches!(ports[..], [1, 2, _]), "{ports:?}");
            assert!(filter.depends_on("track"));
        }
    }

    #[test]
    fn a_subset_takes_the_preferred_instances_first() {
        let mut fleet: Vec<_> = (0..50).map(|port| Instance::new("host", port)).collect();
        fleet[1..].iter_mut().for_each(|instance| instance.priority = 1);
        fleet[9].metadata.insert("hint".to_owned(), "canary".to_owned());
        let settings = ServiceSettings::new().subset_size(2).hint("canary");
        let chosen = InstanceFilter::new(&settings, 1).apply(fleet);
        assert_eq!([chosen[0].port, chosen[1].port], [0, 9]);
    }
}
