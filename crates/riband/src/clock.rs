//! Joins tokio's clock to the core's.

use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};

use riband_core::Instant;
use tokio::time::Sleep;

static ORIGIN: LazyLock<tokio::time::Instant> = LazyLock::new(tokio::time::Instant::now);

#[inline]
pub(crate) fn now() -> Instant {
    Instant::ZERO + ORIGIN.elapsed()
}

pub(crate) fn to_tokio(instant: Instant) -> tokio::time::Instant {
    *ORIGIN + (instant - Instant::ZERO)
}

/// A timer that is cheap to postpone: it stays set for the earlier moment, and only on firing too
/// soon is it set again. A busy connection so touches the runtime's timers once a timeout, not
/// twice a call.
#[derive(Debug, Default)]
pub(crate) struct Alarm(Option<(Instant, Pin<Box<Sleep>>)>);

impl Alarm {
    /// Ready once `deadline` has come.
    pub(crate) fn poll_until(&mut self, deadline: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let (set_for, sleep) = self.0.get_or_insert_with(|| {
            (deadline, Box::pin(tokio::time::sleep_until(to_tokio(deadline))))
        });
        if *set_for < deadline && sleep.as_mut().poll(cx).is_pending() {
            return Poll::Pending;
        }
        if *set_for != deadline {
            *set_for = deadline;
            sleep.as_mut().reset(to_tokio(deadline));
        }
        sleep.as_mut().poll(cx)
    }
}
