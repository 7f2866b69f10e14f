//! resilience4j's named sets of keys, which its instances inherit from.

use std::collections::{BTreeMap, BTreeSet};

use riband_core::ServiceName;
use riband_core::settings::Source;

use crate::bind::{BASE_CONFIG, Binder, Level, RowValues};
use crate::diagnostic::{Diagnostic, quoted};
use crate::value::{Reader, Text};

type Levels = BTreeMap<Level, RowValues>;

/// Copies each named set of keys into the levels that inherit from it, and drops the sets.
///
/// An instance inherits from its `base-config`, or else from the set that has its own name.
pub(super) fn inherit_configs(levels: &mut Levels, binder: &mut Binder<'_>) {
    let configs = levels.split_off(&Level::Config(String::new()));
    let mut used = BTreeSet::new();
    let bases =
        levels.values().chain(configs.values()).filter_map(|stated| stated.get(BASE_CONFIG));
    let bases: BTreeSet<_> =
        bases.filter_map(|node| binder.reader.quietly(|it| it.read::<Text>(Some(node)))).collect();
    let has_registry = binder.settings.source_for(&binder.settings.default) != Source::None;

    for (level, config) in &configs {
        let (Level::Config(name), Some(node)) = (level, config.values().next()) else { continue };
        let Ok(service) = name.parse::<ServiceName>() else { continue };
        // With a registry, any name may be a service's, unless it is the `base-config` of another
        // set.
        let is_service = binder.settings.services.contains_key(&service)
            || (has_registry && !bases.contains(name));
        if is_service && let Some(own) = binder.level_named(name, &node.entry) {
            let stated = levels.entry(own).or_default();
            stated.entry(BASE_CONFIG).or_insert_with(|| node.derive(name));
        }
    }
    for stated in levels.values_mut() {
        follow_base_configs(stated, &configs, &mut used, &mut binder.reader);
    }

    let unused = configs.iter().filter(|(level, _)| !used.contains(level));
    for node in unused.filter_map(|(_, config)| config.values().next()) {
        let message = format!("{} has no effect: no instance uses its config", quoted(&node.entry));
        let warning = Diagnostic::warning("unused-config", message).at_key(&node.entry);
        binder
            .reader
            .report(warning.help("name the config in the base-config of instances.<service>"));
    }
}

fn follow_base_configs(
    stated: &mut RowValues,
    configs: &Levels,
    used: &mut BTreeSet<Level>,
    reader: &mut Reader<'_>,
) {
    const MAX_CHAIN: usize = 16;
    let mut link = stated.get(BASE_CONFIG).cloned();
    for _ in 0..MAX_CHAIN {
        let Some(node) = link.take() else { break };
        let name = reader.read::<Text>(Some(&node)).filter(|name| name != "default");
        let Some(level) = name.map(Level::Config) else { break };
        let Some(config) = configs.get(&level) else {
            return reader.unusable(&node, "nothing under `configs` has this name");
        };
        used.insert(level);
        for (key, value) in config {
            stated.entry(key).or_insert_with(|| value.clone());
        }
        link = config.get(BASE_CONFIG).cloned();
    }
}
