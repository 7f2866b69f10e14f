//! How a command fails: a cause and a hint on standard error, and an exit status.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use clap::builder::styling::{AnsiColor, Style};
use riband_config::{ConfigError, Diagnostic};

use crate::format::count;
use crate::logging;

const ERROR: Style = AnsiColor::BrightRed.on_default().bold();
const HINT: Style = AnsiColor::BrightCyan.on_default().bold();

/// Why a command ended early.
#[derive(Debug)]
pub(crate) struct Failure {
    /// With `None`, the program ends without a message.
    cause: Option<String>,
    hint: Option<String>,
    diagnostics: Vec<Diagnostic>,
    status: u8,
}

impl Failure {
    /// The command was understood, but did not succeed.
    pub(crate) fn new(cause: impl Display) -> Self {
        Self { cause: Some(format!("{cause:#}")), hint: None, diagnostics: Vec::new(), status: 1 }
    }

    /// The command line is wrong.
    pub(crate) fn usage(cause: impl Display) -> Self {
        Self { status: 2, ..Self::new(cause) }
    }

    /// Adds what to do about it.
    pub(crate) fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    /// Prints the failure. If standard error is closed, only the status is left to tell it.
    pub(crate) fn report(self) -> ExitCode {
        print_diagnostics(&self.diagnostics);
        if let Some(cause) = self.cause {
            logging::print(&format!("{ERROR}error{ERROR:#}: {cause}\n"));
        }
        if let Some(hint) = self.hint {
            logging::print(&format!("{HINT}hint{HINT:#}: {hint}\n"));
        }
        ExitCode::from(self.status)
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        let cause = format!("the configuration has {}", count(error.errors.len(), "error"));
        Self { diagnostics: [error.warnings, error.errors].concat(), ..Self::new(cause) }
    }
}

impl From<riband::Error> for Failure {
    fn from(error: riband::Error) -> Self {
        Self { hint: error.hint().map(str::to_owned), ..Self::new(error) }
    }
}

/// A closed pipe, as when the output goes to `head`, ends the program quietly and with success.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self { cause: None, status: 0, ..Self::new("") },
            _ => Self::new(error),
        }
    }
}

/// Prints to standard error, in colour only on a terminal and without `NO_COLOR`.
pub(crate) fn print_diagnostics(diagnostics: &[Diagnostic]) {
    for diagnostic in diagnostics {
        logging::print(&format!("{}\n\n", diagnostic.render(true)));
    }
}
