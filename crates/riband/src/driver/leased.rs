//! Tells the core when and how a streaming response body ends.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use riband_core::{BodyEnd, Lease};

use super::inspect;
use crate::body::PollFrame;
use crate::{Body, Error, ErrorKind, clock};

pub(super) fn body(body: Body, lease: Lease) -> Body {
    Body::of(Leased { body, lease: Some(lease), has_failed: false })
}

struct Leased {
    body: Body,
    lease: Option<Lease>,
    /// Reading on after an error must not look like a clean end.
    has_failed: bool,
}

impl http_body::Body for Leased {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        if self.has_failed {
            return Poll::Ready(Some(Err(Error::cut_off())));
        }
        let frame = ready!(self.body.poll_next(cx));
        self.has_failed = matches!(frame, Some(Err(_)));
        let end = match frame.as_ref().map(|frame| frame.as_ref().map(Frame::trailers_ref)) {
            Some(Ok(Some(trailers))) if inspect::is_grpc_failure(trailers) => BodyEnd::Failed,
            Some(Ok(None)) if !self.body.is_end_stream() => return Poll::Ready(frame),
            // The caller's own body failed, which says nothing about the instance.
            Some(Err(error)) if error.kind() == ErrorKind::Request => return Poll::Ready(frame),
            Some(Err(_)) => BodyEnd::Failed,
            Some(Ok(_)) | None => BodyEnd::Whole,
        };
        if let Some(lease) = self.lease.take() {
            lease.end(end, clock::now());
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        !self.has_failed && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
