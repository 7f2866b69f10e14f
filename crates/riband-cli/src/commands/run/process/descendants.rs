//! Reaps this process's children, and ends whatever they have left running.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};

/// The time between `SIGTERM` and `SIGKILL` when nobody has asked for an orderly stop.
pub(super) const SHORT_GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub(super) enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    /// As a shell reports it.
    pub(super) fn status(self) -> u8 {
        match self {
            Self::Code(code) => code as u8,
            Self::Signal(number) => (128 + number) as u8,
        }
    }
}

/// Makes descendants whose parent dies children of this process, where the system can.
pub(super) fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    if let Err(cause) = rustix::process::set_child_subreaper(Some(getpid())) {
        tracing::debug!(%cause, "cannot adopt the program's orphans");
    }
}

/// Reaps every child that has ended, adopted ones included, and says how `wanted` did.
pub(super) fn reap(wanted: Pid) -> Option<Exit> {
    let mut exit = None;
    while let Ok(Some((child, status))) = wait(WaitOptions::NOHANG) {
        if child == wanted {
            let by_signal = status.terminating_signal().map(Exit::Signal);
            exit = by_signal.or(status.exit_status().map(Exit::Code));
        }
    }
    exit
}

/// Sends `SIGTERM` to every descendant, and `SIGKILL` once `keep_waiting`, which is given the time
/// that has passed, says no. `program` is a child, for systems that cannot list descendants.
pub(super) fn stop_all(mut program: Option<Pid>, keep_waiting: impl Fn(Duration) -> bool) {
    let began = Instant::now();
    let mut killing_since = None;
    let mut has_asked = false;
    while has_children(&mut program) {
        if !has_asked {
            has_asked = true;
            if !signal_all(program, Signal::TERM) {
                return;
            }
        } else if killing_since.is_some() || !keep_waiting(began.elapsed()) {
            // A process of another user, or one stuck in the kernel, cannot be killed.
            if killing_since.get_or_insert_with(Instant::now).elapsed() > SHORT_GRACE {
                return;
            }
            signal_all(program, Signal::KILL);
        }
        sleep(POLL);
    }
}

/// Reaps those that have ended. Once `program` is among them, its id may become another's.
pub(super) fn has_children(program: &mut Option<Pid>) -> bool {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((child, _))) => _ = program.take_if(|program| *program == child),
            outcome => return outcome.is_ok(),
        }
    }
}

/// Returns whether there was any process to signal.
fn signal_all(program: Option<Pid>, signal: Signal) -> bool {
    let processes = list().unwrap_or_else(|| program.into_iter().collect());
    for &process in &processes {
        _ = kill_process(process, signal);
    }
    !processes.is_empty()
}

/// `None` if `/proc` is missing, or belongs to another PID namespace.
fn list() -> Option<Vec<Pid>> {
    let own = getpid().as_raw_nonzero().get();
    fs::read_link("/proc/self").ok().filter(|id| id.as_os_str() == own.to_string().as_str())?;
    let with_parent = |entry: fs::DirEntry| {
        let id: i32 = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The fields are the id, the name in parentheses, the state and the parent.
        let stat = String::from_utf8_lossy(&stat);
        let parent: i32 = stat.rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()?;
        Some((id, parent))
    };
    let mut others: Vec<_> =
        fs::read_dir("/proc").ok()?.flatten().filter_map(with_parent).collect();
    let mut family = vec![own];
    let mut visited = 0;
    while let Some(&member) = family.get(visited) {
        family.extend(others.extract_if(.., |(_, parent)| *parent == member).map(|(id, _)| id));
        visited += 1;
    }
    Some(family.into_iter().filter(|&id| id != own).filter_map(Pid::from_raw).collect())
}
