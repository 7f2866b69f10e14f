//! A key and its value, with the place where they were written.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use crate::key;

/// A text that entries come from: a file, the environment, or a server's answer.
#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) name: String,
    /// Empty if the source has no lines to point at.
    pub(crate) text: String,
    line_starts: Vec<usize>,
}

impl Source {
    pub(crate) fn new(name: impl Into<String>, text: String) -> Rc<Self> {
        let bytes = text.as_bytes();
        let ends_line = |at: usize| {
            bytes[at] == b'\n' || (bytes[at] == b'\r' && bytes.get(at + 1) != Some(&b'\n'))
        };
        let later_starts = (0..bytes.len()).filter(|&at| ends_line(at)).map(|at| at + 1);
        let line_starts = std::iter::once(0).chain(later_starts).collect();
        Rc::new(Self { name: name.into(), text, line_starts })
    }

    /// The number, from 1, and the extent of the line that holds a byte.
    pub(crate) fn line_at(&self, offset: usize) -> Option<(usize, Range<usize>)> {
        if self.text.is_empty() {
            return None;
        }
        let number = self.line_starts.partition_point(|&start| start <= offset);
        let start = self.line_starts[number - 1];
        let end = self.line_starts.get(number).copied().unwrap_or(self.text.len());
        Some((number, start..start + self.text[start..end].trim_end_matches(['\r', '\n']).len()))
    }
}

/// How a value was written, which decides whether blanks and comments are part of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    /// The rest of a `.properties` line, which may end in blanks or a comment.
    Line,
    /// An unquoted YAML scalar.
    Plain,
    /// A quoted string or an empty list: meant exactly, even if empty.
    Quoted,
    /// A value of the environment or a server, or a TOML number.
    Bare,
    /// Worked out from other entries, with no placeholders left.
    Derived,
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    /// The flattened key, spelt as it was written.
    pub(crate) key: String,
    pub(crate) value: String,
    pub(crate) style: Style,
    pub(crate) source: Rc<Source>,
    pub(crate) key_span: Range<usize>,
    pub(crate) value_span: Range<usize>,
}

impl Entry {
    /// An entry of a source that has no lines.
    pub(crate) fn bare(source: &Rc<Source>, key: String, value: String) -> Self {
        let source = Rc::clone(source);
        Self { key, value, style: Style::Bare, source, key_span: 0..0, value_span: 0..0 }
    }

    /// Whether the key is one of riband's own.
    pub(crate) fn is_native(&self) -> bool {
        self.key.split(['.', '_']).next().is_some_and(|root| root.eq_ignore_ascii_case("riband"))
    }

    /// Whether the key is under OpenFeign's `client.config`, with either of its prefixes.
    pub(crate) fn is_feign_client_key(&self) -> bool {
        key::fold(&self.key).contains("feignclientconfig")
    }

    /// The value without surrounding blanks and a trailing `# comment`. Java keeps both in a
    /// `.properties` value, but users do not mean them.
    pub(crate) fn clean_value(&self) -> &str {
        match self.style {
            Style::Line => {
                let is_comment = |&at: &usize| self.value[..at].ends_with(char::is_whitespace);
                let comment = self.value.match_indices('#').map(|(at, _)| at).find(is_comment);
                self.value[..comment.unwrap_or(self.value.len())].trim()
            }
            Style::Plain | Style::Bare => self.value.trim(),
            Style::Quoted | Style::Derived => &self.value,
        }
    }
}

/// Entries that are switched on or off together. Of two with one key, the later counts.
#[derive(Debug, Default)]
pub(crate) struct Document {
    pub(crate) entries: Vec<Rc<Entry>>,
    /// Whether the keys are names of environment variables.
    pub(crate) is_environment: bool,
    by_key: OnceCell<HashMap<String, usize>>,
    by_relaxed_key: OnceCell<HashMap<String, usize>>,
}

impl Document {
    pub(crate) fn new(entries: impl IntoIterator<Item = Entry>) -> Self {
        Self { entries: entries.into_iter().map(Rc::new).collect(), ..Self::default() }
    }

    pub(crate) fn environment(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let source = Source::new("environment", String::new());
        let entries = variables.into_iter().map(|(name, value)| Entry::bare(&source, name, value));
        Self { is_environment: true, ..Self::new(entries) }
    }

    /// Finds a key as Spring does: a `name` in lower case matches any relaxed spelling, and any
    /// other must match exactly.
    pub(crate) fn find(&self, name: &str) -> Option<&Rc<Entry>> {
        let exact = |name: &str| self.by_key.get_or_init(|| self.index(str::to_owned)).get(name);
        let position = exact(name).or_else(|| {
            if self.is_environment {
                let upper = key::segments(name).join("_").to_ascii_uppercase();
                exact(&upper.replace('-', "_")).or_else(|| exact(&upper.replace('-', "")))
            } else if name.contains(|c: char| c.is_ascii_uppercase() || c == '_') {
                None
            } else {
                let relaxed = self.by_relaxed_key.get_or_init(|| self.index(key::relaxed));
                relaxed.get(&key::relaxed(name))
            }
        });
        position.map(|&position| &self.entries[position])
    }

    /// The entry for `name`, or those for `name[0]`, `name[1]` and so on.
    pub(crate) fn find_list(&self, name: &str) -> Vec<&Rc<Entry>> {
        match self.find(name) {
            Some(entry) => vec![entry],
            None => (0..).map_while(|index| self.find(&format!("{name}[{index}]"))).collect(),
        }
    }

    fn index(&self, spell: fn(&str) -> String) -> HashMap<String, usize> {
        self.entries.iter().enumerate().map(|(at, entry)| (spell(&entry.key), at)).collect()
    }
}
