//! riband's own keys, each tied to a field of the settings.

use std::collections::HashMap;
use std::sync::LazyLock;

use riband_core::settings::{CallSettings, ServiceSettings, Settings};

use crate::value::{DisplayValue, Kind, Node, Reader};

/// One of riband's own keys, with functions that set and get its field in a `T`.
pub(crate) struct Field<T> {
    pub(crate) key: &'static str,
    pub(crate) kind: Kind,
    /// The field's name in its struct.
    pub(crate) name: &'static str,
    /// The names and documentation of that struct's fields.
    pub(crate) docs: &'static [(&'static str, &'static str)],
    /// Parses a value and stores it. Returns whether the field was set.
    pub(crate) read: fn(&mut T, &Node, &mut Reader<'_>) -> bool,
    pub(crate) show: fn(&T) -> Option<DisplayValue>,
}

/// A field that holds a `V`, always or optionally.
trait FieldValue<V> {
    fn value(&self) -> Option<&V>;
}

impl<V> FieldValue<V> for V {
    fn value(&self) -> Option<&V> {
        Some(self)
    }
}

impl<V> FieldValue<V> for Option<V> {
    fn value(&self) -> Option<&V> {
        self.as_ref()
    }
}

/// Declares rows of `"key" => field: Codec`, for the struct that `|root| place` leads to.
macro_rules! fields {
    ($owner:ty, |$root:ident| $place:expr, { $($key:literal => $name:ident: $codec:ty,)* }) => {
        &[$(
            $crate::fields::Field {
                key: $key,
                kind: <$codec as $crate::value::Codec>::KIND,
                name: stringify!($name),
                docs: <$owner>::FIELDS,
                read: |$root, node, reader| {
                    let value = reader.read::<$codec>(Some(node));
                    value.map(|value| $place.$name = From::from(value)).is_some()
                },
                show: |$root| {
                    let value = $crate::fields::FieldValue::value(&$place.$name);
                    value.map(<$codec as $crate::value::Codec>::show)
                },
            },
        )*]
    };
}

// These come after the macro, which they use.
mod call;
mod global;
mod routes;
mod service;

pub(crate) use call::CALL_FIELDS;
use global::GLOBAL_FIELDS;
use service::SERVICE_FIELDS;

/// The field behind one of our keys.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    Call(&'static Field<CallSettings>),
    Service(&'static Field<ServiceSettings>),
    Global(&'static Field<Settings>),
}

impl Target {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let global = GLOBAL_FIELDS.iter().copied().flatten().map(Self::Global);
        let service = SERVICE_FIELDS.iter().map(Self::Service);
        CALL_FIELDS.iter().map(Self::Call).chain(service).chain(global)
    }

    /// # Panics
    /// If the tables name a key that they do not declare. Keys from users never get here.
    pub(crate) fn of(key: &str) -> Self {
        static BY_KEY: LazyLock<HashMap<&str, Target>> =
            LazyLock::new(|| Target::all().map(|target| (target.key(), target)).collect());
        *BY_KEY.get(key).unwrap_or_else(|| panic!("`{key}` is not declared"))
    }

    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Call(field) => field.key,
            Self::Service(field) => field.key,
            Self::Global(field) => field.key,
        }
    }

    pub(crate) fn kind(self) -> Kind {
        match self {
            Self::Call(field) => field.kind,
            Self::Service(field) => field.kind,
            Self::Global(field) => field.kind,
        }
    }

    /// The field's name, and the names and documentation of its struct's fields.
    pub(crate) fn declaration(self) -> (&'static str, &'static [(&'static str, &'static str)]) {
        match self {
            Self::Call(field) => (field.name, field.docs),
            Self::Service(field) => (field.name, field.docs),
            Self::Global(field) => (field.name, field.docs),
        }
    }
}

/// The settings that are set in one service or in the defaults, by key.
pub(crate) fn service_values(settings: &ServiceSettings) -> Vec<(&'static str, DisplayValue)> {
    let call = CALL_FIELDS.iter().map(|field| (field.key, (field.show)(&settings.call)));
    let service = SERVICE_FIELDS.iter().map(|field| (field.key, (field.show)(settings)));
    call.chain(service).filter_map(|(key, value)| Some((key, value?))).collect()
}

/// The settings outside the services that differ from the defaults.
pub(crate) fn global_values(settings: &Settings) -> Vec<(&'static str, DisplayValue)> {
    let defaults = Settings::default();
    let differing = GLOBAL_FIELDS.iter().copied().flatten().filter_map(|field| {
        let value = (field.show)(settings)?;
        ((field.show)(&defaults).as_ref() != Some(&value)).then_some((field.key, value))
    });
    differing.collect()
}
