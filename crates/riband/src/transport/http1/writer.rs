//! Writes one request to a socket, at the socket's pace.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http::{HeaderMap, HeaderValue};
use http_body::{Body as _, Frame};
use tokio::io::AsyncWrite;

use super::codec::{BodyEncoder, RequestLine, encode_head};
use crate::transport::head::{RequestHead, content_length, expects_continue};
use crate::transport::read_timeout::ReadTimeout;
use crate::transport::upload::Upload;
use crate::{Body, Error};

/// Data is copied behind the head or the previous chunk while all of it fits in this many bytes.
/// One plain write is cheaper than a vectored one, and far cheaper than two.
const COPY_LIMIT: usize = 8 * 1024;

/// A write of up to this many bytes is one TLS record, which is of no use unless all of it arrives.
const TLS_RECORD: usize = 16 * 1024;

/// What is to be written comes in this order: `copied`, `data`, `after_data`, and then `upload`.
#[derive(Default)]
pub(super) struct RequestWriter {
    copied: Vec<u8>,
    copied_written: usize,
    data: Bytes,
    after_data: &'static [u8],
    upload: Option<Upload>,
    encoder: BodyEncoder,
    /// How many bytes the socket has accepted.
    sent: u64,
    state: State,
}

#[derive(Default, PartialEq)]
enum State {
    Writing,
    #[default]
    Finished,
    Failed,
}

pub(super) enum WriteError {
    /// The caller's own body failed.
    Body(Error),
    Socket(io::Error),
}

impl RequestWriter {
    /// Encodes the head, and takes the body. `forward_proxy` is the start of an absolute-form
    /// target, and the proxy's credentials.
    #[inline]
    pub(super) fn begin(
        &mut self,
        head: &RequestHead<'_>,
        body: Body,
        forward_proxy: Option<(&str, Option<&HeaderValue>)>,
        timeout: &mut ReadTimeout,
    ) {
        let (origin, credentials) = forward_proxy.unwrap_or_default();
        let line = RequestLine { method: head.method, origin, target: head.target.as_str() };
        let name = http::header::PROXY_AUTHORIZATION;
        let fields = head.fields().chain(credentials.map(|value| (&name, value)));
        (self.sent, self.state) = (0, State::Writing);

        match body.try_into_bytes() {
            Ok(data) if data.is_empty() || !expects_continue(head.headers) => {
                let length = Some(data.len() as u64);
                self.encoder = encode_head(&line, head.host, fields, length, &mut self.copied);
                self.queue(data);
            }
            other => {
                let body = other.map_or_else(|stream| stream, Body::from);
                let length = content_length(head.headers).or(body.size_hint().exact());
                self.encoder = encode_head(&line, head.host, fields, length, &mut self.copied);
                timeout
                    .track_upload(self.upload.insert(Upload::new(body, head.headers)).progress());
            }
        }
    }

    /// How many bytes of the request the socket has taken. With none, the request did not run.
    pub(super) fn sent(&self) -> u64 {
        self.sent
    }

    pub(super) fn is_writing(&self) -> bool {
        self.state == State::Writing
    }

    /// Whether the whole request has left, and did not ask for the connection to close.
    pub(super) fn allows_reuse(&self) -> bool {
        self.state == State::Finished && !self.encoder.closes
    }

    /// Ready once the whole request has left, or never will.
    #[inline]
    pub(super) fn poll_write(
        &mut self,
        socket: &mut (impl AsyncWrite + Unpin),
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), WriteError>> {
        let result = ready!(self.poll_write_all(Pin::new(socket), cx));
        self.state = if result.is_ok() { State::Finished } else { State::Failed };
        if result.is_err() {
            self.upload = None;
        } else if self.copied.capacity() > COPY_LIMIT {
            self.copied = Vec::new();
        }
        Poll::Ready(result)
    }

    /// TLS can send the first records of a long write and still report only the failure of a later
    /// one. Then some of the request may have left, although no write has succeeded.
    pub(super) fn may_have_sent_a_tls_record(&self) -> bool {
        self.copied.len() + self.data.len() > TLS_RECORD
    }

    #[inline]
    fn poll_write_all(
        &mut self,
        mut socket: Pin<&mut impl AsyncWrite>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), WriteError>> {
        loop {
            if self.upload.is_some() {
                self.take_from_upload(cx).map_err(WriteError::Body)?;
            }
            let copied = &self.copied[self.copied_written..];
            let written = match (copied, &self.data[..], self.after_data) {
                ([], [], []) => break,
                // `send` is cheaper than `writev`, which goes through the kernel's file layer.
                (only, [], []) | ([], only, []) => socket.as_mut().poll_write(cx, only),
                (a, b, c) => socket.as_mut().poll_write_vectored(cx, &[a, b, c].map(IoSlice::new)),
            };
            match ready!(written).map_err(WriteError::Socket)? {
                0 => return Poll::Ready(Err(WriteError::Socket(io::ErrorKind::WriteZero.into()))),
                count => self.advance(count),
            }
        }
        ready!(socket.poll_flush(cx)).map_err(WriteError::Socket)?;
        // If the upload is not finished, its body was pending and has registered the waker.
        if self.upload.is_some() { Poll::Pending } else { Poll::Ready(Ok(())) }
    }

    /// Takes what the caller has ready, but no more than one write's worth.
    fn take_from_upload(&mut self, cx: &mut Context<'_>) -> Result<(), Error> {
        while let Some(upload) = &mut self.upload
            && self.data.is_empty()
            && self.after_data.is_empty()
            && self.copied.len() < COPY_LIMIT
        {
            let Poll::Ready(frame) = upload.poll_piece(usize::MAX, cx) else { break };
            match frame.transpose()?.map(Frame::into_data) {
                Some(Ok(data)) => self.queue(data),
                Some(Err(trailers)) => self.end(trailers.trailers_ref()),
                None => self.end(None),
            }
        }
        Ok(())
    }

    #[inline]
    fn queue(&mut self, data: Bytes) {
        let after = self.encoder.begin_data(data.len(), &mut self.copied);
        if self.copied.len() + data.len() <= COPY_LIMIT {
            self.copied.extend_from_slice(&data);
            self.copied.extend_from_slice(after);
        } else {
            (self.data, self.after_data) = (data, after);
        }
    }

    fn end(&mut self, trailers: Option<&HeaderMap>) {
        self.encoder.end(trailers, &mut self.copied);
        self.upload = None;
    }

    #[inline]
    fn advance(&mut self, count: usize) {
        self.sent += count as u64;
        let of_copied = count.min(self.copied.len() - self.copied_written);
        self.copied_written += of_copied;
        if self.copied_written == self.copied.len() {
            self.copied.clear();
            self.copied_written = 0;
        }
        if count > of_copied {
            let of_data = (count - of_copied).min(self.data.len());
            self.data.advance(of_data);
            self.after_data.advance(count - of_copied - of_data);
            if self.data.is_empty() {
                // Even an empty slice would keep the caller's buffer alive.
                self.data = Bytes::new();
            }
        }
    }
}
