//! Every key that riband knows, each declared once.
//!
//! A [`Family`] is a table of the keys under some prefixes, riband's or another library's. Each
//! [`Row`] is one key, and says which of riband's [own keys](crate::fields) it sets. Parsing,
//! suggestions, the reference page and the JSON Schema all come from these tables.

mod feign;
mod hystrix;
mod loadbalancer;
mod loading;
mod lookup;
mod native;
pub(crate) mod registration;
mod registries;
mod resilience4j;
mod ribbon;
mod switched_off;

use std::collections::HashMap;
use std::sync::LazyLock;

pub(crate) use lookup::{Found, Lookup, SPRING_ROOTS, lookup, lookup_variable};
pub(crate) use switched_off::report_switched_off;

use crate::bind::{Binder, KeyGroup};
use crate::fields::Target;
use crate::key;
use crate::value::Kind;
use lookup::Scope;
use switched_off::OffSwitch;

/// All families, strongest first: of two that set one thing at one level, the earlier wins.
pub(crate) static FAMILIES: LazyLock<Vec<Family>> = LazyLock::new(|| {
    vec![
        native::global(),
        native::service(),
        registries::switch(),
        registries::nacos::family(),
        registries::consul::family(),
        registries::kubernetes::family(),
        registries::eureka::family(),
        feign::clients(),
        feign::switches(),
        loadbalancer::clients(),
        loadbalancer::simple_discovery(),
        ribbon::clients(),
        ribbon::niws(),
        resilience4j::circuit_breaker(),
        resilience4j::time_limiter(),
        resilience4j::bulkhead(),
        resilience4j::retry(),
        resilience4j::other(),
        hystrix::commands(),
        hystrix::other(),
        loading::spring(),
    ]
});

/// The keys under some prefixes.
pub(crate) struct Family {
    pub(crate) title: &'static str,
    /// The prefixes. `{service}` stands for a service or `default`, and `{config}` for a named set
    /// of keys that services refer to.
    pub(crate) scopes: Vec<Scope>,
    /// Of two rows that set one thing, the earlier wins.
    pub(crate) rows: Vec<Row>,
    /// Whether the rows are all there is, so that any other key under the prefixes is a mistake.
    pub(crate) is_complete: bool,
    /// Whether the Java original reads a key only in its exact spelling.
    pub(crate) is_exact: bool,
    /// Reads those keys of one level that have a meaning only in combination. It runs before the
    /// rows that set a key directly, and so takes precedence over them.
    pub(crate) combine: fn(&mut Binder<'_>, &KeyGroup<'_>),
    /// Rows whose `false` switches the library off. Its other keys then cause no errors or
    /// warnings.
    pub(crate) switches: &'static [&'static str],
    /// Other keys that switch the Java library off. riband still obeys the rows, with a warning.
    pub(crate) off_in_java: &'static [OffSwitch],
    by_folded_key: HashMap<String, usize>,
}

impl Family {
    fn new(title: &'static str, scopes: &[&'static str], rows: Vec<Row>) -> Self {
        let folded = rows.iter().enumerate().map(|(at, row)| (key::fold(row.key), at));
        let by_folded_key: HashMap<_, _> = folded.collect();
        debug_assert_eq!(by_folded_key.len(), rows.len(), "two keys of {title} are spelt alike");
        Self {
            title,
            scopes: scopes.iter().copied().map(Scope::new).collect(),
            rows,
            is_complete: false,
            is_exact: false,
            combine: |_, _| {},
            switches: &[],
            off_in_java: &[],
            by_folded_key,
        }
    }

    pub(crate) fn is_ours(&self) -> bool {
        self.scopes[0].text.starts_with("riband")
    }

    fn complete(self) -> Self {
        Self { is_complete: true, ..self }
    }

    fn exact(self) -> Self {
        Self { is_exact: true, ..self }
    }

    fn switched_by(self, switches: &'static [&'static str]) -> Self {
        Self { switches, ..self }
    }

    fn off_in_java_with(self, off_in_java: &'static [OffSwitch]) -> Self {
        Self { off_in_java, ..self }
    }

    fn combined_by(self, combine: fn(&mut Binder<'_>, &KeyGroup<'_>)) -> Self {
        Self { combine, ..self }
    }
}

