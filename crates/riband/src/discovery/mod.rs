//! Looks instances up in registries, and keeps their lists fresh.
//!
//! [`DiscoverySettings`](crate::settings::DiscoverySettings) selects a built-in source, and
//! [`Discovery`] takes one of your own. Each is followed on one background thread, which starts on
//! first use and ends with the client.
//!
//! | The registry | The list |
//! |---|---|
//! | Lists instances, even if all are down | is replaced at once |
//! | Knows of none | is held for a grace period, as the registry may have restarted |
//! | Says that one was deleted, or gives its address to another service | loses that instance at once |
//! | Fails, refuses or sends junk | is kept, for as long as that lasts |

// This folder follows sources of any kind; each built-in one is in `registries`, and uses only part
// of what is here.
#![cfg_attr(
    not(all(feature = "eureka", feature = "nacos", feature = "consul", feature = "kubernetes")),
    allow(dead_code, unused_imports)
)]

mod address_families;
pub(crate) mod address_log;
mod background;
mod catalog;
mod disk_copy;
pub(crate) mod entry;
mod feed;
mod filter;
pub(crate) mod http_client;
mod list_cache;
mod probe;
mod registry;
pub(crate) mod snapshot_source;
mod source;
mod watch;

pub use list_cache::{DiscoveryStatus, ListState};
pub use source::{Discovery, Updates};
pub use watch::Watch;

pub(crate) use address_families::instances_by_address;
pub(crate) use background::{BackgroundThread, MIN_POLL, RateLimiter, Task, retry_delay};
pub(crate) use catalog::Presence;
pub(crate) use disk_copy::DiskCopy;
pub(crate) use feed::{Feed, Reports};
pub(crate) use filter::InstanceFilter;
pub(crate) use probe::Prober;
pub(crate) use registry::{Registry, SourceSpec, Subscription};
pub(crate) use source::Backend;
pub(crate) use watch::WatchedService;
