//! The one outcome of a call, which the breakers, overload control and all telemetry read.

use std::fmt;
use std::time::Duration;

use http::StatusCode;

use crate::policy::InjectedFault;
use crate::{FailureKind, Party, Verdict};

/// How a call turned out, once its caller had the last byte, had an error or had left.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallOutcome {
    /// What the caller got.
    pub verdict: Verdict,
    /// Who caused it, unless the caller got a whole answer that is no server error.
    pub blame: Option<Party>,
    /// Why it went no further.
    pub reason: StopReason,
    /// The status of the response that the caller got, if any.
    pub status: Option<StatusCode>,
    /// The `grpc-status` of that response, if it has one.
    pub grpc_status: Option<u8>,
    /// How long it took up to the response head or, if none came, up to its end.
    pub elapsed: Duration,
    /// How long it took up to its end.
    pub total: Duration,
    /// The part of `total` that was spent waiting for the caller to send or to read.
    pub callers_time: Duration,
    /// The fault that it was given on purpose, if any.
    pub injected: Option<InjectedFault>,
}

impl CallOutcome {
    /// Whether the service let its caller down: with a server error, a timeout, a transport error,
    /// a body that was cut off, a refusal, or a wait so long that the caller left.
    pub fn is_failure(&self) -> bool {
        match self.verdict {
            Verdict::Success | Verdict::WrongAnswer | Verdict::Failed(FailureKind::Caller) => false,
            Verdict::CallerLeft => self.blame != Some(Party::Caller),
            _ => true,
        }
    }
}

/// Why a call made no further attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StopReason {
    /// It got a response that is not one to retry.
    Answered,
    /// The request may have run, and is not safe to repeat.
    NotRepeatable,
    /// The body was a stream too long to keep, or could be read only once.
    BodyNotReplayable,
    /// The plan has no attempt left.
    AttemptsExhausted,
    /// The service's retry budget is spent.
    BudgetEmpty,
    /// The wait before the next attempt would be too long.
    WaitTooLong,
    /// The total timeout passed.
    TotalTimeout,
    /// The service has no instances.
    NoInstance,
    /// The circuit breaker is open.
    BreakerOpen,
    /// The service already has as many calls as it may.
    Shed,
    /// The caller's own body or hook failed.
    CallerFailed,
    /// Fault injection answered it.
    Injected,
    /// The caller dropped the call.
    Cancelled,
    /// The response body was cut off or malformed.
    BodyCutOff,
    /// The read timeout passed in the response body.
    BodyTimeout,
    /// The sidecar shut down before the call had ended.
    Shutdown,
}

impl StopReason {
    /// Why a call stops whose response body fails with `kind`.
    pub(crate) fn of_body(kind: FailureKind) -> Self {
        match kind {
            FailureKind::Caller => Self::CallerFailed,
            FailureKind::ReadTimeout => Self::BodyTimeout,
            _ => Self::BodyCutOff,
        }
    }

    /// Whether riband itself turned the call away.
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::NoInstance | Self::BreakerOpen | Self::Shed)
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Answered => "it was answered",
            Self::NotRepeatable => "the request is not safe to repeat",
            Self::BodyNotReplayable => "the request body cannot be sent again",
            Self::AttemptsExhausted => "no attempts are left",
            Self::BudgetEmpty => "the retry budget is spent",
            Self::WaitTooLong => "the wait for a retry would be too long",
            Self::TotalTimeout => "the total timeout passed",
            Self::NoInstance => "the service has no instances",
            Self::BreakerOpen => "the circuit breaker is open",
            Self::Shed => "too many calls are in flight",
            Self::Injected => "fault injection answered it",
            Self::CallerFailed => "the request itself failed",
            Self::Cancelled => "the caller left",
            Self::BodyCutOff => "the response body was cut off",
            Self::BodyTimeout => "the read timeout passed in the response body",
            Self::Shutdown => "riband shut down",
        })
    }
}
