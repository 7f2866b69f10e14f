//! What every connection of a sidecar needs.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use arc_swap::ArcSwap;
use riband::Client;
use riband_core::settings::SidecarSettings;

use super::relay::Relay;
use super::via::Via;
use crate::admin::RejectionReporter;

pub(super) struct Shared {
    pub(super) client: Client,
    pub(super) settings: ArcSwap<SidecarSettings>,
    pub(super) via: Via,
    pub(super) rejections: Option<RejectionReporter>,
    /// How many long request bodies are arriving over HTTP/1.
    pub(super) long_uploads: AtomicUsize,
    /// Only `riband run` has one.
    pub(super) relay: Option<Relay>,
}

impl Shared {
    pub(super) fn new(
        client: Client,
        rejections: Option<RejectionReporter>,
        relay: Option<Relay>,
    ) -> Self {
        let settings = ArcSwap::new(Arc::new(client.settings().sidecar.clone()));
        Self { client, settings, via: Via::new(), rejections, long_uploads: 0.into(), relay }
    }
}

/// Converts a timeout from the settings, where zero means none, to one that can be added to any
/// instant.
pub(super) fn timeout_or_never(timeout: Duration) -> Duration {
    const NEVER: Duration = Duration::from_secs(30 * 365 * 24 * 3600);
    if timeout.is_zero() { NEVER } else { timeout.min(NEVER) }
}
