//! The core, driven in virtual time through its public interface.

mod adaptive;
mod affinity;
mod breaker;
mod hedging;
mod overload;
mod plans;
mod properties;
mod rules;
mod support;
