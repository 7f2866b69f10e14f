//! The record of one attempt.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;

use crate::balancer::Ticket;
use crate::{Instance, Instant, Member};

/// One try of a call, on one instance.
#[derive(Debug, Clone)]
pub struct Attempt {
    pub(crate) member: Arc<Member>,
    pub(crate) ticket: Ticket,
    pub(crate) began: Instant,
    pub(crate) ended: Instant,
    pub(crate) outcome: Outcome,
    pub(crate) sent: bool,
    pub(crate) fresh: bool,
    pub(crate) hedge: bool,
}

/// How an attempt ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It has not.
    Running,
    /// With a response.
    Status(StatusCode),
    /// Without one.
    Failed(Failure),
    /// The call ended first: another attempt won, time ran out or the caller left.
    Cancelled,
}

/// An attempt's end without a response.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Failure {
    /// What went wrong.
    pub kind: FailureKind,
    /// Whether the instance may have acted on the request. Only proof makes this `false`.
    pub sent: bool,
    /// Whether the connection had carried an earlier request.
    pub reused: bool,
}

/// What went wrong with an attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FailureKind {
    /// The name did not resolve, or the connection was refused or unroutable.
    Connect,
    /// The connect timeout passed.
    ConnectTimeout,
    /// The TLS handshake failed.
    Tls,
    /// An HTTP/2 peer turned the stream away unprocessed.
    StreamRefused,
    /// The connection closed or broke.
    ConnectionLost,
    /// The instance was silent for the whole read timeout.
    ReadTimeout,
    /// What came back was not HTTP, or was past a limit.
    BadResponse,
    /// This process lacked something, such as a file descriptor or room in the pool.
    Local,
    /// The caller's own body or hook failed.
    Caller,
}

impl Attempt {
    /// The instance it went to.
    pub fn instance(&self) -> &Instance {
        self.member.instance()
    }

    /// The same, as the service's list holds it.
    pub fn member(&self) -> &Arc<Member> {
        &self.member
    }

    /// When it began.
    pub fn began(&self) -> Instant {
        self.began
    }

    /// How long it ran, up to the response head.
    pub fn duration(&self) -> Duration {
        self.ended - self.began
    }

    /// How it ended.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// Whether the instance may have acted on it.
    pub fn may_have_run(&self) -> bool {
        self.sent
    }

    /// Whether it must not use a pooled connection, because one has just let the call down.
    pub fn needs_new_connection(&self) -> bool {
        self.fresh
    }

    /// Whether it raced an earlier attempt that was still running.
    pub fn is_hedge(&self) -> bool {
        self.hedge
    }

    /// Whether it showed that its instance cannot be reached, as opposed to one connection.
    pub(crate) fn found_unreachable(&self) -> bool {
        matches!(self.outcome, Outcome::Failed(failure)
            if !failure.sent && (self.fresh || !failure.blames_connection()))
    }

    /// Whether it was turned away by an HTTP/2 connection that had taken other requests.
    pub(crate) fn met_turnover(&self) -> bool {
        matches!(self.outcome, Outcome::Failed(failure)
            if failure.kind == FailureKind::StreamRefused && failure.reused)
    }
}

impl Failure {
    /// A failure before any of the request left.
    pub const fn unsent(kind: FailureKind) -> Self {
        Self { kind, sent: false, reused: false }
    }

    /// A failure on a new connection, after the request may have left.
    pub const fn sent(kind: FailureKind) -> Self {
        Self { kind, sent: true, reused: false }
    }

    /// Whether an instance that merely closed an idle connection would look like this.
    pub(crate) fn blames_connection(self) -> bool {
        self.kind == FailureKind::StreamRefused
            || (self.reused && self.kind == FailureKind::ConnectionLost)
    }
}

impl FailureKind {
    /// Whether time ran out.
    pub fn is_timeout(self) -> bool {
        matches!(self, Self::ConnectTimeout | Self::ReadTimeout)
    }

    /// Whether the cause lies in this process, not with the instance or the network.
    pub fn is_ours(self) -> bool {
        matches!(self, Self::Local | Self::Caller)
    }
}

impl fmt::Display for FailureKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Connect => "could not connect",
            Self::ConnectTimeout => "connect timeout",
            Self::Tls => "TLS failed",
            Self::StreamRefused => "stream refused",
            Self::ConnectionLost => "connection lost",
            Self::ReadTimeout => "read timeout",
            Self::BadResponse => "bad response",
            Self::Local => "out of local resources",
            Self::Caller => "the request itself failed",
        })
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running => f.pad("running"),
            Self::Status(status) => f.pad(status.as_str()),
            Self::Failed(failure) => failure.kind.fmt(f),
            Self::Cancelled => f.pad("cancelled"),
        }
    }
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (instance, millis) = (self.instance(), self.duration().as_millis());
        write!(f, "{instance}: {} after {millis} ms", self.outcome)?;
        if self.hedge {
            f.write_str(", a hedge")?;
        }
        if self.sent { Ok(()) } else { f.write_str(", not sent") }
    }
}
