//! The JSON Schema.

use serde_json::{Value, json};

use super::meaning;
use crate::keys::FAMILIES;
use crate::value::Kind;

/// A JSON Schema with which editors complete and explain the keys of YAML and TOML files.
///
/// It refuses no unknown key and lets any value be text, because keys have many spellings and any
/// value can be a placeholder. `riband check` is the judge.
pub fn json_schema() -> String {
    let mut root = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "riband configuration",
    });
    for family in FAMILIES.iter() {
        let rows: Vec<_> = family.rows.iter().filter(|row| row.is_used()).collect();
        if rows.is_empty() {
            continue;
        }
        let name: String = family.title.chars().filter(char::is_ascii_alphanumeric).collect();
        for row in rows {
            let place = descend(&mut root["definitions"][&name], row.key);
            // `spring.profiles` is both a key and the parent of others.
            if place.is_null() {
                *place = row.kind.map_or(json!({}), describe);
            }
            place["description"] = json!(meaning(family, row));
        }
        for scope in &family.scopes {
            let reference = json!([{ "$ref": format!("#/definitions/{name}") }]);
            descend(&mut root, scope.text)["allOf"] = reference;
        }
    }
    format!("{root:#}\n")
}

/// The schema of a dotted key below `schema`.
fn descend<'s>(schema: &'s mut Value, key: &str) -> &'s mut Value {
    key.split('.').filter(|segment| !segment.is_empty()).fold(schema, |parent, segment| {
        if segment.starts_with('{') {
            &mut parent["additionalProperties"]
        } else {
            &mut parent["properties"][segment]
        }
    })
}

fn describe(kind: Kind) -> Value {
    let or_text = |name: &str| json!([name, "string", "null"]);
    match kind {
        Kind::Flag => json!({ "type": or_text("boolean") }),
        Kind::Integer | Kind::Time => json!({ "type": or_text("integer") }),
        Kind::Decimal => json!({ "type": or_text("number") }),
        Kind::Text | Kind::Secret => json!({}),
        Kind::Choice(words) => json!({ "examples": words }),
        Kind::List(item) => json!({ "items": describe(*item) }),
        Kind::Map(_) => json!({ "type": ["object", "null"] }),
        Kind::Tables(members) => {
            let mut item = json!({});
            for &(key, kind) in members() {
                *descend(&mut item, key) = describe(kind);
            }
            json!({ "items": item })
        }
    }
}
