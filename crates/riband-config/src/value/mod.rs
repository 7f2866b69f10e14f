//! The types of values: how each is read from entries and shown again.

mod collections;
mod instances;
mod names;
mod scalars;
mod shown;
mod time;
mod time_units;

use std::collections::BTreeMap;
use std::rc::Rc;

pub(crate) use collections::*;
pub(crate) use instances::Instances;
pub(crate) use names::*;
pub(crate) use scalars::*;
pub(crate) use shown::{Shown, json_name};
pub use time::parse_duration;
pub(crate) use time::{Interval, Time};
pub(crate) use time_units::format_time;

use crate::diagnostic::{Diagnostic, Severity, quoted};
use crate::entry::{Entry, Style};
use crate::placeholder::Properties;

/// The shape of a value, for matching keys and for documentation.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Kind {
    Flag,
    Whole,
    Decimal,
    Time,
    Text,
    Secret,
    Choice(&'static [&'static str]),
    List(&'static Kind),
    Map(&'static Kind),
    /// A list whose items have these members.
    Tables(fn() -> &'static [(&'static str, Kind)]),
}

/// One step from a key down into its list or map.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Step {
    Index(usize),
    Name(String),
}

/// What was written for a key: one value, or the items below it.
#[derive(Debug, Clone)]
pub(crate) struct Node {
    /// The value, or for a node with children the first of theirs.
    pub(crate) entry: Rc<Entry>,
    pub(crate) children: BTreeMap<Step, Node>,
}

impl Node {
    pub(crate) fn leaf(entry: &Rc<Entry>) -> Self {
        Self { entry: Rc::clone(entry), children: BTreeMap::new() }
    }

    /// A value that follows from this node's, and points at the same place.
    pub(crate) fn derive(&self, value: impl Into<String>) -> Self {
        let Entry { key, source, key_span, value_span, .. } = &*self.entry;
        Self::leaf(&Rc::new(Entry {
            key: key.clone(),
            value: value.into(),
            style: Style::Derived,
            source: Rc::clone(source),
            key_span: key_span.clone(),
            value_span: value_span.clone(),
        }))
    }

    /// The children of a map.
    pub(crate) fn named(&self) -> impl Iterator<Item = (&str, &Node)> {
        self.children.iter().filter_map(|(step, child)| match step {
            Step::Name(name) => Some((name.as_str(), child)),
            Step::Index(_) => None,
        })
    }

    pub(crate) fn member(&self, name: &str) -> Option<&Node> {
        self.children.get(&Step::Name(name.to_owned()))
    }

    /// Whether the key was left without a value, or with placeholders that come to nothing.
    pub(crate) fn is_unset(&self, properties: &Properties) -> bool {
        let is_blank = || properties.resolve(&self.entry, true).is_ok_and(|text| text.is_empty());
        self.children.is_empty() && !self.is_explicitly_empty() && is_blank()
    }

    /// Whether the user wrote `""` or `[]`, rather than nothing. Only our own keys tell them apart.
    fn is_explicitly_empty(&self) -> bool {
        let Entry { key, value, style, .. } = &*self.entry;
        value.is_empty() && *style == Style::Quoted && key.starts_with("riband")
    }
}

/// A type of value.
pub(crate) trait Codec {
    type Value;
    const KIND: Kind;

    /// `None` if the value is empty, or unusable and reported.
    fn read(node: &Node, reader: &mut Reader<'_>) -> Option<Self::Value>;

    fn show(value: &Self::Value) -> Shown;
}

/// A type of value that is written as one text.
pub(crate) trait Scalar {
    type Value;
    const KIND: Kind;

    /// The error tells what is expected, and never quotes the text.
    fn parse(text: &str) -> Result<Self::Value, String>;

    fn show(value: &Self::Value) -> Shown;
}

impl<S: Scalar> Codec for S {
    type Value = S::Value;
    const KIND: Kind = S::KIND;

    fn read(node: &Node, reader: &mut Reader<'_>) -> Option<S::Value> {
        let text = reader.text(node, S::KIND)?;
        S::parse(&text).map_err(|expected| reader.unusable(node, &expected)).ok()
    }

    fn show(value: &S::Value) -> Shown {
        S::show(value)
    }
}

/// Reads values and gathers what is wrong with them.
pub(crate) struct Reader<'a> {
    pub(crate) properties: &'a Properties,
    pub(crate) diagnostics: &'a mut Vec<Diagnostic>,
}

