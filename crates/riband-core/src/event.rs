//! What the core tells the outside about its decisions.

use std::sync::Arc;
use std::time::Duration;

use crate::{
    Attempt, BreakerState, CallOutcome, CallRequest, GroupStatus, Instant, Member, OutOfService,
    RouteBreaker, ServiceName,
};

/// Receives every event of a service.
///
/// It is called on the calling task, with no lock held, so it must be quick.
pub trait Observer: Send + Sync + 'static {
    /// Takes one event.
    fn observe(&self, service: &ServiceName, now: Instant, event: &Event<'_>);
}

/// Something that happened to a service, with its reason.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event<'a> {
    /// An attempt, which may be a hedge, begins.
    AttemptBegun(&'a Attempt),
    /// An attempt has its verdict. For one that answers a call, that is when the body ends.
    AttemptEnded {
        /// What was asked.
        request: &'a CallRequest<'a>,
        /// The attempt.
        attempt: &'a Attempt,
    },
    /// A call will try again.
    Retry {
        /// The attempt whose outcome is the reason.
        after: &'a Attempt,
        /// The pause before the next.
        wait: Duration,
    },
    /// A call is over: its caller has the last byte, has an error or has left.
    CallEnded {
        /// What was asked.
        request: &'a CallRequest<'a>,
        /// Every attempt, in the order they began.
        attempts: &'a [Attempt],
        /// How it turned out.
        outcome: CallOutcome,
    },
    /// An instance is out of service.
    Ejected {
        /// The instance.
        member: Arc<Member>,
        /// Why.
        cause: OutOfService,
    },
    /// An instance that was out of service has shown that it works.
    Returned(Arc<Member>),
    /// The service's breaker is in a new state.
    BreakerChanged(BreakerState),
    /// The breaker of one route is in a new state.
    RouteBreakerChanged(RouteBreaker),
    /// Overload control has found calls queueing in the service, or has let go again.
    OverloadChanged {
        /// Whether calls in flight are limited from now on.
        overloaded: bool,
    },
    /// A group that is to get calls has no instances.
    GroupEmpty(GroupStatus),
    /// The list of instances is different.
    InstancesChanged {
        /// How many are new.
        added: usize,
        /// How many are gone.
        removed: usize,
        /// How many there are now.
        total: usize,
    },
}

/// Events that arise under a service's lock and go to the observer once it is released.
pub(crate) type PendingEvents = Vec<Event<'static>>;
