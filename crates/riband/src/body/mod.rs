//! The bodies of requests and responses.

mod chain;
#[cfg(any(feature = "gzip", feature = "brotli", feature = "zstd"))]
pub(crate) mod decode;
mod file;
pub(crate) mod memory;
mod prefetch;
mod recording;
mod replay;
mod upload_wait;

/// In builds without a decoder, nothing is asked for or decoded.
#[cfg(not(any(feature = "gzip", feature = "brotli", feature = "zstd")))]
pub(crate) mod decode {
    use http::{HeaderMap, HeaderName, HeaderValue};

    pub(crate) fn accept_encoding(_: &HeaderMap) -> Option<(HeaderName, HeaderValue)> {
        None
    }

    pub(crate) fn apply(_: &mut http::Response<super::Body>) -> bool {
        false
    }
}

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::{Buf, BufMut, Bytes};
use futures_util::{TryStream, TryStreamExt};
use http_body::{Frame, SizeHint};
use http_body_util::{BodyExt, Limited, StreamBody};
use parking_lot::Mutex;

pub(crate) use prefetch::Prefetch;
pub(crate) use replay::Replay;

use crate::{BoxError, Error, ErrorKind};

/// The body of a request or a response.
///
/// A body in memory, or one that can be [reopened](Self::reopenable), can always be sent again. A
/// stream is recorded while it is sent, up to 1 MiB; past that only the retry is lost.
#[derive(Default)]
pub struct Body(Kind);

enum Kind {
    Buffered(Bytes),
    /// The lock is never contended. It makes a body `Sync` whatever it wraps.
    Stream(Mutex<Pin<Box<dyn http_body::Body<Data = Bytes, Error = Error> + Send>>>),
    Reopenable(Arc<Open>),
}

/// An extension of a decompressed response: the most bytes of it that may be read into memory.
#[derive(Debug, Clone, Copy)]
pub(crate) struct DecompressedLimit(pub(crate) u32);

type Open = dyn Fn() -> Body + Send + Sync;

pub(crate) type PollFrame = Poll<Option<Result<Frame<Bytes>, Error>>>;

impl Default for Kind {
    fn default() -> Self {
        Self::Buffered(Bytes::new())
    }
}

impl Body {
    /// No body.
    pub fn empty() -> Self {
        Self::default()
    }

    /// Wraps any HTTP body, trailers and all.
    pub fn wrap<B>(body: B) -> Self
    where
        B: http_body::Body + Send + 'static,
        B::Error: Into<BoxError>,
    {
        if body.is_end_stream() {
            return Self::empty();
        }
        Self::of(Converted(Box::pin(body)))
    }

    /// Wraps a stream of chunks.
    pub fn wrap_stream<S>(stream: S) -> Self
    where
        S: TryStream + Send + 'static,
        S::Ok: Into<Bytes>,
        S::Error: Into<BoxError>,
    {
        Self::wrap(StreamBody::new(stream.map_ok(|chunk| Frame::data(chunk.into()))))
    }

    /// A body that `open` makes afresh for each attempt, so that it can be sent again whatever its
    /// size. Every body that `open` returns must hold the same bytes.
    pub fn reopenable(open: impl Fn() -> Self + Send + Sync + 'static) -> Self {
        Self(Kind::Reopenable(Arc::new(open)))
    }

