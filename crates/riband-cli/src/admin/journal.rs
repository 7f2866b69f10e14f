//! Prints what discovery and registration tell `tracing`. They have threads of their own, so a
//! blocked standard error holds up no call; for that reason nothing else is printed.

use std::fmt::{Debug, Write};

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::log;

const TARGETS: [&str; 3] = ["riband::discovery", "riband::registration", "riband::client::builder"];

struct Journal;

/// Does nothing if the process has a subscriber already.
pub(super) fn install() {
    tracing::subscriber::set_global_default(Journal).ok();
}

impl Subscriber for Journal {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event()
            && *metadata.level() <= Level::INFO
            && TARGETS.iter().any(|target| metadata.target().starts_with(target))
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::INFO)
    }

    fn event(&self, event: &Event<'_>) {
        let (mut message, mut fields) = (String::new(), String::new());
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => message = format!("{value:?}"),
            name => _ = write!(fields, " {name}={value:?}"),
        });
        let line = (message + &fields).replace(char::is_control, " ");
        if *event.metadata().level() == Level::INFO { log::note(line) } else { log::warning(line) }
    }

    // No span is ever enabled.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
