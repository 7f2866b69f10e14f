//! Finds scenarios: the built-in ones by name, and the user's own in TOML files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use riband_sim::scenario::{Group, Scenario, Timeouts};

use super::words;
use crate::failure::Failure;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The balancer soon avoids a single hung instance, so the `hang` scenario may never show that a
/// timed-out write is sent again. When all instances hang, it always shows.
const ALL_HANG: &str = include_str!("all-hang.toml");

/// All built-in scenarios, ordered by group.
pub(super) fn all_built_in() -> Vec<Scenario> {
    let mut all: Vec<_> = Scenario::all_built_in().collect();
    let place = all.iter().take_while(|scenario| scenario.group != Group::NoHarm).count();
    all.insert(place, ALL_HANG.parse().expect("built-in scenarios are valid"));
    all
}

pub(super) fn built_in_text(name: &str) -> Option<&'static str> {
    Scenario::built_in_text(name).or((name == "all-hang").then_some(ALL_HANG))
}

/// Whether the scenario is about faults that any service can have, and not about a certain
/// workload.
pub(super) fn is_general(scenario: &Scenario) -> bool {
    scenario.timeouts == Timeouts::Read
        && (scenario.group != Group::NoHarm || scenario.name == "healthy")
}

pub(super) fn unknown(name: &str) -> Failure {
    let names: Vec<_> = all_built_in().into_iter().map(|scenario| scenario.name).collect();
    Failure::usage(format!("there is no scenario named {name:?}"))
        .hint(format!("give a TOML file, or one of: {}", names.join(", ")))
}

/// Reads the scenario in the file `name`.
pub(super) fn read_file(name: &str) -> Result<Scenario, Failure> {
    let path = Path::new(name);
    if path.extension().is_none() && !path.is_file() {
        return Err(unknown(name));
    }
    let mut text = String::new();
    let length = File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
        .map_err(|error| Failure::new(format!("{name} cannot be read: {error}")))?;
    if length as u64 > MAX_FILE_BYTES {
        return Err(Failure::new(format!("{name} is over 1 MiB, which no scenario needs")));
    }
    let mut scenario: Scenario = text.parse().map_err(|invalid| {
        Failure::new(format!("{name} is not a scenario: {invalid}"))
            .hint("`riband simulate --list hang` prints one to start from")
    })?;
    if let Some(stem) = path.file_stem().filter(|_| scenario.name == Scenario::default().name) {
        scenario.name = stem.display().to_string();
    }
    if scenario.description.is_empty() {
        scenario.description = words::faults(&scenario);
    }
    Ok(scenario)
}
