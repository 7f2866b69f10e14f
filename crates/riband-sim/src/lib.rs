//! Fault scenarios, and riband's engine run through them in virtual time.

pub mod scenario;
