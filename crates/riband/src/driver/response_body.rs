//! Tracks a response body that is streamed after its head was returned. A call ends only with its
//! body, so this tells the core when and how that ends, and whether the time was spent waiting for
//! the instance or for the caller.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Response, StatusCode, Version};
use http_body::{Body as _, SizeHint};
use riband_core::{BodyEnd, Lease, grpc};

use super::{PreparedCall, shutdown};
use crate::body::PollFrame;
use crate::response::BodyDeadline;
use crate::telemetry::RequestSummary;
use crate::{Body, Error, clock};

/// Wraps the body of `response`, so that it ends the `lease` of `call`.
pub(super) fn track(
    response: Response<Body>,
    lease: Lease,
    call: &PreparedCall<'_>,
    deadline: Option<Arc<BodyDeadline>>,
) -> Response<Body> {
    let is_forwarded = call.options.is_forwarded;
    let call = Some((lease, RequestSummary::new(call.head)));
    let end_without_status =
        if expects_grpc_status(&response) { BodyEnd::Grpc(grpc::UNKNOWN) } else { BodyEnd::Whole };
    response.map(|body| {
        Body::of(TrackedBody {
            body,
            call,
            end_without_status,
            deadline,
            is_forwarded,
            has_failed: false,
        })
    })
}

/// Whether this is a gRPC response whose status is still to come. A gRPC client fails a call that
/// ends without one.
pub(super) fn expects_grpc_status(response: &Response<Body>) -> bool {
    response.version() == Version::HTTP_2
        && response.status() == StatusCode::OK
        && grpc::is_grpc(response.headers())
        && grpc::status(response.headers()).is_none()
}

struct TrackedBody {
    body: Body,
    /// Taken when the call ends.
    call: Option<(Lease, RequestSummary)>,
    /// What it means if the body ends without a `grpc-status`.
    end_without_status: BodyEnd,
    deadline: Option<Arc<BodyDeadline>>,
    /// A program may drop a body that it has no use for. A proxy does so only if its caller is gone.
    is_forwarded: bool,
    /// Reading on after an error must not look like a clean end.
    has_failed: bool,
}

impl TrackedBody {
    fn end(&mut self, end: BodyEnd) {
        if let Some((lease, request)) = self.call.take() {
            lease.end(end, &request.as_request(), clock::now());
        }
    }
}

impl http_body::Body for TrackedBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        if self.has_failed {
            return Poll::Ready(Some(Err(Error::cut_off())));
        }
        let (polled, end_without_status) = (self.body.poll_next(cx), self.end_without_status);
        let Some((lease, _)) = &mut self.call else { return polled };
        match &polled {
            Poll::Pending if lease.is_waiting() => {}
            Poll::Pending => lease.on_wait(clock::now()),
            Poll::Ready(Some(Ok(frame))) => match frame.trailers_ref() {
                Some(trailers) => {
                    self.end(grpc::status(trailers).map_or(end_without_status, BodyEnd::Grpc));
                }
                None => {
                    lease.on_data(clock::now);
                    if self.body.is_end_stream() {
                        self.end(end_without_status);
                    }
                }
            },
            Poll::Ready(Some(Err(error))) => {
                self.has_failed = true;
                self.end(BodyEnd::Failed(error.body_failure()));
            }
            Poll::Ready(None) => self.end(end_without_status),
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        !self.has_failed && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for TrackedBody {
    fn drop(&mut self) {
        let Some((lease, _)) = &mut self.call else { return };
        // A server stops reading at the stated length, which HTTP/2 may reach before its stream ends.
        let has_all_bytes = self.body.size_hint().exact() == Some(0);
        let end = if has_all_bytes && self.end_without_status == BodyEnd::Whole {
            BodyEnd::Whole
        } else if shutdown::is_shutting_down() {
            BodyEnd::Shutdown
        } else if self.deadline.as_deref().is_some_and(BodyDeadline::was_missed) {
            BodyEnd::TimedOut
        } else {
            if self.is_forwarded {
                lease.on_wait(clock::now());
            }
            BodyEnd::Dropped
        };
        self.end(end);
    }
}
