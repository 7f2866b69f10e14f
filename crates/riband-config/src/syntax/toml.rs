//! TOML, flattened as YAML is.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Output, Parsed, Scalar};
use crate::entry::Style;
use crate::key;

pub(super) fn parse(text: &str, output: &mut Output) -> Parsed<()> {
    let root = DeTable::parse(text).map_err(|error| {
        output.malformed(
            &format!("this is not valid TOML: {}", error.message()),
            error.span().map_or(0, |span| span.start),
            "text, times and URLs need quotes, as in read-timeout = \"2s\"",
        )
    })?;
    table("", root.get_ref(), output)?;
    output.entries.sort_by_key(|entry| entry.value_span.start);
    Ok(())
}

fn table(parent: &str, members: &DeTable<'_>, output: &mut Output) -> Parsed<()> {
    for (name, member) in members {
        // Elsewhere a quoted key with dots is a path, as it is in YAML.
        let is_dotted_service = parent == "riband.services" && name.get_ref().contains('.');
        let key = if is_dotted_service {
            format!("{parent}[{}]", name.get_ref())
        } else {
            key::join(parent, name.get_ref())
        };
        value(key, name.span(), member, output)?;
    }
    Ok(())
}

fn value(
    key: String,
    key_span: Range<usize>,
    spanned: &Spanned<DeValue<'_>>,
    output: &mut Output,
) -> Parsed<()> {
    output.spend(key.len(), key_span.start)?;
    let (text, style) = match spanned.get_ref() {
        DeValue::Table(members) => return table(&key, members, output),
        DeValue::Array(items) if items.is_empty() => (String::new(), Style::Quoted),
        DeValue::Array(items) => {
            return items.iter().enumerate().try_for_each(|(index, item)| {
                value(format!("{key}[{index}]"), item.span(), item, output)
            });
        }
        DeValue::String(text) => (text.to_string(), Style::Quoted),
        DeValue::Integer(number) => {
            let decimal = i128::from_str_radix(number.as_str(), number.radix());
            (decimal.map_or_else(|_| number.to_string(), |n| n.to_string()), Style::Bare)
        }
        DeValue::Float(number) => (number.to_string(), Style::Bare),
        DeValue::Boolean(flag) => (flag.to_string(), Style::Bare),
        DeValue::Datetime(time) => (time.to_string(), Style::Bare),
    };
    output.push(key, key_span, Scalar { text, style, span: spanned.span() })
}
