//! Closes idle connections when the process runs short of file descriptors.

use tokio::net::TcpSocket;

use super::pool::Pool;

/// Closes the quarter of this process's idle pooled connections that were used longest ago, and
/// returns how many that was.
///
/// Clients do this by themselves when they need a descriptor. A server in the same process can call
/// it when `accept` fails with "too many open files", and try again if any were closed.
pub fn close_idle_connections() -> usize {
    close_oldest_if_at_least(1)
}

/// Closes idle connections before descriptors run out, since the rest of the program needs some
/// too.
///
/// A new descriptor gets the lowest free number, so that number is how many are open at least.
#[cfg(unix)]
pub(super) fn close_idle_if_near_limit(newest: &TcpSocket) {
    use std::os::fd::AsRawFd;

    use rustix::process::{Resource, getrlimit};

    /// With fewer open than this, no realistic limit is near, so `getrlimit` is skipped.
    const FEW: u64 = 48;

    let open = newest.as_raw_fd() as u64;
    if open >= FEW
        && let Some(limit) = getrlimit(Resource::Nofile).current
        && open >= limit / 4 * 3
    {
        // If few are idle, closing them would only have them opened again.
        close_oldest_if_at_least((limit / 8) as usize);
    }
}

#[cfg(not(unix))]
pub(super) fn close_idle_if_near_limit(_: &TcpSocket) {}

fn close_oldest_if_at_least(least_idle: usize) -> usize {
    let (pools, mut idle_since) = (Pool::all(), Vec::new());
    pools.iter().for_each(|pool| pool.list_idle(&mut idle_since));
    if idle_since.len() < least_idle.max(1) {
        return 0;
    }
    let quarter = idle_since.len() / 4;
    let (_, &mut latest, _) = idle_since.select_nth_unstable(quarter);
    let count = pools.iter().map(|pool| pool.close_idle_until(latest)).sum();
    tracing::debug!(count, "closed idle connections to free file descriptors");
    count
}
