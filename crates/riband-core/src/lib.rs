//! Every decision riband makes, and the settings that steer them.

mod instance;
mod name;
pub mod settings;

pub use instance::{Instance, InvalidInstance};
pub use name::{InvalidName, ServiceName};
