//! A request body on its way out, and the read timeout that depends on it.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use riband_core::Instant;

use crate::body::{PollFrame, size_with};
use crate::clock::{self, Alarm};
use crate::{Body, Error};

/// The most that a connection gets at once, so that a large body shows its progress.
const PIECE: usize = 128 * 1024;

pub(super) struct Upload {
    body: Body,
    /// What is left of the last chunk.
    pending: Bytes,
    /// A body that leaves in one piece has none.
    progress: Option<Arc<Progress>>,
}

#[derive(Debug, Default)]
pub(super) struct Progress {
    /// When the connection last took a piece, in the core's nanoseconds.
    moved: AtomicU64,
    awaits_caller: AtomicBool,
    failed: AtomicBool,
    finished: AtomicBool,
}

impl Upload {
    pub(super) fn new(body: Body) -> Self {
        let small = body.as_bytes().is_some_and(|bytes| bytes.len() <= PIECE);
        Self { body, pending: Bytes::new(), progress: (!small).then(Arc::default) }
    }

    /// The read timeout of the exchange that carries this body.
    pub(super) fn silence(&self, timeout: Option<Duration>) -> Silence {
        Silence { timeout, upload: self.progress.clone(), since: None }
    }

    fn poll_piece(&mut self, cx: &mut Context<'_>) -> PollFrame {
        if self.pending.is_empty() {
            match ready!(self.body.poll_next(cx)?).map(Frame::into_data) {
                Some(Ok(data)) => self.pending = data,
                Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                None => return Poll::Ready(None),
            }
        }
        let piece = self.pending.split_to(self.pending.len().min(PIECE));
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }
}

impl http_body::Body for Upload {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        let piece = self.poll_piece(cx);
        if let Some(progress) = &self.progress {
            progress.awaits_caller.store(piece.is_pending(), Relaxed);
            progress.failed.store(matches!(piece, Poll::Ready(Some(Err(_)))), Relaxed);
            progress.moved.store(clock::now().as_nanos(), Relaxed);
        }
        piece
    }

    fn is_end_stream(&self) -> bool {
        self.pending.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        size_with(&self.body.size_hint(), self.pending.len())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(progress) = &self.progress {
            progress.awaits_caller.store(false, Relaxed);
            progress.finished.store(true, Relaxed);
        }
    }
}

/// Times an instance's silence. It does not count while the upload flows or waits for the caller.
#[derive(Debug, Clone)]
pub(super) struct Silence {
    timeout: Option<Duration>,
    upload: Option<Arc<Progress>>,
    since: Option<Instant>,
}

impl Silence {
    pub(super) fn begin(&mut self, now: Instant) {
        self.since = Some(now);
    }

    /// The instance has spoken. The next silence begins when somebody next waits for it.
    pub(super) fn end(&mut self) {
        self.since = None;
    }

    /// Nobody will wait any more, so no timer is to be set.
    pub(super) fn lift(&mut self) {
        self.timeout = None;
    }

    /// Ready once the silence has lasted for the whole timeout.
    pub(super) fn poll_expired(&mut self, alarm: &mut Alarm, cx: &mut Context<'_>) -> Poll<()> {
        let Some(timeout) = self.timeout else { return Poll::Pending };
        let since = self.since.get_or_insert_with(clock::now);
        loop {
            ready!(alarm.poll_until(*since + timeout, cx));
            let active = match &self.upload {
                Some(upload) if upload.awaits_caller.load(Relaxed) => clock::now(),
                Some(upload) => Instant::from_nanos(upload.moved.load(Relaxed)),
                None => Instant::ZERO,
            };
            if active <= *since {
                return Poll::Ready(());
            }
            *since = active;
        }
    }

    /// Whether the connection has yet to take some of the request body.
    pub(super) fn is_uploading(&self) -> bool {
        self.upload.as_ref().is_some_and(|upload| !upload.finished.load(Relaxed))
    }

    /// Whether the caller's own body failed.
    pub(super) fn upload_failed(&self) -> bool {
        self.upload.as_ref().is_some_and(|upload| upload.failed.load(Relaxed))
    }
}
