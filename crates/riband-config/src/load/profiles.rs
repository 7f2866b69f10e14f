//! Which profiles are active, and which documents count under them.

use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;

use crate::diagnostic::{Diagnostic, Severity, quoted};
use crate::entry::{Document, Entry};
use crate::value::{BUILD_TOKEN, List, Node, Reader, Text, unquote};

const MAX_PROFILES: usize = 256;
const MAX_NESTING: usize = 32;
const NO_PROFILE: &str = "it selects no profile";

/// The texts of a list. An item that only a build would fill in is left out, with a warning.
pub(super) fn texts<'e>(
    entries: impl IntoIterator<Item = &'e Rc<Entry>>,
    reader: &mut Reader<'_>,
) -> Vec<String> {
    let mut texts = Vec::new();
    for entry in entries {
        let mut node = Node::leaf(entry);
        let (tokens, others): (Vec<_>, Vec<_>) =
            unquote(entry.clean_value()).split(',').partition(|item| is_build_token(item));
        if !tokens.is_empty() {
            let what = if others.is_empty() { "nothing" } else { "only a part" };
            let message = format!("{} selects {what} until it is built", quoted(entry));
            let warning = Diagnostic::warning("build-token", message).at_value(entry);
            reader.report(warning.help(BUILD_TOKEN));
            node.entry = Rc::new(Entry { value: others.join(","), ..Entry::clone(entry) });
        }
        texts.extend(reader.read::<List<Text>>(Some(&node)).into_iter().flatten());
    }
    texts
}

fn is_build_token(item: &str) -> bool {
    let item = item.trim();
    ['@', '#'].iter().any(|&mark| item.starts_with(mark) && item.ends_with(mark))
}

/// The active profiles, weakest first. `chosen` are the user's.
pub(super) fn active(chosen: &[String], reader: &mut Reader<'_>) -> Vec<String> {
    let mut names = included(reader);
    if chosen.is_empty() {
        names.extend(named("spring.profiles.active", reader));
    }
    names.extend_from_slice(chosen);
    if names.is_empty() {
        names = named("spring.profiles.default", reader);
    }
    if names.is_empty() {
        names.push("default".to_owned());
    }
    let mut profiles = Vec::new();
    add(names, &mut profiles, reader);
    profiles
}

/// What any document asks to include.
pub(super) fn included(reader: &mut Reader<'_>) -> Vec<String> {
    let documents = reader.properties.documents.iter().rev();
    let entries = documents.flat_map(|document| document.find_list("spring.profiles.include"));
    optional_texts(entries, NO_PROFILE, reader)
}

/// Adds each new name, followed by its group.
pub(super) fn add(names: Vec<String>, profiles: &mut Vec<String>, reader: &mut Reader<'_>) {
    for name in names {
        if !profiles.contains(&name) && profiles.len() < MAX_PROFILES {
            let group = named(&format!("spring.profiles.group.{name}"), reader);
            profiles.push(name);
            add(group, profiles, reader);
        }
    }
}

/// The profiles that `key` names. A `${name}` that is not set is only a warning, because builds
/// fill those in too.
fn named(key: &str, reader: &mut Reader<'_>) -> Vec<String> {
    optional_texts(reader.properties.find_list(key), NO_PROFILE, reader)
}

/// Like [`texts`], but an unusable item is only a warning, which tells the `consequence`.
pub(super) fn optional_texts<'e>(
    entries: impl IntoIterator<Item = &'e Rc<Entry>>,
    consequence: &str,
    reader: &mut Reader<'_>,
) -> Vec<String> {
    let before = reader.diagnostics.len();
    let names = texts(entries, reader);
    for diagnostic in &mut reader.diagnostics[before..] {
        diagnostic.severity = Severity::Warning;
        diagnostic.note = Some(consequence.to_owned());
    }
    names
}

