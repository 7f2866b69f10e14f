//! Every decision riband makes, and the settings that steer them.
//!
//! **This crate is internal to riband, and any release may change it.** Use what `riband` exports.
//!
//! This crate does no I/O and reads no clock: time arrives as an argument and randomness as a seed.
//! The library, the sidecar and the simulator all drive the same [`Service`] and [`Call`], and none
//! of them has retry logic of its own. [`Call`] describes the calling order.

mod attempt;
mod availability;
mod balancer;
mod breaker;
mod breaker_state;
mod budget;
mod call;
mod event;
pub mod grpc;
mod instance;
mod invalid_setting;
mod labels;
pub mod mask;
mod member;
mod message;
mod name;
mod outcome;
mod overload;
pub mod policy;
mod rng;
mod secret;
mod service;
pub mod settings;
mod strategy;
pub mod text;
mod ticket;
mod time;
mod units;

pub use attempt::{Attempt, Failure, FailureKind, Outcome, Party, Verdict, deciding_attempt};
pub use availability::{GroupStatus, OutOfService};
pub use balancer::{AttemptCounts, Candidate, InstanceStatus, Rule};
pub use breaker_state::{BreakerState, RouteBreaker};
pub use call::{BodyEnd, Call, Ending, Lease, Step};
pub use event::{Event, Observer};
pub use instance::{Instance, InvalidInstance};
pub use member::Member;
pub use message::{CallRequest, Reply};
pub use name::{InvalidName, ServiceName};
pub use outcome::{CallOutcome, StopReason};
pub use service::{Service, ServiceStatus};
pub use strategy::{CallContext, RetryStrategy, ServiceUnavailableRetry};
pub use time::Instant;
