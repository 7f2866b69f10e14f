//! Scenarios, and the engine's results in them.

mod scenario;
