//! What the instances received.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use bytes::Bytes;
use http::{HeaderMap, Method, Version};
use parking_lot::Mutex;

/// A request as an instance received it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The name of the instance that got it.
    pub instance: Arc<str>,
    /// Which of that instance's connections carried it, counting from 1.
    pub connection: usize,
    /// When its head arrived.
    pub at: Instant,
    /// The method.
    pub method: Method,
    /// The path and query, byte for byte.
    pub target: String,
    /// The host named by HTTP/2's `:authority` or by an absolute URL, if any.
    pub authority: Option<String>,
    /// The protocol version.
    pub version: Version,
    /// The headers.
    pub headers: HeaderMap,
    /// As much of the body as the instance read before it answered.
    pub body: Bytes,
    /// Whether the instance read the body to a clean end.
    pub body_is_whole: bool,
    /// The trailers that followed the body.
    pub trailers: HeaderMap,
}

impl Request {
    /// The target without its query.
    pub fn path(&self) -> &str {
        self.target.split_once('?').map_or(&self.target, |(path, _)| path)
    }

    /// The first value of a header, if it is there and is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body as text, with anything that is not UTF-8 replaced.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }
}

/// A request's place in the record, through which its body is filled in later.
pub(crate) type Entry = Arc<Mutex<Request>>;

#[derive(Debug, Default)]
pub(crate) struct RequestLog {
    off: AtomicBool,
    entries: Mutex<Vec<Entry>>,
}

impl RequestLog {
    pub(crate) fn switch(&self, on: bool) {
        self.off.store(!on, Ordering::Relaxed);
    }

    pub(crate) fn add(&self, request: &Request) -> Option<Entry> {
        if self.off.load(Ordering::Relaxed) {
            return None;
        }
        let entry = Arc::new(Mutex::new(request.clone()));
        self.entries.lock().push(entry.clone());
        Some(entry)
    }

    pub(crate) fn matching(&self, wanted: impl Fn(&Request) -> bool) -> Vec<Request> {
        let entries = self.entries.lock();
        entries.iter().map(|entry| entry.lock().clone()).filter(wanted).collect()
    }

    pub(crate) fn clear(&self) {
        self.entries.lock().clear();
    }
}
