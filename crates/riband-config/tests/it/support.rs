//! Short ways to load a text and look at the outcome.

use riband_config::{Diagnostic, Format, Loaded, Loader, Report};
use serde_json::Value;

pub(crate) fn properties(text: impl Into<Vec<u8>>) -> Loader {
    Loader::new().text("app.properties", text, Format::Properties)
}

pub(crate) fn yaml(text: impl Into<Vec<u8>>) -> Loader {
    Loader::new().text("app.yml", text, Format::Yaml)
}

pub(crate) fn toml(text: impl Into<Vec<u8>>) -> Loader {
    Loader::new().text("riband.toml", text, Format::Toml)
}

pub(crate) fn report(loaded: &Loaded) -> Report {
    Report::new(&loaded.settings, &loaded.origins).unwrap()
}

/// Checks effective values, given as `{service: {field: value}}`. `global` is the rest.
#[track_caller]
pub(crate) fn expect(loader: &Loader, expected: &Value) {
    let report = report(&loader.load().unwrap()).to_json();
    for (name, fields) in expected.as_object().unwrap() {
        let actual = if name == "global" { &report["global"] } else { &report["services"][name] };
        assert!(actual.is_object(), "there is no service {name}");
        for (field, value) in fields.as_object().unwrap() {
            assert_eq!(actual[field], *value, "{name}: {field}");
        }
    }
}

#[track_caller]
pub(crate) fn read_timeout(loader: &Loader) -> u128 {
    loader.load().unwrap().settings.default.call.read_timeout.unwrap().as_millis()
}

/// The warnings, except that there are no instances, which most of these texts deserve.
#[track_caller]
pub(crate) fn warnings(loader: &Loader) -> Vec<Diagnostic> {
    let mut warnings = loader.load().unwrap().warnings;
    warnings.retain(|warning| warning.code != "no-instances");
    warnings
}

#[track_caller]
pub(crate) fn errors(loader: &Loader) -> String {
    let errors = loader.load().unwrap_err().errors;
    errors.iter().map(|error| format!("[{}] {error}\n", error.code)).collect()
}
