//! Keys that are in no table. A likely mistake gets a warning, and the application's other keys are
//! ignored.

use super::suggestions::{Suggestion, suggest};
use super::unsupported::UnsupportedFeatures;
use crate::bind::Binder;
use crate::diagnostic::{Diagnostic, quoted};
use crate::entry::Entry;
use crate::keys::Lookup;

/// A longer key gets no suggestion. No known key is this long, even under a wrong prefix.
const MAX_SEGMENTS: usize = 16;
/// Suggestions are costly, and nobody reads more than this.
const MAX_SUGGESTIONS: usize = 200;

#[derive(Default)]
pub(super) struct UnknownKeys {
    warnings: usize,
    features: UnsupportedFeatures,
}

impl UnknownKeys {
    pub(super) fn report(
        &mut self,
        entry: &Entry,
        segments: &[&str],
        missed: &Lookup,
        binder: &mut Binder<'_>,
    ) {
        // A YAML heading with nothing under it is no mistake. A key that is not ASCII may be one: a
        // full-width colon makes the value part of the key.
        if segments.is_empty() || (entry.value.is_empty() && entry.key.is_ascii()) {
            return;
        }
        if self.features.report_gateway_setting(entry, segments, binder) {
            return;
        }
        let under = match *missed {
            Lookup::Unknown { family, prefix } => Some((family, prefix)),
            _ => None,
        };
        let is_mistake = is_misplaced_block(segments)
            || under.is_some_and(|(family, prefix)| family.is_complete && prefix < segments.len());
        let wants_help = self.warnings < MAX_SUGGESTIONS && segments.len() <= MAX_SEGMENTS;
        let suggestion = wants_help.then(|| suggest(entry, segments, under)).flatten();
        if suggestion.is_some() || is_mistake {
            self.warnings += 1;
            let warning = match &suggestion {
                Some(it) if it.shows_value_is_harmless(entry) => unknown(entry).at_known_key(entry),
                _ => unknown(entry).at_key(entry),
            };
            binder
                .reader
                .report(suggestion.iter().map(Suggestion::help).fold(warning, Diagnostic::help));
        } else {
            self.features.report(entry, segments, binder);
        }
    }

    pub(super) fn report_variable(&mut self, entry: &Entry, binder: &mut Binder<'_>) {
        let name = &entry.key;
        if ["RIBAND_DEFAULT_", "RIBAND_SERVICES_"].iter().any(|prefix| name.starts_with(prefix)) {
            let help = "put `_` between a key's words, as in RIBAND_DEFAULT_READ_TIMEOUT";
            binder.reader.report(unknown(entry).at_key(entry).help(help));
        } else if name.starts_with("SPRING_") || name == "APOLLO_META" {
            // Other variables may be another program's, or Kubernetes's for a Service of that name.
            self.features.report(entry, &name.split('_').collect::<Vec<_>>(), binder);
        }
    }
}

fn unknown(entry: &Entry) -> Diagnostic {
    // Under another library's prefix, the application's own code may read the key.
    let message = if entry.is_native() {
        format!("{} is not a known key, and has no effect", quoted(entry))
    } else {
        format!("riband does not read {}, which is not a key that it knows", quoted(entry))
    };
    Diagnostic::warning("unknown-key", message)
}

/// Feign and Zuul's routes have no Ribbon or Hystrix block of their own, whatever is in it.
fn is_misplaced_block(segments: &[&str]) -> bool {
    matches!(
        segments,
        ["feign", "ribbon" | "hystrix", _, ..] | ["zuul", "routes", _, "ribbon" | "hystrix", _, ..]
    )
}