    /// The bytes, if they are in memory.
    pub fn as_bytes(&self) -> Option<&Bytes> {
        match &self.0 {
            Kind::Buffered(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// A copy, unless this is a stream.
    pub fn try_clone(&self) -> Option<Self> {
        match &self.0 {
            Kind::Buffered(bytes) => Some(bytes.clone().into()),
            Kind::Reopenable(open) => Some(Self(Kind::Reopenable(open.clone()))),
            Kind::Stream(_) => None,
        }
    }

    /// A body whose reader gets `error`.
    pub(crate) fn failing(error: Error) -> Self {
        Self::of(StreamBody::new(futures_util::stream::iter([Err(error)])))
    }

    pub(crate) fn of(
        body: impl http_body::Body<Data = Bytes, Error = Error> + Send + 'static,
    ) -> Self {
        Self(Kind::Stream(Mutex::new(Box::pin(body))))
    }

    /// The bytes if they are in memory, and otherwise the body as it was.
    #[inline]
    pub(crate) fn try_into_bytes(self) -> Result<Bytes, Self> {
        match self.0 {
            Kind::Buffered(bytes) => Ok(bytes),
            other => Err(Self(other)),
        }
    }

    /// Whether it has yet to be opened, so that its length is not known.
    pub(crate) fn is_reopenable(&self) -> bool {
        matches!(self.0, Kind::Reopenable(_))
    }

    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> PollFrame {
        match &mut self.0 {
            Kind::Buffered(bytes) if bytes.is_empty() => Poll::Ready(None),
            Kind::Buffered(bytes) => Poll::Ready(Some(Ok(Frame::data(std::mem::take(bytes))))),
            Kind::Stream(stream) => stream.get_mut().as_mut().poll_frame(cx),
            Kind::Reopenable(open) => {
                *self = open();
                self.poll_next(cx)
            }
        }
    }

    /// This body, failing once it has given more than `limit` bytes.
    pub(crate) fn limited(self, DecompressedLimit(limit): DecompressedLimit) -> Self {
        let limited = Limited::new(self, limit as usize);
        Self::of(limited.map_err(move |cause| match cause.downcast::<Error>() {
            Ok(own) => *own,
            Err(_) => {
                let message = format!("the response decompresses to more than {limit} bytes");
                Error::new(ErrorKind::Decode, message)
                    .with_hint("raise `max_decompressed_bytes`, or read it in pieces with `chunk`")
            }
        }))
    }

    pub(crate) async fn into_bytes(self) -> Result<Bytes, Error> {
        match self.0 {
            Kind::Buffered(bytes) => Ok(bytes),
            _ => {
                // Even a lone frame is copied. A caller that kept it would keep its whole read
                // buffer, and that buffer's share of the budget in `memory`.
                let frames = Box::pin(self.collect()).await?.aggregate();
                let mut whole = Vec::with_capacity(frames.remaining());
                whole.put(frames);
                Ok(whole.into())
            }
        }
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        self.get_mut().poll_next(cx)
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Kind::Buffered(bytes) => bytes.is_empty(),
            Kind::Stream(stream) => stream.lock().is_end_stream(),
            Kind::Reopenable(_) => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Kind::Buffered(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Kind::Stream(stream) => stream.lock().size_hint(),
            Kind::Reopenable(_) => SizeHint::default(),
        }
    }
}

/// Another crate's body with our data and error types. Unlike `map_frame`, it keeps the length.
struct Converted<B>(Pin<Box<B>>);

impl<B: http_body::Body<Error: Into<BoxError>>> http_body::Body for Converted<B> {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        (self.0.as_mut().poll_frame(cx))
            .map_ok(|frame| frame.map_data(|mut data| data.copy_to_bytes(data.remaining())))
            .map_err(|cause| Error::request("its body failed").with_source(cause))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

/// The size of a body that is `rest` with `more` bytes before it.
pub(crate) fn size_with(rest: &SizeHint, more: usize) -> SizeHint {
    rest.exact().map_or_else(SizeHint::default, |rest| SizeHint::with_exact(rest + more as u64))
}

macro_rules! from_bytes {
    ($($source:ty),*) => {$(
        impl From<$source> for Body {
            fn from(bytes: $source) -> Self {
                Self(Kind::Buffered(bytes.into()))
            }
        }
    )*};
}

from_bytes!(Bytes, Vec<u8>, String, &'static [u8], &'static str);

impl From<()> for Body {
    fn from((): ()) -> Self {
        Self::empty()
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Buffered(bytes) => write!(f, "Body({} bytes)", bytes.len()),
            Kind::Stream(_) => f.write_str("Body(stream)"),
            Kind::Reopenable(_) => f.write_str("Body(reopenable)"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_whole_body_does_not_keep_the_buffer_that_it_was_read_into() {
        let buffer = Bytes::from(vec![7; 20_000]);
        let frame = Ok::<_, Error>(buffer.slice(..100));
        let whole = Body::wrap_stream(futures_util::stream::iter([frame])).into_bytes().await;
        assert!(buffer.is_unique());
        assert_eq!(whole.unwrap(), [7; 100][..]);
    }
}
