//! Timers finer than tokio's, which round up to a millisecond and would lengthen every service time.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::time::{
    self, ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec,
};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::oneshot;

/// Wakes tasks at the tick nearest to their deadline, so that they are not late on average.
///
/// Ticks fall at the same moments for every clock, which lets runs side by side share wake-ups.
pub struct Clock {
    timer: AsyncFd<OwnedFd>,
    tick_nanos: u64,
    /// By the time of their tick, in nanoseconds. The timer is set for the first.
    sleepers: Mutex<BTreeMap<u64, Vec<oneshot::Sender<()>>>>,
}

/// The system's monotonic time.
pub fn now() -> Duration {
    time::clock_gettime(ClockId::Monotonic).try_into().expect("monotonic time is positive")
}

impl Clock {
    /// Starts a clock on the current runtime.
    #[expect(deprecated, reason = "its successor is unsafe, and an `OwnedFd` is sound with either")]
    pub fn start(tick: Duration) -> io::Result<Arc<Self>> {
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let timer = time::timerfd_create(TimerfdClockId::Monotonic, flags)?;
        let clock = Arc::new(Self {
            timer: AsyncFd::with_interest(timer, Interest::READABLE)?,
            tick_nanos: tick.as_nanos() as u64,
            sleepers: Mutex::default(),
        });
        tokio::spawn(clock.clone().wake_sleepers());
        Ok(clock)
    }

    /// Waits until [`now`] is about `deadline`.
    pub async fn sleep_until(&self, deadline: Duration) {
        let nanos = deadline.as_nanos() as u64 + self.tick_nanos / 2;
        let tick = nanos - nanos % self.tick_nanos;
        if Duration::from_nanos(tick) <= now() {
            return;
        }
        let (wake, woken) = oneshot::channel();
        {
            let mut sleepers = self.sleepers.lock();
            if sleepers.first_key_value().is_none_or(|(first, _)| tick < *first) {
                self.set_timer(tick);
            }
            sleepers.entry(tick).or_default().push(wake);
        }
        let _ = woken.await;
    }

    async fn wake_sleepers(self: Arc<Self>) {
        while let Ok(mut ready) = self.timer.readable().await {
            // Setting the timer clears its count of expiries, so it need never be read.
            ready.clear_ready();
            let mut sleepers = self.sleepers.lock();
            let now = now().as_nanos() as u64;
            while let Some(first) = sleepers.first_entry() {
                if *first.key() > now {
                    self.set_timer(*first.key());
                    break;
                }
                first.remove();
            }
        }
    }

    fn set_timer(&self, tick: u64) {
        let it_value = Duration::from_nanos(tick).try_into().expect("ticks fit a timespec");
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        time::timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &once)
            .expect("the timer and its time are valid");
    }
}

/// Runs `future` on this thread, and stops the tasks that it leaves behind.
pub fn block_on<T>(future: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(future)
}
