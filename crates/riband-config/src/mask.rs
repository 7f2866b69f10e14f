//! Keeps passwords and terminal control codes out of what is printed.

use riband_core::settings::Secret;

use crate::key;

/// Whether a key's name suggests that its value is a credential.
pub(crate) fn is_sensitive(key: &str) -> bool {
    const WORDS: [&str; 9] =
        ["pas", "pwd", "secret", "token", "credential", "auth", "header", "cookie", "key"];
    let key = key::fold(key);
    WORDS.iter().any(|word| key.contains(word))
}

/// Whether a text holds something like `${PASSWORD:default}`.
pub(crate) fn has_secret_default(text: &str) -> bool {
    let mut placeholders = text.split("${").skip(1).filter_map(|inner| inner.split_once(':'));
    placeholders.any(|(name, _)| !name.contains('}') && is_sensitive(name))
}

/// Masks whatever could be a URL's credentials or query.
pub(crate) fn urls(text: &str) -> String {
    let is_build_token = text.starts_with('@') && !text.contains(':');
    let mut masked = match text.rfind('@') {
        Some(at) if !is_build_token => {
            let start = text[..at].find("://").map_or(0, |scheme| scheme + 3);
            format!("{}{}{}", &text[..start], Secret::MASK, &text[at..])
        }
        _ => text.to_owned(),
    };
    if let Some(query) = masked.find('?').filter(|&at| masked[at..].contains('=')) {
        masked.replace_range(query + 1.., Secret::MASK);
    }
    masked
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

/// Like [`urls`], for free text, which is left alone unless it has a URL in it.
pub(crate) fn urls_in(text: &str) -> String {
    if text.contains("://") || text.starts_with('/') { urls(text) } else { text.to_owned() }
}
