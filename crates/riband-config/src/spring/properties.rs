//! All of an application's properties, riband's or not.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use crate::key;
use crate::placeholder::Properties;

/// What Spring's `Environment` would hold. Keys match in any case and with any punctuation, so
/// environment variables answer too. **Secrets are not masked.**
#[derive(Clone, Default)]
pub struct SpringProperties {
    by_folded_key: HashMap<String, String>,
    relaxed_keys: BTreeSet<String>,
}

impl SpringProperties {
    pub(crate) fn new(properties: &Properties) -> Self {
        // Keys that riband does not use must not spend the budget for placeholders of those it does.
        let properties = Properties::new(properties.documents.clone());
        let mut all = Self::default();
        for document in &properties.documents {
            for entry in &document.entries {
                // Spring fills in the JSON's placeholders only after it has parsed it.
                let folded = key::fold(&key::segments(&entry.key).concat());
                let resolved =
                    (folded != "springapplicationjson").then(|| properties.resolve(entry, false));
                let value =
                    resolved.and_then(Result::ok).unwrap_or_else(|| entry.clean_value().to_owned());
                all.by_folded_key.insert(folded, value);
                let is_variable = document.is_environment && !entry.key.contains('.');
                let dotted = if is_variable { &entry.key.replace('_', ".") } else { &entry.key };
                all.relaxed_keys.insert(key::relaxed(dotted));
            }
        }
        all
    }

    /// A key's value, unless it is unset or empty.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.by_folded_key.get(&key::fold(key)).map(String::as_str).filter(|it| !it.is_empty())
    }

    /// Whether a key has this value, in any case.
    pub fn is(&self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|found| found.eq_ignore_ascii_case(value))
    }

    /// Whether any key is below `prefix`.
    pub fn has_prefix(&self, prefix: &str) -> bool {
        let start = format!("{}.", key::relaxed(prefix));
        self.relaxed_keys.range(start.clone()..).next().is_some_and(|key| key.starts_with(&start))
    }

    /// The segments that directly follow `prefix`, in lower case and without punctuation.
    pub(super) fn names_below(&self, prefix: &str) -> BTreeSet<&str> {
        let start = format!("{}.", key::relaxed(prefix));
        let below = self.relaxed_keys.iter().filter_map(|key| key.strip_prefix(start.as_str()));
        below.filter_map(|rest| rest.split('.').next()).collect()
    }

    /// Every value.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.by_folded_key.values().map(String::as_str)
    }
}

impl fmt::Debug for SpringProperties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpringProperties").finish_non_exhaustive()
    }
}
