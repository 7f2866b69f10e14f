//! Finds the row that a key or an environment variable stands for.
//!
//! Keys are compared without their case and punctuation. An environment variable is a key whose
//! service name may take up several segments.

use std::ops::Range;

use super::{FAMILIES, Family, Row};
use crate::key;
use crate::value::{ChildKey, Kind};

/// More segments than any row has, even with each word a segment.
const MAX_ROW_SEGMENTS: usize = 12;

/// First segments that belong to Spring, and so are never the service in `<service>.ribbon`.
pub(crate) const SPRING_ROOTS: [&str; 10] = [
    "spring",
    "server",
    "feign",
    "zuul",
    "eureka",
    "hystrix",
    "ribbon",
    "management",
    "logging",
    "info",
];

/// A family's prefix.
pub(crate) struct Scope {
    pub(crate) text: &'static str,
    parts: Vec<Part>,
}

enum Part {
    Word(String),
    Name,
}

impl Scope {
    pub(super) fn new(text: &'static str) -> Self {
        let part = |word: &str| {
            if word.starts_with('{') { Part::Name } else { Part::Word(key::fold(word)) }
        };
        Self { text, parts: text.split('.').map(part).collect() }
    }

    /// The words that the prefix is made of, folded.
    pub(crate) fn words(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Word(word) => Some(word.as_str()),
            Part::Name => None,
        })
    }

    /// Matches this prefix against a key, assuming that a name in it takes `name_length` segments.
    /// Returns the name, and the position after the prefix.
    fn strip(&self, words: &Words<'_>, name_length: usize) -> Option<(Option<String>, usize)> {
        let (mut at, mut name_start) = (0, None);
        for part in &self.parts {
            match part {
                Part::Name => {
                    name_start = Some(at);
                    at += name_length;
                }
                Part::Word(word) => {
                    let mut rest = word.as_str();
                    while !rest.is_empty() {
                        rest = rest.strip_prefix(words.folded.get(at)?.as_str())?;
                        at += 1;
                    }
                }
            }
        }
        let fits = if name_start.is_some() { at <= words.written.len() } else { name_length == 1 };
        let is_spring = name_start == Some(0) && SPRING_ROOTS.contains(&words.folded[0].as_str());
        if !fits || (is_spring && (name_length == 1 || !words.is_variable)) {
            return None;
        }
        Some((name_start.map(|start| words.join(start..start + name_length)), at))
    }
}

/// A key's segments.
struct Words<'a> {
    written: &'a [&'a str],
    folded: Vec<String>,
    is_variable: bool,
}

impl<'a> Words<'a> {
    fn new(written: &'a [&'a str], is_variable: bool) -> Self {
        Self { written, folded: written.iter().copied().map(key::fold).collect(), is_variable }
    }

    fn join(&self, range: Range<usize>) -> String {
        let words = &self.written[range];
        if self.is_variable { words.join("-").to_ascii_lowercase() } else { words.join(".") }
    }

    /// Each way of reading the segments from `start` as one folded key, longest first, with the
    /// position after it.
    fn keys_from(&self, start: usize) -> impl Iterator<Item = (String, usize)> {
        let ends = (start..=self.folded.len().min(start + MAX_ROW_SEGMENTS)).rev();
        ends.map(move |end| (self.folded[start..end].concat(), end))
    }

    /// Reads the segments from `start` as list indexes and map keys within a value of this kind.
    fn path(&self, kind: Kind, start: usize) -> Option<Vec<ChildKey>> {
        let end = self.written.len();
        if let Kind::Map(_) = kind {
            return (start < end).then(|| vec![ChildKey::Name(self.join(start..end))]);
        }
        let Some(first) = self.written.get(start) else { return Some(Vec::new()) };
        let mut path = vec![ChildKey::Index(first.parse().ok()?)];
        match kind {
            // An index after a key that takes one value still matches, so that the error can name
            // the key.
            _ if start + 1 == end => {}
            Kind::Tables(members) => path.extend(self.member(members(), start + 1)?),
            _ => return None,
        }
        Some(path)
    }

    fn member(&self, members: &[(&str, Kind)], start: usize) -> Option<Vec<ChildKey>> {
        self.keys_from(start).find_map(|(folded, end)| {
            let &(name, kind) = members.iter().find(|(name, _)| key::fold(name) == folded)?;
            Some([vec![ChildKey::Name(name.to_owned())], self.path(kind, end)?].concat())
        })
    }
}

/// A key that is in the tables.
pub(crate) struct Found {
    /// The family's position in [`FAMILIES`].
    pub(crate) family: usize,
    pub(crate) scope: &'static Scope,
    pub(crate) row: &'static Row,
    /// The name in the prefix, as it was written.
    pub(crate) name: Option<String>,
    /// Whether the row's key was spelt exactly.
    pub(crate) is_exact: bool,
    pub(crate) path: Vec<ChildKey>,
}

pub(crate) enum Lookup {
    Found(Found),
    /// The first `prefix` segments are a family's prefix, but no row matches the rest.
    Unknown {
        family: &'static Family,
        prefix: usize,
    },
    Unrelated,
}

pub(crate) fn lookup(segments: &[&str]) -> Lookup {
    let words = Words::new(segments, false);
    let mut outcome = Lookup::Unrelated;
    for candidate in candidates(&words, 1) {
        match (&candidate, &outcome) {
            (Lookup::Found(_), _) => return candidate,
            (Lookup::Unknown { prefix, .. }, Lookup::Unknown { prefix: longest, .. })
                if prefix <= longest => {}
            _ => outcome = candidate,
        }
    }
    // Ribbon lets a service's name have dots.
    let length = words.folded.iter().position(|word| word == "ribbon").filter(|&length| length > 1);
    match (outcome, length) {
        (Lookup::Unrelated, Some(length)) => {
            found(&words, length).next().map_or(Lookup::Unrelated, Lookup::Found)
        }
        (outcome, _) => outcome,
    }
}

/// Every reading of an environment variable's name, those with shorter service names first.
pub(crate) fn lookup_variable(name: &str) -> Vec<Found> {
    const MAX_NAME_WORDS: usize = 12;
    let segments: Vec<_> = name.split('_').filter(|word| !word.is_empty()).collect();
    let words = Words::new(&segments, true);
    (1..segments.len().min(MAX_NAME_WORDS)).flat_map(|length| found(&words, length)).collect()
}

fn found(words: &Words<'_>, name_length: usize) -> impl Iterator<Item = Found> {
    candidates(words, name_length).filter_map(|candidate| match candidate {
        Lookup::Found(found) => Some(found),
        _ => None,
    })
}

/// The result of looking the key up under each prefix that matches it.
fn candidates(words: &Words<'_>, name_length: usize) -> impl Iterator<Item = Lookup> {
    let families = FAMILIES.iter().enumerate();
    let scopes = families
        .flat_map(|(at, family)| family.scopes.iter().map(move |scope| (at, family, scope)));
    scopes.filter_map(move |(position, family, scope)| {
        let (name, prefix) = scope.strip(words, name_length)?;
        let found = words.keys_from(prefix).find_map(|(folded, end)| {
            let row = &family.rows[*family.by_folded_key.get(&folded)?];
            let path = row.kind.map_or(Some(Vec::new()), |kind| words.path(kind, end))?;
            let is_exact = words.is_variable || words.join(prefix..end) == row.key;
            Some(Found { family: position, scope, row, name: name.clone(), is_exact, path })
        });
        Some(found.map_or(Lookup::Unknown { family, prefix }, Lookup::Found))
    })
}
