//! Reads riband's settings from the configuration that Spring Cloud applications already have, and
//! from riband's own keys, and explains them.
//!
//! **This crate is internal to riband, and any release may change it.** Use what `riband` exports.
//!
//! A [`Loader`] takes `.properties`, YAML and TOML files, profiles and the environment, and gives
//! the [settings](riband_core::settings::Settings) with their [`Origins`] and any warnings, or a
//! [`ConfigError`] that holds every error. Remote configuration goes through a [`Fetcher`]. A
//! [`Report`] explains the settings, and a [`NativeFile`] writes them out again.
//!
//! A load goes through these modules. `load` finds the files and puts them in order, with `remote`
//! for those on a server. `syntax` parses each into flat entries. `apply` looks each entry up in
//! the tables of `keys`, and has `bind` store it in the field that `fields` declares, parsed by
//! `value`. Last, `lint` checks the finished settings.

mod apply;
mod bind;
mod diagnostic;
mod emit;
mod entry;
mod fields;
mod generate;
mod key;
mod keys;
mod lint;
mod load;
mod mask;
#[doc(hidden)]
pub mod nacos_api;
mod origin;
mod overrides;
mod placeholder;
mod remote;
mod report;
mod spring;
mod syntax;
mod value;

pub use diagnostic::{ConfigError, Diagnostic, Location, Severity};
pub use emit::NativeFile;
pub use generate::{json_schema, key_reference};
pub use key::relaxed as relaxed_key;
pub use load::{Draft, Loaded, Loader};
pub use origin::{Origin, Origins};
pub use overrides::{InvalidOverride, Override};
pub use remote::{Fetcher, RemoteConfig};
pub use report::Report;
pub use spring::{ClassPath, FeignClient, Gateway, Libraries, SpringApplication, SpringProperties};
pub use syntax::{Format, MAX_FILE_BYTES};
pub use value::parse_duration;
