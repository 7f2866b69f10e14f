//! What is generated from the key tables.

mod reference;
mod schema;

pub use reference::key_reference;
pub use schema::json_schema;

use crate::fields::Target;
use crate::keys::{Effect, Family, Row};

/// What a row does, in Markdown.
fn meaning(family: &Family, row: &Row) -> String {
    match row.effect {
        Effect::Sets(ours, None) if family.is_ours() => documentation(Target::of(ours)),
        Effect::Sets(ours, None) => format!("Sets `{ours}`."),
        Effect::Sets(ours, Some(conversion)) => format!("Sets `{ours}`: {}.", conversion.remark),
        Effect::Combined(meaning) => meaning.to_owned(),
        Effect::Unsupported(instead) => format!("Not followed: {instead}."),
        Effect::JvmOnly => "Means nothing outside a JVM.".to_owned(),
        Effect::None => "Has no effect.".to_owned(),
    }
}

/// A field's documentation, with its links to fields and variants turned into keys and words.
fn documentation(target: Target) -> String {
    let (name, siblings) = target.declaration();
    let text =
        siblings.iter().find(|(other, _)| *other == name).map_or("", |(_, text)| text.trim());
    let key_of = |field: &str| {
        let sibling = Target::all().find(|other| other.declaration() == (field, siblings));
        sibling.map(|sibling| sibling.key().to_owned())
    };
    let mut pieces = text.split("[`");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (linked, mut rest) = piece.split_once("`]").unwrap_or((piece, ""));
        if rest.starts_with('(') {
            rest = rest.split_once(')').map_or(rest, |(_, after)| after);
        }
        let word =
            key_of(linked).unwrap_or_else(|| kebab(linked.rsplit("::").next().unwrap_or(linked)));
        plain += &format!("`{word}`{rest}");
    }
    plain
}

fn kebab(name: &str) -> String {
    let mut word = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && !word.is_empty() {
            word.push('-');
        }
        word.push(letter.to_ascii_lowercase());
    }
    word
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_field_of_the_settings_has_a_key() {
        let sections = ["eureka", "nacos", "consul", "kubernetes", "dns"];
        let keyed: BTreeSet<_> = Target::all().map(Target::declaration).collect();
        for &(_, siblings) in &keyed {
            for (name, _) in siblings.iter().filter(|(name, _)| !sections.contains(name)) {
                assert!(keyed.contains(&(name, siblings)), "add `{name}` to a table in fields/");
            }
        }
    }
}
