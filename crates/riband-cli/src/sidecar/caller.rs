//! The state that one caller's connection shares among its socket, its requests and their bodies.
//!
//! Requests only update counters. The connection's one timer samples them, so a request needs no
//! timer of its own and does not read the clock.

use std::net::IpAddr;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::port::Port;
use super::relay::{LastConnection, Relay};
use super::shared::Shared;
use super::workers::ConnectionGuard;

pub(super) struct Caller {
    pub(super) shared: Arc<Shared>,
    pub(super) port: Arc<Port>,
    pub(super) peer: Option<IpAddr>,
    /// How many [`ActiveRequest`] guards were made, and how many dropped.
    begun: AtomicU64,
    ended: AtomicU64,
    /// The bytes that were read and written.
    pub(super) bytes_transferred: AtomicU64,
    /// Whether the last write had to wait, for room in the socket or for its thread's batch.
    pub(super) write_blocked: AtomicBool,
    /// Whether hyper must write out what it holds of an HTTP/1 response before it is given more.
    pub(super) has_unflushed_piece: AtomicBool,
    /// How many response bodies hyper has not polled again since their last frame, for lack of room
    /// to write.
    pub(super) blocked_bodies: AtomicUsize,
    /// Whether an HTTP/1 request's response is yet to end. Its upload may go on for longer.
    pub(super) awaits_response: AtomicBool,
    /// Whether any request body was left unread. More of it may be on its way, so a close must
    /// linger.
    pub(super) has_unread_body: AtomicBool,
    /// Whether the present request's body is unfinished, and its rest would not be read and
    /// discarded. An HTTP/1 response that begins now must then say `Connection: close`.
    pub(super) may_abandon_body: AtomicBool,
    /// Whether the response under way is the last, because its caller asked for that.
    pub(super) closes_after_response: AtomicBool,
    /// Whether the caller had already closed its side when its request was read.
    pub(super) has_left: AtomicBool,
    /// Whether a response is under way that an orderly close could make look whole.
    pub(super) resets_on_close: AtomicBool,
    /// The raw bytes of the next request's head, for the framing checks that hyper's parsed head
    /// does not allow.
    pub(super) head: Mutex<Vec<u8>>,
    /// Whether the connection has been upgraded, and no longer speaks HTTP.
    pub(super) is_tunnel: AtomicBool,
    /// Whether the latest request is for another host, so that no timeout applies to it.
    pub(super) is_relayed: AtomicBool,
    pub(super) relayed: LastConnection,
    /// A connection that is being refused has none.
    guard: Option<ConnectionGuard>,
}

/// A guard that marks the connection as active. A request's call, its bodies and its tunnel each
/// hold one.
pub(super) struct ActiveRequest(Arc<Caller>);

impl Caller {
    pub(super) fn new(
        shared: Arc<Shared>,
        port: Arc<Port>,
        peer: Option<IpAddr>,
        guard: Option<ConnectionGuard>,
    ) -> Arc<Self> {
        Arc::new(Self {
            shared,
            port,
            peer,
            begun: AtomicU64::new(0),
            ended: AtomicU64::new(0),
            bytes_transferred: AtomicU64::new(0),
            write_blocked: AtomicBool::new(false),
            has_unflushed_piece: AtomicBool::new(false),
            blocked_bodies: AtomicUsize::new(0),
            awaits_response: AtomicBool::new(false),
            has_unread_body: AtomicBool::new(false),
            may_abandon_body: AtomicBool::new(false),
            closes_after_response: AtomicBool::new(false),
            has_left: AtomicBool::new(false),
            resets_on_close: AtomicBool::new(false),
            head: Mutex::default(),
            is_tunnel: AtomicBool::new(false),
            is_relayed: AtomicBool::new(false),
            relayed: LastConnection::default(),
            guard,
        })
    }

    /// The relay to other hosts, which only the main port offers.
    pub(super) fn relay(&self) -> Option<&Relay> {
        self.shared.relay.as_ref().filter(|_| self.port.service.is_none())
    }

    /// Waits until the thread's [`BatchGate`](super::batch_gate::BatchGate) lets another call
    /// begin.
    pub(super) async fn wait_for_batch(&self) {
        if let Some(guard) = &self.guard {
            guard.batch_gate().acquire().await;
        }
    }

    /// Changes whenever work begins or ends, and is zero before the first request.
    pub(super) fn events(&self) -> u64 {
        self.begun.load(Relaxed) + self.ended.load(Relaxed)
    }

    pub(super) fn has_active_request(&self) -> bool {
        self.begun.load(Relaxed) != self.ended.load(Relaxed)
    }

    /// Whether a response waits for the caller to read.
    pub(super) fn is_backpressured(&self) -> bool {
        self.write_blocked.load(Relaxed) || self.blocked_bodies.load(Relaxed) > 0
    }
}

impl ActiveRequest {
    pub(super) fn new(caller: &Arc<Caller>) -> Self {
        caller.begun.fetch_add(1, Relaxed);
        Self(caller.clone())
    }
}

impl Clone for ActiveRequest {
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

impl Deref for ActiveRequest {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.0
    }
}

impl Drop for ActiveRequest {
    fn drop(&mut self) {
        self.0.ended.fetch_add(1, Relaxed);
    }
}
