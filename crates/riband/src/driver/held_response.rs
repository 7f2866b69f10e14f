//! Holds the response that caused a retry. The caller gets it if no later attempt is sent.

use std::task::Context;
use std::time::Duration;

use http::Response;
use riband_core::Instant;

use crate::Body;
use crate::body::Prefetch;

/// The most of a retried response's body that is kept.
pub(crate) const MAX_HELD_BYTES: usize = 64 * 1024;
/// While a call waits to retry, how long after its head a held response may keep its connection
/// busy.
pub(crate) const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);

pub(super) struct HeldResponse {
    /// Its body is in `reading` once that has begun.
    response: Response<Body>,
    reading: Reading,
    arrived: Instant,
}

enum Reading {
    NotBegun,
    Begun(Box<Prefetch>),
    Discarded,
}

impl HeldResponse {
    pub(super) fn new(response: Response<Body>, arrived: Instant) -> Self {
        Self { response, reading: Reading::NotBegun, arrived }
    }

    /// Whether it holds no connection.
    fn is_drained(&self) -> bool {
        match &self.reading {
            Reading::NotBegun => self.response.body().as_bytes().is_some(),
            Reading::Begun(body) => body.has_ended(),
            Reading::Discarded => true,
        }
    }

    /// Reads what has arrived, and says whether that has freed the connection.
    pub(super) fn read_available(&mut self, cx: &mut Context<'_>) -> bool {
        if !self.is_drained() && matches!(self.reading, Reading::NotBegun) {
            let body = std::mem::take(self.response.body_mut());
            self.reading = Reading::Begun(Box::new(Prefetch::new(body)));
        }
        if let Reading::Begun(body) = &mut self.reading {
            _ = body.poll_fill(MAX_HELD_BYTES, cx);
        }
        self.is_drained()
    }

    /// Drains the body. While the call is `waiting` to retry, a body that is too long or too slow
    /// is discarded to free its connection. Returns when to poll again, if there is a time limit.
    pub(super) fn poll_drain(
        &mut self,
        waiting: bool,
        now: Instant,
        cx: &mut Context<'_>,
    ) -> Option<Instant> {
        if self.read_available(cx) || !waiting {
            return None;
        }
        let release = self.arrived + DRAIN_TIMEOUT;
        let is_too_long =
            matches!(&self.reading, Reading::Begun(body) if body.held() > MAX_HELD_BYTES);
        if is_too_long || now >= release {
            self.reading = Reading::Discarded;
            return None;
        }
        Some(release)
    }

    /// The response, unless its body is lost.
    pub(super) fn into_response(mut self) -> Option<Response<Body>> {
        match self.reading {
            Reading::NotBegun => {}
            Reading::Begun(body) => *self.response.body_mut() = body.into_body().ok()?,
            Reading::Discarded => return None,
        }
        Some(self.response)
    }
}
