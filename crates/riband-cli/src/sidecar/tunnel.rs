//! Carries the bytes of an upgraded connection, such as a WebSocket.

use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use super::caller::ActiveRequest;
use super::shared::timeout_or_never;

/// Runs until both sides have closed, one fails, or nothing moves for a whole idle timeout. A
/// tunnel to another host has no timeout, and neither has a Spring application's.
pub(super) async fn run(
    from_caller: OnUpgrade,
    mut far: impl AsyncRead + AsyncWrite + Unpin,
    caller: ActiveRequest,
) {
    let Ok(mut near) = from_caller.await.map(TokioIo::new) else { return };
    caller.is_tunnel.store(true, Relaxed);
    let mut copying = pin!(tokio::io::copy_bidirectional(&mut near, &mut far));
    loop {
        let moved = caller.bytes_transferred.load(Relaxed);
        let idle_timeout = timeout_or_never(caller.shared.settings.load().idle_timeout);
        let has_ended = timeout(idle_timeout, &mut copying).await.is_ok();
        let may_be_quiet = caller.is_relayed.load(Relaxed) || caller.port.spring.is_some();
        if has_ended || (caller.bytes_transferred.load(Relaxed) == moved && !may_be_quiet) {
            return;
        }
    }
}
