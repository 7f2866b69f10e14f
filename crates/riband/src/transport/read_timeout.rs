//! The read timeout: how long an instance may be silent while riband waits for it.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use atomic_waker::AtomicWaker;
use http::{HeaderMap, StatusCode};
use riband_core::{Instant, policy};

use crate::clock::{self, Timer};

/// The read timeout of one request. It does not run while the request body is being written, or
/// while riband waits for the caller to supply more of that body.
#[derive(Debug, Clone)]
pub(crate) struct ReadTimeout {
    timeout: Option<Duration>,
    upload: Option<Arc<UploadProgress>>,
    /// When the present silence began.
    since: Option<Instant>,
    for_body: Option<BodyReadTimeout>,
}

/// In a request's extensions, this gives the bodies of some responses another read timeout.
#[derive(Debug, Clone, Copy)]
pub struct BodyReadTimeout {
    /// Whether a response with these headers gets it.
    pub applies_to: fn(&HeaderMap) -> bool,
    /// Zero means no timeout.
    pub timeout: Duration,
}

/// What an upload shares with the reader of its response, which may be on another task.
#[derive(Debug, Default)]
pub(super) struct UploadProgress {
    /// When the connection last accepted some of the body, as [`Instant::as_nanos`].
    last_progress: AtomicU64,
    /// Whether the connection has room, and the caller's body has nothing ready.
    pub(super) awaits_caller: AtomicBool,
    pub(super) failed: AtomicBool,
    /// Whether the body is held back until `100 Continue` comes.
    pub(super) awaits_continue: AtomicBool,
    /// Whether the instance gave a final status other than a success in place of `100 Continue`.
    pub(super) declined: AtomicBool,
    pub(super) continue_waker: AtomicWaker,
}

impl UploadProgress {
    pub(super) fn record_progress(&self) {
        self.last_progress.store(clock::now().as_nanos(), Relaxed);
    }
}

impl ReadTimeout {
    /// `None` never expires. The silence begins with [`start`](Self::start), or else with the first
    /// wait.
    pub(crate) fn new(timeout: Option<Duration>) -> Self {
        Self { timeout, upload: None, since: None, for_body: None }
    }

    pub(super) fn with_body_timeout(self, for_body: Option<&BodyReadTimeout>) -> Self {
        Self { for_body: for_body.copied(), ..self }
    }

    pub(crate) fn start(&mut self, now: Instant) {
        self.since = Some(now);
    }

    pub(super) fn since(&self) -> Option<Instant> {
        self.since
    }

    /// The instance has sent or taken something. The next silence begins with the next wait.
    pub(crate) fn reset(&mut self) {
        self.since = None;
    }

    pub(super) fn track_upload(&mut self, upload: Option<&Arc<UploadProgress>>) {
        self.upload = upload.cloned();
    }

    /// Where an upload that continues on another task reports its progress.
    pub(super) fn upload_progress(&mut self) -> Arc<UploadProgress> {
        self.upload.get_or_insert_default().clone()
    }

    /// Releases a body that is waiting for `100 Continue`.
    pub(super) fn on_continue(&mut self) {
        if let Some(upload) = &self.upload {
            upload.awaits_continue.store(false, SeqCst);
            upload.continue_waker.wake();
        }
    }

    /// Handles the final response head. A body that is still waiting for `100 Continue` is sent
    /// only if the status is a success. Returns true if such a body will not be sent.
    #[inline]
    pub(crate) fn on_response(&mut self, status: StatusCode, headers: &HeaderMap) -> bool {
        self.reset();
        if let Some(for_body) = self.for_body.take().filter(|it| (it.applies_to)(headers)) {
            self.timeout = policy::timeout(for_body.timeout);
        }
        let Some(upload) = self.upload.as_ref().filter(|it| it.awaits_continue.load(SeqCst)) else {
            return false;
        };
        if status.is_success() {
            self.on_continue();
            return false;
        }
        upload.declined.store(true, Relaxed);
        upload.awaits_caller.store(false, Relaxed);
        true
    }

    /// Ready once the instance has been silent for the whole timeout. Poll the socket before this,
    /// so that data which has arrived wins over the timer.
    #[inline]
    pub(crate) fn poll_expired(&mut self, timer: &mut Timer, cx: &mut Context<'_>) -> Poll<()> {
        let Some(timeout) = self.timeout else { return Poll::Pending };
        let since = self.since.get_or_insert_with(clock::now);
        loop {
            ready!(timer.poll_timeout(*since + timeout, cx));
            let active = match &self.upload {
                Some(upload) if upload.awaits_caller.load(Relaxed) => clock::now(),
                Some(upload) => Instant::from_nanos(upload.last_progress.load(Relaxed)),
                None => Instant::ZERO,
            };
            if active <= *since {
                return Poll::Ready(());
            }
            *since = active;
        }
    }

    /// Whether the caller's own body failed.
    pub(crate) fn upload_failed(&self) -> bool {
        self.upload.as_ref().is_some_and(|upload| upload.failed.load(Relaxed))
    }
}
