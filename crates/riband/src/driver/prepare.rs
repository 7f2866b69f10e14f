//! Prepares a call: completes its head, and resolves its policy and its deadline.

use std::time::Duration;

use http::HeaderMap;
use http::request::Parts;
use riband_core::Instant;
use riband_core::grpc::is_grpc;
use riband_core::policy::{CallPolicy, Policy, Timeout};
use riband_core::settings::CallSettings;

use super::{ExternalClient, HeadRewriter, deadline, inbound};
use crate::destination::Destination;
use crate::{Body, Error, clock};

/// How a request is being sent.
#[derive(Clone, Copy, Default)]
pub(crate) struct CallOptions<'a> {
    /// Whether its URL asks for TLS.
    pub(crate) secure: bool,
    /// Whether it comes from [`Client::forward`](crate::Client::forward), so that the response must
    /// not be decompressed.
    pub(crate) is_forwarded: bool,
    /// What sends its attempts, if not the destination's own transport.
    pub(crate) external_client: Option<&'a dyn ExternalClient>,
    /// When the call began, if it has already waited for a registry to look up its name.
    pub(crate) waiting_since: Option<Instant>,
    /// The deadline of the call that was redirected to this one.
    pub(crate) deadline: Option<Instant>,
}

/// A call whose headers, policy and deadline are resolved, ready for its first attempt.
pub(crate) struct PreparedCall<'a> {
    pub(super) destination: &'a Destination,
    pub(super) head: &'a Parts,
    pub(super) options: CallOptions<'a>,
    pub(super) began: Instant,
    /// Whether the caller's deadline had passed before the call began.
    pub(super) is_expired: bool,
    /// Whether each attempt tells its instance how much time is left.
    pub(super) propagates_deadline: bool,
    /// Unlike the total timeout, a gRPC deadline covers the response body too.
    pub(super) grpc_deadline: Option<Instant>,
    policy: RequestPolicy<'a>,
}

/// A request shares its route's policy, unless it brings settings or a deadline of its own.
enum RequestPolicy<'a> {
    Route(&'a CallPolicy),
    Own(Box<CallPolicy>),
}

/// The limits on a call's time that come from outside the settings. They can shorten the total
/// timeout, but never lengthen it.
struct TimeLimits {
    /// The request's `riband-time-left`.
    header: Option<Duration>,
    /// What the request that this process is serving has left.
    inherited: Option<Duration>,
    /// The request's `grpc-timeout`.
    grpc: Option<Duration>,
    /// What was left when a redirect was followed.
    redirect: Option<Duration>,
}

impl<'a> PreparedCall<'a> {
    /// Adds the service's headers and the forwarded ones to `head`, once for all attempts.
    #[inline]
    pub(crate) fn new(
        destination: &'a Destination,
        head: &'a mut Parts,
        body: &Body,
        options: CallOptions<'a>,
    ) -> Result<Self, Error> {
        let began = options.waiting_since.unwrap_or_else(clock::now);
        let service = destination.service.policy();
        let limits = TimeLimits {
            header: HeadRewriter::of(destination).prepare(head, body)?,
            inherited: inbound::inherit(destination, &mut head.headers, began),
            grpc: grpc_timeout(head),
            redirect: options.deadline.map(|deadline| deadline - began),
        };
        destination.reporter.begin_call(destination.service.name(), head);
        let time_left = limits.shortest();
        Ok(Self {
            policy: RequestPolicy::new(service, head, time_left)?,
            is_expired: time_left.is_some_and(|left| left.is_zero()),
            propagates_deadline: service.http.propagate_deadline || limits.inherited.is_some(),
            grpc_deadline: limits.grpc.map(|timeout| began + timeout),
            destination,
            head,
            options,
            began,
        })
    }

    #[inline]
    pub(super) fn policy(&self) -> &CallPolicy {
        self.policy.get()
    }

    /// When its total timeout passes.
    #[inline]
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.policy().total_timeout.map(|timeout| self.began + timeout)
    }

    /// When the time for reading the whole response ends. Only a request's own timeout sets that.
    #[inline]
    pub(super) fn body_deadline(&self) -> Option<Instant> {
        let RequestPolicy::Own(_) = self.policy else { return None };
        self.head.extensions.get::<CallSettings>()?.total_timeout?;
        self.deadline()
    }
}

/// The total timeout that a call with this head would have, were it made to
/// `destination`.
pub(crate) fn total_timeout(destination: &Destination, head: &Parts) -> Timeout {
    let policy = destination.service.policy();
    let header = head.headers.get(deadline::TIME_LEFT).filter(|_| policy.http.propagate_deadline);
    let limits = TimeLimits {
        header: header.and_then(deadline::time_left),
        inherited: inbound::inherit(destination, &mut HeaderMap::new(), clock::now()),
        grpc: grpc_timeout(head),
        redirect: None,
    };
    RequestPolicy::new(policy, head, limits.shortest()).ok()?.get().total_timeout
}

#[inline]
fn grpc_timeout(head: &Parts) -> Option<Duration> {
    is_grpc(&head.headers).then(|| deadline::grpc_timeout(&head.headers)).flatten()
}

impl TimeLimits {
    #[inline]
    fn shortest(&self) -> Option<Duration> {
        [self.header, self.inherited, self.grpc, self.redirect].into_iter().flatten().min()
    }
}

impl<'a> RequestPolicy<'a> {
    #[inline]
    fn new(service: &'a Policy, head: &Parts, time_left: Option<Duration>) -> Result<Self, Error> {
        let (method, path) = (&head.method, head.uri.path());
        let with = |own: &CallSettings| match service.for_request(method, path, own) {
            Ok(policy) => Ok(Self::Own(Box::new(policy))),
            Err(invalid) => Err(Error::request(invalid.to_string())),
        };
        let own = head.extensions.get::<CallSettings>();
        let policy = own.map_or_else(|| Ok(Self::Route(service.for_route(method, path))), with)?;
        let total = policy.get().total_timeout;
        match time_left.filter(|&left| total.is_none_or(|total| left < total)) {
            Some(left) => {
                with(&own.cloned().unwrap_or_default().total_timeout(deadline::limit(left)))
            }
            None => Ok(policy),
        }
    }

    #[inline]
    fn get(&self) -> &CallPolicy {
        match self {
            Self::Route(policy) => policy,
            Self::Own(policy) => policy,
        }
    }
}
