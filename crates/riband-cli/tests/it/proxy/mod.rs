//! `riband proxy`, as a process, between real sockets.

mod admin;
mod answers;
mod balancing;
mod bodies;
mod closing;
mod faults;
mod forwarding;
mod lifecycle;
mod limits;
mod locations;
mod logging;
mod memory;
#[cfg(feature = "otlp")]
mod otel;
mod outcomes;
mod ports;
mod routing;
mod settings;
mod soak;
mod steering;
mod support;
