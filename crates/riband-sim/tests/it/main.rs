//! Scenarios, and the engine's results in them.

mod capacity;
mod field;
mod fleets;
mod gauntlet;
mod scenario;
