//! Reads responses.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use futures_util::Stream;
use http::header::CONTENT_TYPE;
use http::{Extensions, HeaderMap, Method, StatusCode, Uri, Version};
use http_body::Body as _;
use http_body_util::BodyExt;
use riband_core::{Attempt, Ending, Instance, Instant, StopReason};
use serde::de::DeserializeOwned;
use smallvec::SmallVec;

use crate::body::DecompressedLimit;
use crate::{Body, Error, ErrorKind, Upgraded, clock, url};

/// The answer to a call, and the attempts it took.
///
/// A body that is cut off, or stalls for the read timeout, is an error and never a clean end. The
/// request's own [timeout](crate::RequestBuilder::timeout) covers [`bytes`](Self::bytes),
/// [`text`](Self::text) and [`json`](Self::json), and so does
/// [`max_decompressed_bytes`](crate::ServiceSettings::max_decompressed_bytes).
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), riband::BoxError> {
/// # let fleet = riband_fleet::Fleet::start(2)?;
/// # fleet.script([riband_fleet::Reply::status(503), riband_fleet::Reply::ok().body("[7, 8]")]);
/// # let client = riband::Client::builder().instances("orders", fleet.addresses()).build()?;
/// let response = client.get("http://orders/open").send().await?.error_for_status()?;
/// for attempt in response.attempts() {
///     println!("{attempt}");
/// }
/// let ids: Vec<u32> = response.json().await?;
/// assert_eq!(ids, [7, 8]);
/// # Ok(()) }
/// ```
pub struct Response(Box<Inner>);

/// Boxed, because a response is moved many times on its way to the caller.
struct Inner {
    message: http::Response<Body>,
    attempts: SmallVec<[Attempt; 1]>,
    /// `None` for a response that no call gave.
    ending: Option<Ending>,
    method: Method,
    url: Uri,
    is_fallback: bool,
    deadline: Option<Arc<BodyDeadline>>,
}

/// When the request's own timeout passes. It binds only a caller that reads the whole body at once.
pub(crate) struct BodyDeadline {
    at: Instant,
    /// Tells the body, which is dropped next, that its caller did not simply leave.
    was_missed: AtomicBool,
}

impl BodyDeadline {
    pub(crate) fn new(at: Instant) -> Arc<Self> {
        Arc::new(Self { at, was_missed: AtomicBool::new(false) })
    }

    pub(crate) fn was_missed(&self) -> bool {
        self.was_missed.load(Ordering::Relaxed)
    }

    async fn read(&self, body: Body) -> Result<Bytes, Error> {
        let read = std::pin::pin!(body.into_bytes());
        tokio::time::timeout_at(clock::to_tokio(self.at), read).await.unwrap_or_else(|_| {
            self.was_missed.store(true, Ordering::Relaxed);
            let message = "the request's timeout passed while its response was read";
            Err(Error::new(ErrorKind::Timeout, message))
        })
    }
}

impl Response {
    pub(crate) fn new(
        message: http::Response<Body>,
        attempts: SmallVec<[Attempt; 1]>,
        ending: impl Into<Option<Ending>>,
    ) -> Self {
        Self(Box::new(Inner {
            message,
            attempts,
            ending: ending.into(),
            method: Method::GET,
            url: Uri::default(),
            is_fallback: false,
            deadline: None,
        }))
    }

    pub(crate) fn by_fallback(mut self) -> Self {
        self.0.is_fallback = true;
        self
    }

    pub(crate) fn with_deadline(mut self, deadline: Option<Arc<BodyDeadline>>) -> Self {
        self.0.deadline = deadline;
        self
    }

    pub(crate) fn with_request(mut self, method: Method, url: Uri) -> Self {
        (self.0.method, self.0.url) = (method, url);
        self
    }

    /// The status.
    pub fn status(&self) -> StatusCode {
        self.0.message.status()
    }

    /// The HTTP version.
    pub fn version(&self) -> Version {
        self.0.message.version()
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        self.0.message.headers()
    }

    /// The headers, to change.
    pub fn headers_mut(&mut self) -> &mut HeaderMap {
        self.0.message.headers_mut()
    }

    /// The extensions.
    pub fn extensions(&self) -> &Extensions {
        self.0.message.extensions()
    }

    /// The URL that answered: the last, if redirects were followed.
    pub fn url(&self) -> &Uri {
        &self.0.url
    }

    /// The length of what is left of the body, if it is known.
    pub fn content_length(&self) -> Option<u64> {
        self.0.message.body().size_hint().exact()
    }

    /// The call's attempts, in the order they began.
    pub fn attempts(&self) -> &[Attempt] {
        &self.0.attempts
    }

    /// Why the call made no further attempt.
    pub fn stop_reason(&self) -> StopReason {
        self.0.ending.map_or(StopReason::Answered, |ending| ending.reason)
    }

    /// The instance that answered, unless a fallback did.
    pub fn instance(&self) -> Option<&Instance> {
        let answer = self.0.ending?.answer.filter(|_| !self.is_fallback())?;
        Some(self.0.attempts[answer].instance())
    }

    /// Whether a fallback answered in the service's place. Its `riband-fallback` header says why.
    pub fn is_fallback(&self) -> bool {
        self.0.is_fallback
    }

    /// Turns a 4xx or a 5xx into an error.
    ///
    /// # Errors
    /// Of [`ErrorKind::Status`], for such a status.
    pub fn error_for_status(self) -> Result<Self, Error> {
        self.error_for_status_ref()?;
        Ok(self)
    }

    /// As [`error_for_status`](Self::error_for_status), leaving the response to be read.
    ///
    /// # Errors
    /// Of [`ErrorKind::Status`], for a 4xx or a 5xx.
    pub fn error_for_status_ref(&self) -> Result<&Self, Error> {
        match self.status() {
            status if status.as_u16() >= 400 => Err(self.with_call(Error::of_status(status))),
            _ => Ok(self),
        }
    }

    /// Reads the whole body.
    ///
    /// # Errors
    /// If it is cut off or stalls.
    pub async fn bytes(mut self) -> Result<Bytes, Error> {
        self.read().await
    }

    /// Reads the whole body as text in the charset of its `Content-Type`, or else UTF-8. Bytes that
    /// do not fit become U+FFFD.
    ///
    /// # Errors
    /// If it is cut off or stalls.
    pub async fn text(mut self) -> Result<String, Error> {
        let bytes = self.read().await?;
        let encoding =
            self.charset().and_then(|name| encoding_rs::Encoding::for_label(name.as_bytes()));
        Ok(encoding.unwrap_or(encoding_rs::UTF_8).decode(&bytes).0.into_owned())
    }

    /// Reads the whole body as JSON.
    ///
    /// # Errors
    /// If it is cut off or stalls, or is not a `T`.
    pub async fn json<T: DeserializeOwned>(mut self) -> Result<T, Error> {
        serde_json::from_slice(&self.read().await?).map_err(|cause| {
            let error = Error::new(ErrorKind::Decode, "the response is not the JSON expected");
            self.with_call(error.with_source(cause))
        })
    }

    /// Reads the next piece of the body, or `None` at its end.
    ///
    /// # Errors
    /// If it is cut off or stalls.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        while let Some(frame) = self.0.message.body_mut().frame().await {
            if let Ok(data) = frame.map_err(|error| self.with_call(error))?.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// The body as a stream of pieces.
    pub fn bytes_stream(self) -> impl Stream<Item = Result<Bytes, Error>> + Send + Unpin {
        self.0.message.into_body().into_data_stream()
    }

    /// The connection itself, after `101 Switching Protocols`, as a WebSocket needs. No timeout
    /// applies to it.
    ///
    /// # Errors
    /// Of [`ErrorKind::Status`], for any other status.
    pub async fn upgrade(mut self) -> Result<Upgraded, Error> {
        Upgraded::take(&mut self.0.message)
            .ok_or_else(|| self.with_call(Error::of_status(self.status())))
    }

    pub(crate) async fn read(&mut self) -> Result<Bytes, Error> {
        let mut body = std::mem::take(self.0.message.body_mut());
        if let Some(&limit) = self.extensions().get::<DecompressedLimit>() {
            body = body.limited(limit);
        }
        let read = match self.0.deadline.take() {
            None => body.into_bytes().await,
            Some(deadline) => Box::pin(deadline.read(body)).await,
        };
        read.map_err(|error| self.with_call(error))
    }

    fn charset(&self) -> Option<&str> {
        let content_type = self.headers().get(CONTENT_TYPE)?.to_str().ok()?;
        let mut parameters = content_type.split(';').filter_map(|part| part.split_once('='));
        let (_, value) =
            parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
        Some(value.trim_matches([' ', '"']))
    }

    #[cfg(feature = "blocking")]
    pub(crate) fn body_mut(&mut self) -> &mut Body {
        self.0.message.body_mut()
    }

    /// Adds the call's request and attempts to `error`.
    fn with_call(&self, error: Error) -> Error {
        error.with_request(&self.0.method, &self.0.url).with_attempts(&self.0.attempts)
    }
}

impl From<Response> for http::Response<Body> {
    fn from(response: Response) -> Self {
        response.0.message
    }
}

/// A response that no call gave, as for a test of code that takes one. It has no attempts.
///
/// ```
/// let response = riband::Response::from(riband::http::Response::new("hello"));
/// assert_eq!(response.content_length(), Some(5));
/// ```
impl<B: Into<Body>> From<http::Response<B>> for Response {
    fn from(message: http::Response<B>) -> Self {
        Self::new(message.map(Into::into), SmallVec::new(), None)
    }
}

impl From<Response> for Body {
    fn from(response: Response) -> Self {
        response.0.message.into_body()
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response")
            .field("url", &url::masked(&self.0.url))
            .field("status", &self.status())
            .field("attempts", &self.0.attempts.len())
            .finish_non_exhaustive()
    }
}
