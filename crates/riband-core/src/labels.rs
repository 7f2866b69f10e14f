//! The stable names that outcomes have in metrics, logs and traces.

use crate::{FailureKind, OutOfService, Party, StopReason, Verdict};

impl StopReason {
    /// Its name in metrics, logs and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Answered => "answered",
            Self::NotRepeatable => "not_repeatable",
            Self::BodyNotReplayable => "body_not_replayable",
            Self::AttemptsExhausted => "attempts_exhausted",
            Self::BudgetEmpty => "budget_empty",
            Self::WaitTooLong => "wait_too_long",
            Self::TotalTimeout => "total_timeout",
            Self::NoInstance => "no_instance",
            Self::BreakerOpen => "breaker_open",
            Self::Shed => "shed",
            Self::CallerFailed => "caller_failed",
            Self::Injected => "injected",
            Self::Cancelled => "cancelled",
            Self::BodyCutOff => "body_cut_off",
            Self::BodyTimeout => "body_timeout",
            Self::Shutdown => "shutdown",
        }
    }
}

impl FailureKind {
    /// Its name in metrics, logs and traces.
    pub fn name(self) -> &'static str {
        match self {
            Self::Connect => "connect",
            Self::ConnectTimeout => "connect_timeout",
            Self::Tls => "tls",
            Self::StreamRefused => "stream_refused",
            Self::ConnectionLost => "connection_lost",
            Self::StreamReset => "stream_reset",
            Self::ReadTimeout => "read_timeout",
            Self::BadResponse => "bad_response",
            Self::Local => "local",
            Self::Caller => "caller",
        }
    }
}

impl Verdict {
    /// Its name in logs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Success => "success",
            Self::WrongAnswer => "wrong_answer",
            Self::ServerError => "server_error",
            Self::Failed(kind) => kind.name(),
            Self::TimedOut => "total_timeout",
            Self::CallerLeft => "caller_left",
            Self::Superseded => "superseded",
            Self::Refused => "refused",
        }
    }
}

impl Party {
    /// Its name in logs and traces.
    pub fn name(self) -> &'static str {
        match self {
            Self::Instance => "instance",
            Self::Caller => "caller",
            Self::Riband => "riband",
        }
    }
}

impl OutOfService {
    /// Its name in metrics and logs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Failing => "failing",
            Self::Resting => "resting",
            Self::HealthCheck => "health_check",
        }
    }
}
