//! The value of a key as it was written: one entry, or a tree of them for a list or a map.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::entry::{Entry, Style};
use crate::placeholder::Properties;

/// A list index or a map key: what leads from a [`Node`] to one of its children.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum ChildKey {
    Index(usize),
    Name(String),
}

/// What was written for a key: one value, or the items below it.
#[derive(Debug, Clone)]
pub(crate) struct Node {
    /// The value, or for a node with children the first of theirs.
    pub(crate) entry: Rc<Entry>,
    pub(crate) children: BTreeMap<ChildKey, Node>,
}

impl Node {
    pub(crate) fn leaf(entry: &Rc<Entry>) -> Self {
        Self { entry: Rc::clone(entry), children: BTreeMap::new() }
    }

    /// A value that follows from this node's, and points at the same place.
    pub(crate) fn derive(&self, value: impl Into<String>) -> Self {
        let Entry { key, source, key_span, value_span, .. } = &*self.entry;
        Self::leaf(&Rc::new(Entry {
            key: key.clone(),
            value: value.into(),
            style: Style::Derived,
            source: Rc::clone(source),
            key_span: key_span.clone(),
            value_span: value_span.clone(),
        }))
    }

    /// The children of a map.
    pub(crate) fn named(&self) -> impl Iterator<Item = (&str, &Node)> {
        self.children.iter().filter_map(|(step, child)| match step {
            ChildKey::Name(name) => Some((name.as_str(), child)),
            ChildKey::Index(_) => None,
        })
    }

    pub(crate) fn member(&self, name: &str) -> Option<&Node> {
        self.children.get(&ChildKey::Name(name.to_owned()))
    }

    /// Whether the key was left without a value, or with placeholders that come to nothing.
    pub(crate) fn is_unset(&self, properties: &Properties) -> bool {
        let is_blank = || properties.resolve(&self.entry, true).is_ok_and(|text| text.is_empty());
        self.children.is_empty() && !self.is_explicitly_empty() && is_blank()
    }

    /// Whether the user wrote `""` or `[]`, rather than nothing. Only our own keys tell them apart.
    pub(super) fn is_explicitly_empty(&self) -> bool {
        let Entry { key, value, style, .. } = &*self.entry;
        value.is_empty() && *style == Style::Quoted && key.starts_with("riband")
    }
}
