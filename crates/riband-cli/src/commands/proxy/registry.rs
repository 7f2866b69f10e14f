//! The sidecar's dealings with registries: its log of them, and leaving one.

use std::fmt::{self, Write};

use riband::Registration;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::log;

/// Prints what the library says about discovery and registration.
pub(super) fn start_log() {
    tracing::subscriber::set_global_default(RegistryLog).ok();
}

/// Deregisters, then waits for callers' caches while the sidecar goes on proxying.
pub(super) async fn leave(registration: Registration) {
    if registration.is_listed() {
        let time = registration.drain_time();
        log::note(format_args!(
            "proxying for {time:?} more, while callers learn that this has left"
        ));
    }
    registration.drain().await;
}

struct RegistryLog;

impl Subscriber for RegistryLog {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let is_ours = |module| metadata.target().starts_with(module);
        let modules = ["riband::discovery", "riband::registration", "riband::client"];
        metadata.is_event() && *metadata.level() <= Level::INFO && modules.into_iter().any(is_ours)
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = Line(String::new());
        event.record(&mut line);
        match *event.metadata().level() {
            Level::INFO => log::note(line.0),
            _ => log::warning(line.0),
        }
    }

    // No span is enabled.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

struct Line(String);

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        match field.name() {
            "message" => self.0.insert_str(0, &format!("{value:?}")),
            name => _ = write!(self.0, " {name}={value:?}"),
        }
    }
}
