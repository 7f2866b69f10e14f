//! What an instance does with one request.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

/// What an instance does with one request: answer it, well or badly, or fail to.
///
/// ```
/// # use riband_fleet::Reply;
/// # use std::time::Duration;
/// let busy = Reply::status(503).header("retry-after", "2").body("busy");
/// let slow = Reply::ok().body("hello").delay(Duration::from_millis(300));
/// let broken = Reply::ok().body("hello, world").cut_after(5);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reply {
    pub(crate) action: Action,
    pub(crate) delay: Duration,
    /// How much of the request body to wait for; `None` is all of it.
    pub(crate) read_limit: Option<usize>,
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) chunked: bool,
    pub(crate) trickle: Option<Trickle>,
    pub(crate) ending: Ending,
    pub(crate) trailers: HeaderMap,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Action {
    #[default]
    Answer,
    Echo,
    Hang,
    Close,
    Reset,
    Raw,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Trickle {
    pub(crate) bytes: usize,
    pub(crate) pause: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Ending {
    #[default]
    Clean,
    CutAfter(usize),
    StallAfter(usize),
}

impl Reply {
    /// Answers 200 with an empty body.
    pub fn ok() -> Self {
        Self::default()
    }

    /// Answers with this status and an empty body.
    ///
    /// # Panics
    ///
    /// If `status` does not have three digits.
    #[track_caller]
    pub fn status(status: u16) -> Self {
        let status = StatusCode::from_u16(status).expect("a status has three digits");
        Self { status, ..Self::default() }
    }

    /// Answers 200 with the request's own body.
    pub fn echo() -> Self {
        Self::with_action(Action::Echo)
    }

    /// Never answers, and keeps the connection open until the caller closes it.
    pub fn hang() -> Self {
        Self::with_action(Action::Hang)
    }

    /// Closes the connection without answering.
    pub fn close() -> Self {
        Self::with_action(Action::Close)
    }

    /// Resets the TCP connection without answering.
    pub fn reset() -> Self {
        Self::with_action(Action::Reset)
    }

    /// Writes these bytes to the socket in place of a response, then closes it.
    pub fn raw(bytes: impl Into<Bytes>) -> Self {
        Self::with_action(Action::Raw).body(bytes)
    }

    fn with_action(action: Action) -> Self {
        Self { action, ..Self::default() }
    }

    /// Adds a header.
    ///
    /// # Panics
    ///
    /// If the name or value is not allowed in HTTP.
    #[track_caller]
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        append(&mut self.headers, name, value.as_ref());
        self
    }

    /// Adds a trailer. Over HTTP/1.1 only a caller that sent `TE: trailers` gets it.
    ///
    /// # Panics
    ///
    /// If the name or value is not allowed in HTTP.
    #[track_caller]
    pub fn trailer(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        append(&mut self.trailers, name, value.as_ref());
        self.header("trailer", name).chunked()
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = body.into();
        self
    }

    /// Sends the body without a `Content-Length`.
    pub fn chunked(mut self) -> Self {
        self.chunked = true;
        self
    }

    /// Waits this long after reading the request.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// Sends the head at once and the body `bytes` at a time, with `pause` before each piece.
    pub fn trickle(mut self, bytes: usize, pause: Duration) -> Self {
        self.trickle = Some(Trickle { bytes: bytes.max(1), pause });
        self
    }

    /// Sends only this many bytes of the body, then closes the connection or, over HTTP/2,
    /// resets the stream.
    pub fn cut_after(mut self, bytes: usize) -> Self {
        self.ending = Ending::CutAfter(bytes);
        self
    }

    /// Sends only this many bytes of the body, then falls silent.
    pub fn stall_after(mut self, bytes: usize) -> Self {
        self.ending = Ending::StallAfter(bytes);
        self
    }

    /// Acts as soon as the request's head has arrived. See [`after_reading`](Self::after_reading).
    pub fn before_body(self) -> Self {
        self.after_reading(0)
    }

    /// Acts once at least this many bytes of the request's body have arrived.
    ///
    /// The rest is read and thrown away after the answer, and is never read by a reply that hangs.
    /// This only has an effect in a script: a closure is given the whole body.
    pub fn after_reading(mut self, bytes: usize) -> Self {
        self.read_limit = Some(bytes);
        self
    }
}

#[track_caller]
fn append(fields: &mut HeaderMap, name: &str, value: &[u8]) {
    let name = HeaderName::try_from(name).expect("a valid field name");
    fields.append(name, HeaderValue::from_bytes(value).expect("a valid field value"));
}
