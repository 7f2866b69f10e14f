//! Reads a response body under the read timeout.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use http::StatusCode;
use http_body::SizeHint;
use tokio::sync::oneshot;

use super::read_timeout::ReadTimeout;
use crate::body::PollFrame;
use crate::body::memory::BufferedBytes;
use crate::clock::Timer;
use crate::{Body, BoxError, Error, ErrorKind};

/// The most frames that are drained from a dropped body, so that its connection can be reused.
const MAX_DRAINED_FRAMES: usize = 8;

/// A body as a connection gives it.
pub(crate) trait Incoming:
    http_body::Body<Data = Bytes, Error: Into<BoxError>> + Unpin
{
}

impl<B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Unpin> Incoming for B {}

/// Wraps the body that a connection gives. An empty piece of data from that body is not passed on,
/// but shows that the instance is not silent.
pub(crate) struct Download<B: Incoming> {
    /// `None` after an error, which frees the connection. Further reads fail too, so that a
    /// truncated body never looks complete.
    body: Option<B>,
    timeout: ReadTimeout,
    timer: Timer,
    upload: Option<UploadTask>,
    /// Counts the last frame as buffered until the reader asks for the next.
    buffered: BufferedBytes,
}

/// Sends the rest of a request whose response has come first. Dropping this stops it.
pub(super) struct UploadTask {
    response_ended: oneshot::Sender<()>,
    failure: Option<oneshot::Receiver<Error>>,
    /// Only after a success does the upload go on once the response is whole.
    outlives_response: bool,
}

impl<B: Incoming> Download<B> {
    pub(crate) fn new(body: B, timeout: ReadTimeout) -> Self {
        let (timer, buffered) = Default::default();
        Self { body: Some(body), timeout, timer, upload: None, buffered }
    }

    /// Makes a response's body. `arrived` is `Ok` if all of it came with the head, and otherwise
    /// its reader.
    #[inline]
    pub(super) fn start(
        arrived: Result<Bytes, B>,
        timeout: ReadTimeout,
        upload: Option<UploadTask>,
    ) -> Body
    where
        B: Send + 'static,
    {
        match arrived {
            Ok(whole) => {
                if let Some(upload) = upload {
                    upload.on_response_end();
                }
                whole.into()
            }
            Err(arriving) => {
                let mut download = Self::new(arriving, timeout);
                download.upload = upload;
                Body::of(download)
            }
        }
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> PollFrame {
        let body = self.body.as_mut().ok_or_else(Error::cut_off)?;
        let failure = loop {
            match Pin::new(&mut *body).poll_frame(cx) {
                Poll::Ready(Some(Err(cause))) => break Some(cause.into()),
                Poll::Ready(Some(Ok(frame))) => {
                    self.timeout.reset();
                    if !frame.data_ref().is_some_and(Bytes::is_empty) {
                        return Poll::Ready(Some(Ok(frame)));
                    }
                }
                Poll::Ready(None) => return Poll::Ready(None),
                Poll::Pending => break None,
            }
        };
        let upload_failure = self.upload.as_mut().and_then(|upload| upload.take_failure(cx));
        let callers_fault =
            |cause| Error::request("its body failed").with_source(cause).after_running();
        Poll::Ready(Some(Err(match (upload_failure, failure) {
            (Some(cause), _) => callers_fault(cause.into()),
            (None, Some(cause)) if self.timeout.upload_failed() => callers_fault(cause),
            (None, Some(cause)) => Error::cut_off().with_source(cause),
            (None, None) => {
                ready!(self.timeout.poll_expired(&mut self.timer, cx));
                Error::new(ErrorKind::Timeout, "the read timeout passed in the response body")
            }
        })))
    }

    fn has_ended(&self) -> bool {
        self.body.as_ref().is_some_and(B::is_end_stream)
    }
}

impl<B: Incoming> http_body::Body for Download<B> {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        let next = self.poll_next(cx);
        let mut held = 0;
        match &next {
            Poll::Ready(Some(Err(_))) => (self.body, self.upload) = (None, None),
            Poll::Ready(Some(Ok(frame))) if !self.has_ended() => {
                held = frame.data_ref().map_or(0, Bytes::len);
            }
            Poll::Ready(_) => self.upload.take().into_iter().for_each(UploadTask::on_response_end),
            Poll::Pending => {}
        }
        self.buffered.set(held);
        next
    }

    fn is_end_stream(&self) -> bool {
        self.has_ended()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map(B::size_hint).unwrap_or_default()
    }
}

impl<B: Incoming> Drop for Download<B> {
    /// Drains what has already arrived. If that is the whole body, the connection can be reused and
    /// the upload goes on.
    fn drop(&mut self) {
        let Some(body) = &mut self.body else { return };
        let cx = &mut Context::from_waker(Waker::noop());
        for _ in 0..MAX_DRAINED_FRAMES {
            if body.is_end_stream() {
                break;
            }
            match Pin::new(&mut *body).poll_frame(cx) {
                Poll::Ready(Some(Ok(_))) => {}
                Poll::Ready(None) => break,
                Poll::Ready(Some(Err(_))) | Poll::Pending => return,
            }
        }
        if let Some(upload) = self.upload.take().filter(|_| body.is_end_stream()) {
            upload.on_response_end();
        }
    }
}

impl UploadTask {
    /// `writing` fails if the caller's body does. `status` is the response's.
    pub(super) fn spawn(
        writing: impl Future<Output = Result<(), Error>> + Send + 'static,
        mut timeout: ReadTimeout,
        status: StatusCode,
    ) -> Self {
        let (response_ended, end_of_response) = oneshot::channel();
        let (report_failure, failure) = oneshot::channel();
        tokio::spawn(async move {
            let mut writing = pin!(writing);
            // Until the response ends, only its reader enforces the read timeout. An instance that
            // echoes stops reading whenever the caller does, and that is no stall.
            tokio::select! {
                biased;
                ended = end_of_response => if ended.is_err() { return },
                written = &mut writing => return drop(written.map_err(|it| report_failure.send(it))),
            }
            let mut timer = Timer::default();
            tokio::select! {
                biased;
                _ = writing => {}
                () = poll_fn(|cx| timeout.poll_expired(&mut timer, cx)) => {}
            }
        });
        Self { response_ended, failure: Some(failure), outlives_response: status.is_success() }
    }

    fn on_response_end(self) {
        if self.outlives_response {
            self.response_ended.send(()).ok();
        }
    }

    fn take_failure(&mut self, cx: &mut Context<'_>) -> Option<Error> {
        let Poll::Ready(failure) = Pin::new(self.failure.as_mut()?).poll(cx) else { return None };
        self.failure = None;
        failure.ok()
    }
}
