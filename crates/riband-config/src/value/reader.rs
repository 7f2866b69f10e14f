//! Reads typed values from entries, and reports those that cannot be used.

use super::node::Node;
use super::{Codec, Kind};
use crate::diagnostic::{Diagnostic, Severity, quoted};
use crate::entry::{Entry, Style};
use crate::mask;
use crate::placeholder::Properties;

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
    pub(crate) fn detect_errors<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> (T, bool) {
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
        if let Some(why_unusable) = why_unusable(&text, entry, kind) {
            self.unusable(node, why_unusable);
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
    let has_password = before.rsplit("://").next().is_some_and(|it| it.contains(':'));
    (mask::is_token_name(name) && !has_password)
        .then(|| &text[before.len()..before.len() + name.len() + 2])
}

/// Why a text cannot be used as it stands, whatever its type: it is garbled, encrypted, or still to
/// be filled in by a build.
fn why_unusable(text: &str, entry: &Entry, kind: Kind) -> Option<&'static str> {
    // In a password, or in a text under riband's own keys, `@name@` is a token only if it is the
    // whole value.
    let is_free = matches!(kind, Kind::Secret) || (entry.is_native() && matches!(kind, Kind::Text));
    let is_build_token = build_token(text).is_some_and(|token| !is_free || token == text);
    let is_octal = entry.style == Style::Plain
        && matches!(kind, Kind::Integer | Kind::Decimal | Kind::Time)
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
