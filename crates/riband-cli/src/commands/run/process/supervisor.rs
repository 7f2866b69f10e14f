//! The process between the sidecar and the program.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, Signal, getppid, getrlimit, kill_process, setrlimit};

use super::descendants::{self, SHORT_GRACE};
use super::signals;
use crate::failure::Failure;

/// How often it looks whether the sidecar is still there.
const POLL: Duration = Duration::from_millis(200);
/// The time that descendants get after an orderly stop. A wrapper script often dies of the signal
/// at once, and leaves the real program to finish its requests.
const LONG_GRACE: Duration = Duration::from_secs(30);
/// For this long after the terminal's hang-up, the sidecar's `SIGHUP` is taken for a copy of it.
const HANG_UP_WINDOW: Duration = Duration::from_secs(1);
const LEFT_RUNNING: &str = "warning: the command has ended, so riband stops the processes that it \
    left running; start a server in the foreground, without `&`";

/// The hidden options with which `riband run` starts copies of itself.
#[derive(Debug, Clone, clap::Args)]
pub(crate) struct HelperArgs {
    /// Supervise the program for the sidecar with this process id
    #[arg(long, hide = true, requires = "command")]
    supervise: Option<i32>,

    /// Become the program, with this limit on open files
    #[arg(long, hide = true, requires = "command")]
    open_files: Option<u64>,
}

impl HelperArgs {
    /// Acts as the supervisor or becomes the program. Returns `None` if this process is the sidecar.
    pub(crate) fn run_if_asked(&self, words: &[OsString]) -> Option<io::Result<ExitCode>> {
        match (self.supervise, self.open_files?) {
            (Some(sidecar), open_files) => Some(supervise(sidecar, open_files, words)),
            (None, open_files) => Some(exec_program(open_files, words)),
        }
    }

    /// The command that starts the supervisor for a `sidecar`, or else the program.
    pub(super) fn command(
        sidecar: Option<Pid>,
        open_files: u64,
        words: &[OsString],
    ) -> io::Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("run").args(sidecar.map(|id| format!("--supervise={}", id.as_raw_nonzero())));
        command.arg(format!("--open-files={open_files}")).arg("--").args(words);
        Ok(command)
    }
}

/// Runs `words` for the `sidecar`, which is this process's parent, until either of them ends.
fn supervise(sidecar: i32, open_files: u64, words: &[OsString]) -> io::Result<ExitCode> {
    let (sender, signals) = mpsc::sync_channel(16);
    signals::listen(move |received| sender.send(received).is_ok())?;
    descendants::adopt_orphans();
    let had_terminal = signals::has_terminal();
    let program = Pid::from_child(&HelperArgs::command(None, open_files, words)?.spawn()?);

    let has_sidecar = || Pid::as_raw(getppid()) == sidecar;
    let mut grace = SHORT_GRACE;
    let mut hung_up_at: Option<Instant> = None;
    while has_sidecar() {
        if let Ok(received) = signals.recv_timeout(POLL) {
            if matches!(received.signal, Signal::TERM | Signal::INT) {
                grace = LONG_GRACE;
            }
            // A signal from anyone else went to the whole process group, so the program has it.
            let is_hang_up = received.signal == Signal::HUP;
            if received.sender != Some(sidecar) {
                if is_hang_up && had_terminal && !signals::has_terminal() {
                    hung_up_at = Some(Instant::now());
                }
            } else if !is_hang_up || hung_up_at.is_none_or(|at| at.elapsed() > HANG_UP_WINDOW) {
                _ = kill_process(program, received.signal);
            }
        }
        if let Some(exit) = descendants::reap(program) {
            if grace == SHORT_GRACE && descendants::has_children(&mut None) {
                _ = writeln!(io::stderr(), "{LEFT_RUNNING}");
            }
            let keep_waiting = |waited| waited < if has_sidecar() { grace } else { SHORT_GRACE };
            descendants::stop_all(None, keep_waiting);
            return Ok(exit.status().into());
        }
    }
    descendants::stop_all(Some(program), |waited| waited < SHORT_GRACE);
    Ok(ExitCode::FAILURE)
}

/// Sets up what only the program's own process can, and replaces this process with the program.
fn exec_program(open_files: u64, words: &[OsString]) -> io::Result<ExitCode> {
    // For when the sidecar and the supervisor are killed together, as by their common name.
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    let current = Some(open_files).filter(|&limit| limit != u64::MAX);
    setrlimit(Resource::Nofile, Rlimit { current, ..getrlimit(Resource::Nofile) })?;
    let (name, arguments) = words.split_first().expect("a command is required");
    Ok(report_start_failure(name, &Command::new(name).args(arguments).exec()))
}

/// Returns the status that a shell would.
fn report_start_failure(name: &OsStr, cause: &io::Error) -> ExitCode {
    let name = name.to_string_lossy();
    let is_missing = cause.kind() == ErrorKind::NotFound;
    let hint = if name.ends_with(".jar") {
        "start a jar with `riband run -- java -jar FILE`"
    } else if is_missing && name.contains(' ') {
        "write the command and its arguments as separate words, without quotes around them all"
    } else if is_missing {
        "check the spelling and PATH or, for a script, the interpreter on its first line and \
         that its lines do not end in CRLF"
    } else {
        "check that it is a program, and that you may execute it"
    };
    let cause = if is_missing { "no such command".to_owned() } else { cause.to_string() };
    Failure::new(format!("cannot run {name:?}: {cause}")).hint(hint).report();
    ExitCode::from(if is_missing { 127 } else { 126 })
}
