//! A request body that shows how far reqwest has got with its request.
//!
//! reqwest cannot copy it, and so never sends the request again by itself. And hyper looks at a body
//! only once a connection has taken its request, which is how "never sent" can be told.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use parking_lot::Mutex;
use riband_core::Instant;

use crate::body::{PollFrame, size_with};
use crate::{Body, Error, clock};

/// hyper asks for more only as it writes, so small pieces show that a long upload is flowing.
const MAX_PIECE: usize = 64 * 1024;

#[derive(Debug, Clone, Copy, Default)]
pub(super) enum Stage {
    #[default]
    Connecting,
    /// It has been the instance's turn since then.
    AwaitingInstance(Instant),
    /// The caller's stream has nothing to send yet.
    AwaitingCaller,
}

#[derive(Debug, Default)]
pub(super) struct Progress {
    stage: Mutex<Stage>,
    was_connected: AtomicBool,
}

impl Progress {
    pub(super) fn stage(&self) -> Stage {
        *self.stage.lock()
    }

    /// Whether a connection has taken the request, or may have.
    pub(super) fn was_connected(&self) -> bool {
        self.was_connected.load(Ordering::SeqCst)
    }

    fn await_instance(&self) {
        *self.stage.lock() = Stage::AwaitingInstance(clock::now());
    }

    fn connected(&self) {
        if !self.was_connected.swap(true, Ordering::SeqCst) {
            self.await_instance();
        }
    }
}

pub(super) struct Upload {
    body: Body,
    /// The rest of a piece that was too long.
    unsent: Bytes,
    progress: Arc<Progress>,
}

impl Upload {
    pub(super) fn new(body: Body, progress: Arc<Progress>) -> Self {
        Self { body, unsent: Bytes::new(), progress }
    }

    fn poll_piece(&mut self, cx: &mut Context<'_>) -> PollFrame {
        if self.unsent.is_empty() {
            match std::task::ready!(self.body.poll_next(cx)).transpose()?.map(Frame::into_data) {
                Some(Ok(data)) => self.unsent = data,
                Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                None => return Poll::Ready(None),
            }
        }
        let piece = self.unsent.split_to(self.unsent.len().min(MAX_PIECE));
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }
}

impl http_body::Body for Upload {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        self.progress.connected();
        let piece = self.poll_piece(cx);
        match piece {
            Poll::Ready(_) => self.progress.await_instance(),
            Poll::Pending => *self.progress.stage.lock() = Stage::AwaitingCaller,
        }
        piece
    }

    fn is_end_stream(&self) -> bool {
        self.progress.connected();
        self.unsent.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        size_with(&self.body.size_hint(), self.unsent.len())
    }
}

impl Drop for Upload {
    /// Whatever is awaited now, it is not the caller or a first connection.
    fn drop(&mut self) {
        self.progress.await_instance();
    }
}
