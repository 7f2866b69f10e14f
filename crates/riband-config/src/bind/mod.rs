//! What a family of keys works with: the values written at one level, and the [`Binder`] that
//! builds the settings.

mod binder;

use std::collections::BTreeMap;

use riband_core::ServiceName;

pub(crate) use binder::Binder;

use crate::value::Node;

/// resilience4j's key for inheriting from a named set of keys.
pub(crate) const BASE_CONFIG: &str = "base-config";

/// What a key applies to.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Level {
    Default,
    Service(ServiceName),
    /// A set of keys that services refer to by this name.
    Config(String),
}

impl Level {
    /// The service's name, or else `default`.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Service(name) => name.as_str(),
            Self::Default | Self::Config(_) => "default",
        }
    }
}

/// The values that were written for one family at one level, by the keys of its rows.
pub(crate) type RowValues = BTreeMap<&'static str, Node>;

/// One family's values at one level, with those of its default level. There is at least one value.
pub(crate) struct KeyGroup<'a> {
    pub(crate) level: &'a Level,
    pub(crate) stated: &'a RowValues,
    pub(crate) defaults: Option<&'a RowValues>,
}

impl<'a> KeyGroup<'a> {
    pub(crate) fn own(&self, key: &str) -> Option<&'a Node> {
        self.stated.get(key)
    }

    /// The level's own value, or else the family's default.
    pub(crate) fn get(&self, key: &str) -> Option<&'a Node> {
        self.own(key).or_else(|| self.defaults?.get(key))
    }

    pub(crate) fn has_any(&self, prefix: &str) -> bool {
        self.stated.keys().any(|key| key.starts_with(prefix))
    }

    /// The value that was written first. It is the origin of a setting that the group as a whole
    /// implies.
    pub(crate) fn first(&self) -> &'a Node {
        let earliest = self.stated.values().min_by_key(|node| node.entry.key_span.start);
        earliest.expect("a group has at least one value")
    }
}
