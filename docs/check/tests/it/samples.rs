use std::path::Path;

use riband::config::{Format, Loader};
use riband_manual::PAGES_WITH_RUST;
use riband_sim::scenario::Scenario;

use crate::page::{Page, Sample};

/// Each sample in the manual, with the path of its page.
fn samples() -> Vec<(String, Sample)> {
    let mut samples = Vec::new();
    for page in Page::all().into_iter().filter(Page::is_manual) {
        let path = page.path.display().to_string();
        samples.extend(page.samples.into_iter().map(|sample| (path.clone(), sample)));
    }
    samples
}

#[test]
fn all_rust_is_a_doctest_with_no_hidden_lines() {
    for (path, sample) in samples().iter().filter(|(_, sample)| sample.language == "rust") {
        let is_listed = PAGES_WITH_RUST.iter().any(|listed| Path::new(listed) == Path::new(path));
        assert!(is_listed, "add {path} to `pages_with_rust!`");
        let hidden = sample.text.lines().find(|line| line.trim_start().starts_with("# "));
        assert_eq!(hidden, None, "{path} has a line that rustdoc hides and a forge shows");
    }
}

#[test]
fn configuration_samples_load_and_have_no_unknown_key() {
    let mut count = 0;
    for (path, Sample { language, text }) in samples() {
        let format = match language.as_str() {
            "properties" => Format::Properties,
            "yaml" => Format::Yaml,
            "toml" if path.ends_with("scenarios.md") => {
                text.parse::<Scenario>().unwrap_or_else(|error| panic!("{path}: {error}"));
                continue;
            }
            "toml" if !text.contains("[dependencies]") => Format::Toml,
            _ => continue,
        };
        let loaded = Loader::new().text(path, text, format).load();
        for warning in loaded.unwrap_or_else(|error| panic!("{error}")).warnings {
            assert_ne!(warning.code, "unknown-key", "{warning}");
        }
        count += 1;
    }
    assert!(count > 0, "no sample was found");
}
