//! The source line that a diagnostic quotes, with anything that could be a credential masked.

use std::ops::Range;

use riband_core::settings::Secret;

use crate::entry::{Entry, Source};
use crate::mask;

/// Longer lines are pointed at but not quoted.
const MAX_QUOTED_LINE: usize = 1000;

/// A line rebuilt from only the parts that are safe to show.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Excerpt {
    pub(super) text: String,
    /// The part of `text` to underline.
    pub(super) focus: Range<usize>,
}

impl Excerpt {
    /// The entry's key and value, where they lie on the line of `offset`. Comments and neighbouring
    /// entries are left out.
    pub(super) fn of_entry(entry: &Entry, offset: usize, show_value: bool) -> Option<Self> {
        let Entry { source, key_span: key, value_span: value, .. } = entry;
        let (_, line) = source.line_at(offset).filter(|(_, line)| line.len() <= MAX_QUOTED_LINE)?;
        let on_line = |span: &Range<usize>| (line.start..=line.end).contains(&span.start);
        let part = |span: Range<usize>| source.text.get(span.start..span.end.min(line.end));
        let has_key = on_line(key) && key != value;
        let start = if has_key { key.start } else { offset };

        let mut text = " ".repeat(part(line.start..start)?.chars().count());
        let mut focus = 0..0;
        if has_key {
            focus.start = text.len();
            text += &mask::printable(&mask::urls(part(key.clone())?));
            focus.end = text.len();
        }
        if on_line(value) && value.start >= start {
            if has_key {
                let between = part(key.end..value.start).unwrap_or_default();
                let is_separator = between.chars().all(|c| " \t:=".contains(c));
                text += &mask::printable(if is_separator { between } else { " ... " });
            }
            let written = part(value.clone())?;
            let written = written.split(" #").next().unwrap_or(written).trim_end();
            let value_start = text.len();
            // Credentials are recognised by the `@` after them, so a value that was cut before an
            // `@` is masked.
            let cut_off = source.text.get(value.start + written.len()..value.end)?;
            let is_whole = !cut_off.contains('@');
            if (show_value && is_whole && !mask::has_secret_default(written)) || written.is_empty()
            {
                text += &mask::printable(&mask::urls_in_source(written));
            } else {
                text += Secret::MASK;
            }
            if !has_key || offset != key.start {
                focus = value_start..text.len();
            }
        }
        Some(Self { text, focus })
    }

    /// The line's key, if it plainly has one. The rest could be anything, so it is masked.
    pub(super) fn of_unparsed(source: &Source, offset: usize) -> Option<Self> {
        let (_, line) = source.line_at(offset).filter(|(_, line)| line.len() <= MAX_QUOTED_LINE)?;
        let written = &source.text[line.clone()];
        let key_end = written.find(": ").or_else(|| written.find(" = "));
        let key_end = key_end.or_else(|| written.strip_suffix(':').map(str::len))?;
        let is_key = |c: char| c.is_ascii_alphanumeric() || " \t-_.".contains(c);
        if !written[..key_end].chars().all(is_key) {
            return None;
        }
        let rest = written[key_end..].trim_start_matches([' ', ':', '=']);
        let mut text = mask::printable(&written[..written.len() - rest.len()]);
        let value_start = text.len();
        if !rest.is_empty() {
            text += Secret::MASK;
        }
        let column = offset - line.start;
        let focus = if column < value_start { column..column + 1 } else { value_start..text.len() };
        Some(Self { text, focus })
    }
}
