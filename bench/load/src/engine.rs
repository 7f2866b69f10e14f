//! What the engine costs by itself, as the clients' binary reports it.

use serde::{Deserialize, Serialize};

/// The engine's cost under one rule, with one number of instances.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct EngineCost {
    /// The rule's name.
    pub rule: String,
    /// How many instances the service has.
    pub instances: u32,
    /// A healthy call's whole way through the engine.
    pub call_nanos: f64,
    /// The same, less a call that finds no instance: picking and recording.
    pub pick_nanos: f64,
    /// Replacing the list with one that has a new instance, and with one that has only new ones.
    pub replacements: [Replacement; 2],
}

/// What a new list of instances costs.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Replacement {
    /// The time that it takes.
    pub micros: f64,
    /// The time of the slowest call on another thread meanwhile.
    pub stall_micros: f64,
}