/// Whether a document is active. While `profiles` are not known, only those without a condition
/// are.
pub(super) fn is_active(
    document: &Document,
    profiles: Option<&[String]>,
    reader: &mut Reader<'_>,
) -> bool {
    if let Some(platform) = document.find("spring.config.activate.on-cloud-platform") {
        let in_pod = reader.properties.find("KUBERNETES_SERVICE_HOST").is_some();
        if !platform.clean_value().eq_ignore_ascii_case(if in_pod { "kubernetes" } else { "none" })
        {
            return false;
        }
    }
    let conditions = conditions(document);
    let Some(&first) = conditions.first() else { return true };
    let Some(profiles) = profiles else { return false };
    texts(conditions, reader).iter().any(|expression| {
        evaluate(expression, profiles).unwrap_or_else(|| {
            let expected = "write a profile, or an expression such as `(prod | stage) & !eu`";
            reader.unusable(&Node::leaf(first), expected);
            false
        })
    })
}

/// The entries that limit a document to some profiles.
pub(super) fn conditions(document: &Document) -> Vec<&Rc<Entry>> {
    let keys = ["spring.config.activate.on-profile", "spring.profiles"];
    let entries = keys.iter().flat_map(|key| document.find_list(key));
    entries.filter(|condition| !condition.clean_value().is_empty()).collect()
}

/// Warns of active profiles that no document's condition and no file's name mentions.
pub(super) fn report_unused(
    profiles: &[String],
    conditions: &[Rc<Entry>],
    files: &[PathBuf],
    reader: &mut Reader<'_>,
) {
    let words = conditions
        .iter()
        .flat_map(|condition| condition.clean_value().split([',', '&', '|', '(', ')', '!']));
    let mentioned: HashSet<_> = words.map(str::trim).chain(["default"]).collect();
    for profile in profiles.iter().filter(|profile| !mentioned.contains(profile.as_str())) {
        let suffix = format!("-{profile}");
        let mut stems = files.iter().filter_map(|file| file.file_stem()?.to_str());
        let group = reader.properties.find_list(&format!("spring.profiles.group.{profile}"));
        if group.is_empty() && !stems.any(|stem| stem.ends_with(&suffix)) {
            let message = format!("the profile `{profile}` selects no file and no document");
            reader.report(
                Diagnostic::warning("unused-profile", message)
                    .help("check its spelling and its case"),
            );
        }
    }
}

/// `None` if the expression is malformed. As in Spring, `&` and `|` mix only with parentheses.
fn evaluate(expression: &str, profiles: &[String]) -> Option<bool> {
    let mut parser = Expression { rest: expression, profiles };
    parser.chain(0).filter(|_| parser.rest.trim().is_empty())
}

struct Expression<'a> {
    rest: &'a str,
    profiles: &'a [String],
}

impl Expression<'_> {
    fn take(&mut self, sign: char) -> bool {
        self.rest.trim_start().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn chain(&mut self, depth: usize) -> Option<bool> {
        let mut holds = self.operand(depth)?;
        let is_conjunction = self.rest.trim_start().starts_with('&');
        while self.take(if is_conjunction { '&' } else { '|' }) {
            let next = self.operand(depth)?;
            holds = if is_conjunction { holds && next } else { holds || next };
        }
        Some(holds)
    }

    fn operand(&mut self, depth: usize) -> Option<bool> {
        if depth > MAX_NESTING {
            return None;
        }
        if self.take('!') {
            return self.operand(depth + 1).map(|holds| !holds);
        }
        if self.take('(') {
            return self.chain(depth + 1).filter(|_| self.take(')'));
        }
        let length = self.rest.find(['&', '|', '(', ')', '!']).unwrap_or(self.rest.len());
        let name = self.rest[..length].trim();
        self.rest = &self.rest[length..];
        (!name.is_empty()).then(|| self.profiles.iter().any(|profile| profile == name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evaluates_springs_expressions() {
        let profiles = ["prod".to_owned(), "eu".to_owned()];
        for (expression, expected) in [
            ("prod", Some(true)),
            ("!prod", Some(false)),
            ("prod & !eu", Some(false)),
            ("(dev | prod) & eu", Some(true)),
            ("!(dev & prod)", Some(true)),
            ("dev | prod & eu", None),
            ("(prod", None),
            ("prod &", None),
        ] {
            assert_eq!(evaluate(expression, &profiles), expected, "{expression}");
        }
    }
}
