//! The bytes that a connection has read and not yet decoded.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use tokio_util::io::poll_read_buf;

use crate::body::memory::{LargeBufferPermit, PIECE};
use crate::transport::stream::Stream;

/// The size of a read in a long body, if the connection gets a [`LargeBufferPermit`].
const LARGE: usize = 256 * 1024;

/// The size of a read from an instance that fills large buffers too. Such permits are given only
/// while half of the budget stays free for other transfers.
const LARGEST: usize = 1024 * 1024;

/// The size of a read while no permit is left. Many long transfers are then under way, and each
/// that stalls on its way to an HTTP/2 caller holds two reads.
const SMALL: usize = 16 * 1024;

thread_local! {
    /// An empty buffer that all of this thread's connections share for their next read. A waiting
    /// or idle connection therefore holds no buffer, and reads go to memory that is already in the
    /// CPU cache.
    static SPARE: Cell<BytesMut> = Cell::default();
}

/// It reads only when its caller wants more, so a stalled reader holds at most one read's worth.
#[derive(Default)]
pub(super) struct ReadBuffer {
    pub(super) bytes: BytesMut,
    /// Held while reads are long.
    large_buffer: Option<Arc<LargeBufferPermit>>,
}

/// Data in a large buffer, which keeps the permit for as long as it keeps the buffer alive.
struct LargePiece {
    data: Bytes,
    _permit: Arc<LargeBufferPermit>,
}

impl AsRef<[u8]> for LargePiece {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl ReadBuffer {
    /// Readies decoded `data` for a reader, who may hold it after the response has been read.
    pub(super) fn hand_out(&self, data: Bytes) -> Bytes {
        match &self.large_buffer {
            Some(permit) => Bytes::from_owner(LargePiece { data, _permit: permit.clone() }),
            None => data,
        }
    }

    #[inline]
    fn read_size(&self) -> usize {
        match &self.large_buffer {
            // While permits are scarce, one covers no second buffer beside that which a reader holds.
            Some(permit)
                if LargeBufferPermit::are_plentiful() || Arc::strong_count(permit) == 1 =>
            {
                permit.bytes()
            }
            None if LargeBufferPermit::is_available(LARGE) => PIECE,
            _ => SMALL,
        }
    }

    /// Reads once. Zero means that the instance has closed its side.
    #[inline]
    pub(super) fn poll_fill(
        &mut self,
        stream: &mut Stream,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        let size = self.read_size();
        let mut buffer = SPARE.try_with(Cell::take).unwrap_or_default();
        if buffer.capacity() != size {
            buffer = BytesMut::with_capacity(size);
        }
        let read = poll_read_buf(Pin::new(stream), cx, &mut buffer);
        let count = buffer.len();
        if size == PIECE && count >= size / 4 {
            // A buffer that is only partly filled is handed out whole, so it counts too.
            let wanted = if count == PIECE { LARGE } else { PIECE };
            if let Some(permit) = LargeBufferPermit::take(wanted) {
                self.large_buffer = Some(Arc::new(permit));
            }
        } else if count == LARGE
            && size == LARGE
            && let Some(permit) = LargeBufferPermit::take_if_plentiful(LARGEST)
        {
            self.large_buffer = Some(Arc::new(permit));
        }

        if self.bytes.is_empty() && count >= size / 4 {
            self.bytes = buffer;
            return read;
        }
        // A short read is copied out, since whoever keeps a header or a piece of data keeps its
        // whole allocation alive.
        if self.bytes.is_empty() {
            self.bytes = BytesMut::from(&buffer[..]);
        } else {
            self.bytes.extend_from_slice(&buffer);
        }
        // A long body keeps its permit while it waits for data. A stream of events, which only ever
        // gets the smallest permit, may be quiet for hours.
        self.large_buffer.take_if(|permit| count < SMALL && (count > 0 || permit.bytes() == PIECE));
        buffer.clear();
        SPARE.try_with(|spare| spare.set(buffer)).ok();
        read
    }
}
