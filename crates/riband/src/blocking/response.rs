//! Reads blocking responses.

use std::ops::Deref;
use std::{fmt, io};

use bytes::{Buf, Bytes};
use serde::de::DeserializeOwned;

use super::block_on;
use crate::Error;

/// The blocking version of [`crate::Response`], whose status, headers and attempts it shows.
///
/// [`io::Read`] streams the body. A body that is cut off or stalls is an error, never a clean end.
pub struct Response {
    inner: crate::Response,
    /// What `read` has taken from the body, but has yet to hand over.
    unread: Bytes,
}

impl Response {
    pub(super) fn new(inner: crate::Response) -> Self {
        Self { inner, unread: Bytes::new() }
    }

    /// Turns a 4xx or a 5xx into an error.
    ///
    /// # Errors
    /// Of [`ErrorKind::Status`](crate::ErrorKind::Status), for such a status.
    pub fn error_for_status(self) -> Result<Self, Error> {
        self.inner.error_for_status_ref()?;
        Ok(self)
    }

    /// Reads the rest of the body.
    ///
    /// # Errors
    /// If it is cut off or stalls.
    pub fn bytes(self) -> Result<Bytes, Error> {
        block_on(async { self.rest().await?.bytes().await })
    }

    /// Reads the rest of the body as [text](crate::Response::text).
    ///
    /// # Errors
    /// If it is cut off or stalls.
    pub fn text(self) -> Result<String, Error> {
        block_on(async { self.rest().await?.text().await })
    }

    /// Reads the rest of the body as JSON.
    ///
    /// # Errors
    /// If it is cut off or stalls, or is not a `T`.
    pub fn json<T: DeserializeOwned>(self) -> Result<T, Error> {
        block_on(async { self.rest().await?.json().await })
    }

    /// The response, with what is unread back at the start of its body.
    async fn rest(mut self) -> Result<crate::Response, Error> {
        if !self.unread.is_empty() {
            let rest = [self.unread, self.inner.read().await?].concat();
            *self.inner.body_mut() = rest.into();
        }
        Ok(self.inner)
    }
}

impl io::Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && !buffer.is_empty() {
            match block_on(self.inner.chunk()) {
                Ok(Some(chunk)) => self.unread = chunk,
                Ok(None) => break,
                Err(error) if error.is_timeout() => {
                    return Err(io::Error::new(io::ErrorKind::TimedOut, error));
                }
                Err(error) => return Err(io::Error::other(error)),
            }
        }
        let count = buffer.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}

impl<B: Into<crate::Body>> From<http::Response<B>> for Response {
    fn from(message: http::Response<B>) -> Self {
        Self::new(message.into())
    }
}

impl Deref for Response {
    type Target = crate::Response;

    fn deref(&self) -> &crate::Response {
        &self.inner
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
