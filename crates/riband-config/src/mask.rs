//! Keeps passwords and terminal control codes out of what is printed.

pub(crate) use riband_core::settings::mask::{is_sensitive, urls, urls_in};

use crate::key;

/// Whether the value of a key that riband knows may be a credential. Unlike [`is_sensitive_key`],
/// this passes keys such as `split.header` and `tls.key-file`, which only name something.
pub(crate) fn is_sensitive_known_key(key: &str) -> bool {
    let segments = key::segments(key);
    let names = segments.iter().filter(|segment| segment.parse::<usize>().is_err());
    let folded: String = names.copied().map(key::fold).collect();
    let mut parents = segments.iter().rev().skip(1);
    ["password", "token"].iter().any(|word| folded.ends_with(word))
        || parents.any(|name| key::fold(name).ends_with("headers"))
        || is_sensitive_metadata(&segments)
}

/// Whether the value of any key, known or not, may be a credential. A service that is called
/// `auth-service` does not make all of its keys so, but a table that is called `headers` does.
pub(crate) fn is_sensitive_key(key: &str) -> bool {
    const TABLES: [&str; 8] =
        ["header", "password", "secret", "token", "credential", "auth", "cookie", "parameter"];
    let mut names = key::segments(key);
    names.retain(|segment| segment.parse::<usize>().is_err());
    let Some((last, parents)) = names.split_last() else { return false };
    let is_table = |name: &&str| {
        let name = key::fold(name);
        TABLES.iter().any(|table| name.trim_end_matches('s').ends_with(table))
    };
    is_sensitive(last) || parents.iter().any(is_table) || is_sensitive_metadata(&names)
}

/// In `metadata.api.key.id`, all the segments after `metadata` are one name.
fn is_sensitive_metadata(segments: &[&str]) -> bool {
    let name = segments.iter().skip_while(|segment| !key::fold(segment).starts_with("metadata"));
    name.copied().any(is_sensitive)
}

/// Like [`urls`], for a value as it stands in a file. Maven's `@name@` tokens are left alone, unless
/// a colon before one could make it part of a password.
pub(crate) fn urls_in_source(text: &str) -> String {
    let after_scheme = text.split_once("://").filter(|(scheme, _)| !scheme.contains(['@', ':']));
    let rest = after_scheme.map_or(text, |(_, rest)| rest);
    let has_only_tokens = rest.matches('@').count().is_multiple_of(2)
        && rest.split('@').skip(1).step_by(2).all(is_token_name)
        && rest.rsplit_once('@').is_some_and(|(before, _)| !before.contains(':'));
    if has_only_tokens && !text.contains('?') { text.to_owned() } else { urls(text) }
}

/// Whether `name` can stand between the `@` signs of a Maven token.
pub(crate) fn is_token_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// Whether the value of a key that riband does not know has a form that no password has: a flag, a
/// number, a time, a constant, a class, a path, an address, or a list of those.
pub(crate) fn looks_harmless(key: &str, value: &str) -> bool {
    const NAMES: [&str; 7] = ["id", "name", "namespace", "group", "strategy", "type", "format"];
    let consists_of = |text: &str, allowed: fn(char) -> bool| text.chars().all(allowed);
    let is_harmless = |item: &str| {
        let number = item.trim_end_matches(['m', 's', 'h', 'd']);
        let last_name = item.rsplit_once('.').map_or("", |(_, name)| name);
        let port = item.rsplit_once(':').map_or("", |(_, port)| port);
        number.parse::<f64>().is_ok()
            || item.to_ascii_lowercase().parse::<bool>().is_ok()
            || consists_of(item, |c| c.is_ascii_uppercase() || c == '_')
            || (last_name.starts_with(char::is_uppercase)
                && item.starts_with(char::is_lowercase)
                && item.matches('.').count() > 1
                && consists_of(item, |c| c.is_ascii_alphanumeric() || ".$".contains(c)))
            || item.starts_with('/')
            || ["http://", "https://", "lb://"].iter().any(|scheme| item.starts_with(scheme))
            || port.parse::<u16>().is_ok()
    };
    NAMES.iter().any(|name| key::fold(key).ends_with(name))
        || value.split(',').map(str::trim).all(is_harmless)
}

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
