//! Sizes HTTP/2's flow-control windows, which bound the memory that an unread response can hold.
//!
//! `SETTINGS_INITIAL_WINDOW_SIZE` applies to all of a connection's streams. Windows start narrow,
//! and are widened while the connection carries a long download and few other streams.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use h2::client::Connection;

use super::socket::Socket;
use crate::body::memory::{LargeBufferPermit, PIECE};

pub(super) const NARROW: u32 = PIECE as u32;
const WIDE: u32 = 512 * 1024;
/// The most streams on a connection with wide windows. Further calls use another connection.
const WIDE_STREAMS: usize = 4;
/// A body of which this much has been read is a long download.
const LONG_DOWNLOAD: u64 = 256 * 1024;

/// What a connection's streams and the pool share with its task.
#[derive(Default)]
pub(super) struct Window {
    wants_wide: AtomicBool,
    is_wide: AtomicBool,
}

/// Held by the connection's task.
#[derive(Default)]
pub(super) struct WindowControl(Option<LargeBufferPermit>);

impl Window {
    /// Notes that a stream's reader has now taken `read` bytes.
    pub(super) fn record_progress(&self, read: u64) {
        if read >= LONG_DOWNLOAD {
            self.wants_wide.store(true, Relaxed);
        }
    }

    pub(super) fn max_streams(&self) -> Option<usize> {
        self.is_wide.load(Relaxed).then_some(WIDE_STREAMS)
    }
}

impl WindowControl {
    /// Call it before each poll. A change fails while an earlier one is unacknowledged, and is then
    /// tried again on a later poll.
    #[inline]
    pub(super) fn adjust(
        &mut self,
        connection: &mut Connection<Socket, Bytes>,
        window: &Window,
        streams: usize,
    ) {
        if self.0.is_none() && window.wants_wide.load(Relaxed) {
            window.wants_wide.store(false, Relaxed);
            self.0 = (1..=WIDE_STREAMS)
                .contains(&streams)
                .then(|| LargeBufferPermit::take(WIDE as usize * WIDE_STREAMS))
                .flatten()
                .filter(|_| connection.set_initial_window_size(WIDE).is_ok());
        } else if self.0.is_some()
            // Narrowing an open stream's window could leave it waiting for an update for ever.
            && streams == 0
            && connection.set_initial_window_size(NARROW).is_ok()
        {
            self.0 = None;
        } else {
            return;
        }
        window.is_wide.store(self.0.is_some(), Relaxed);
    }
}
