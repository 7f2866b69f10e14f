//! Tells the core when and how a streaming response body ends.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use riband_core::{BodyEnd, Lease};

use super::inspect;
use crate::body::PollFrame;
use crate::{Body, Error, clock};

pub(super) fn body(body: Body, lease: Lease) -> Body {
    Body::of(Leased { body, lease: Some(lease) })
}

struct Leased {
    body: Body,
    lease: Option<Lease>,
}

impl http_body::Body for Leased {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        let frame = ready!(self.body.poll_next(cx));
        let end = match frame.as_ref().map(|frame| frame.as_ref().map(Frame::trailers_ref)) {
            Some(Ok(Some(trailers))) if inspect::is_grpc_failure(trailers) => BodyEnd::Failed,
            Some(Ok(None)) if !self.body.is_end_stream() => return Poll::Ready(frame),
            Some(Err(_)) => BodyEnd::Failed,
            Some(Ok(_)) | None => BodyEnd::Whole,
        };
        if let Some(lease) = self.lease.take() {
            lease.end(end, clock::now());
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
