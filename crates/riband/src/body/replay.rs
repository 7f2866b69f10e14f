//! Gives each attempt of a call the same request body.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body as _, Frame, SizeHint};
use parking_lot::Mutex;
use riband_core::Instant;

use super::recording::{MAX_RECORDING, Recording};
use super::upload_wait::UploadWait;
use super::{Body, Kind, Open, PollFrame, size_with};
use crate::Error;

/// A call's request body.
pub(crate) struct Replay(Source);

enum Source {
    Buffered(Bytes),
    Reopenable(Arc<Open>),
    Stream(Arc<Mutex<ReplayBuffer>>),
}

impl Replay {
    pub(crate) fn new(body: Body) -> Self {
        Self(match body.0 {
            Kind::Buffered(bytes) => Source::Buffered(bytes),
            Kind::Reopenable(open) => Source::Reopenable(open),
            Kind::Stream(_) => Source::Stream(Arc::new(Mutex::new(ReplayBuffer::new(body)))),
        })
    }

    pub(crate) fn is_stream(&self) -> bool {
        matches!(self.0, Source::Stream(_))
    }

    pub(crate) fn is_reopenable(&self) -> bool {
        matches!(self.0, Source::Reopenable(_))
    }

    /// Whether the body cannot be sent again, because part of it was read and not recorded.
    pub(crate) fn is_spent(&self) -> bool {
        matches!(&self.0, Source::Stream(buffer) if buffer.lock().spent)
    }

    /// For a stream: how long attempts have waited for the caller to give more of it, and whether
    /// more is to come.
    pub(crate) fn upload_wait(&self, now: Instant) -> Option<(Duration, bool)> {
        let Source::Stream(buffer) = &self.0 else { return None };
        let buffer = buffer.lock();
        let has_ended = buffer.ended || buffer.trailers.is_some() || buffer.source.is_end_stream();
        Some((buffer.wait.total(now), !has_ended))
    }

    /// The body for a new attempt, unless it is spent. A stream's earlier reader fails from now on.
    pub(crate) fn open(&self) -> Option<Body> {
        match &self.0 {
            Source::Buffered(bytes) => Some(bytes.clone().into()),
            Source::Reopenable(open) => Some(open()),
            Source::Stream(shared) => {
                let mut buffer = shared.lock();
                buffer.readers += 1;
                buffer.wait.set_waiting(false);
                (buffer.position, buffer.trailers_read) = (0, false);
                let reader = Reader { buffer: shared.clone(), number: buffer.readers };
                (!buffer.spent).then(|| Body::of(reader))
            }
        }
    }
}

impl Drop for Replay {
    /// The upload can outlive the call, but no retry will need it.
    fn drop(&mut self) {
        if let Source::Stream(buffer) = &self.0 {
            let mut buffer = buffer.lock();
            buffer.recording = false;
            if buffer.position == buffer.data.len() {
                buffer.discard_recording();
            }
        }
    }
}

/// A stream, and a copy of what has been read from it.
struct ReplayBuffer {
    source: Body,
    data: Recording,
    trailers: Option<HeaderMap>,
    ended: bool,
    recording: bool,
    spent: bool,
    readers: u32,
    /// How far the newest reader is through `data`.
    position: usize,
    trailers_read: bool,
    wait: UploadWait,
}

impl ReplayBuffer {
    fn new(source: Body) -> Self {
        Self {
            recording: source.size_hint().lower() <= MAX_RECORDING as u64,
            source,
            data: Recording::default(),
            trailers: None,
            ended: false,
            spent: false,
            readers: 0,
            position: 0,
            trailers_read: false,
            wait: UploadWait::default(),
        }
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> PollFrame {
        if let Some(data) = self.data.piece_at(self.position) {
            self.position += data.len();
            return Poll::Ready(Some(Ok(Frame::data(data))));
        }
        if self.trailers.is_some() && !std::mem::replace(&mut self.trailers_read, true) {
            return Poll::Ready(self.trailers.clone().map(Frame::trailers).map(Ok));
        }
        if self.ended {
            return Poll::Ready(None);
        }
        let polled = self.source.poll_next(cx);
        self.wait.set_waiting(polled.is_pending());
        let frame = ready!(polled);
        match &frame {
            Some(Ok(frame)) => self.record(frame),
            Some(Err(_)) => self.discard_recording(),
            None => self.ended = true,
        }
        Poll::Ready(frame)
    }

    fn record(&mut self, frame: &Frame<Bytes>) {
        let Some(data) = frame.data_ref() else {
            (self.trailers, self.trailers_read) = (frame.trailers_ref().cloned(), true);
            return;
        };
        if self.recording && self.data.append(data) {
            self.position = self.data.len();
        } else {
            self.discard_recording();
        }
    }

    fn discard_recording(&mut self) {
        self.data = Recording::default();
        (self.recording, self.spent, self.position) = (false, true, 0);
    }
}

struct Reader {
    buffer: Arc<Mutex<ReplayBuffer>>,
    number: u32,
}

impl http_body::Body for Reader {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        let mut buffer = self.buffer.lock();
        if buffer.readers == self.number {
            buffer.poll_next(cx)
        } else {
            Poll::Ready(Some(Err(Error::request("a later attempt took over the body"))))
        }
    }

    fn is_end_stream(&self) -> bool {
        let buffer = self.buffer.lock();
        buffer.readers == self.number
            && buffer.position == buffer.data.len()
            && (buffer.trailers.is_none() || buffer.trailers_read)
            && (buffer.ended || buffer.source.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let buffer = self.buffer.lock();
        size_with(&buffer.source.size_hint(), buffer.data.len() - buffer.position)
    }
}
