//! The record of one attempt.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;

use crate::ticket::Ticket;
use crate::{Instance, Instant, Member, grpc, time};

/// One try of a call, on one instance.
#[derive(Debug, Clone)]
pub struct Attempt {
    pub(crate) member: Arc<Member>,
    pub(crate) ticket: Ticket,
    /// Its place among its call's attempts.
    pub(crate) index: u32,
    pub(crate) began: Instant,
    /// When its wait for a response head ended.
    pub(crate) ended: Instant,
    /// When it got its verdict.
    pub(crate) finished: Instant,
    /// The nanoseconds that it has spent waiting for the caller.
    pub(crate) callers_nanos: u64,
    pub(crate) outcome: Outcome,
    pub(crate) verdict: Verdict,
    pub(crate) blame: Option<Party>,
    pub(crate) grpc_status: Option<u8>,
    /// Whether its call was answered with its head while the body was still arriving.
    pub(crate) has_streamed: bool,
    /// Whether it was ended by a timeout that its request had made shorter than its route's.
    pub(crate) hit_own_timeout: bool,
    pub(crate) sent: bool,
    pub(crate) needs_new_connection: bool,
    pub(crate) hedge: bool,
}

/// How an attempt or a call turned out. It is decided once: at the last byte, at the trailers, at a
/// failure or when the caller leaves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It is still running, or its response body is still arriving.
    Pending,
    /// A status under 400, with as much of the body as the caller wanted.
    Success,
    /// A 4xx, or a gRPC status that faults the request.
    WrongAnswer,
    /// A 5xx, a gRPC status that faults the server, or a failure that the body reports.
    ServerError,
    /// No response came, or its body did not come whole.
    Failed(FailureKind),
    /// The total timeout or the request's own deadline passed.
    TimedOut,
    /// The caller left while it was waiting.
    CallerLeft,
    /// Another attempt ended the call first. Only an attempt has this verdict.
    Superseded,
    /// No attempt was made. Only a call has this verdict.
    Refused,
}

/// Who caused an attempt or a call to go badly.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Party {
    /// The instance, or the network on the way to it.
    Instance,
    /// The caller: its upload was slow or failed, or it allowed less time than the route needs.
    Caller,
    /// This process: it refused, delayed or cut off the call, or lacked a resource.
    Riband,
}

/// How an attempt's wait for a response head ended. What came of the body is in its [`Verdict`].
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
    /// An HTTP/2 peer reset the stream, which it may have processed, and kept the connection.
    StreamReset,
    /// The instance was silent for the whole read timeout.
    ReadTimeout,
    /// What came back was not HTTP, or was past a limit.
    BadResponse,
    /// This process lacked something, such as a file descriptor or room in the pool, or it shut
    /// down.
    Local,
    /// The caller's own body or hook failed.
    Caller,
}

/// The index of the attempt that explains a call without a response: the last that was sent or, if
/// none was, the last of all.
pub fn deciding_attempt(attempts: &[Attempt]) -> Option<usize> {
    attempts.iter().rposition(Attempt::may_have_run).or(attempts.len().checked_sub(1))
}

impl Verdict {
    /// Whether time ran out.
    pub fn is_timeout(self) -> bool {
        self == Self::TimedOut || matches!(self, Self::Failed(kind) if kind.is_timeout())
    }
}

impl Attempt {
    #[inline]
    pub(crate) fn new(index: usize, member: Arc<Member>, ticket: Ticket, now: Instant) -> Self {
        Self {
            member,
            ticket,
            index: index as u32,
            began: now,
            ended: now,
            finished: now,
            callers_nanos: 0,
            outcome: Outcome::Running,
            verdict: Verdict::Pending,
            blame: None,
            grpc_status: None,
            has_streamed: false,
            hit_own_timeout: false,
            sent: false,
            needs_new_connection: false,
            hedge: false,
        }
    }

    /// The instance it went to.
    pub fn instance(&self) -> &Instance {
        self.member.instance()
    }

    /// The same, as the service's list holds it.
    pub fn member(&self) -> &Arc<Member> {
        &self.member
    }

    /// Its place among its call's attempts, from 0.
    pub fn index(&self) -> usize {
        self.index as usize
    }

