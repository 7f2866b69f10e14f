//! Lists and maps.

use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;

use riband_core::settings::Secret;

use super::{Codec, DisplayValue, Header, HeaderSecret, Kind, Node, Reader, Scalar, Status, Text};
use crate::mask;

/// A comma-separated text, or a list of texts.
pub(crate) struct List<S>(PhantomData<S>);

/// A list's items. `None` if it was left empty or was reported.
pub(crate) fn items(node: &Node, reader: &mut Reader<'_>) -> Option<Vec<Node>> {
    if !node.children.is_empty() || node.is_explicitly_empty() {
        return Some(node.children.values().cloned().collect());
    }
    let text = reader.text(node, Kind::List(&Kind::Text))?;
    // `[a, b]` in a file that has no list syntax. An IPv6 address never holds a comma.
    let bracketed = text.strip_prefix('[').and_then(|text| text.strip_suffix(']'));
    let text = bracketed
        .filter(|inner| !inner.contains(['[', ']']) && inner.contains(','))
        .unwrap_or(&text);
    let items = text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty());
    let items: Vec<_> = items.map(|item| node.derive(item)).collect();
    (!items.is_empty()).then_some(items)
}

impl<S: Scalar> Codec for List<S> {
    type Value = Vec<S::Value>;
    const KIND: Kind = Kind::List(&<S as Scalar>::KIND);

    fn read(node: &Node, reader: &mut Reader<'_>) -> Option<Self::Value> {
        Some(items(node, reader)?.iter().filter_map(|item| S::read(item, reader)).collect())
    }

    fn show(values: &Self::Value) -> DisplayValue {
        DisplayValue::List(values.iter().map(<S as Scalar>::show).collect())
    }
}

/// A list whose order does not matter.
pub(crate) struct Set<S>(PhantomData<S>);
pub(crate) type Statuses = Set<Status>;

impl<S: Scalar<Value: Ord + Copy>> Codec for Set<S> {
    type Value = BTreeSet<S::Value>;
    const KIND: Kind = List::<S>::KIND;

    fn read(node: &Node, reader: &mut Reader<'_>) -> Option<Self::Value> {
        List::<S>::read(node, reader).map(BTreeSet::from_iter)
    }

    fn show(values: &Self::Value) -> DisplayValue {
        List::<S>::show(&values.iter().copied().collect())
    }
}

/// Values under names that the user chooses.
pub(crate) struct Map<S>(PhantomData<S>);

impl<S: Scalar> Codec for Map<S> {
    type Value = BTreeMap<String, S::Value>;
    const KIND: Kind = Kind::Map(&<S as Scalar>::KIND);

    fn read(node: &Node, reader: &mut Reader<'_>) -> Option<Self::Value> {
        let entry = |(name, child): (&str, _)| Some((name.to_owned(), S::read(child, reader)?));
        Some(node.named().filter_map(entry).collect()).filter(|map: &Self::Value| !map.is_empty())
    }

    fn show(map: &Self::Value) -> DisplayValue {
        let entry = |(name, value): (&String, _)| (name.clone(), <S as Scalar>::show(value));
        DisplayValue::Map(map.iter().map(entry).collect())
    }
}

/// Labels, some of which may be credentials.
pub(crate) struct Metadata;

impl Codec for Metadata {
    type Value = BTreeMap<String, String>;
    const KIND: Kind = Map::<Text>::KIND;

    fn read(node: &Node, reader: &mut Reader<'_>) -> Option<Self::Value> {
        Map::<Text>::read(node, reader)
    }

    fn show(labels: &Self::Value) -> DisplayValue {
        let label = |(name, value): (&String, &String)| {
            let is_secret = mask::is_sensitive(name);
            let shown = if is_secret {
                DisplayValue::Secret(value.as_str().into())
            } else {
                DisplayValue::text(value)
            };
            (name.clone(), shown)
        };
        DisplayValue::Map(labels.iter().map(label).collect())
    }
}

/// Text by service, under lower-case names.
pub(crate) struct ByService;

impl Codec for ByService {
    type Value = BTreeMap<String, String>;
    const KIND: Kind = Map::<Text>::KIND;

    fn read(node: &Node, reader: &mut Reader<'_>) -> Option<Self::Value> {
        let entries = Map::<Text>::read(node, reader)?.into_iter();
        Some(entries.map(|(name, text)| (name.to_ascii_lowercase(), text)).collect())
    }

    fn show(map: &Self::Value) -> DisplayValue {
        Map::<Text>::show(map)
    }
}

pub(crate) struct Headers;

impl Codec for Headers {
    type Value = BTreeMap<String, Secret>;
    const KIND: Kind = Map::<HeaderSecret>::KIND;

    fn read(node: &Node, reader: &mut Reader<'_>) -> Option<Self::Value> {
        for (name, child) in node.named() {
            if Header::parse(name).is_err() {
                reader.unusable(child, "the last part of the key is not a header's name");
            }
        }
        Map::<HeaderSecret>::read(node, reader)
    }

    fn show(headers: &Self::Value) -> DisplayValue {
        Map::<HeaderSecret>::show(headers)
    }
}
