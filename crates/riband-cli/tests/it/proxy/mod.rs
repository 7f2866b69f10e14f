//! `riband proxy`, as a process, between real sockets.

mod admin;
mod answers;
mod balancing;
mod bodies;
mod breakers;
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
mod overload;
mod ports;
mod routing;
mod settings;
mod soak;
mod steering;
mod support;
mod wire;
