//! Counts and bounds the memory that bodies in transit hold, across the process.
//!
//! A body that is sent from memory touches none of this, and nor does a small response.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The most that a transfer buffers in one place, unless it has a [`LargeBufferPermit`].
pub(crate) const PIECE: usize = 64 * 1024;

/// The most bytes that all the [`LargeBufferPermit`]s in the process may add up to.
const MAX_LARGE_BUFFER_BYTES: usize = 8 << 20;

static BUFFERED: AtomicUsize = AtomicUsize::new(0);
static LARGE_BUFFER_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The bytes of streamed bodies that the clients in this process hold at the moment: the piece that
/// each upload and download is passing on, and what is recorded for retries.
///
/// A stream that is waiting for data holds none. A proxy can refuse new calls while this is high.
pub fn buffered_bytes() -> usize {
    BUFFERED.load(Relaxed)
}

/// A guard that counts some bytes in [`buffered_bytes`] until it is dropped.
#[derive(Debug, Default)]
pub(crate) struct BufferedBytes(usize);

impl BufferedBytes {
    #[inline]
    pub(crate) fn set(&mut self, bytes: usize) {
        if bytes != self.0 {
            // The addition wraps, so it subtracts as well.
            BUFFERED.fetch_add(bytes.wrapping_sub(self.0), Relaxed);
            self.0 = bytes;
        }
    }
}

impl Drop for BufferedBytes {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// Lets one transfer use a larger buffer or window, which makes it faster. If stalled transfers
/// hold all the permits, the others go on with small buffers.
#[derive(Debug)]
pub(crate) struct LargeBufferPermit(usize);

impl LargeBufferPermit {
    #[inline]
    pub(crate) fn is_available(bytes: usize) -> bool {
        LARGE_BUFFER_BYTES.load(Relaxed) + bytes <= MAX_LARGE_BUFFER_BYTES
    }

    /// Whether half of the budget is free.
    #[inline]
    pub(crate) fn are_plentiful() -> bool {
        Self::is_available(MAX_LARGE_BUFFER_BYTES / 2)
    }

    pub(crate) fn take(bytes: usize) -> Option<Self> {
        Self::take_within(MAX_LARGE_BUFFER_BYTES, bytes)
    }

    /// As [`take`](Self::take), if half of the budget then remains.
    pub(crate) fn take_if_plentiful(bytes: usize) -> Option<Self> {
        Self::take_within(MAX_LARGE_BUFFER_BYTES / 2, bytes)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0
    }

    fn take_within(limit: usize, bytes: usize) -> Option<Self> {
        let add = |all: usize| Some(all + bytes).filter(|&all| all <= limit);
        LARGE_BUFFER_BYTES.fetch_update(Relaxed, Relaxed, add).ok().map(|_| Self(bytes))
    }
}

impl Drop for LargeBufferPermit {
    fn drop(&mut self) {
        LARGE_BUFFER_BYTES.fetch_sub(self.0, Relaxed);
    }
}
