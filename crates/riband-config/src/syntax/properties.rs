//! Java's `.properties`, with Spring Boot's `#---` and `key[]=a,b`.

use super::{Output, Parsed, Scalar};
use crate::entry::Style;

const BLANKS: [char; 3] = [' ', '\t', '\u{c}'];
const LINE_ENDS: [char; 2] = ['\r', '\n'];

pub(super) fn parse(text: &str, output: &mut Output) -> Parsed<()> {
    let mut cursor = Cursor { text, at: 0 };
    loop {
        cursor.skip(|c| BLANKS.contains(&c) || LINE_ENDS.contains(&c));
        match cursor.peek() {
            None => return Ok(()),
            Some('#' | '!') => {
                let starts_line = cursor.at == 0 || text[..cursor.at].ends_with(LINE_ENDS);
                let comment = cursor.skip(|c| !LINE_ENDS.contains(&c));
                if starts_line && comment[1..].trim_end() == "---" {
                    output.end_document()?;
                }
            }
            Some(_) => entry(&mut cursor, output)?,
        }
    }
}

fn entry(cursor: &mut Cursor<'_>, output: &mut Output) -> Parsed<()> {
    let key_start = cursor.at;
    let key = cursor.unescape_until(|c| c == '=' || c == ':' || BLANKS.contains(&c));
    let key_span = key_start..cursor.at;
    cursor.skip_blanks();
    if matches!(cursor.peek(), Some('=' | ':')) {
        cursor.at += 1;
        cursor.skip_blanks();
    }
    let value_start = cursor.at;
    let value = cursor.unescape_until(|_| false);
    let scalar = |text| Scalar { text, style: Style::Line, span: value_start..cursor.at };

    let key = key.trim();
    match key.strip_suffix("[]") {
        Some(list) => value.split(',').enumerate().try_for_each(|(index, item)| {
            let item = scalar(item.trim_start().to_owned());
            output.push(format!("{list}[{index}]"), key_span.clone(), item)
        }),
        None => output.push(key.to_owned(), key_span, scalar(value)),
    }
}

struct Cursor<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Cursor<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    fn skip(&mut self, skipped: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !skipped(c)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    fn skip_blanks(&mut self) {
        self.skip(|c| BLANKS.contains(&c));
        while self.skip_continuation() {}
    }

    /// Steps over a closing backslash, its line end and the next line's indent.
    fn skip_continuation(&mut self) -> bool {
        let found = ["\\\r\n", "\\\n", "\\\r"].into_iter().find(|end| self.rest().starts_with(end));
        if let Some(end) = found {
            self.at += end.len();
            self.skip(|c| BLANKS.contains(&c));
        }
        found.is_some()
    }

    fn unescape_until(&mut self, ends: impl Fn(char) -> bool) -> String {
        let mut text = String::new();
        loop {
            text += self.skip(|c| c != '\\' && !ends(c) && !LINE_ENDS.contains(&c));
            if self.peek() != Some('\\') {
                return text;
            }
            if self.rest().starts_with("\\u") {
                self.unicode_escapes(&mut text);
            } else if !self.skip_continuation() {
                self.at += 1;
                let Some(escaped) = self.peek() else { return text };
                self.at += escaped.len_utf8();
                text.push(match escaped {
                    't' => '\t',
                    'n' => '\n',
                    'r' => '\r',
                    'f' => '\u{c}',
                    other => other,
                });
            }
        }
    }

    /// Decodes a run of `\uXXXX`. A malformed one, as in `C:\users`, spoils only its own value.
    fn unicode_escapes(&mut self, text: &mut String) {
        let units: Vec<u16> = std::iter::from_fn(|| self.code_unit()).collect();
        if units.is_empty() {
            self.at += "\\u".len();
            text.push(char::REPLACEMENT_CHARACTER);
        }
        *text += &String::from_utf16_lossy(&units);
    }

    fn code_unit(&mut self) -> Option<u16> {
        let digits = self.rest().strip_prefix("\\u")?.get(..4)?;
        let unit = u16::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))?;
        self.at += "\\uXXXX".len();
        Some(unit)
    }
}
