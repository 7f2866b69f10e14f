//! A setting's value in a form that reports and generated files can print, whatever its type.

use std::fmt;
use std::time::Duration;

use riband_core::settings::{Secret, ServerUrl};
use serde_json::{Value, json};

use super::format_time;
use crate::mask;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum DisplayValue {
    Flag(bool),
    Number(f64),
    Time(Duration),
    Text(String),
    Secret(Secret),
    Url(Box<ServerUrl>),
    List(Vec<DisplayValue>),
    /// Entries under names that the user chose.
    Map(Vec<(String, DisplayValue)>),
    /// Members under keys of ours.
    Table(Vec<(&'static str, DisplayValue)>),
}

impl DisplayValue {
    pub(crate) fn text(value: impl fmt::Display) -> Self {
        Self::Text(value.to_string())
    }

    /// The value with secrets masked, and times as milliseconds.
    pub(crate) fn to_json(&self) -> Value {
        match self {
            Self::Flag(flag) => json!(flag),
            Self::Number(number) if number.fract() == 0.0 => json!(*number as i64),
            Self::Number(number) => json!(number),
            Self::Time(time) => Self::Number(time.as_nanos() as f64 / 1e6).to_json(),
            Self::Text(text) => json!(mask::urls_in(text)),
            Self::Secret(_) | Self::Url(_) => json!(self.to_string()),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(entries) => {
                entries.iter().map(|(name, value)| (name.as_str(), value.to_json())).collect()
            }
            Self::Table(members) => members
                .iter()
                .map(|(key, value)| {
                    (json_name(key, matches!(value, Self::Time(_))), value.to_json())
                })
                .collect(),
        }
    }
}

/// `read-timeout` becomes `read_timeout_ms`.
pub(crate) fn json_name(key: &str, is_time: bool) -> String {
    key.replace(['.', '-'], "_") + if is_time { "_ms" } else { "" }
}

/// The value with secrets masked, on one line.
impl fmt::Display for DisplayValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pair = |name: &str, value| format!("{}={value}", mask::printable(name));
        let text = match self {
            Self::Flag(flag) => flag.to_string(),
            Self::Number(number) => number.to_string(),
            Self::Time(time) => format_time(*time),
            Self::Text(text) => mask::printable(&mask::urls_in(text)),
            Self::Secret(secret) => secret.to_string(),
            Self::Url(url) if url.credentials.is_some() => {
                url.to_string().replacen("://", &format!("://{}@", Secret::MASK), 1)
            }
            Self::Url(url) => url.to_string(),
            Self::List(items) if items.is_empty() => "none".to_owned(),
            Self::List(items) => items.iter().map(Self::to_string).collect::<Vec<_>>().join(", "),
            Self::Map(entries) => {
                entries.iter().map(|(name, value)| pair(name, value)).collect::<Vec<_>>().join(", ")
            }
            Self::Table(members) => {
                let members: Vec<_> = members.iter().map(|(key, value)| pair(key, value)).collect();
                format!("({})", members.join(" "))
            }
        };
        f.pad(&text)
    }
}
