//! The `riband` command, run as users run it.

mod check;
#[cfg(unix)]
mod proxy;
mod simulate;
