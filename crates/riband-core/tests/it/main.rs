//! The core, driven in virtual time through its public interface.

mod plans;
mod properties;
mod rules;
mod support;
