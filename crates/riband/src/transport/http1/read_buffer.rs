//! The bytes that a connection has read and not yet decoded.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::BytesMut;
use tokio_util::io::poll_read_buf;

use crate::body::memory::{LargeBufferPermit, PIECE};
use crate::transport::stream::Stream;

/// The size of a read in a long body, if the connection gets a [`LargeBufferPermit`].
const LARGE: usize = 256 * 1024;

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
    large_buffer: Option<LargeBufferPermit>,
}

impl ReadBuffer {
    /// Reads once. Zero means that the instance has closed its side.
    #[inline]
    pub(super) fn poll_fill(
        &mut self,
        stream: &mut Stream,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        let size = if self.large_buffer.is_some() { LARGE } else { PIECE };
        let mut buffer = SPARE.try_with(Cell::take).unwrap_or_default();
        if buffer.capacity() != size {
            buffer = BytesMut::with_capacity(size);
        }
        let read = poll_read_buf(Pin::new(stream), cx, &mut buffer);
        let count = buffer.len();
        if count == PIECE && self.large_buffer.is_none() {
            self.large_buffer = LargeBufferPermit::take(LARGE);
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
        self.large_buffer.take_if(|_| (1..PIECE / 4).contains(&count));
        buffer.clear();
        SPARE.try_with(|spare| spare.set(buffer)).ok();
        read
    }
}
