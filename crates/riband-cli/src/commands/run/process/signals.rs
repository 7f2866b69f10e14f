//! Receives signals together with their senders.

use std::{fs, io, thread};

use rustix::process::Signal;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::Origin;

/// The signals that are passed on. Those of job control stop and continue a whole process group.
const PASSED_ON: [Signal; 8] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::USR1,
    Signal::USR2,
    Signal::ALARM,
    Signal::WINCH,
];

pub(super) struct Received {
    pub(super) signal: Signal,
    /// The id of the process that sent it.
    pub(super) sender: Option<i32>,
    /// Whether a key or a new window size caused it, and so the whole process group has it.
    pub(super) is_from_terminal: bool,
}

/// Hands `SIGCHLD` and the signals to pass on to `deliver`, on a thread, until it returns `false`.
pub(super) fn listen(deliver: impl Fn(Received) -> bool + Send + 'static) -> io::Result<()> {
    // A handler would undo `nohup`, for the program too.
    let wanted = PASSED_ON.into_iter().filter(|&it| it != Signal::HUP || !is_ignored(it));
    let numbers = wanted.chain([Signal::CHILD]).map(Signal::as_raw);
    let mut signals = SignalsInfo::<WithOrigin>::new(numbers)?;
    let forward = move || signals.forever().filter_map(|it| describe(&it)).all(deliver);
    thread::Builder::new().name("signals".into()).spawn(forward).map(drop)
}

/// Whether this process has a controlling terminal that has not hung up.
pub(super) fn has_terminal() -> bool {
    fs::File::open("/dev/tty").is_ok()
}

fn describe(origin: &Origin) -> Option<Received> {
    let signal = Signal::from_named_raw(origin.signal)?;
    let sender = origin.process.map(|process| process.pid);
    let is_from_terminal =
        sender.is_none() && matches!(signal, Signal::INT | Signal::QUIT | Signal::WINCH);
    Some(Received { signal, sender, is_from_terminal })
}

/// Only Linux tells this without unsafe code.
fn is_ignored(signal: Signal) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (signal.as_raw() - 1)) != 0)
}
