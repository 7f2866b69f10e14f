//! The key that groups an instance's interchangeable connections.

use http::HeaderValue;
use tokio::runtime::{self, Handle};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct PoolKey {
    /// A socket makes progress only while the runtime that opened it runs.
    pub(super) runtime: runtime::Id,
    transport: u64,
    /// Under TLS, the `Host` that the certificate was checked for.
    server: Option<HeaderValue>,
}

impl PoolKey {
    pub(super) fn new(transport: u64, server: Option<HeaderValue>) -> Self {
        Self { runtime: Handle::current().id(), transport, server }
    }

    pub(super) fn server(&self) -> Option<&HeaderValue> {
        self.server.as_ref()
    }
}
