//! Sorts entries by family, level and row, with later ones replacing earlier ones.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use super::unknown_keys::UnknownKeys;
use crate::bind::{Binder, Level, RowValues};
use crate::diagnostic::{Diagnostic, Location, quoted};
use crate::entry::{Entry, Style};
use crate::key;
use crate::keys::{Effect, FAMILIES, Found, Lookup, lookup, lookup_variable};
use crate::value::{ChildKey, Kind, Node};

/// Identifies one row at one level: the family's position in [`FAMILIES`], the level and the row's
/// key.
type RowId = (usize, Level, &'static str);

#[derive(Default)]
struct Collector {
    /// The values found so far, in the order of [`FAMILIES`].
    by_family: Vec<BTreeMap<Level, RowValues>>,
    /// The entries of the current document so far, for finding duplicates and telling where a list
    /// begins.
    written: HashMap<RowId, HashMap<Vec<ChildKey>, Rc<Entry>>>,
    /// The rows without effect that have had their one warning.
    warned: HashSet<(usize, &'static str)>,
    /// The first entry of each row that only a JVM could obey.
    jvm_only: Vec<Rc<Entry>>,
    unknown_keys: UnknownKeys,
}

/// For each of [`FAMILIES`], the values of its rows at each level.
pub(super) fn collect(binder: &mut Binder<'_>) -> Vec<BTreeMap<Level, RowValues>> {
    let by_family = FAMILIES.iter().map(|_| BTreeMap::new()).collect();
    let mut collector = Collector { by_family, ..Collector::default() };
    let properties = binder.reader.properties;
    for document in &properties.documents {
        collector.written = HashMap::new();
        for entry in &document.entries {
            if properties.ignored.contains(&Rc::as_ptr(entry)) {
                continue;
            }
            if document.is_environment && !entry.key.contains('.') {
                collector.add_variable(entry, binder);
                continue;
            }
            let segments = key::segments(&entry.key);
            match lookup(&segments) {
                Lookup::Found(found) => collector.add(found, entry, binder),
                missed => collector.unknown_keys.report(entry, &segments, &missed, binder),
            }
        }
    }
    binder.reader.diagnostics.extend(jvm_only(&collector.jvm_only));
    // A key without a value must not count as a mention of its library, which can imply a breaker
    // or a retry plan.
    for levels in &mut collector.by_family {
        levels.retain(|_, stated| {
            stated.retain(|_, node| !node.is_unset(properties));
            !stated.is_empty()
        });
    }
    collector.by_family
}

impl Collector {
    /// Adds an environment variable. Its name cannot hold `-`, `.` or lower case, so a service or a
    /// map key in it is matched against the names that the files have used.
    fn add_variable(&mut self, entry: &Rc<Entry>, binder: &mut Binder<'_>) {
        let mut readings = lookup_variable(&entry.key);
        if readings.is_empty() {
            return self.unknown_keys.report_variable(entry, binder);
        }
        let known = readings.iter().enumerate().find_map(|(at, reading)| {
            let name = key::fold(reading.name.as_ref()?);
            let mut services = binder.settings.services.keys();
            Some((at, services.find(|known| key::fold(known.as_str()) == name)?.to_string()))
        });
        let mut found = readings.swap_remove(known.as_ref().map_or(0, |(at, _)| *at));
        found.name = known.map(|(_, name)| name).or(found.name);
        if let [ChildKey::Name(name)] = &mut found.path[..]
            && let Some(map) = self.by_family[found.family]
                .get(&Level::Default)
                .and_then(|stated| stated.get(found.row.key))
            && let Some((known, _)) =
                map.named().find(|(known, _)| key::fold(known) == key::fold(name))
        {
            known.clone_into(name);
        }
        if found.row.is_used() {
            self.add(found, entry, binder);
        }
    }

    fn add(&mut self, found: Found, entry: &Rc<Entry>, binder: &mut Binder<'_>) {
        let is_config = found.scope.text.ends_with("{config}");
        let level = match &found.name {
            None => Some(Level::Default),
            Some(name) if is_config && name != "default" => Some(Level::Config(name.clone())),
            Some(name) => binder.level_named(name, entry),
        };
        let Some(level) = level else { return };
        self.warn_of_differences(&found, entry, binder);

        let stated = self.by_family[found.family].entry(level.clone()).or_default();
        let node = stated.entry(found.row.key).or_insert_with(|| Node::leaf(entry));
        if !found.row.is_used() {
            return;
        }
        let written = self.written.entry((found.family, level, found.row.key)).or_default();
        let earlier = written.get(&found.path);
        if let Some(earlier) =
            earlier.filter(|earlier| earlier.clean_value() != entry.clean_value())
        {
            binder.reader.report(overwritten(earlier, entry));
        }
        // Maps merge across documents, but a later list replaces an earlier one.
        let is_map = matches!(found.row.kind, Some(Kind::Map(_)));
        let is_first_item = found.path.first() == Some(&ChildKey::Index(0));
        let repeats_list = earlier.is_some() && is_first_item && entry.style != Style::Line;
        if !is_map && (written.is_empty() || repeats_list) {
            *node = Node::leaf(entry);
            *written = HashMap::new();
        }
        written.insert(found.path.clone(), Rc::clone(entry));
        let place = found.path.into_iter().fold(node, |parent, step| {
            parent.children.entry(step).or_insert_with(|| Node::leaf(entry))
        });
        *place = Node::leaf(entry);
    }

    /// Warns where a known key does not do what it does in Java.
    fn warn_of_differences(&mut self, found: &Found, entry: &Rc<Entry>, binder: &mut Binder<'_>) {
        let mut is_new = || self.warned.insert((found.family, found.row.key));
        let is_off = ["", "false", "0"].contains(&entry.clean_value());
        match found.row.effect {
            Effect::JvmOnly if is_new() => self.jvm_only.push(Rc::clone(entry)),
            Effect::Unsupported(instead) if !is_off && is_new() => {
                binder.unsupported(entry, instead);
            }
            _ if found.row.is_used() && FAMILIES[found.family].is_exact && !found.is_exact => {
                let why = format!("Java reads this key only when it is spelt `{}`", found.row.key);
                binder.ignored_in_java(&Node::leaf(entry), &why);
            }
            _ => {}
        }
    }
}

/// One warning for all such keys: there is nothing to do about them.
fn jvm_only(entries: &[Rc<Entry>]) -> Option<Diagnostic> {
    const MAX_NAMED: usize = 6;
    let first = entries.first()?;
    let mut keys: Vec<_> = entries.iter().take(MAX_NAMED).map(|entry| quoted(entry)).collect();
    keys.extend((entries.len() > MAX_NAMED).then(|| format!("{} more", entries.len() - MAX_NAMED)));
    let message = format!("only a JVM has a use for {}", keys.join(", "));
    Some(Diagnostic::warning("jvm-only", message).at_line_of(first))
}

fn overwritten(earlier: &Entry, later: &Entry) -> Diagnostic {
    let message = format!("{} is set twice, and this value wins", quoted(later));
    let help =
        format!("remove the one at {}", Location::new(&earlier.source, earlier.key_span.start));
    Diagnostic::warning("duplicate-key", message).at_known_key(later).help(help)
}
