//! Calls HTTP services by name, and keeps those calls fast and successful while instances crash,
//! hang, slow down or answer 503.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let fleet = riband_fleet::Fleet::start(2)?;
//! # fleet.always(riband_fleet::Reply::ok().body("hello"));
//! # fleet[0].kill();
//! # let (dead, alive) = (fleet[0].address().to_string(), fleet[1].address().to_string());
//! let client = riband::Client::builder().instances("hello-service", [dead, alive]).build()?;
//! let text = client.get("http://hello-service/hello").send().await?.text().await?;
//! assert_eq!(text, "hello");
//! # Ok(()) }
//! ```
//!
//! # What is sent again
//!
//! | The attempt ended with | GET, HEAD, OPTIONS | PUT, DELETE | POST, PATCH, others |
//! |---|---|---|---|
//! | Proof that it was not processed | yes | yes | yes |
//! | 503, 429 with `Retry-After`, or 408 on a reused connection | yes | yes | no |
//! | 502, 504, a timeout or a lost connection | yes | no | no |
//! | 500 | once, on another instance | no | no |
//!
//! The last attempt that was sent decides. If it got a response, that is the caller's, whatever its
//! status. Otherwise the [`Error`] lists every attempt and says whether the request may have run.
//!
//! Start with [`Client`]. [`settings`] has everything that can be set, and [`Hooks`] takes code of
//! your own.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `tls` | on | HTTPS |
//! | `eureka`, `nacos`, `consul`, `file-source` | on | Those sources of instances |
//! | `kubernetes`, `dns` | off | Those sources of instances |
//! | `gzip`, `brotli`, `zstd` | off | Decoding of responses |
//! | `metrics` | off | Metrics, through the `metrics` facade |
//! | `tower` | off | `Client` as a tower service, and the module `tower` for servers |
//! | `reqwest` | off | `Client::wrap_reqwest`, which puts riband into a `reqwest-middleware` stack |
//! | `blocking` | off | The module `blocking` |

#![warn(unnameable_types)]

#[cfg(feature = "blocking")]
pub mod blocking;
mod body;
mod client;
mod clock;
pub mod config;
mod destination;
pub mod discovery;
mod driver;
mod error;
mod hooks;
mod masked_url;
#[cfg(feature = "reqwest")]
mod middleware;
pub mod multipart;
mod registration;
mod registries;
mod response;
pub mod settings;
pub mod telemetry;
#[cfg(feature = "tower")]
pub mod tower;
mod transport;
mod url;

pub use http::{self, Method, StatusCode, Uri, header};
pub use riband_core::policy::InjectedFault;
pub use riband_core::settings::{CallSettings, ServiceSettings};
pub use riband_core::{
    Attempt, AttemptCounts, BreakerState, CallContext, CallOutcome, CallRequest, Candidate,
    Failure, FailureKind, GroupStatus, Instance, InstanceStatus, Instant, InvalidInstance,
    InvalidName, Member, OutOfService, Outcome, Party, Reply, RetryStrategy, RouteBreaker, Rule,
    ServiceName, ServiceStatus, ServiceUnavailableRetry, StopReason, Verdict,
};

pub use body::Body;
pub use body::memory::buffered_bytes;
pub use client::{Client, ClientBuilder, HttpFetcher, RequestBuilder};
pub use driver::PreserveHost;
pub use error::{BoxError, Error, ErrorKind, Result};
pub use hooks::{AttemptInfo, FailedCall, Hooks, Outgoing};
#[cfg(feature = "reqwest")]
pub use middleware::{ReqwestBuilder, into_reqwest_error};
pub use registration::{Listener, Registration};
pub use response::Response;
pub use transport::{Upgraded, close_idle_connections};
#[doc(hidden)]
pub use {driver::shut_down_thread, transport::BodyReadTimeout, transport::WriteBatching};
#[cfg(feature = "tls")]
pub use {rustls, transport::TlsConfig};
