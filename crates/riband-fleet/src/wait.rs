//! Waiting for something that another thread brings about.

use std::panic::Location;
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(20);

/// Waits until `condition` holds, checking it every two milliseconds.
///
/// An instance notices a request or a closed connection a moment after the client acts, so use
/// this in place of a sleep: `eventually(|| fleet.open_connections() == 0).await`.
///
/// # Panics
///
/// If the condition still does not hold after 20 seconds.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) -> impl Future<Output = ()> {
    let caller = Location::caller();
    async move {
        let start = Instant::now();
        while !condition() {
            assert!(start.elapsed() < TIMEOUT, "the condition at {caller} never held");
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}
