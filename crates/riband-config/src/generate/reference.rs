//! The reference page.

use super::meaning;
use crate::fields::CALL_FIELDS;
use crate::keys::{Effect, FAMILIES, Family, Row};
use crate::value::Kind;

const INTRODUCTION: &str = "\
# Key reference

Every key that riband knows. [Configuration](configuration.md) tells how files, profiles and the
environment combine, and how values are written. In a prefix, `<service>` is a service's name or `default`.
Where two families set one thing for one service, the one listed first wins.

This page is generated: `UPDATE_DOCS=1 cargo test -p riband-config generated`.
";

/// Every key that riband knows, as a Markdown page.
pub fn key_reference() -> String {
    FAMILIES.iter().fold(INTRODUCTION.to_owned(), |page, family| page + &section(family))
}

fn section(family: &Family) -> String {
    let prefixes = family.scopes.iter().map(|scope| scope.text.replace('{', "<").replace('}', ">"));
    let mut text = format!("\n## {}\n\nUnder {}.\n", family.title, listed(prefixes, " or "));

    let mut described = family
        .rows
        .iter()
        .filter(|row| !matches!(row.effect, Effect::None | Effect::JvmOnly))
        .peekable();
    if described.peek().is_some() {
        text += "\n| Key | Type | Meaning |\n|---|---|---|\n";
    }
    for row in described {
        let key = if row.key.is_empty() { "[n]" } else { row.key };
        let kind = row.kind.map(type_name).unwrap_or_default();
        text += &format!("| `{key}` | {kind} | {} |\n", meaning(family, row));
    }

    let keys = |wanted: fn(&&Row) -> bool| {
        listed(family.rows.iter().filter(wanted).map(|row| row.key), ", ")
    };
    for (remark, keys) in [
        ("Skipped without a word if unusable", keys(|row| row.is_lenient)),
        ("Accepted, with no effect", keys(|row| matches!(row.effect, Effect::None))),
        (
            "Meaningless outside a JVM, with a warning",
            keys(|row| matches!(row.effect, Effect::JvmOnly)),
        ),
    ] {
        if !keys.is_empty() {
            text += &format!("\n{remark}: {keys}.\n");
        }
    }
    text
}

fn listed(words: impl Iterator<Item = impl AsRef<str>>, separator: &str) -> String {
    words.map(|word| format!("`{}`", word.as_ref())).collect::<Vec<_>>().join(separator)
}

fn type_name(kind: Kind) -> String {
    match kind {
        Kind::Flag => "flag".to_owned(),
        Kind::Integer => "whole number".to_owned(),
        Kind::Decimal => "number".to_owned(),
        Kind::Time => "time".to_owned(),
        Kind::Text => "text".to_owned(),
        Kind::Secret => "secret".to_owned(),
        Kind::Choice(words) => listed(words.iter(), ", "),
        Kind::List(item) => format!("list of {}", type_name(*item)),
        Kind::Map(entry) => format!("map of {}", type_name(*entry)),
        Kind::Tables(members) => {
            let is_call = |name: &&str| CALL_FIELDS.iter().any(|field| field.key == *name);
            let (call, own): (Vec<_>, Vec<_>) =
                members().iter().map(|(name, _)| *name).partition(is_call);
            let range = call.first().zip(call.last());
            let call =
                range.map(|(first, last)| format!(" and the keys from `{first}` to `{last}`"));
            format!("list of tables with {}{}", listed(own.iter(), ", "), call.unwrap_or_default())
        }
    }
}
