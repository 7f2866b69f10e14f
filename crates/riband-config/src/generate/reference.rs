//! The reference page.

use super::meaning;
use crate::fields::CALL_FIELDS;
use crate::keys::{Effect, FAMILIES, Family, Row};
use crate::value::Kind;

const INTRODUCTION: &str = "\
# Key reference

riband's own keys come first, then those of Spring's libraries, which keep the types that they have in Java.
[Configuration](configuration.md) tells how files, profiles and the environment combine, and how values are written.

- In a prefix, `<service>` is a service's name or `default`.
- Where two sections set one thing for one service, the earlier wins.
- A key that is *not followed* or *JVM only* gets a warning from `riband check`, with any alternative.
- A key marked † describes the application itself, and is skipped silently if its value is unusable.

This page is generated: `UPDATE_DOCS=1 cargo test -p riband-config generated`.
";

/// A default of more words than this stays in its sentence, to keep the column of types narrow.
const LONGEST_DEFAULT: usize = 4;

/// Every key that riband knows, as a Markdown page.
pub fn key_reference() -> String {
    FAMILIES.iter().fold(INTRODUCTION.to_owned(), |page, family| page + &section(family))
}

fn section(family: &Family) -> String {
    let prefixes = family.scopes.iter().map(|scope| scope.text.replace('{', "<").replace('}', ">"));
    let mut text = format!("\n## {}\n\nUnder {}.\n", family.title, listed(prefixes, " or "));
    text += &if family.is_ours() { own_table(family) } else { spring_table(family) };

    let keys = |wanted: fn(&&Row) -> bool| {
        listed(family.rows.iter().filter(wanted).map(|row| row.key), ", ")
    };
    for (remark, keys) in [
        ("Not followed", keys(|row| matches!(row.effect, Effect::Unsupported(_)))),
        ("No effect", keys(|row| matches!(row.effect, Effect::None))),
        ("JVM only", keys(|row| matches!(row.effect, Effect::JvmOnly))),
    ] {
        if !keys.is_empty() {
            text += &format!("\n{remark}: {keys}.\n");
        }
    }
    text
}

fn own_table(family: &Family) -> String {
    let mut text = "\n| Key | Type (default) | Meaning |\n|---|---|---|\n".to_owned();
    for row in &family.rows {
        let mut kind = row.kind.map(type_name).unwrap_or_default();
        let mut meaning = meaning(family, row);
        if let Some((default, rest)) = split_default(&meaning) {
            kind += &format!(" ({default})");
            meaning = rest;
        }
        text += &format!("| `{}` | {kind} | {meaning} |\n", row.key);
    }
    text
}

/// Takes a short sentence such as "Defaults to 5 s." out of `meaning`. Returns its value and the
/// other sentences.
fn split_default(meaning: &str) -> Option<(&str, String)> {
    let (before, rest) = meaning.split_once(" Defaults to ")?;
    let end = rest.find(". ").or_else(|| rest.rfind('.'))?;
    let (default, after) = (&rest[..end], &rest[end + 1..]);
    (default.split(' ').count() <= LONGEST_DEFAULT).then(|| (default, format!("{before}{after}")))
}

/// Keys that set the same thing share a line.
fn spring_table(family: &Family) -> String {
    let mut lines: Vec<(Vec<String>, String)> = Vec::new();
    for row in family.rows.iter().filter(|row| row.is_used()) {
        let meaning = match (row.effect, row.kind) {
            (Effect::Sets(ours, None), _) => format!("`{ours}`"),
            (Effect::Sets(ours, Some(conversion)), _) => format!("`{ours}`: {}", conversion.remark),
            (Effect::Combined(meaning), Some(kind @ (Kind::Choice(_) | Kind::Tables(_)))) => {
                format!("{meaning} ({})", type_name(kind))
            }
            _ => meaning(family, row),
        };
        let key = if row.key.is_empty() { "[n]" } else { row.key };
        let key = format!("`{key}`{}", if row.is_lenient { "†" } else { "" });
        // A description such as "Its older name" refers to the line above it.
        let can_share = matches!(row.effect, Effect::Sets(..));
        match lines.iter_mut().find(|(_, other)| can_share && *other == meaning) {
            Some((keys, _)) => keys.push(key),
            None => lines.push((vec![key], meaning)),
        }
    }
    if lines.is_empty() {
        return String::new();
    }
    let head = "\n| Key | riband's key, or meaning |\n|---|---|\n".to_owned();
    lines.iter().fold(head, |text, (keys, meaning)| {
        text + &format!("| {} | {meaning} |\n", keys.join(", "))
    })
}

fn listed(words: impl Iterator<Item = impl AsRef<str>>, separator: &str) -> String {
    words.map(|word| format!("`{}`", word.as_ref())).collect::<Vec<_>>().join(separator)
}

fn type_name(kind: Kind) -> String {
    match kind {
        Kind::Flag => "flag".to_owned(),
        Kind::Integer => "integer".to_owned(),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_short_default_is_taken_out_of_its_description() {
        assert_eq!(split_default("A. Defaults to 0.5."), Some(("0.5", "A.".to_owned())));
        assert_eq!(split_default("A. Defaults to 1 s. B."), Some(("1 s", "A. B.".to_owned())));
        assert_eq!(split_default("A. Defaults to 1 s, or 10 s for ordinary URLs."), None);
        assert_eq!(split_default("A."), None);
    }
}
