//! Reads the start of a body ahead of its reader.

use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http::header::EXPECT;
use http_body::{Body as _, Frame, SizeHint};

use super::{Body, Kind, PollFrame, size_with};
use crate::Error;

/// A body of which some has been read. As a body itself, it yields everything from the start.
pub(crate) struct Prefetch {
    data: BytesMut,
    /// The trailers or the error that followed the data.
    last: Option<Result<Frame<Bytes>, Error>>,
    /// Dropped as soon as it ends, which frees its connection.
    rest: Option<Body>,
}

impl Body {
    /// The same request body, as plain bytes if it came in one piece and is not known to be large.
    /// It is then sent and resent with no recording.
    pub(crate) fn buffer_if_ready(mut self, headers: &HeaderMap) -> Self {
        const SMALL: u64 = 64 * 1024;
        if !matches!(self.0, Kind::Stream(_)) || self.size_hint().lower() > SMALL {
            return self;
        }
        // Polling the body would make a server send `100 Continue` to the caller before the
        // instance has.
        if headers.contains_key(EXPECT) {
            return self;
        }
        let first = self.poll_next(&mut Context::from_waker(Waker::noop()));
        let Poll::Ready(first) = first else { return self };
        let (data, last, rest) = match first.map(|frame| frame.map(Frame::into_data)) {
            None => return Self::empty(),
            Some(Ok(Ok(data))) if self.is_end_stream() => return data.into(),
            Some(Ok(Ok(data))) => (data.into(), None, Some(self)),
            Some(Ok(Err(trailers))) => (BytesMut::new(), Some(Ok(trailers)), None),
            Some(Err(error)) => (BytesMut::new(), Some(Err(error)), None),
        };
        Self::of(Prefetch { data, last, rest })
    }
}

impl Prefetch {
    pub(crate) fn new(body: Body) -> Self {
        Self { data: BytesMut::new(), last: None, rest: Some(body) }
    }

    /// Reads until the body ends or more than `limit` bytes of it are here.
    pub(crate) fn poll_fill(&mut self, limit: usize, cx: &mut Context<'_>) -> Poll<()> {
        while let Some(rest) = self.rest.as_mut().filter(|_| self.data.len() <= limit) {
            match ready!(rest.poll_next(cx)).map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(data))) => self.data.extend_from_slice(&data),
                Some(Ok(Err(trailers))) => self.last = Some(Ok(trailers)),
                Some(Err(error)) => (self.last, self.rest) = (Some(Err(error)), None),
                None => self.rest = None,
            }
        }
        Poll::Ready(())
    }

    /// The bytes that have been read ahead.
    pub(crate) fn held(&self) -> usize {
        self.data.len()
    }

    /// Whether nothing more will come, be it that the body ended or that it failed.
    pub(crate) fn has_ended(&self) -> bool {
        self.rest.is_none()
    }

    /// The body, or the error that cut it off.
    pub(crate) fn into_body(self) -> Result<Body, Error> {
        match self {
            Self { last: Some(Err(error)), .. } => Err(error),
            Self { data, last: None, rest: None } => Ok(data.freeze().into()),
            _ => Ok(Body::of(self)),
        }
    }
}

impl http_body::Body for Prefetch {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        if !self.data.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.data).freeze()))));
        }
        match (self.last.take(), &mut self.rest) {
            (None, Some(rest)) => rest.poll_next(cx),
            (last, _) => Poll::Ready(last),
        }
    }

    fn is_end_stream(&self) -> bool {
        let has_more = self.rest.as_ref().is_some_and(|rest| !rest.is_end_stream());
        self.data.is_empty() && self.last.is_none() && !has_more
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.as_ref();
        rest.map_or_else(SizeHint::default, |rest| size_with(&rest.size_hint(), self.data.len()))
    }
}
