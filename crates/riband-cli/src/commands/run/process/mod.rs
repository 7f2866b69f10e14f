//! Starts the program, passes signals on to it, and sees that nothing of it is left behind.
//!
//! ```text
//! riband run (the sidecar) -> riband run --supervise -> the program -> its children
//! ```
//!
//! A process that is killed cannot clean up, so there are two, and each ends the program and its
//! descendants if the other dies.

mod descendants;
mod signals;
mod supervisor;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use rustix::process::{Pid, Resource, getpid, getrlimit, kill_process};
use tokio::sync::mpsc;

pub(super) use rustix::process::Signal;
pub(super) use supervisor::HelperArgs;

use crate::failure::Failure;
use descendants::Exit;

/// Something that riband must act on.
pub(super) enum Event {
    /// Another process asks riband to stop. The program has not been told.
    Stop(Signal),
    /// The program has ended, with the status that a shell would give.
    Exited(u8),
}

/// The program, before and after its start.
pub(super) struct Program {
    signals: mpsc::Receiver<signals::Received>,
    /// The limit that riband was given, before the sidecar raised it.
    open_files: u64,
    supervisor: Option<Pid>,
}

impl Program {
    /// From now on no signal is lost, as those without a handler are for PID 1.
    pub(super) fn new() -> Result<Self, Failure> {
        let (sender, signals) = mpsc::channel(16);
        signals::listen(move |received| sender.blocking_send(received).is_ok())?;
        let open_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Ok(Self { signals, open_files, supervisor: None })
    }

    pub(super) fn start(
        &mut self,
        words: &[OsString],
        variables: &[(String, String)],
    ) -> Result<(), Failure> {
        descendants::adopt_orphans();
        let mut command = HelperArgs::command(Some(getpid()), self.open_files, words)?;
        command.envs(variables.iter().map(|(name, value)| (name, value)));
        // Only riband's own process group may use its terminal. Without one, a separate group keeps
        // a signal to riband's group from reaching the program twice, or before the drain.
        if !signals::has_terminal() {
            command.process_group(0);
        }
        let child = command.spawn().map_err(|cause| {
            Failure::new(format!("cannot start the program: {cause}"))
                .hint("check the limits on processes and on the size of the environment")
        })?;
        self.supervisor = Some(Pid::from_child(&child));
        Ok(())
    }

    /// Waits for the next event, and passes all other signals on meanwhile. While no program runs,
    /// every signal that would end a process is a [`Event::Stop`].
    pub(super) async fn next_event(&mut self) -> Event {
        loop {
            let received = self.signals.recv().await.expect("the signal thread never ends");
            match (received.signal, self.supervisor) {
                (Signal::CHILD, Some(supervisor)) => {
                    if let Some(exit) = descendants::reap(supervisor) {
                        self.supervisor = None;
                        if let Exit::Signal(_) = exit {
                            descendants::stop_all(None, |waited| waited < descendants::SHORT_GRACE);
                        }
                        return Event::Exited(exit.status());
                    }
                }
                (Signal::CHILD | Signal::WINCH, None) => {}
                (signal, None) => return Event::Stop(signal),
                // The terminal has sent it to the program too.
                _ if received.is_from_terminal => {}
                (signal @ (Signal::TERM | Signal::INT), _) => return Event::Stop(signal),
                (signal, _) => self.send(signal),
            }
        }
    }

    pub(super) fn send(&self, signal: Signal) {
        tracing::debug!(?signal, "passing a signal on to the program");
        if let Some(supervisor) = self.supervisor {
            _ = kill_process(supervisor, signal);
        }
    }
}

/// The exit status of a process that `signal` ended.
pub(super) fn status_after(signal: Signal) -> u8 {
    Exit::Signal(signal.as_raw()).status()
}