    /// When it began.
    pub fn began(&self) -> Instant {
        self.began
    }

    /// How long it ran, up to the response head.
    pub fn duration(&self) -> Duration {
        self.ended - self.began
    }

    /// How long it ran, up to its verdict.
    pub fn total_duration(&self) -> Duration {
        self.finished - self.began
    }

    /// The part of its total duration that was spent waiting for the caller to send or to read.
    pub fn callers_time(&self) -> Duration {
        Self::sum_of_callers_time(std::slice::from_ref(self))
    }

    /// The part of its total duration that was spent waiting for the instance.
    pub fn instance_time(&self) -> Duration {
        self.finished - self.began.add_nanos(self.callers_nanos)
    }

    /// How its wait for a response head ended.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// How it turned out.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// Who caused it to go badly, if it did.
    pub fn blame(&self) -> Option<Party> {
        self.blame
    }

    /// Whether its instance outlasted the caller or the deadline, and is to blame for that.
    pub fn is_unanswered(&self) -> bool {
        self.was_given_up() && self.blame == Some(Party::Instance)
    }

    /// Whether the caller left or the deadline passed before it had ended, whoever is to blame.
    pub(crate) fn was_given_up(&self) -> bool {
        matches!(self.verdict, Verdict::TimedOut | Verdict::CallerLeft)
    }

    /// The status of its response, if it got one.
    pub fn status(&self) -> Option<StatusCode> {
        match self.outcome {
            Outcome::Status(status) => Some(status),
            _ => None,
        }
    }

    /// The `grpc-status` of its response, once that has come.
    pub fn grpc_status(&self) -> Option<u8> {
        self.grpc_status
    }

    /// Whether the instance may have acted on it.
    pub fn may_have_run(&self) -> bool {
        self.sent
    }

    /// Whether it must not use a pooled connection, because one has just failed the call.
    pub fn needs_new_connection(&self) -> bool {
        self.needs_new_connection
    }

    /// Whether it raced an earlier attempt that was still running.
    pub fn is_hedge(&self) -> bool {
        self.hedge
    }

    /// Notes a further wait for the caller. Returns how long it had waited before.
    pub(crate) fn add_callers_time(&mut self, more: Duration) -> Duration {
        let before = self.callers_nanos;
        self.callers_nanos = before.saturating_add(time::nanos(more));
        Duration::from_nanos(before)
    }

    /// The [`callers_time`](Self::callers_time) of all `attempts` together.
    #[inline]
    pub(crate) fn sum_of_callers_time(attempts: &[Self]) -> Duration {
        let own = |it: &Self| it.callers_nanos.min(it.finished.nanos_since(it.began));
        Duration::from_nanos(attempts.iter().map(own).fold(0, u64::saturating_add))
    }

    /// Whether it is still waiting for a response head.
    #[inline]
    pub(crate) fn is_running(&self) -> bool {
        matches!(self.outcome, Outcome::Running)
    }

    /// Whether it failed for a cause in this process.
    pub(crate) fn is_local_failure(&self) -> bool {
        matches!(self.outcome, Outcome::Failed(failure) if failure.kind.is_ours())
    }

    /// Whether it showed that its instance cannot be reached, as opposed to one connection.
    pub(crate) fn found_unreachable(&self) -> bool {
        matches!(self.outcome, Outcome::Failed(failure)
            if !failure.sent && (self.needs_new_connection || !failure.blames_connection()))
    }

    /// Whether it was turned away by an HTTP/2 connection that had taken other requests, as after a
    /// GOAWAY.
    pub(crate) fn met_goaway(&self) -> bool {
        matches!(self.outcome, Outcome::Failed(failure)
            if failure.kind == FailureKind::StreamRefused && failure.reused && !failure.sent)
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
            Self::StreamReset => "stream reset",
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
        match (self.verdict, self.grpc_status) {
            (_, Some(code @ 1..)) => write!(f, ", {}", grpc::status_name(code))?,
            (Verdict::Failed(kind), _) if self.has_streamed => write!(f, ", then {kind}")?,
            _ => {}
        }
        if self.hedge {
            f.write_str(", a hedge")?;
        }
        if self.sent { Ok(()) } else { f.write_str(", not sent") }
    }
}
