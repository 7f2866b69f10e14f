//! How the demo breaks an instance, and how a healthy one answers.

use riband_fleet::Reply;

/// Something that goes wrong with an instance.
#[derive(Debug, Clone, Copy)]
pub(super) enum Fault {
    Killed,
    Hangs,
    Unavailable,
}

impl Fault {
    /// One for each instance, in the fleet's order.
    pub(super) const ALL: [Self; 3] = [Self::Killed, Self::Hangs, Self::Unavailable];

    pub(super) fn inject(self, instance: &riband_fleet::Instance) {
        match self {
            Self::Killed => instance.kill(),
            Self::Hangs => instance.always(Reply::hang()),
            Self::Unavailable => instance.always(Reply::status(503)),
        }
    }

    pub(super) fn clear(self, instance: &riband_fleet::Instance) -> std::io::Result<()> {
        make_healthy(instance);
        if matches!(self, Self::Killed) { instance.restart() } else { Ok(()) }
    }

    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::Killed => "is killed",
            Self::Hangs => "hangs",
            Self::Unavailable => "answers 503",
        }
    }
}

/// Makes an instance healthy.
pub(super) fn make_healthy(instance: &riband_fleet::Instance) {
    instance.always(healthy_reply(instance));
}

pub(super) fn healthy_reply(instance: &riband_fleet::Instance) -> Reply {
    Reply::ok().body(format!("Hello World from {}\n", instance.name()))
}
