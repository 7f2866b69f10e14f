//! Warnings about the keys that steer traffic by hand: `split`, `exclude` and `inject`.

use riband_core::policy::{Exclusions, Policy, SplitPolicy};
use riband_core::settings::ServiceSettings;

use crate::bind::{Binder, Level};
use crate::diagnostic::Diagnostic;
use crate::mask;

pub(super) fn check(
    binder: &Binder<'_>,
    level: &Level,
    settings: &ServiceSettings,
    policy: &Policy,
) -> Vec<Diagnostic> {
    let at = |keys: &[&'static str], found: Diagnostic| {
        let entry = keys.iter().find_map(|key| binder.origin(level, key));
        entry.map(|entry| found.at_known_key(entry))
    };
    let mut found = Vec::new();
    let whom = match level {
        Level::Service(name) => name.as_str(),
        _ => "every service",
    };
    // `at` finds only this level's own keys, so a service is not warned about what it inherits.
    for effect in policy.injections() {
        let message = format!("FAULT INJECTION IS ON for {whom}: {}", mask::printable(&effect));
        let warning = Diagnostic::warning("fault-injection", message)
            .help("remove the `inject` keys when the rehearsal is over");
        let of_service = ["inject.status", "inject.delay", "inject.percent", "routes"];
        found.extend(at(&of_service, warning));
    }

    // A registry's instances are known only at run time, when the log and the status page tell.
    let Some(instances) = settings.instances.as_ref().filter(|list| !list.is_empty()) else {
        return found;
    };
    let (split, excluded) = (policy.balancing.split.as_ref(), &policy.balancing.excluded);
    let callable: Vec<_> = instances.iter().filter(|it| !excluded.contains(it)).collect();
    if callable.is_empty() {
        let message = format!("every instance of {whom} is excluded, so every call will fail");
        found.extend(at(&["exclude", "instances"], Diagnostic::warning("all-excluded", message)));
    }
    let own_entries = match level {
        Level::Service(name) => binder.settings.services[name].exclude.as_deref(),
        _ => None,
    };
    let own: Exclusions = own_entries.into_iter().flatten().flat_map(|it| it.parse()).collect();
    for text in own.unmatched(instances) {
        let message = format!("{text:?} is not among the instances of {whom}");
        found.extend(at(&["exclude"], Diagnostic::warning("excludes-nothing", message)));
    }
    let Some(split) = split else { return found };
    let has_instances = |name: &str| {
        callable.iter().any(|it| split.group_of(it).map_or(SplitPolicy::REST, |it| &**it) == name)
    };
    let named = split.percents.iter().map(|(name, &percent)| (&**name, percent));
    let groups = named.chain([(SplitPolicy::REST, split.percent_left(|_| true))]);
    let (served, empty): (Vec<_>, Vec<_>) =
        groups.filter(|&(_, percent)| percent > 0.0).partition(|&(name, _)| has_instances(name));
    for (name, percent) in empty {
        let effect = if served.is_empty() && !has_instances(SplitPolicy::REST) {
            "no group with a share has one, so calls fail unless they ask for a group".to_owned()
        } else {
            format!("its {}% of calls go to the others", percent as f32)
        };
        let value = if name == SplitPolicy::REST { "another" } else { "that" };
        let message = format!("the group {name:?} of {whom} has no instances");
        let warning = Diagnostic::warning("empty-group", message)
            .note(effect)
            .help(format!("give an instance the metadata {:?} with {value} value", split.by));
        found.extend(at(&["split.percent", "instances"], warning));
    }
    found
}
