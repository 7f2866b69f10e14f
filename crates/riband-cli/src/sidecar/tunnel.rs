//! Carries the bytes of an upgraded connection, such as a WebSocket.

use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::time::timeout;

use super::caller::Busy;
use super::limit;

/// Runs until both sides have closed, one fails, or nothing moves for a whole idle timeout.
pub(super) async fn run(from_caller: OnUpgrade, to_instance: OnUpgrade, caller: Busy) {
    let Ok((near, far)) = tokio::try_join!(from_caller, to_instance) else { return };
    let (mut near, mut far) = (TokioIo::new(near), TokioIo::new(far));
    let mut copying = pin!(tokio::io::copy_bidirectional(&mut near, &mut far));
    loop {
        let moved = caller.moved.load(Relaxed);
        let idle_timeout = limit(caller.shared.settings.load().idle_timeout);
        if timeout(idle_timeout, &mut copying).await.is_ok() || caller.moved.load(Relaxed) == moved
        {
            return;
        }
    }
}
