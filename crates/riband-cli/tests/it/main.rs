//! The `riband` command, run as users run it.

mod call;
mod check;
mod instances;
mod manual;
#[cfg(unix)]
mod proxy;
mod simulate;
