//! The entries of a registry's reply, and helpers for reading them.

use riband_core::Instance;
use riband_core::text::without_brackets;
use serde_json::Value;

use super::http_client::one_line;
use crate::BoxError;

/// One entry of a registry's reply.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Entry {
    Up(Instance),
    /// Listed, but not to be called.
    Down,
    Malformed(String),
}

impl Entry {
    /// What `read` makes of an entry: an instance, none if it is down, or an error.
    pub(crate) fn read(read: impl FnOnce() -> Result<Option<Instance>, BoxError>) -> Self {
        match read() {
            Ok(instance) => instance.map_or(Self::Down, Self::Up),
            Err(cause) => Self::Malformed(one_line(&cause.to_string())),
        }
    }
}

/// A JSON string, number or boolean as text.
pub(crate) fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Whether a label says `true`. Java reads that in any case, and Python writes `True`.
pub(crate) fn is_true(label: Option<&String>) -> bool {
    label.is_some_and(|label| label.eq_ignore_ascii_case("true"))
}

/// The `weight` label, which Spring's weighted load balancing reads.
pub(crate) fn weight_label(instance: &Instance) -> Option<f64> {
    let weight = instance.metadata.get("weight")?.parse::<f64>().ok();
    weight.filter(|weight| weight.is_finite() && *weight > 0.0)
}

/// The instance at an address that a registry gave, if a URL could hold it.
pub(crate) fn instance_at(host: &str, port: u16) -> Result<Instance, BoxError> {
    let host = without_brackets(host);
    let authority = Instance::new(host, port).authority();
    let instance = Instance::parse(&authority, false).ok().filter(|_| !host.contains('/'));
    instance.ok_or_else(|| format!("{authority:?} is not an address").into())
}
