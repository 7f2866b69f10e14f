//! Reads a response's body from its connection.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use http_body::{Frame, SizeHint};

use super::codec::{BodyDecoder, Decoded};
use super::{Connection, IdleConnections, closed_early};
use crate::BoxError;
use crate::body::size_with;

type PollFrame = Poll<Option<Result<Frame<Bytes>, BoxError>>>;

/// A body that is still arriving. An empty piece of data means that only framing has arrived.
pub(super) struct ResponseBody {
    /// What came with the head.
    first: Bytes,
    trailers: Option<Frame<Bytes>>,
    decoder: BodyDecoder,
    /// Gone once the body has been read from it.
    connection: Option<Box<Connection>>,
    /// Set if the connection may carry another request.
    pool: Option<Box<dyn IdleConnections>>,
}

impl ResponseBody {
    /// The whole body if it came with the head, as most do, and otherwise its reader.
    #[inline]
    #[allow(clippy::result_large_err, reason = "both results are boxed or unpacked at once")]
    pub(super) fn start(
        mut connection: Box<Connection>,
        mut decoder: BodyDecoder,
        is_reusable: bool,
        pool: &(impl IdleConnections + Clone),
    ) -> Result<Bytes, Self> {
        let (first, next) = take_data(&mut decoder, &mut connection.input.bytes);
        let trailers = match next {
            Decoded::End => {
                if is_reusable {
                    connection.release(pool);
                }
                return Ok(first);
            }
            Decoded::Trailers(trailers) => Some(Frame::trailers(*trailers)),
            Decoded::Data(_) | Decoded::NeedsInput => None,
        };
        let pool = is_reusable.then(|| Box::new(pool.clone()) as _);
        let mut body = Self { first, trailers, decoder, connection: Some(connection), pool };
        body.release_if_complete();
        Err(body)
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> PollFrame {
        if !self.first.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.first)))));
        }
        let Some(connection) = &mut self.connection else {
            return Poll::Ready(self.trailers.take().map(Ok));
        };
        let Connection { input, stream, .. } = &mut **connection;
        let mut decoded = self.decoder.decode(&mut input.bytes)?;
        if matches!(decoded, Decoded::NeedsInput) {
            decoded = match ready!(input.poll_fill(stream, cx))? {
                0 if self.decoder.ends_at_close() => {
                    self.connection = None;
                    return Poll::Ready(None);
                }
                0 => return Poll::Ready(Some(Err(closed_early().into()))),
                _ => self.decoder.decode(&mut input.bytes)?,
            };
        }
        let frame = match decoded {
            Decoded::Data(data) => Some(Ok(Frame::data(input.hand_out(data)))),
            Decoded::Trailers(trailers) => Some(Ok(Frame::trailers(*trailers))),
            Decoded::NeedsInput => Some(Ok(Frame::data(Bytes::new()))),
            Decoded::End => None,
        };
        self.release_if_complete();
        Poll::Ready(frame)
    }

    /// Frees the connection with the last byte, without waiting for the reader to ask for more.
    fn release_if_complete(&mut self) {
        if self.decoder.remaining() == Some(0)
            && let (Some(connection), Some(pool)) = (self.connection.take(), self.pool.take())
        {
            connection.release(&*pool);
        }
    }
}

/// All the data in `input` as one piece, and what follows it. A malformed part is left in `input`
/// for the body's reader to find.
#[inline]
fn take_data(decoder: &mut BodyDecoder, input: &mut BytesMut) -> (Bytes, Decoded) {
    let mut next = || decoder.decode(input).unwrap_or(Decoded::NeedsInput);
    let first = match next() {
        Decoded::Data(data) => data,
        other => return (Bytes::new(), other),
    };
    let mut joined = Vec::new();
    loop {
        match next() {
            Decoded::Data(data) if joined.is_empty() => joined = [&first[..], &data].concat(),
            Decoded::Data(data) => joined.extend_from_slice(&data),
            other if joined.is_empty() => return (first, other),
            other => return (joined.into(), other),
        }
    }
}

impl http_body::Body for ResponseBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        self.poll_next(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.first.is_empty() && self.trailers.is_none() && self.connection.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        // A body with trailers has no length, or a server that passes it on would not chunk it.
        let remaining = self.decoder.remaining().filter(|_| self.trailers.is_none());
        size_with(&remaining.map_or_else(SizeHint::default, SizeHint::with_exact), self.first.len())
    }
}
