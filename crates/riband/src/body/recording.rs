//! The copy of a streamed request body that is kept for a retry.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;

use super::memory::BufferedBytes;

/// The most of one stream that is kept.
pub(super) const MAX_RECORDING: usize = 1 << 20;
/// A recording grows by this much at a time, so it is never moved and wastes little.
const SEGMENT: usize = 16 * 1024;
/// A recording may grow beyond one segment only while all recordings in the process total at most
/// this.
const TOTAL_LIMIT_FOR_LONG: usize = 4 << 20;
/// The same total for recordings of one segment. It is higher, so that long uploads cannot use up
/// the memory that short ones need for their retries.
const TOTAL_LIMIT_FOR_SHORT: usize = 32 << 20;

static RECORDED: AtomicUsize = AtomicUsize::new(0);

/// A copy, not the chunks themselves, which could each keep a far larger buffer alive.
#[derive(Default)]
pub(super) struct Recording {
    /// All but the last are full.
    segments: Vec<Vec<u8>>,
    length: usize,
    buffered: BufferedBytes,
}

impl Recording {
    pub(super) fn len(&self) -> usize {
        self.length
    }

    /// Appends `data`, unless that would pass a limit.
    pub(super) fn append(&mut self, mut data: &[u8]) -> bool {
        let length = self.length + data.len();
        let limit = if length <= SEGMENT { TOTAL_LIMIT_FOR_SHORT } else { TOTAL_LIMIT_FOR_LONG };
        let reserve = |all: usize| Some(all + data.len()).filter(|&all| all <= limit);
        if length > MAX_RECORDING || RECORDED.fetch_update(Relaxed, Relaxed, reserve).is_err() {
            return false;
        }
        while !data.is_empty() {
            let (index, used) = (self.length / SEGMENT, self.length % SEGMENT);
            if used == 0 {
                self.segments.push(Vec::with_capacity(if index == 0 { 0 } else { SEGMENT }));
            }
            let (fitting, rest) = data.split_at(data.len().min(SEGMENT - used));
            self.segments[index].extend_from_slice(fitting);
            (self.length, data) = (self.length + fitting.len(), rest);
        }
        self.buffered.set(length);
        true
    }

    /// The next piece from `offset` on, unless that is the end.
    pub(super) fn piece_at(&self, offset: usize) -> Option<Bytes> {
        let segment = (offset < self.length).then(|| &self.segments[offset / SEGMENT])?;
        Some(Bytes::copy_from_slice(&segment[offset % SEGMENT..]))
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        RECORDED.fetch_sub(self.length, Relaxed);
    }
}
