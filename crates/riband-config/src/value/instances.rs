//! A static list of instances.

use riband_core::Instance;

use super::{
    Codec, DisplayValue, Flag, Integer, Kind, Metadata, Node, Port, Reader, Text, Weight, items,
};

/// Addresses, or tables in the form of Spring's simple discovery.
pub(crate) struct Instances;

impl Instances {
    const MEMBERS: &[(&str, Kind)] = &[
        ("url", Kind::Text),
        ("uri", Kind::Text),
        ("host", Kind::Text),
        ("port", Kind::Integer),
        ("secure", Kind::Flag),
        ("instance-id", Kind::Text),
        ("service-id", Kind::Text),
        ("weight", Kind::Decimal),
        ("priority", Kind::Integer),
        ("zone", Kind::Text),
        ("metadata", Kind::Map(&Kind::Text)),
    ];

    /// Reads the list with `secure` deciding for addresses that have no scheme.
    pub(crate) fn read_as(
        node: &Node,
        secure: bool,
        reader: &mut Reader<'_>,
    ) -> Option<Vec<Instance>> {
        let items = items(node, reader)?;
        Some(items.iter().filter_map(|item| Self::read_one(item, secure, reader)).collect())
    }

    fn read_one(item: &Node, secure: bool, reader: &mut Reader<'_>) -> Option<Instance> {
        let address = ["url", "uri", "host"].iter().find_map(|name| item.member(name));
        if address.is_none() && !item.children.is_empty() {
            reader.unusable(item, "this instance has no address; give it a uri or a host");
            return None;
        }
        let address = address.unwrap_or(item);
        let secure = reader.read::<Flag>(item.member("secure")).unwrap_or(secure);
        let text = reader.read::<Text>(Some(address))?;
        let parsed = Instance::parse(super::unquote(&text), secure);
        let mut instance =
            parsed.map_err(|error| reader.unusable(address, &error.to_string())).ok()?;
        // Whatever follows a path is dropped with it, which must not cost an instance.
        if text.matches("://").count() > 1 || text.trim().contains([' ', ';', '，']) {
            reader.unusable(address, "separate instances with a plain comma");
        }

        instance.port = reader.read::<Port>(item.member("port")).unwrap_or(instance.port);
        instance.id = reader.read::<Text>(item.member("instance-id"));
        instance.metadata = reader.read::<Metadata>(item.member("metadata")).unwrap_or_default();
        let label = |name| item.member(name).or_else(|| item.member("metadata")?.member(name));
        instance.zone = reader.read::<Text>(label("zone"));
        instance.weight = reader.read::<Weight>(label("weight")).unwrap_or(instance.weight);
        let priority = reader.read::<Integer<u16, 0, 65535>>(item.member("priority"));
        instance.priority = priority.unwrap_or(instance.priority);
        Some(instance)
    }

    fn show_one(instance: &Instance) -> DisplayValue {
        let Instance { id, zone, weight, priority, metadata, .. } = instance;
        let plain = Instance::new("", 0);
        let has_weight = *weight != plain.weight || metadata.contains_key("weight");
        let details = [
            ("instance-id", id.as_ref().map(DisplayValue::text)),
            ("zone", zone.as_ref().map(DisplayValue::text)),
            ("weight", has_weight.then_some(DisplayValue::Number(*weight))),
            (
                "priority",
                (*priority != plain.priority).then_some(DisplayValue::Number((*priority).into())),
            ),
            ("metadata", (!metadata.is_empty()).then(|| Metadata::show(metadata))),
        ];
        let mut members = vec![("url", DisplayValue::text(instance))];
        members.extend(details.into_iter().filter_map(|(key, value)| Some((key, value?))));
        if members.len() == 1 { DisplayValue::text(instance) } else { DisplayValue::Table(members) }
    }
}

impl Codec for Instances {
    type Value = Vec<Instance>;
    const KIND: Kind = Kind::Tables(|| Self::MEMBERS);

    fn read(node: &Node, reader: &mut Reader<'_>) -> Option<Self::Value> {
        Self::read_as(node, false, reader)
    }

    fn show(instances: &Self::Value) -> DisplayValue {
        DisplayValue::List(instances.iter().map(Self::show_one).collect())
    }
}
