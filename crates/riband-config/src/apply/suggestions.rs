//! Guesses which known key an unknown one was meant to be.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use crate::entry::Entry;
use crate::fields::Target;
use crate::keys::{FAMILIES, Family, Found, Lookup, Row, SPRING_ROOTS, lookup};
use crate::syntax::UNUSUAL_SPACES;
use crate::value::Kind;
use crate::{key, mask};

/// Keys that only Ribbon or Eureka would have, each with the prefix that it belongs under.
const RIBBON_AND_EUREKA_KEYS: [(&str, &str); 8] = [
    ("listOfServers", "<service>.ribbon"),
    ("NFLoadBalancerRuleClassName", "<service>.ribbon"),
    ("MaxAutoRetries", "ribbon"),
    ("MaxAutoRetriesNextServer", "ribbon"),
    ("OkToRetryOnAllOperations", "ribbon"),
    ("ReadTimeout", "ribbon"),
    ("ConnectTimeout", "ribbon"),
    ("defaultZone", "eureka.client.service-url"),
];

/// A family, and the number of a key's segments that are its prefix.
pub(super) type KnownPrefix = (&'static Family, usize);

/// What the author of an unknown key probably meant.
pub(super) enum Suggestion {
    /// The line is mistyped, and this says how.
    Syntax(&'static str),
    /// This key of a service, which was written inside one of its routes or instances.
    ServiceKey(String),
    /// This key.
    Key(String),
}

impl Suggestion {
    pub(super) fn help(&self) -> String {
        match self {
            Self::Syntax(help) => (*help).to_owned(),
            Self::ServiceKey(key) => {
                format!("it applies to a whole service; did you mean `{}`?", mask::urls(key))
            }
            Self::Key(key) => format!("did you mean `{}`?", mask::urls(key)),
        }
    }

    /// Whether `entry` is plainly a harmless key in the wrong place, so that its value may be quoted.
    /// A guess at the spelling of the last word is not enough: `acl` is close to `url`.
    pub(super) fn shows_value_is_harmless(&self, entry: &Entry) -> bool {
        let (Self::ServiceKey(likely) | Self::Key(likely)) = self else { return false };
        let last_word = |key: &str| key::segments(key).last().copied().map(key::fold);
        last_word(likely) == last_word(&entry.key)
            && !mask::is_sensitive_key(likely)
            && !mask::is_sensitive_key(&entry.key)
    }
}

/// Guesses what an unknown key means. `under` is the known prefix that it has, if any.
pub(super) fn suggest(
    entry: &Entry,
    segments: &[&str],
    under: Option<KnownPrefix>,
) -> Option<Suggestion> {
    const FULL_WIDTH_SIGNS: [char; 2] = ['：', '＝'];
    if entry.key.contains(UNUSUAL_SPACES) || entry.key.contains(FULL_WIDTH_SIGNS) {
        let plain = entry
            .key
            .split(FULL_WIDTH_SIGNS)
            .next()
            .unwrap_or_default()
            .replace(UNUSUAL_SPACES, "");
        find_used_row(&key::segments(&plain))
            .map(drop)
            .or_else(|| ribbon_or_eureka_key(&[&plain]).map(drop))?;
        return Some(Suggestion::Syntax(
            "the key holds an unusual blank or a full-width sign; retype it",
        ));
    }
    if let Some((word, _)) = entry.value.split_once([':', '=', '：'])
        && word.len() < 100
        && !word.starts_with("http")
        && let Lookup::Found(_) = lookup(&[segments, &key::segments(word)].concat())
    {
        return Some(Suggestion::Syntax(
            "YAML needs a colon and then a blank between a key and its value",
        ));
    }
    if let Some(key) = outside_table(segments) {
        return Some(Suggestion::ServiceKey(key));
    }
    let guesses: [&dyn Fn() -> Option<String>; 11] = [
        &|| swapped_service(segments),
        &|| missing_name(segments, under?),
        &|| misspelt_row(segments, under?),
        &|| missing_cloud(segments),
        &|| missing_ribbon(segments),
        &|| misspelt_prefix(segments),
        &|| nested_or_unprefixed_key(entry, segments),
        &|| dotted_service(segments),
        &|| feign_timeout(segments),
        &|| misplaced_row(segments, under?),
        &|| ribbon_or_eureka_key(segments),
    ];
    let is_known = |key: &String| matches!(lookup(&key::segments(key)), Lookup::Found(_));
    guesses.iter().filter_map(|guess| guess()).find(is_known).map(Suggestion::Key)
}

/// A service's key that is written inside one of its routes or instances.
fn outside_table(segments: &[&str]) -> Option<String> {
    let ["riband", ..] = segments else { return None };
    let index = segments.iter().position(|segment| segment.parse::<usize>().is_ok())?;
    let Some(Kind::Tables(_)) = find_used_row(&segments[..index])?.row.kind else { return None };
    let corrected = [&segments[..index - 1], &segments[index + 1..]].concat();
    find_used_row(&corrected).map(|_| key::from_segments(&corrected))
}

/// The row of a key that riband knows and reads.
fn find_used_row(segments: &[&str]) -> Option<Found> {
    match lookup(segments) {
        Lookup::Found(found) if found.row.is_used() => Some(found),
        _ => None,
    }
}

/// A row of the family, or a member of one of its tables, that is spelt almost the same.
fn misspelt_row(segments: &[&str], (family, prefix): KnownPrefix) -> Option<String> {
    let (before, rest) = segments.split_at(prefix);
    if let Some(index) = rest.iter().position(|segment| segment.parse::<usize>().is_ok()) {
        let list = &segments[..prefix + index];
        let Some(Kind::Tables(members)) = find_used_row(list)?.row.kind else { return None };
        let names = members().iter().map(|(name, _)| *name);
        let member = key::nearest(&rest[index + 1..].concat(), names, 2)?;
        return Some(format!("{}[{}].{member}", key::from_segments(list), rest[index]));
    }
    let written = key::fold(&rest.concat());
    // Where the table lists only some of a library's keys, another real key may be close.
    let max_edits =
        if family.is_complete { (written.len() / 4).min(5) } else { (written.len() / 12).min(2) };
    let keys = |maps: bool| {
        let rows = family.rows.iter().filter(|row| family.is_complete || row.is_used());
        rows.filter(move |row| matches!(row.kind, Some(Kind::Map(_))) == maps).map(|row| row.key)
    };
    let switch = || {
        key::nearest(&format!("{written}enabled"), keys(false), 0).filter(|_| family.is_complete)
    };
    let map_entry = || {
        let (name, map) = rest.split_last()?;
        Some(format!("{}.{name}", key::nearest(&map.concat(), keys(true), max_edits.min(2))?))
    };
    let row = key::nearest(&written, keys(false), max_edits).or_else(switch);
    Some(key::join(&key::from_segments(before), &row.map(str::to_owned).or_else(map_entry)?))
}

/// A key that lacks the service's name at the end of its prefix.
fn missing_name(segments: &[&str], (_, prefix): KnownPrefix) -> Option<String> {
    let (before, rest) = segments.split_at(prefix.checked_sub(1)?);
    let corrected = [before, &["default"], rest].concat();
    let found = find_used_row(&corrected).filter(|found| found.scope.text.ends_with('}'));
    found.map(|_| key::from_segments(&corrected))
}

/// `spring.nacos.*` for `spring.cloud.nacos.*`, and the like.
fn missing_cloud(segments: &[&str]) -> Option<String> {
    let ["spring", "loadbalancer" | "openfeign" | "nacos" | "consul", ..] = segments else {
        return None;
    };
    let corrected = [&["spring", "cloud"], &segments[1..]].concat();
    find_used_row(&corrected).map(|_| key::from_segments(&corrected))
}

/// `<service>.Key` for `<service>.ribbon.Key`. Ribbon reads it as a last resort, but in any other
/// spelling it is some other library's key.
fn missing_ribbon(segments: &[&str]) -> Option<String> {
    let [service, key] = segments else { return None };
    let corrected = [*service, "ribbon", key];
    find_used_row(&corrected).filter(|found| found.is_exact).map(|_| key::from_segments(&corrected))
}

/// `ribbon.<service>.key` for `<service>.ribbon.key`.
fn swapped_service(segments: &[&str]) -> Option<String> {
    let ["ribbon", service, key] = segments else { return None };
    let corrected = [*service, "ribbon", key];
    find_used_row(&corrected).map(|_| key::from_segments(&corrected))
}

/// A timeout that is somewhere under Feign's prefix, but not under a client.
fn feign_timeout(segments: &[&str]) -> Option<String> {
    let at = segments.iter().position(|word| matches!(*word, "feign" | "openfeign"))?;
    let (root, rest) = segments.split_at(at + 1);
    let corrected = [root, &["client", "config", "default", rest.last()?]].concat();
    let found = find_used_row(&corrected).filter(|found| found.row.key.ends_with("-timeout"));
    found.map(|_| key::from_segments(&corrected))
}

/// The key with one word of its prefix corrected.
fn misspelt_prefix(segments: &[&str]) -> Option<String> {
    static WORDS: LazyLock<BTreeSet<&str>> = LazyLock::new(|| {
        FAMILIES.iter().flat_map(|family| &family.scopes).flat_map(|scope| scope.words()).collect()
    });
    segments.iter().enumerate().take(4).find_map(|(at, segment)| {
        let folded = key::fold(segment);
        let initial = folded.get(..1)?;
        let others =
            WORDS.iter().copied().filter(|word| word.starts_with(initial) && *word != folded);
        let word = key::nearest(&folded, others, if folded.len() >= 8 { 2 } else { 1 })?;
        let corrected = [&segments[..at], &[word], &segments[at + 1..]].concat();
        find_used_row(&corrected).map(|_| key::from_segments(&corrected))
    })
}

/// A whole key that is indented under something else, or one of ours without its `riband.`.
fn nested_or_unprefixed_key(entry: &Entry, segments: &[&str]) -> Option<String> {
    let prefixed = [&["riband"], segments].concat();
    if entry.source.name.ends_with(".toml") && find_used_row(&prefixed).is_some() {
        return Some(prefixed.join("."));
    }
    if !SPRING_ROOTS.contains(&segments[0]) || matches!(segments[0], "logging" | "info") {
        return None;
    }
    if let ["zuul", "routes", tail @ ..] = segments {
        return find_used_row(tail).map(|_| tail.join("."));
    }
    let mut tails = (1..segments.len()).rev().map(|start| &segments[start..]);
    tails.find(|tail| find_used_row(tail).is_some()).map(|tail| tail.join("."))
}

/// A service's name with dots that lacks its brackets, as in `riband.services.a.b.c.rule`.
fn dotted_service(segments: &[&str]) -> Option<String> {
    let ["riband", "services", rest @ ..] = segments else { return None };
    // If the second segment begins one of a service's keys, it is not part of a dotted name.
    let second = key::fold(rest.get(1)?);
    let starts_key =
        |target: Target| target.key().split('.').next().is_some_and(|it| key::fold(it) == second);
    if Target::all().filter(|target| !matches!(target, Target::Global(_))).any(starts_key) {
        return None;
    }
    // A name of two segments is more often a service and a misplaced key, so at least three are
    // needed.
    (3..rest.len()).find_map(|length| {
        let (name, row) = rest.split_at(length);
        find_used_row(&[&["riband", "default"], row].concat())?;
        Some(format!("riband.services[{}].{}", name.join("."), row.join(".")))
    })
}

/// The row, in any family, that ends in the most of the key's last segments.
fn misplaced_row(segments: &[&str], (under, prefix): KnownPrefix) -> Option<String> {
    type Rows = Vec<(&'static Family, &'static Row)>;
    static BY_LAST_WORD: LazyLock<HashMap<String, Rows>> = LazyLock::new(|| {
        let mut index = HashMap::<_, Rows>::new();
        for family in FAMILIES.iter() {
            for row in family.rows.iter().filter(|row| row.is_used()) {
                let last = row.key.rsplit('.').next().unwrap_or_default();
                index.entry(key::fold(last)).or_default().push((family, row));
            }
        }
        index
    });
    let last = segments.last().filter(|_| under.is_complete)?;
    let score = |&(family, row): &(&Family, &Row)| {
        let pairs = row.key.rsplit('.').zip(segments.iter().rev());
        let shared =
            pairs.take_while(|(ours, theirs)| key::fold(ours) == key::fold(theirs)).count();
        let same_root = family.scopes[0].words().next() == under.scopes[0].words().next();
        let is_whole = shared == row.key.split('.').count();
        (shared, same_root && is_whole, std::ptr::eq(family, under), same_root)
    };
    let best = BY_LAST_WORD.get(&key::fold(last))?.iter().copied().rev().max_by_key(score)?;
    let ((family, row), (shared, _, same_family, _)) = (best, score(&best));
    // One short word in common, such as `enabled`, is too little evidence.
    if shared == 1 && last.len() <= "enabled".len() {
        return None;
    }
    let scope = if same_family {
        key::from_segments(&segments[..prefix])
    } else {
        family.scopes[0].text.replace("{service}", "default").replace("{config}", "default")
    };
    Some(key::join(&scope, row.key))
}

/// A key that can only be Ribbon's or Eureka's, but is under the wrong prefix.
fn ribbon_or_eureka_key(segments: &[&str]) -> Option<String> {
    let (last, before) = segments.split_last()?;
    let (name, place) = RIBBON_AND_EUREKA_KEYS.iter().find(|(name, _)| name == last)?;
    let is_ribbons_alone = place.ends_with("ribbon") && !name.ends_with("Timeout");
    match before {
        [] => Some(format!("{place}.{name}")),
        ["eureka", ..] if *name == "defaultZone" => Some(format!("{place}.{name}")),
        [_] if is_ribbons_alone => Some(format!("{place}.{name}")),
        _ => None,
    }
}
