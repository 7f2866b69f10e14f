//! Small operations on text.

/// The longest start of `text` that has at most `max_bytes`, and ends between two characters.
pub fn truncate(text: &str, max_bytes: usize) -> &str {
    (0..=max_bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// A URL's host as an address or a TLS server name spells it: an IPv6 address loses its brackets.
pub fn without_brackets(host: &str) -> &str {
    host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host)
}

#[cfg(test)]
mod tests {
    #[test]
    fn never_cuts_a_character() {
        assert_eq!(
            [0, 1, 2, 4, 9].map(|max| super::truncate("a服", max)),
            ["", "a", "a", "a服", "a服"]
        );
    }
}
