//! The types of values: how each is read from entries and shown again.

mod collections;
mod display;
mod instances;
mod names;
mod node;
mod reader;
mod scalars;
mod time;
mod time_units;

pub(crate) use collections::*;
pub(crate) use display::{DisplayValue, json_name};
pub(crate) use instances::Instances;
pub(crate) use names::*;
pub(crate) use node::{ChildKey, Node};
pub(crate) use reader::{BUILD_TOKEN, Reader, unquote};
pub(crate) use scalars::*;
pub use time::parse_duration;
pub(crate) use time::{Interval, Time};
pub(crate) use time_units::format_time;

/// The shape of a value, for matching keys and for documentation.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Kind {
    Flag,
    Integer,
    Decimal,
    Time,
    Text,
    Secret,
    Choice(&'static [&'static str]),
    List(&'static Kind),
    Map(&'static Kind),
    /// A list whose items have these members.
    Tables(fn() -> &'static [(&'static str, Kind)]),
}

/// A type of value.
pub(crate) trait Codec {
    type Value;
    const KIND: Kind;

    /// `None` if the value is empty, or unusable and reported.
    fn read(node: &Node, reader: &mut Reader<'_>) -> Option<Self::Value>;

    fn show(value: &Self::Value) -> DisplayValue;
}

/// A type of value that is written as one text.
pub(crate) trait Scalar {
    type Value;
    const KIND: Kind;

    /// The error tells what is expected, and never quotes the text.
    fn parse(text: &str) -> Result<Self::Value, String>;

    fn show(value: &Self::Value) -> DisplayValue;
}

impl<S: Scalar> Codec for S {
    type Value = S::Value;
    const KIND: Kind = S::KIND;

    fn read(node: &Node, reader: &mut Reader<'_>) -> Option<S::Value> {
        let text = reader.text(node, S::KIND)?;
        S::parse(&text).map_err(|expected| reader.unusable(node, &expected)).ok()
    }

    fn show(value: &S::Value) -> DisplayValue {
        S::show(value)
    }
}
