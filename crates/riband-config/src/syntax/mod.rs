//! Turns the text of a file into documents of flat keys.

mod properties;
mod toml;
mod yaml;

use std::ops::Range;
use std::rc::Rc;

use crate::diagnostic::Diagnostic;
use crate::entry::{Document, Entry, Source, Style};

/// The most bytes in one file, or in one answer from a configuration server.
pub const MAX_FILE_BYTES: usize = 8 << 20;
const MAX_NESTING: usize = 128;
const MAX_DOCUMENTS: usize = 1000;

/// Characters that look like a blank or like nothing, but are part of a word to every parser.
pub(crate) const UNUSUAL_SPACES: [char; 3] = ['\u{a0}', '\u{3000}', '\u{feff}'];

/// The syntax of a configuration text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Java's `.properties`.
    Properties,
    /// YAML, which includes JSON.
    Yaml,
    /// TOML.
    Toml,
}

impl Format {
    /// The format that a file's name shows, even behind a further ending such as `.txt`.
    pub(crate) fn of_name(name: &str) -> Option<Self> {
        name.rsplit('.').find_map(|ending| match ending.to_ascii_lowercase().as_str() {
            "properties" => Some(Self::Properties),
            "yml" | "yaml" | "json" => Some(Self::Yaml),
            "toml" => Some(Self::Toml),
            _ => None,
        })
    }
}

pub(crate) type Parsed<T> = Result<T, Box<Diagnostic>>;

pub(crate) fn parse(name: &str, bytes: &[u8], format: Format) -> Parsed<Vec<Rc<Document>>> {
    if bytes.len() > MAX_FILE_BYTES {
        let message = format!("{name} is larger than {} MiB", MAX_FILE_BYTES >> 20);
        return Err(Diagnostic::error("limit", message)
            .help("check that it is the right file")
            .into());
    }
    // The file is decoded as UTF-8. In a GBK or Shift JIS file, a character's bytes can then turn
    // into a control code, which YAML refuses, or into a backslash, which would continue the line.
    let is_misdecoded = |c| matches!(c, '\u{80}'..='\u{9f}' | '\u{FFFE}' | '\u{FFFF}');
    let text = encoding_rs::UTF_8.decode(bytes).0.replace(is_misdecoded, "\u{FFFD}");
    let text = text.replace("\u{FFFD}\\", "\u{FFFD}?");
    let source = Source::new(name, text);
    let mut output = Output::new(&source);
    match format {
        Format::Properties => properties::parse(&source.text, &mut output)?,
        Format::Yaml => yaml::parse(&source.text, &mut output)?,
        Format::Toml => toml::parse(&source.text, &mut output)?,
    }
    output.end_document()?;
    Ok(output.documents)
}

/// Collects entries, and refuses a text that flattens to far more than its own size.
struct Output {
    source: Rc<Source>,
    documents: Vec<Rc<Document>>,
    entries: Vec<Entry>,
    budget: usize,
}

/// A value, before it has a key.
struct Scalar {
    text: String,
    style: Style,
    span: Range<usize>,
}

impl Output {
    fn new(source: &Rc<Source>) -> Self {
        let budget = (8 << 20) + 32 * source.text.len();
        Self { source: Rc::clone(source), documents: Vec::new(), entries: Vec::new(), budget }
    }

    fn push(&mut self, key: String, key_span: Range<usize>, value: Scalar) -> Parsed<()> {
        self.spend(key.len() + value.text.len(), key_span.start)?;
        let Scalar { text: value, style, span: value_span } = value;
        let source = Rc::clone(&self.source);
        self.entries.push(Entry { key, value, style, source, key_span, value_span });
        Ok(())
    }

    /// Accounts for one node of this many bytes.
    fn spend(&mut self, bytes: usize, offset: usize) -> Parsed<()> {
        const NODE_BYTES: usize = 32;
        self.budget = self.budget.checked_sub(bytes + NODE_BYTES).ok_or_else(|| {
            self.past_limit("the file expands to far more than its own size", offset)
        })?;
        Ok(())
    }

    fn end_document(&mut self) -> Parsed<()> {
        let Some(first) = self.entries.first() else { return Ok(()) };
        if self.documents.len() == MAX_DOCUMENTS {
            let message = format!("the file has more than {MAX_DOCUMENTS} documents");
            return Err(self.past_limit(&message, first.key_span.start));
        }
        self.documents.push(Rc::new(Document::new(self.entries.drain(..))));
        Ok(())
    }

    fn too_deep(&self, offset: usize) -> Box<Diagnostic> {
        self.past_limit(&format!("values are nested more than {MAX_NESTING} deep"), offset)
    }

    fn past_limit(&self, message: &str, offset: usize) -> Box<Diagnostic> {
        let help = "look for runaway nesting, or for aliases that repeat one another";
        Diagnostic::error("limit", message).at_offset(&self.source, offset).help(help).into()
    }

    fn malformed(&self, message: &str, offset: usize, help: &str) -> Box<Diagnostic> {
        let line = self.source.line_at(offset).map_or("", |(_, line)| &self.source.text[line]);
        let help = paste_damage_help(line).unwrap_or(help);
        Diagnostic::error("syntax", message).at_offset(&self.source, offset).help(help).into()
    }
}

/// Help for a line that was damaged by copying it from a web page or a chat. The parser's own
/// message does not show that cause.
fn paste_damage_help(line: &str) -> Option<&'static str> {
    let unquoted = line.split(['"', '\'', '#']).next().unwrap_or_default();
    if line.trim_start().starts_with("```") {
        Some("remove the ``` lines, which belong to Markdown")
    } else if unquoted.contains(UNUSUAL_SPACES) {
        Some("the line holds a no-break space or another unusual blank; retype it")
    } else {
        None
    }
}
