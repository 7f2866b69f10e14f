//! Converts between tokio's clock and the core's, and provides the timer behind timeouts.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use riband_core::Instant;
use tokio::task::coop::{has_budget_remaining, unconstrained};
use tokio::time::Sleep;

/// The bounds on how long a timeout waits for the runtime to catch up with its sockets.
const SHORTEST_GRACE: Duration = Duration::from_millis(1);
const LONGEST_GRACE: Duration = Duration::from_millis(250);

static ORIGIN: LazyLock<tokio::time::Instant> = LazyLock::new(tokio::time::Instant::now);

#[inline]
pub(crate) fn now() -> Instant {
    Instant::ZERO + ORIGIN.elapsed()
}

pub(crate) fn to_tokio(instant: Instant) -> tokio::time::Instant {
    *ORIGIN + (instant - Instant::ZERO)
}

/// Runs `work`, which waits for a peer, under [`Timer::poll_timeout`].
pub(crate) async fn timeout_at<T>(deadline: Instant, work: impl Future<Output = T>) -> Option<T> {
    let (mut work, mut timer) = (pin!(work), Timer::default());
    poll_fn(|cx| match work.as_mut().poll(cx) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => timer.poll_timeout(deadline, cx).map(|()| None),
    })
    .await
}

/// A timer that is cheap to postpone: it stays set for the earlier moment, and only on firing too
/// soon is it set again. A busy connection so touches the runtime's timers once a timeout, not
/// twice a call.
#[derive(Debug, Default)]
pub(crate) struct Timer(Option<ArmedSleep>);

#[derive(Debug)]
struct ArmedSleep {
    moment: Instant,
    sleep: Pin<Box<Sleep>>,
    /// The waker that `sleep` will wake. It holds that waker, so no other can have the same address.
    waker: WakerAddress,
    /// A timeout that has passed, whose grace ends at `moment`.
    passed: Option<Instant>,
}

/// What [`Waker::will_wake`] compares. A clone would cost two atomic operations for each call.
type WakerAddress = (usize, usize);

fn address_of(waker: &Waker) -> WakerAddress {
    (waker.data().addr(), std::ptr::from_ref(waker.vtable()).addr())
}

impl Timer {
    /// Ready once `deadline` has come.
    #[inline]
    pub(crate) fn poll_until(&mut self, deadline: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let is_armed = |set: &ArmedSleep| {
            set.moment <= deadline && set.waker == address_of(cx.waker()) && !set.sleep.is_elapsed()
        };
        if self.0.as_ref().is_some_and(is_armed) { Poll::Pending } else { self.set(deadline, cx) }
    }

    /// Ready once `deadline` has come, and the runtime has looked at its sockets since. Poll what is
    /// awaited first.
    ///
    /// A process that was stopped or starved fires its timers before it reads the answers that came
    /// meanwhile. So the later a timeout is noticed, the longer is the grace that follows it.
    #[inline]
    pub(crate) fn poll_timeout(&mut self, deadline: Instant, cx: &mut Context<'_>) -> Poll<()> {
        match &self.0 {
            Some(set) if set.passed == Some(deadline) => ready!(self.poll_until(set.moment, cx)),
            _ => {
                ready!(self.poll_until(deadline, cx));
                ready!(self.begin_grace(deadline, cx));
            }
        }
        // To a task that has used up its coop budget, every socket seems silent.
        if !has_budget_remaining() {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    #[cold]
    fn begin_grace(&mut self, deadline: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let now = now();
        let polled = self.set(now + (now - deadline).clamp(SHORTEST_GRACE, LONGEST_GRACE), cx);
        if let Some(set) = &mut self.0 {
            set.passed = Some(deadline);
        }
        polled
    }

    fn set(&mut self, deadline: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let set = self.0.get_or_insert_with(|| ArmedSleep {
            moment: deadline,
            sleep: Box::pin(tokio::time::sleep_until(to_tokio(deadline))),
            waker: address_of(cx.waker()),
            passed: None,
        });
        set.waker = address_of(cx.waker());
        if set.moment < deadline && set.poll(cx).is_pending() {
            return Poll::Pending;
        }
        if set.moment != deadline {
            (set.moment, set.passed) = (deadline, None);
            set.sleep.as_mut().reset(to_tokio(deadline));
        }
        set.poll(cx)
    }
}

impl ArmedSleep {
    /// In a task that has used up its coop budget, tokio's timer would not take the waker.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut unconstrained(self.sleep.as_mut())).poll(cx)
    }
}