impl Reader<'_> {
    pub(crate) fn read<C: Codec>(&mut self, node: Option<&Node>) -> Option<C::Value> {
        C::read(node?, self)
    }

    /// Reads a key by its name, for the few that are needed before the others are matched.
    pub(crate) fn get<C: Codec>(&mut self, name: &str) -> Option<C::Value> {
        C::read(&Node::leaf(self.properties.find(name)?), self)
    }

    pub(crate) fn report(&mut self, diagnostic: Diagnostic) {
        self.diagnostics.push(diagnostic);
    }

    pub(crate) fn unusable(&mut self, node: &Node, expected: &str) {
        let message = format!("the value of {} cannot be used", quoted(&node.entry));
        // A token for a port comes after a colon, where `build_token` does not look.
        let has_token = node
            .entry
            .clean_value()
            .split(':')
            .any(|part| part.starts_with('@') && build_token(part).is_some());
        let help = if has_token { BUILD_TOKEN } else { expected };
        self.report(Diagnostic::error("bad-value", message).at_value(&node.entry).help(help));
    }

    /// Runs `read`, and tells whether it reported an error.
    pub(crate) fn watch<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> (T, bool) {
        let before = self.diagnostics.len();
        let value = read(self);
        (value, self.diagnostics[before..].iter().any(|found| found.severity == Severity::Error))
    }

    /// Runs `read` and drops whatever it reports.
    pub(crate) fn quietly<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.diagnostics.len();
        let value = read(self);
        self.diagnostics.truncate(before);
        value
    }

    /// The text that a value of this kind stands for. `None` if it is empty or was reported.
    pub(crate) fn text(&mut self, node: &Node, kind: Kind) -> Option<String> {
        let entry = &node.entry;
        if !node.children.is_empty() {
            self.unusable(node, "this key takes one value, not a list");
            return None;
        }
        let text = if entry.style == Style::Derived {
            entry.value.clone()
        } else {
            let resolved = self.properties.resolve(entry, matches!(kind, Kind::Secret));
            resolved.map_err(|error| self.report(*error)).ok()?
        };
        let is_free_text = matches!(kind, Kind::Text | Kind::Secret);
        // `.properties` has no quoting, but people quote all the same.
        let is_quoted_line = entry.style == Style::Line && text.matches(['"', '\'']).count() == 2;
        let text = match kind {
            Kind::Secret => text,
            Kind::Text if !is_quoted_line => text,
            _ => unquote(text.trim()).to_owned(),
        };
        if let Some(flaw) = flaw(&text, entry, kind) {
            self.unusable(node, flaw);
            return None;
        }
        (!text.is_empty() || (is_free_text && node.is_explicitly_empty())).then_some(text)
    }
}

pub(crate) fn unquote(text: &str) -> &str {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).map_or(text, str::trim)
}

/// What to do about a token such as `@profile.name@`.
pub(crate) const BUILD_TOKEN: &str =
    "it holds a token that Maven fills in; read the built files, as with --config target/classes";

/// The first `@name@` in a text, unless it could be part of a URL's password.
fn build_token(text: &str) -> Option<&str> {
    let (before, rest) = text.split_once('@')?;
    let (name, _) = rest.split_once('@')?;
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let has_password = before.rsplit("://").next().is_some_and(|it| it.contains(':'));
    (is_name && !name.is_empty() && !has_password)
        .then(|| &text[before.len()..before.len() + name.len() + 2])
}

/// Why a text cannot be taken at face value.
fn flaw(text: &str, entry: &Entry, kind: Kind) -> Option<&'static str> {
    // A password, or a text for riband alone, may have anything around its `@` signs.
    let is_free = matches!(kind, Kind::Secret) || (entry.is_native() && matches!(kind, Kind::Text));
    let is_build_token = build_token(text).is_some_and(|token| !is_free || token == text);
    let is_octal = entry.style == Style::Plain
        && matches!(kind, Kind::Whole | Kind::Decimal | Kind::Time)
        && text.starts_with('0')
        && text.parse::<u64>().is_ok_and(|number| number >= 8);
    if text.contains(char::REPLACEMENT_CHARACTER) {
        Some(
            "it holds bytes that are not UTF-8, or a broken \\u escape; save the file in the UTF-8 encoding",
        )
    } else if is_build_token {
        Some(BUILD_TOKEN)
    } else if text.starts_with("{cipher}") || (text.starts_with("ENC(") && text.ends_with(')')) {
        Some("it is encrypted, and riband cannot decrypt it; override the key in the environment")
    } else if text.contains('，') && !matches!(kind, Kind::Text | Kind::Secret) {
        Some("it holds a full-width comma; retype it as a plain one")
    } else if is_octal {
        Some("Spring reads a YAML number with a leading zero as octal; drop the zero")
    } else {
        None
    }
}
