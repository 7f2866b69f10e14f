//! The signals that the sidecar obeys.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlC as Signal, ctrl_c};

/// Creating this installs the handlers. From then on, none of these signals ends the process or is
/// lost.
pub(crate) struct Signals {
    pub(crate) stop: SignalSet,
    pub(crate) reload: SignalSet,
}

/// Signals that mean the same, of which `next` waits for any one.
pub(crate) struct SignalSet(Vec<Signal>);

impl Signals {
    #[cfg(unix)]
    pub(crate) fn new() -> io::Result<Self> {
        let stop = vec![signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
        Ok(Self { stop: SignalSet(stop), reload: SignalSet(vec![signal(SignalKind::hangup())?]) })
    }

    #[cfg(windows)]
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self { stop: SignalSet(vec![ctrl_c()?]), reload: SignalSet(Vec::new()) })
    }
}

impl SignalSet {
    /// An empty set, whose `next` never returns.
    pub(crate) fn none() -> Self {
        Self(Vec::new())
    }

    pub(crate) async fn next(&mut self) {
        std::future::poll_fn(|cx| {
            let mut polled = self.0.iter_mut().map(|signal| signal.poll_recv(cx));
            polled.find(|poll| poll.is_ready()).unwrap_or(std::task::Poll::Pending)
        })
        .await;
    }
}
