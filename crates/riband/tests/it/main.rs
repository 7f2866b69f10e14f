//! The library, over real sockets.

#[cfg(all(feature = "blocking", feature = "reqwest", feature = "tower"))]
mod adapters;
mod apache;
mod balancing;
mod calls;
mod connections;
mod discovery;
mod faults;
mod from_reqwest;
mod hedging;
mod http2;
mod injection;
mod logging;
mod ordinary;
#[cfg(feature = "metrics")]
mod outcomes;
mod peers;
mod pools;
mod responses;
mod ribbon;
#[cfg(feature = "tls")]
mod self_signed;
mod setting_up;
mod shaping;
mod support;
mod telemetry;
#[cfg(feature = "tls")]
mod tls;
mod uploads;
mod waking;
