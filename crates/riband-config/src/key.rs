//! The spelling of keys.

/// Splits `a.b[0][c.d]` into `a`, `b`, `0` and `c.d`.
pub(crate) fn segments(key: &str) -> Vec<&str> {
    let mut segments = Vec::new();
    let mut rest = key;
    while !rest.is_empty() {
        let (segment, after) = match rest.strip_prefix('[') {
            Some(inner) => inner.split_once(']').unwrap_or((inner, "")),
            None => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
        };
        if !segment.is_empty() {
            segments.push(segment);
        }
        rest = after.strip_prefix('.').unwrap_or(after);
    }
    segments
}

/// The opposite of [`segments`].
pub(crate) fn from_segments(segments: &[&str]) -> String {
    segments.iter().fold(String::new(), |key, segment| {
        if segment.contains('.') || segment.parse::<usize>().is_ok() {
            format!("{key}[{segment}]")
        } else {
            join(&key, segment)
        }
    })
}

/// A key or a word in lower case and without `-`, `_` and `.`, so that all its spellings compare
/// equal.
pub(crate) fn fold(text: &str) -> String {
    let letters = text.chars().filter(|c| !matches!(c, '-' | '_' | '.'));
    letters.map(|c| c.to_ascii_lowercase()).collect()
}

/// The form in which Spring's relaxed binding compares keys.
pub fn relaxed(key: &str) -> String {
    segments(key).into_iter().map(fold).collect::<Vec<_>>().join(".")
}

/// Appends a segment to a key.
pub(crate) fn join(parent: &str, child: &str) -> String {
    if parent.is_empty() || child.is_empty() || child.starts_with('[') {
        format!("{parent}{child}")
    } else {
        format!("{parent}.{child}")
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub(crate) fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    max_edits: usize,
) -> Option<&'a str> {
    let word = fold(word);
    let edits = |candidate: &str| {
        let candidate = fold(candidate);
        let comparable = candidate.len().abs_diff(word.len()) <= max_edits;
        comparable.then(|| strsim::osa_distance(&word, &candidate))
    };
    let scored = candidates.into_iter().filter_map(|text| Some((edits(text)?, text)));
    let close = scored.filter(|&(edits, _)| edits <= max_edits);
    close.min_by_key(|&(edits, _)| edits).map(|(_, text)| text)
}
