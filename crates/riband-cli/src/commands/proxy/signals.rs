//! The signals that the sidecar obeys.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlC as Signal, ctrl_c};

/// From the moment this is made, none of them ends the process or is lost.
pub(super) struct Signals {
    pub(super) stop: AnyOf,
    pub(super) reload: AnyOf,
}

pub(super) struct AnyOf(Vec<Signal>);

impl Signals {
    #[cfg(unix)]
    pub(super) fn new() -> io::Result<Self> {
        let stop = vec![signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
        Ok(Self { stop: AnyOf(stop), reload: AnyOf(vec![signal(SignalKind::hangup())?]) })
    }

    #[cfg(windows)]
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self { stop: AnyOf(vec![ctrl_c()?]), reload: AnyOf(Vec::new()) })
    }
}

impl AnyOf {
    pub(super) async fn next(&mut self) {
        std::future::poll_fn(|cx| {
            let mut polled = self.0.iter_mut().map(|signal| signal.poll_recv(cx));
            polled.find(|poll| poll.is_ready()).unwrap_or(std::task::Poll::Pending)
        })
        .await;
    }
}
