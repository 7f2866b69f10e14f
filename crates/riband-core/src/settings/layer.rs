//! Macros that declare settings: their fields, a setter for each, and how layers stack.

/// Declares a struct whose fields are all `Option`s.
///
/// A field marked `[into]` has a setter that takes `impl Into<T>`. `includes field: Type;` embeds
/// another layer.
macro_rules! layer {
    (
        $(#[$meta:meta])*
        pub struct $layer:ident $(includes $inner:ident: $inner_type:ty;)? {
            $( $(#[doc = $doc:literal])* $([$into:ident])? $field:ident: $type:ty, )*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Default, PartialEq)]
        #[non_exhaustive]
        pub struct $layer {
            $(
                #[doc = concat!("The embedded [`", stringify!($inner_type), "`].")]
                pub $inner: $inner_type,
            )?
            $( $(#[doc = $doc])* pub $field: Option<$type>, )*
        }

        impl $layer {
            /// Each field's name and documentation, from which the key reference is written.
            #[doc(hidden)]
            pub const FIELDS: &[(&str, &str)] = &[$( (stringify!($field), concat!($($doc),*)), )*];

            /// A layer that says nothing.
            pub fn new() -> Self {
                Self::default()
            }

            /// Fills whatever this layer leaves unset from `fallback`. `or`, in `stack.rs`, adds
            /// the rules for settings that affect each other.
            pub(super) fn filled_from(self, fallback: &Self) -> Self {
                Self {
                    $( $inner: self.$inner.or(&fallback.$inner), )?
                    $( $field: self.$field.or_else(|| Clone::clone(&fallback.$field)), )*
                }
            }

            $( setter! { $(#[doc = $doc])* $([$into])? $field: $type => $field } )*
        }

        impl std::fmt::Debug for $layer {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut debug = f.debug_struct(stringify!($layer));
                $( debug.field(stringify!($inner), &self.$inner); )?
                $( debug_field!(debug, $field, self.$field.as_ref()); )*
                debug.finish()
            }
        }
    };
}

/// Adds a field to a `DebugStruct` if it is set, with any credentials in it masked.
macro_rules! debug_field {
    ($debug:ident, $name:ident, $value:expr) => {
        if let Some(value) = $value {
            $debug.field(stringify!($name), &$crate::mask::Masked(value));
        }
    };
}

macro_rules! setter {
    ($(#[$doc:meta])* [into] $name:ident: $type:ty => $($path:ident).+) => {
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, value: impl Into<$type>) -> Self {
            self.$($path).+ = Some(value.into());
            self
        }
    };
    ($(#[$doc:meta])* $name:ident: $type:ty => $($path:ident).+) => {
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, value: $type) -> Self {
            self.$($path).+ = Some(value);
            self
        }
    };
}

/// Declares a [`layer!`] and the macro `$setters`, which repeats its setters on a layer that
/// includes it as the field `$inner`.
macro_rules! included_layer {
    (
        $(#[$meta:meta])*
        pub struct $layer:ident in $inner:ident with $setters:ident! {
            $( $(#[doc = $doc:literal])* $([$into:ident])? $field:ident: $type:ty, )*
        }
    ) => {
        layer! {
            $(#[$meta])*
            pub struct $layer { $( $(#[doc = $doc])* $([$into])? $field: $type, )* }
        }

        macro_rules! $setters {
            () => { $( setter! { $(#[doc = $doc])* $([$into])? $field: $type => $inner.$field } )* };
        }
    };
}

/// Declares a section that has no layers: fields with their defaults, then the optional ones, and a
/// setter for each.
macro_rules! section {
    (
        $(#[$meta:meta])*
        pub struct $section:ident {
            $( $(#[doc = $doc:literal])* $([$into:ident])? $field:ident: $type:ty = $default:expr, )*
        }
        optional {
            $( $(#[doc = $maybe_doc:literal])* $([$maybe_into:ident])? $maybe:ident: $maybe_type:ty, )*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, PartialEq)]
        #[non_exhaustive]
        pub struct $section {
            $( $(#[doc = $doc])* pub $field: $type, )*
            $( $(#[doc = $maybe_doc])* pub $maybe: Option<$maybe_type>, )*
        }

        impl std::fmt::Debug for $section {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut debug = f.debug_struct(stringify!($section));
                $( debug_field!(debug, $field, Some(&self.$field)); )*
                $( debug_field!(debug, $maybe, self.$maybe.as_ref()); )*
                debug.finish()
            }
        }

        impl Default for $section {
            fn default() -> Self {
                Self { $( $field: $default, )* $( $maybe: None, )* }
            }
        }

        impl $section {
            /// Each field's name and documentation, from which the key reference is written.
            #[doc(hidden)]
            pub const FIELDS: &[(&str, &str)] = &[
                $( (stringify!($field), concat!($($doc),*)), )*
                $( (stringify!($maybe), concat!($($maybe_doc),*)), )*
            ];

            /// The defaults.
            pub fn new() -> Self {
                Self::default()
            }

            $( plain_setter! { $(#[doc = $doc])* $([$into])? $field: $type } )*
            $( setter! { $(#[doc = $maybe_doc])* $([$maybe_into])? $maybe: $maybe_type => $maybe } )*
        }
    };
}

macro_rules! plain_setter {
    ($(#[$doc:meta])* [into] $name:ident: $type:ty) => {
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, value: impl Into<$type>) -> Self {
            self.$name = value.into();
            self
        }
    };
    ($(#[$doc:meta])* $name:ident: $type:ty) => {
        $(#[$doc])*
        #[must_use]
        pub fn $name(mut self, value: $type) -> Self {
            self.$name = value;
            self
        }
    };
}