/// One key, without its family's prefix.
pub(crate) struct Row {
    pub(crate) key: &'static str,
    /// `None` takes any value and any keys below it.
    pub(crate) kind: Option<Kind>,
    pub(crate) effect: Effect,
    /// Whether an unusable value is skipped. Keys that describe the Java application itself often
    /// hold what only its build or its JVM can fill in.
    pub(crate) is_lenient: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Effect {
    /// Sets this key of ours, after any conversion.
    Sets(&'static str, Option<Conversion>),
    /// Is read by the family's `combine` or by the loader. Holds the key's description for the
    /// reference.
    Combined(&'static str),
    /// Changes nothing that a caller could see.
    None,
    /// Steers something that exists only in a JVM.
    JvmOnly,
    /// Would change behaviour, but riband does not read it. Holds what to do instead.
    Unsupported(&'static str),
}

/// Turns another library's value into ours.
#[derive(Clone, Copy)]
pub(crate) struct Conversion {
    /// Describes the conversion in the reference, after the name of the key that is set.
    pub(crate) remark: &'static str,
    pub(crate) convert: fn(&str) -> Result<String, String>,
}

const SECONDS: Conversion =
    Conversion { remark: "a bare number is seconds", convert: |text| Ok(with_unit(text, "s")) };

fn with_unit(text: &str, unit: &str) -> String {
    let is_bare = text.ends_with(|c: char| c.is_ascii_digit());
    format!("{text}{}", if is_bare { unit } else { "" })
}

/// A row whose value is copied to riband's key `ours`.
fn sets(key: &'static str, ours: &'static str) -> Row {
    Row::new(key, Some(Target::of(ours).kind()), Effect::Sets(ours, None))
}

fn converts(key: &'static str, kind: Kind, ours: &'static str, conversion: Conversion) -> Row {
    Row::new(key, Some(kind), Effect::Sets(ours, Some(conversion)))
}

/// Like [`sets`], for a time in which a bare number means seconds.
fn seconds(key: &'static str, ours: &'static str) -> Row {
    converts(key, Kind::Time, ours, SECONDS)
}

fn combined(key: &'static str, kind: Kind, meaning: &'static str) -> Row {
    Row::new(key, Some(kind), Effect::Combined(meaning))
}

fn unsupported(key: &'static str, instead: &'static str) -> Row {
    Row::new(key, None, Effect::Unsupported(instead))
}

/// Rows of one effect, from keys separated by blanks.
fn all(effect: Effect, keys: &'static str) -> impl Iterator<Item = Row> {
    keys.split_whitespace().map(move |key| Row::new(key, None, effect))
}

impl Row {
    fn new(key: &'static str, kind: Option<Kind>, effect: Effect) -> Self {
        Self { key, kind, effect, is_lenient: false }
    }

    fn lenient(self) -> Self {
        Self { is_lenient: true, ..self }
    }

    /// Whether riband reads the key's value.
    pub(crate) fn is_used(&self) -> bool {
        matches!(self.effect, Effect::Sets(..) | Effect::Combined(_))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mask;

    #[test]
    fn every_key_that_holds_a_secret_is_masked_in_quoted_lines() {
        let mut checked = 0;
        for row in FAMILIES.iter().flat_map(|family| &family.rows) {
            let key = match row.kind {
                Some(Kind::Secret) => row.key.to_owned(),
                Some(Kind::Map(Kind::Secret)) => key::join(row.key, "name"),
                _ => continue,
            };
            assert!(mask::is_sensitive_known_key(&key), "{key}");
            checked += 1;
        }
        assert!(checked > 10, "{checked}");
    }
}
