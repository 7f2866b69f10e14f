//! Scenarios, and the engine's results in them.

mod fleets;
mod gauntlet;
mod scenario;
