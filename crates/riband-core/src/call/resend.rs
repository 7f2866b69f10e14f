//! What may be sent again, unless a retry strategy in `strategies.rs` decides about the response.

use std::time::Duration;

use http::{Method, StatusCode};

use super::{CallRequest, Reply, StopReason};
use crate::policy::CallPolicy;
use crate::{Attempt, Failure, FailureKind, grpc};

/// What harm sending a request twice could do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Safety {
    /// None: GET, HEAD, OPTIONS, or marked as repeatable.
    Read,
    /// None, provided that the first has ended: PUT and DELETE.
    Idempotent,
    /// It could repeat an effect: POST, PATCH and the rest.
    Write,
    /// The user has forbidden it.
    Never,
}

/// The terms on which a request may be sent again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Resend {
    /// A wait that holds wherever the next attempt goes.
    pub(super) wait: Duration,
    /// The instance's own `Retry-After`: go elsewhere at once, or else wait this long.
    pub(super) rest: Option<Duration>,
    /// Only an instance that the call has not tried will do.
    pub(super) untried_only: bool,
    /// Only the connection is in doubt, so going back to the instance on a new one needs no wait.
    pub(super) new_connection: bool,
    /// Nothing speaks against the instance, so the next attempt goes to it on a new connection.
    pub(super) reconnect: bool,
    /// The budget is not charged.
    pub(super) free: bool,
    /// A strategy asked for it, so the plan's counts and pauses do not apply.
    pub(super) by_strategy: bool,
}

impl Resend {
    /// The wait that the response asked for. `goes_back` is whether the next attempt goes to an
    /// instance that the call has tried.
    pub(super) fn asked_wait(&self, goes_back: bool) -> Duration {
        self.wait.max(self.rest.filter(|_| goes_back).unwrap_or_default())
    }
}

impl Safety {
    pub(super) fn of(request: &CallRequest<'_>, policy: &CallPolicy) -> Self {
        let has_key = || request.headers.get("idempotency-key").is_some_and(|key| !key.is_empty());
        match (policy.idempotent, request.method) {
            (Some(false), _) => Self::Never,
            (Some(true), _) | (_, &Method::GET | &Method::HEAD | &Method::OPTIONS) => Self::Read,
            _ if policy.idempotency_key && has_key() => Self::Read,
            (_, &Method::PUT | &Method::DELETE) => Self::Idempotent,
            _ => Self::Write,
        }
    }

    /// Whether the request may be sent while an earlier copy could still be running.
    fn may_overlap(self, policy: &CallPolicy) -> bool {
        self == Self::Read || (policy.retry_all_methods && self != Self::Never)
    }
}

pub(super) fn after_failure(
    failure: Failure,
    safety: Safety,
    policy: &CallPolicy,
) -> Result<Resend, StopReason> {
    if failure.kind == FailureKind::Caller {
        return Err(StopReason::CallerFailed);
    }
    if failure.sent && !safety.may_overlap(policy) {
        return Err(StopReason::NotRepeatable);
    }
    // An unsent attempt put no load on the service. A reused connection is lost at most once for
    // each call that it served, so those retries cannot multiply either.
    let new_connection = failure.blames_connection();
    Ok(Resend { new_connection, free: !failure.sent || new_connection, ..Resend::default() })
}

/// `earlier` are the attempts of the call, as they stood before this reply.
pub(super) fn after_reply(
    reply: &Reply<'_>,
    safety: Safety,
    policy: &CallPolicy,
    earlier: &[Attempt],
) -> Result<Resend, StopReason> {
    if let Some(verdict) = after_grpc_status(reply, safety, policy) {
        return verdict;
    }
    // It may yet be a true answer, so a write is not repeated. The instance has finished with it.
    if reply.on_stale_connection {
        if safety != Safety::Idempotent && !safety.may_overlap(policy) {
            return Err(StopReason::NotRepeatable);
        }
        return Ok(Resend { reconnect: true, free: true, ..Resend::default() });
    }
    let status = reply.status.as_u16();
    let listed = policy.retry_statuses.as_ref().map(|statuses| statuses.contains(&status));
    let usual = matches!(status, 500 | 502..=504) || (status == 429 && reply.retry_after.is_some());
    if !listed.unwrap_or(usual) {
        return Err(StopReason::Answered);
    }
    // After 503 and 429 the instance has finished with the request. After the others, something
    // behind it may still be at work.
    let allowed = safety == Safety::Read
        || (safety == Safety::Idempotent && matches!(status, 429 | 503))
        || (listed.is_some() && safety.may_overlap(policy));
    if !allowed {
        return Err(StopReason::NotRepeatable);
    }
    let usual = Resend::default();
    let is_repeated = || earlier.iter().any(|attempt| attempt.status() == Some(reply.status));
    match reply.status {
        StatusCode::SERVICE_UNAVAILABLE => Ok(Resend { rest: reply.retry_after, ..usual }),
        StatusCode::TOO_MANY_REQUESTS => {
            Ok(Resend { wait: reply.retry_after.unwrap_or_default(), ..usual })
        }
        // A 500 is more often the request's fault than the instance's: one second opinion will do.
        StatusCode::INTERNAL_SERVER_ERROR if listed.is_none() && is_repeated() => {
            Err(StopReason::AttemptsExhausted)
        }
        StatusCode::INTERNAL_SERVER_ERROR => Ok(Resend { untried_only: listed.is_none(), ..usual }),
        _ => Ok(usual),
    }
}

/// A gRPC server that refuses a call answers 200, with `grpc-status` in the head and no message.
/// Returns `None` for any other response, and for a status that is not one to retry.
#[inline]
fn after_grpc_status(
    reply: &Reply<'_>,
    safety: Safety,
    policy: &CallPolicy,
) -> Option<Result<Resend, StopReason>> {
    let code = reply.grpc_status?;
    let is_listed = match &policy.retry_grpc_codes {
        Some(codes) => codes.contains(&code),
        None => code == grpc::Code::Unavailable as u8,
    };
    if !is_listed || reply.status != StatusCode::OK {
        return None;
    }
    // Every gRPC call is a POST, so only a mark of idempotence lets one be repeated.
    Some(if safety == Safety::Read {
        Ok(Resend::default())
    } else {
        Err(StopReason::NotRepeatable)
    })
}
