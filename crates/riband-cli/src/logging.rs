//! What a long-running command tells its operator, on standard error.
//!
//! Lines pass through a lossy queue to a thread of their own, so a standard error that nobody reads
//! holds up neither calls, nor reloads, nor the exit.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{self, Write};
use std::sync::{OnceLock, mpsc};
use std::time::{Duration, SystemTime};

use riband::telemetry::queue::{self, Receiver, Sender};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::fmt;
use tracing_subscriber::layer::SubscriberExt;

/// The start of the target of every event in riband's crates.
const TARGET: &str = "riband";

const QUEUE_LINES: usize = 4096;

/// How long the exit waits for queued lines to be written.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Set once logging has started.
static QUEUE: OnceLock<Sender<Entry>> = OnceLock::new();

enum Entry {
    Text(Vec<u8>),
    /// Dropped once everything before it has been written.
    Flush(#[expect(dead_code)] mpsc::Sender<()>),
}

/// Held by `main`. Dropping it gives the queued lines a moment to be written.
pub(crate) struct FlushOnExit;

/// Takes one formatted event in each write.
struct EventWriter;

/// Lets `RUST_LOG` switch logging on for any command.
pub(crate) fn start_if_asked() -> FlushOnExit {
    if rust_log().is_some() {
        start();
    }
    FlushOnExit
}

/// Prints `tracing` events from now on. Calling it again does nothing.
pub(crate) fn start() {
    let (sender, receiver) = queue::new(QUEUE_LINES);
    let writer = std::thread::Builder::new().name("riband-stderr".into());
    if QUEUE.get().is_some() || writer.spawn(|| write_queued(receiver)).is_err() {
        return;
    }
    QUEUE.get_or_init(|| sender);

    let wanted = rust_log().map(|text| text.parse::<Targets>()).transpose();
    let targets = with_defaults(wanted.as_ref().ok().cloned().flatten().unwrap_or_default());
    let most = targets.iter().map(|(_, level)| level).max().unwrap_or(LevelFilter::OFF);
    // Spans would be made for every call, and the access log already says what they hold.
    let filter =
        filter_fn(move |it| !it.is_span() && targets.would_enable(it.target(), it.level()));
    let format = fmt::layer().with_writer(|| EventWriter).log_internal_errors(false);
    let subscriber = tracing_subscriber::registry().with(format);
    _ = tracing::subscriber::set_global_default(subscriber.with(filter.with_max_level_hint(most)));
    if let Err(cause) = wanted {
        tracing::warn!("ignoring RUST_LOG, which is not of the form `level,target=level`: {cause}");
    }

    // The usual hook would block the panicking thread on standard error.
    std::panic::set_hook(Box::new(|panic| {
        let trace =
            Some(Backtrace::capture()).filter(|it| it.status() == BacktraceStatus::Captured);
        print(&format!("riband {panic}\n{}", trace.map(|it| it.to_string()).unwrap_or_default()));
    }));
}

/// Writes `text` to standard error, in order with the log and in colour only on a terminal. Once
/// logging has started, this never waits.
pub(crate) fn print(text: &str) {
    match QUEUE.get() {
        Some(queue) => queue.offer(Entry::Text(text.into())),
        None => _ = anstream::stderr().write_all(text.as_bytes()),
    }
}

fn rust_log() -> Option<String> {
    let text = std::env::var("RUST_LOG").ok()?;
    let directives: Vec<_> = text.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
    (!directives.is_empty()).then(|| directives.join(","))
}

/// A bare level applies to riband alone, since its dependencies do not mask credentials. Without
/// one riband stays at INFO, as the variable may be meant for the program that `riband run` starts.
fn with_defaults(wanted: Targets) -> Targets {
    let level = wanted.default_level().unwrap_or(LevelFilter::INFO);
    Targets::new().with_target(TARGET, level).with_targets(wanted)
}

fn write_queued(mut queue: Receiver<Entry>) {
    let mut stderr = anstream::stderr();
    while let Some(entry) = queue.items.blocking_recv() {
        if let Entry::Text(text) = &entry {
            _ = stderr.write_all(text);
        }
        // The lost lines came after the queued ones, so the notice waits until the queue is empty.
        if queue.items.is_empty()
            && let lost @ 1.. = queue.take_lost()
        {
            let time = humantime::format_rfc3339_micros(SystemTime::now());
            let cause = "standard error is read too slowly";
            _ = stderr
                .write_all(format!("{time}  WARN riband: lost {lost} lines: {cause}\n").as_bytes());
        }
    }
}

impl Write for EventWriter {
    /// Replaces control characters, so that a line break in a name or a cause cannot forge a log
    /// line.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        print(&(String::from_utf8_lossy(event).trim_end().replace(char::is_control, " ") + "\n"));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for FlushOnExit {
    fn drop(&mut self) {
        if let Some(queue) = QUEUE.get() {
            let (marker, written) = mpsc::channel();
            queue.offer(Entry::Flush(marker));
            _ = written.recv_timeout(FLUSH_TIMEOUT);
        }
    }
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    #[test]
    fn rust_log_changes_only_what_it_names() {
        for (text, target, level, is_shown) in [
            ("debug", "riband::transport", Level::DEBUG, true),
            ("debug", "h2::codec", Level::DEBUG, false),
            ("warn", "riband::discovery", Level::INFO, false),
            ("my_app=trace", "riband", Level::INFO, true),
            ("my_app=trace", "riband", Level::DEBUG, false),
            ("riband=off", "riband_core", Level::ERROR, false),
            ("error,h2=debug", "h2::codec", Level::DEBUG, true),
        ] {
            let targets = with_defaults(text.parse().unwrap());
            assert_eq!(targets.would_enable(target, &level), is_shown, "{text}: {target} {level}");
        }
    }
}
