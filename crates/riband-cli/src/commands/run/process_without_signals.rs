//! Starts the program on systems that have no Unix signals.

use std::ffi::OsString;
use std::process::{Child, Command, ExitCode};
use std::time::Duration;

use crate::failure::Failure;

/// There is none to pass on: the console sends Ctrl-C to the program itself.
#[derive(Clone, Copy)]
pub(super) enum Signal {}

pub(super) enum Event {
    #[expect(dead_code, reason = "it exists for the code that is shared with Unix")]
    Stop(Signal),
    Exited(u8),
}

pub(super) struct Program(Option<Child>);

impl Program {
    pub(super) fn new() -> Result<Self, Failure> {
        Ok(Self(None))
    }

    pub(super) fn start(
        &mut self,
        words: &[OsString],
        variables: &[(String, String)],
    ) -> Result<(), Failure> {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).envs(variables.iter().map(|(name, value)| (name, value)));
        self.0 = Some(command.spawn().map_err(|cause| {
            Failure::new(format!("cannot run {:?}: {cause}", words[0]))
                .hint("check the spelling and PATH")
        })?);
        Ok(())
    }

    pub(super) async fn next_event(&mut self) -> Event {
        loop {
            if let Some(Ok(Some(status))) = self.0.as_mut().map(Child::try_wait) {
                self.0 = None;
                return Event::Exited(status.code().and_then(|it| it.try_into().ok()).unwrap_or(1));
            }
            // Listening keeps Ctrl-C from ending the sidecar before the program.
            _ = tokio::time::timeout(Duration::from_millis(50), tokio::signal::ctrl_c()).await;
        }
    }

    pub(super) fn send(&self, signal: Signal) {
        match signal {}
    }
}

pub(super) fn status_after(signal: Signal) -> u8 {
    match signal {}
}

/// There is no supervisor, so every process is the sidecar.
#[derive(Debug, Clone, clap::Args)]
pub(super) struct HelperArgs {}

impl HelperArgs {
    pub(super) fn run_if_asked(&self, _: &[OsString]) -> Option<std::io::Result<ExitCode>> {
        None
    }
}
