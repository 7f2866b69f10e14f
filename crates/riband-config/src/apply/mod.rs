//! Turns the active documents into settings.
//!
//! Entries are first sorted by family and level, later ones replacing earlier ones. The families
//! then set riband's own keys, strongest first, and a key that is already set is not read again. An
//! unusable value is therefore not an error if a stronger key overrides it.

mod collect;
mod inherit;
mod suggestions;
mod unknown_keys;
mod unsupported;

use crate::bind::{Binder, KeyGroup, Level};
use crate::fields::Target;
use crate::keys::{Effect, FAMILIES, Family, Row, report_switched_off};
use crate::value::{Flag, Node, Reader};

pub(crate) fn apply(reader: Reader<'_>) -> Binder<'_> {
    let mut binder = Binder::new(reader);
    let by_family = collect::collect(&mut binder);
    for (family, mut levels) in FAMILIES.iter().zip(by_family) {
        inherit::inherit_configs(&mut levels, &mut binder);
        let mut rows = family.rows.iter().filter(|row| row.is_used());
        if let Some(node) =
            rows.find_map(|row| levels.values().find_map(|stated| stated.get(row.key)))
        {
            report_switched_off(family.off_in_java, node, &mut binder);
        }
        for (level, stated) in &levels {
            let group = KeyGroup { level, stated, defaults: levels.get(&Level::Default) };
            apply_group(family, &group, &mut binder);
        }
    }
    binder.finish();
    binder
}

fn apply_group(family: &Family, group: &KeyGroup<'_>, binder: &mut Binder<'_>) {
    let reported = binder.reader.diagnostics.len();
    report_overridden(family, group, binder);
    (family.combine)(binder, group);
    for row in &family.rows {
        if let Some(node) = group.own(row.key) {
            apply_row(row, group.level, node, binder);
        }
    }
    let is_off = |switch: &&str| binder.reader.read::<Flag>(group.own(switch)) == Some(false);
    if family.switches.iter().any(is_off) {
        binder.reader.diagnostics.truncate(reported);
    }
}

/// Warns of the keys that a stronger Java library's key has already set to something else. A key of
/// riband's own is there in order to override, and gets no warning.
fn report_overridden(family: &Family, group: &KeyGroup<'_>, binder: &mut Binder<'_>) {
    for row in &family.rows {
        if let Effect::Sets(ours, _) = row.effect
            && !matches!(Target::of(ours), Target::Global(_))
            && let Some(loser) = group.own(row.key)
            && let Some(winner) = binder.origin(group.level, ours).cloned()
            && !winner.is_native()
            && winner.clean_value() != loser.entry.clean_value()
        {
            let why = format!("both set {ours}, and {} comes second", family.title);
            binder.overridden(&loser.entry, &winner, &why);
        }
    }
}

fn apply_row(row: &Row, level: &Level, node: &Node, binder: &mut Binder<'_>) {
    let Effect::Sets(ours, conversion) = row.effect else { return };
    let set = |binder: &mut Binder<'_>| match conversion.zip(row.kind) {
        None => _ = binder.set(level, ours, node),
        Some(_) if binder.is_settled(level, ours) => {}
        Some((conversion, kind)) => {
            let Some(text) = binder.reader.text(node, kind) else { return };
            match (conversion.convert)(&text) {
                Ok(converted) => binder.imply(level, ours, node, &converted),
                Err(expected) => binder.reader.unusable(node, &expected),
            }
        }
    };
    if row.is_lenient { binder.leniently(level, ours, set) } else { set(binder) }
}
