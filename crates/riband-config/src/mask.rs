//! Keeps passwords and terminal control codes out of what is printed.

pub(crate) use riband_core::settings::mask::{is_sensitive, urls, urls_in};

/// Whether a text holds something like `${PASSWORD:default}`.
pub(crate) fn has_secret_default(text: &str) -> bool {
    let mut placeholders = text.split("${").skip(1).filter_map(|inner| inner.split_once(':'));
    placeholders.any(|(name, _)| !name.contains('}') && is_sensitive(name))
}

/// Makes outside text safe to print on one line.
pub(crate) fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => safe.push(' '),
            c if c.is_control() => safe.extend(c.escape_default()),
            c => safe.push(c),
        }
    }
    safe
}
