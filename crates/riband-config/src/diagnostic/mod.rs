//! What is wrong with a configuration, and where.

mod excerpt;

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::entry::{Entry, Source};
use crate::mask;
use excerpt::Excerpt;

/// Whether a [`Diagnostic`] stops the configuration from loading.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// It does.
    Error,
    /// It loads, but probably does not do what its author expects.
    Warning,
}

/// A place in a file, or the name of a source that has no lines.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Location {
    /// A file's path, `environment`, or a server's name for what it sent.
    pub source: String,
    /// The line, from 1.
    pub line: Option<usize>,
}

impl Location {
    pub(crate) fn new(source: &Source, offset: usize) -> Self {
        let line = source.line_at(offset).map(|(number, _)| number);
        Self { source: mask::printable(&source.name), line }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// One finding. It holds no password. `Display` gives one line; [`render`](Self::render) quotes the
/// source.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// Whether it stops the configuration from loading.
    pub severity: Severity,
    /// A stable name for this kind of finding, such as `unknown-key`.
    pub code: &'static str,
    /// What is wrong.
    pub message: String,
    /// Where, if it has one place.
    pub location: Option<Location>,
    /// The reasoning behind the message.
    pub note: Option<String>,
    /// What to do about it.
    pub help: Option<String>,
    excerpt: Option<Excerpt>,
}

impl Diagnostic {
    pub(crate) fn error(code: &'static str, message: impl AsRef<str>) -> Self {
        Self {
            severity: Severity::Error,
            code,
            message: mask::printable(message.as_ref()),
            location: None,
            note: None,
            help: None,
            excerpt: None,
        }
    }

    /// The error for settings that can be read, but with which no client can be built.
    #[doc(hidden)]
    pub fn unusable(message: &str, help: Option<&str>) -> Self {
        let error = Self::error("unusable", message);
        help.into_iter().fold(error, Self::help)
    }

    /// The warning for a TLS file that the settings name, but that is not on this machine.
    #[doc(hidden)]
    pub fn missing_file(path: &std::path::Path) -> Self {
        Self::warning("missing-file", format!("the TLS file {} is not here", path.display()))
            .help("riband will not start without it; run `riband check` where it is")
    }

    pub(crate) fn warning(code: &'static str, message: impl AsRef<str>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(code, message) }
    }

    pub(crate) fn note(self, note: impl AsRef<str>) -> Self {
        Self { note: Some(mask::printable(note.as_ref())), ..self }
    }

    pub(crate) fn help(self, help: impl AsRef<str>) -> Self {
        Self { help: Some(mask::printable(help.as_ref())), ..self }
    }

    /// Points at a key whose meaning is not known. Its value could be anything, so it is shown only
    /// if it does not look like a password.
    pub(crate) fn at_key(self, entry: &Entry) -> Self {
        let show_value = !mask::is_sensitive_key(&entry.key)
            && mask::looks_harmless(&entry.key, entry.clean_value());
        self.at_entry(entry, entry.key_span.start, show_value)
    }

    /// Points at a key whose meaning is known.
    pub(crate) fn at_known_key(self, entry: &Entry) -> Self {
        self.at_entry(entry, entry.key_span.start, !mask::is_sensitive_known_key(&entry.key))
    }

    /// Gives an entry's place without quoting it.
    pub(crate) fn at_line_of(self, entry: &Entry) -> Self {
        Self { location: Some(Location::new(&entry.source, entry.key_span.start)), ..self }
    }

    /// Points at the value of a key whose meaning is known.
    pub(crate) fn at_value(self, entry: &Entry) -> Self {
        self.at_entry(entry, entry.value_span.start, !mask::is_sensitive_known_key(&entry.key))
    }

    fn at_entry(self, entry: &Entry, offset: usize, show_value: bool) -> Self {
        let excerpt = Excerpt::of_entry(entry, offset, show_value);
        Self { location: Some(Location::new(&entry.source, offset)), excerpt, ..self }
    }

    /// Points at text that could not be parsed.
    pub(crate) fn at_offset(self, source: &Source, offset: usize) -> Self {
        let excerpt = Excerpt::of_unparsed(source, offset);
        Self { location: Some(Location::new(source, offset)), excerpt, ..self }
    }

    /// Lays the finding out as a compiler would, with ANSI colours if `color` is set.
    pub fn render(&self, color: bool) -> String {
        let level = if self.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
        let mut group = Group::with_title(level.primary_title(&self.message).id(self.code));
        match (&self.location, &self.excerpt) {
            (Some(Location { source, line: Some(line) }), Some(excerpt)) => {
                let focus = AnnotationKind::Primary.span(excerpt.focus.clone());
                let snippet = Snippet::source(&excerpt.text).line_start(*line).path(source);
                group = group.element(snippet.annotation(focus));
            }
            (Some(location), _) => {
                group = group.element(annotate_snippets::Origin::path(location.to_string()));
            }
            (None, _) => {}
        }
        let group = group
            .elements(self.note.iter().map(|note| Level::NOTE.message(note)))
            .elements(self.help.iter().map(|help| Level::HELP.message(help)));
        if color { Renderer::styled() } else { Renderer::plain() }.render(&[group])
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = &self.location {
            write!(f, "{location}: ")?;
        }
        f.write_str(&self.message)?;
        self.note.iter().chain(&self.help).try_for_each(|more| write!(f, "; {more}"))
    }
}

/// The configuration cannot be used. Prints every error, each with its line.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConfigError {
    /// All the errors; there is at least one.
    pub errors: Vec<Diagnostic>,
    /// The warnings found along the way, which may explain the errors.
    pub warnings: Vec<Diagnostic>,
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the configuration cannot be used")?;
        self.errors.iter().try_for_each(|error| write!(f, "\n\n{}", error.render(false)))
    }
}

/// The same as `Display`, because this is what `main` prints for an error it returns.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for ConfigError {}

/// A key as it is named in a message.
pub(crate) fn quoted(entry: &Entry) -> String {
    const MAX_KEY: usize = 300;
    let key = mask::urls(&entry.key);
    format!("`{}`", riband_core::text::truncate(&key, MAX_KEY))
}
