//! What the benchmarks send, and a client that costs almost nothing.

mod lean;
mod workload;

pub use lean::{Answer, LeanClient, write_request};
pub use workload::{Protocol, Target, Workload, service_name};
