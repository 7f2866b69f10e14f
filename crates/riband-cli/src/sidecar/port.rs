//! What a connection knows about the port on which it arrived.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use arc_swap::ArcSwap;
use riband::ServiceName;
use tokio::sync::Notify;

use super::spring::SpringCaller;

/// Whether a service's port keeps web pages out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// `Host` and `Origin` are checked, as for path routing.
    Checked,
    /// For an application that passes its own callers' `Host` and `Origin` on. The port's address
    /// must then be one that a web page cannot guess.
    Unchecked,
}

pub(super) struct Port {
    /// The service that every request goes to, which a reload can change. On the main port there is
    /// none, and each request names its own.
    pub(super) service: Option<ArcSwap<ServiceName>>,
    pub(super) access: Access,
    /// The Spring application that this service's port is for, and the address that it calls.
    pub(super) spring: Option<(Arc<SpringCaller>, SocketAddr)>,
    is_closing: AtomicBool,
    on_closing: Notify,
}

impl Port {
    pub(super) fn new(service: Option<ServiceName>, access: Access) -> Self {
        let service = service.map(ArcSwap::from_pointee);
        Self { service, access, spring: None, is_closing: false.into(), on_closing: Notify::new() }
    }

    pub(super) fn is_for_gateway(&self) -> bool {
        self.spring.as_ref().is_some_and(|(caller, _)| caller.is_gateway)
    }

    /// Has the listener stop, and each connection close once its calls have finished.
    pub(super) fn close(&self) {
        self.is_closing.store(true, SeqCst);
        self.on_closing.notify_waiters();
    }

    pub(super) fn is_closing(&self) -> bool {
        self.is_closing.load(SeqCst)
    }

    /// Ready once the port is closing, because of a shutdown or a reload.
    pub(super) async fn closing(&self) {
        let notified = self.on_closing.notified();
        if !self.is_closing() {
            notified.await;
        }
    }
}
