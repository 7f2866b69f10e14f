//! What the benchmarks send, and a client that costs almost nothing.

mod engine;
mod lean;
mod workload;

pub use engine::{EngineCost, Replacement};
pub use lean::{Answer, LeanClient, write_request};
pub use workload::{Protocol, Target, Workload, service_name};
