//! What a long-running command tells its operator, on standard error.

use std::fmt::Display;
use std::io::{self, Write};

/// Unlike `eprintln!`, this carries on when nobody reads the log any more.
pub(crate) fn note(message: impl Display) {
    let _ = io::stderr().write_all(format!("riband: {message}\n").as_bytes());
}

pub(crate) fn warning(message: impl Display) {
    note(format_args!("warning: {message}"));
}
