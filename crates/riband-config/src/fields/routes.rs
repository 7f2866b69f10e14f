//! A service's routes, whose members are the fields of a call.

use std::sync::LazyLock;

use riband_core::settings::{CallSettings, RouteSettings};

use super::CALL_FIELDS;
use crate::value::{Codec, DisplayValue, HttpMethod, Kind, List, Node, Pattern, Reader, items};

pub(crate) struct Routes;

static ROUTE_MEMBERS: LazyLock<Vec<(&str, Kind)>> = LazyLock::new(|| {
    let own = [("path", Kind::Text), ("methods", List::<HttpMethod>::KIND)];
    own.into_iter().chain(CALL_FIELDS.iter().map(|field| (field.key, field.kind))).collect()
});

impl Routes {
    fn read_one(item: &Node, reader: &mut Reader<'_>) -> Option<RouteSettings> {
        let mut call = CallSettings::new();
        for field in CALL_FIELDS {
            if let Some(member) = item.member(field.key) {
                (field.read)(&mut call, member, reader);
            }
        }
        let methods = reader.read::<List<HttpMethod>>(item.member("methods")).unwrap_or_default();
        let (path, reported) =
            reader.detect_errors(|reader| reader.read::<Pattern>(item.member("path")));
        if path.is_none() && !reported {
            reader.unusable(item, "this route has no path; /** matches every path");
        }
        Some(RouteSettings::new(path?, call).methods(methods))
    }

    fn show_one(route: &RouteSettings) -> DisplayValue {
        let mut members = vec![("path", Pattern::show(&route.path))];
        if !route.methods.is_empty() {
            members.push(("methods", List::<HttpMethod>::show(&route.methods)));
        }
        let stated =
            CALL_FIELDS.iter().filter_map(|field| Some((field.key, (field.show)(&route.call)?)));
        members.extend(stated);
        DisplayValue::Table(members)
    }
}

impl Codec for Routes {
    type Value = Vec<RouteSettings>;
    const KIND: Kind = Kind::Tables(|| &ROUTE_MEMBERS);

    fn read(node: &Node, reader: &mut Reader<'_>) -> Option<Self::Value> {
        Some(items(node, reader)?.iter().filter_map(|item| Self::read_one(item, reader)).collect())
    }

    fn show(routes: &Self::Value) -> DisplayValue {
        DisplayValue::List(routes.iter().map(Self::show_one).collect())
    }
}
