//! The `riband` command, run as users run it.

mod call;
mod check;
#[cfg(unix)]
mod proxy;
mod simulate;
