//! A request body that shows when a connection has taken its request.
//!
//! reqwest cannot copy it, and so never sends the request again by itself. And hyper looks at a body
//! only once a connection has taken its request, which is how "never sent" can be told.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Context;

use bytes::Bytes;
use http_body::SizeHint;
use riband_core::Instant;

use crate::body::PollFrame;
use crate::transport::Upload;
use crate::{Error, clock};

/// How far reqwest has got with connecting. A change wakes nobody, since that would poll every call
/// once more.
#[derive(Debug, Default)]
pub(super) struct ConnectProgress {
    ended: OnceLock<Instant>,
    was_connected: AtomicBool,
}

impl ConnectProgress {
    /// When the attempt stopped waiting for a connection, if it has.
    pub(super) fn ended_at(&self) -> Option<Instant> {
        self.ended.get().copied()
    }

    /// Whether a connection has taken the request, or may have.
    pub(super) fn was_connected(&self) -> bool {
        self.was_connected.load(Ordering::SeqCst)
    }

    fn connected(&self) {
        self.was_connected.store(true, Ordering::SeqCst);
        self.end();
    }

    fn end(&self) {
        self.ended.get_or_init(clock::now);
    }
}

pub(super) struct WatchedUpload {
    pub(super) upload: Upload,
    pub(super) progress: Arc<ConnectProgress>,
}

impl http_body::Body for WatchedUpload {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        self.progress.connected();
        Pin::new(&mut self.upload).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.progress.connected();
        self.upload.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.upload.size_hint()
    }
}

impl Drop for WatchedUpload {
    /// Middleware may have replaced the body. The read timeout then runs from that moment.
    fn drop(&mut self) {
        self.progress.end();
    }
}
