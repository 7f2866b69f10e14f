//! The library's one error type.

use std::borrow::Cow;
use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

use http::{Method, StatusCode, Uri};
use riband_core::policy::InjectedFault;
use riband_core::policy::InvalidSetting;
use riband_core::{Attempt, Ending, FailureKind, Outcome, StopReason, deciding_attempt};

use crate::masked_url::masked;

/// Any error, as hooks and bodies report them.
pub type BoxError = Box<dyn StdError + Send + Sync>;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why there is no response, no body or no client.
///
/// It prints as one line that holds every attempt. `{}` leaves out the [`source`](StdError::source),
/// so that a report of the whole chain gives it once; `{:#}` and `{:?}` include it. Credentials and
/// query values are masked.
pub struct Error(Box<Inner>);

struct Inner {
    kind: ErrorKind,
    message: Cow<'static, str>,
    hint: Option<Cow<'static, str>>,
    /// The method and the masked URL.
    request: Option<(Method, String)>,
    reason: Option<StopReason>,
    status: Option<StatusCode>,
    injected: Option<InjectedFault>,
    attempts: Vec<Attempt>,
    causes: Causes,
    /// Whether the request was answered, whatever `attempts` shows.
    ran: bool,
    source: Option<BoxError>,
}

/// The causes of failed attempts, by the attempt's index.
pub(crate) type Causes = Vec<(usize, Arc<dyn StdError + Send + Sync>)>;

/// A failed TLS handshake, with advice that becomes the hint of the call's error.
#[derive(Debug)]
pub(crate) struct TlsError {
    cause: BoxError,
    hint: &'static str,
}

impl TlsError {
    pub(crate) fn new(cause: impl Into<BoxError>, hint: &'static str) -> Self {
        Self { cause: cause.into(), hint }
    }
}

impl fmt::Display for TlsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the TLS handshake failed")
    }
}

impl StdError for TlsError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&*self.cause)
    }
}

/// Whether an exchange that was broken off with `error` lost only its HTTP/2 stream, or its
/// connection.
pub(crate) fn reset_or_lost(error: &(dyn StdError + 'static)) -> FailureKind {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    let mut of_http2 = causes.filter_map(|cause| cause.downcast_ref::<h2::Error>());
    if of_http2.any(|cause| cause.is_reset() && cause.is_remote()) {
        FailureKind::StreamReset
    } else {
        FailureKind::ConnectionLost
    }
}

/// What a caller may want to tell apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The configuration cannot be used.
    Config,
    /// The request cannot be sent as it is, or its own body or hook failed.
    Request,
    /// The URL's host is no known service.
    UnknownService,
    /// The service has no instances.
    NoInstance,
    /// The circuit breaker of the route or of the service is open.
    BreakerOpen,
    /// The service already has as many calls as it may.
    Shed,
    /// No connection could be made, or it broke before a response came.
    Connection,
    /// A connect, read or total timeout passed.
    Timeout,
    /// The response has an error status.
    Status,
    /// The response body was cut off.
    Body,
    /// The response body is not what it was to be read as.
    Decode,
    /// A redirect was not followed, because it was unsafe, malformed or one too many.
    Redirect,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(Inner {
            kind,
            message: message.into(),
            hint: None,
            request: None,
            reason: None,
            status: None,
            injected: None,
            attempts: Vec::new(),
            causes: Vec::new(),
            ran: false,
            source: None,
        }))
    }

    pub(crate) fn config(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub(crate) fn request(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::Request, message)
    }

    pub(crate) fn cut_off() -> Self {
        Self::new(ErrorKind::Body, "the response body was cut off")
    }

    pub(crate) fn of_status(status: StatusCode) -> Self {
        let mut error = Self::new(ErrorKind::Status, format!("the answer was {status}"));
        error.0.status = Some(status);
        error
    }

    /// The error of a call that ended with no response to hand over.
    pub(crate) fn of_call(ending: Ending, attempts: Vec<Attempt>, causes: Causes) -> Self {
        let decisive = deciding_attempt(&attempts).map(|index| attempts[index].outcome());
        let kind = match (ending.reason, decisive) {
            (StopReason::CallerFailed, _) => ErrorKind::Request,
            (_, Some(Outcome::Status(_))) => ErrorKind::Status,
            (StopReason::TotalTimeout, _) => ErrorKind::Timeout,
            (StopReason::BreakerOpen, None) => ErrorKind::BreakerOpen,
            (StopReason::NoInstance, None) => ErrorKind::NoInstance,
            (_, None) => ErrorKind::Shed,
            (_, Some(Outcome::Failed(failure))) if failure.kind.is_timeout() => ErrorKind::Timeout,
            _ => ErrorKind::Connection,
        };
        let mut error = Self::new(kind, ending.reason.to_string());
        if let Some(Outcome::Status(status)) = decisive {
            error.0.status = Some(status);
        }
        (error.0.reason, error.0.attempts, error.0.causes) =
            (Some(ending.reason), attempts, causes);
        match (kind, ending.reason) {
            (ErrorKind::NoInstance, _) => error.with_hint(
                "list some in `<service>.ribbon.listOfServers`, or check that they are registered, \
                 not excluded and not all in groups at 0%",
            ),
            (_, StopReason::NotRepeatable) => {
                error.with_hint("if running it twice does no harm, mark it as idempotent")
            }
            _ => {
                let last = error.0.causes.last().and_then(|(_, cause)| cause.downcast_ref());
                error.0.hint = last.map(|TlsError { hint, .. }| Cow::from(*hint));
                error
            }
        }
    }

    pub(crate) fn with_hint(mut self, hint: impl Into<Cow<'static, str>>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Adds an explanation that is only text to the message.
    pub(crate) fn with_explanation(mut self, explanation: &str) -> Self {
        self.0.message = format!("{}: {explanation}", self.0.message).into();
        self
    }

    pub(crate) fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        self.0.source = Some(source.into());
        self
    }

    pub(crate) fn with_request(mut self, method: &Method, url: &Uri) -> Self {
        self.0.request = Some((method.clone(), masked(url)));
        self
    }

    pub(crate) fn with_attempts(mut self, attempts: &[Attempt]) -> Self {
        self.0.attempts = attempts.to_vec();
        self
    }

    pub(crate) fn after_running(mut self) -> Self {
        self.0.ran = true;
        self
    }

    /// What this error, met in reading a response body, means for the attempt.
    pub(crate) fn body_failure(&self) -> FailureKind {
        match self.0.kind {
            ErrorKind::Timeout => FailureKind::ReadTimeout,
            ErrorKind::Request => FailureKind::Caller,
            ErrorKind::Decode => FailureKind::BadResponse,
            _ => reset_or_lost(self),
        }
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether a timeout passed.
    pub fn is_timeout(&self) -> bool {
        self.0.kind == ErrorKind::Timeout
    }

    /// Whether a response had an error status, which [`status`](Self::status) gives.
    pub fn is_status(&self) -> bool {
        self.0.kind == ErrorKind::Status
    }

    /// Whether a response body could not be decompressed or parsed.
    pub fn is_decode(&self) -> bool {
        self.0.kind == ErrorKind::Decode
    }

    /// Whether no connection could be had, so that the request never left.
    pub fn is_connect(&self) -> bool {
        matches!(self.0.kind, ErrorKind::Connection | ErrorKind::Timeout)
            && !self.0.attempts.is_empty()
            && !self.may_have_run()
    }

    /// Whether an instance may have acted on the request. If not, sending it again is always safe.
    pub fn may_have_run(&self) -> bool {
        let answered = self.0.ran || matches!(self.0.kind, ErrorKind::Body | ErrorKind::Decode);
        // Without a reason the call did not stop: this error came from reading its response.
        let reading = self.is_timeout() && self.0.reason.is_none();
        answered || reading || self.0.attempts.iter().any(Attempt::may_have_run)
    }

    /// The call's attempts, in the order they began.
    pub fn attempts(&self) -> &[Attempt] {
        &self.0.attempts
    }

    /// The cause of the failure of the attempt at `index`, such as an I/O error.
    pub fn attempt_cause(&self, index: usize) -> Option<&(dyn StdError + 'static)> {
        self.0.causes.iter().find(|(of, _)| *of == index).map(|(_, cause)| &**cause as _)
    }

    /// Why the call made no further attempt, if it got as far as being a call.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.0.reason
    }

    /// The status of the response, if there was one.
    pub fn status(&self) -> Option<StatusCode> {
        self.0.status
    }

    /// The request's method.
    pub fn method(&self) -> Option<&Method> {
        self.0.request.as_ref().map(|(method, _)| method)
    }

    /// The request's URL, with its credentials and query values masked.
    pub fn url(&self) -> Option<&str> {
        self.0.request.as_ref().map(|(_, url)| url.as_str())
    }

    /// Tells that the call had been given `fault` on purpose.
    pub(crate) fn with_injected(mut self, fault: Option<InjectedFault>) -> Self {
        let Some(fault) = fault else { return self };
        if self.0.reason == Some(StopReason::Injected) {
            (self.0.kind, self.0.status) = (ErrorKind::Status, fault.status);
        }
        self.0.injected = Some(fault);
        self.with_hint(format!("fault injection is on, and gave this call {fault}"))
    }

    /// The fault that the call was given on purpose, through the `inject` settings.
    pub fn injected(&self) -> Option<InjectedFault> {
        self.0.injected
    }

    /// What to try, where there is advice to give.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }
}

/// The innermost cause, which is the most specific, such as "connection reset by peer".
pub(crate) fn root_cause<'a>(error: &'a (dyn StdError + 'static)) -> &'a (dyn StdError + 'static) {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error)
}

impl From<InvalidSetting> for Error {
    fn from(invalid: InvalidSetting) -> Self {
        Self::config(invalid.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((method, url)) = &self.0.request {
            write!(f, "{method} {url} failed: ")?;
        }
        f.write_str(&self.0.message)?;
        if let Some(source) = self.0.source.as_ref().filter(|_| f.alternate()) {
            write!(f, ": {}", root_cause(&**source))?;
        }
        // Attempts often fail for one reason, which is then the source.
        let left_out =
            self.source().filter(|_| !f.alternate()).map(|it| root_cause(it).to_string());
        for (index, attempt) in self.0.attempts.iter().enumerate() {
            write!(f, "; attempt {} to {attempt}", index + 1)?;
            let cause = self.attempt_cause(index).map(|cause| root_cause(cause).to_string());
            if let Some(cause) = cause.filter(|cause| Some(cause) != left_out.as_ref()) {
                write!(f, " ({cause})")?;
            }
        }
        match self.0.reason {
            Some(_) if self.may_have_run() => f.write_str("; the request may have run"),
            Some(_) => f.write_str("; the request did not run"),
            None => Ok(()),
        }
    }
}

/// `main` and `unwrap` print this, so it reads like `Display`, with the source and the hint.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self:#}", self.0.kind)?;
        self.hint().map_or(Ok(()), |hint| write!(f, " (hint: {hint})"))
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        let last_cause = || self.0.causes.last().map(|(_, cause)| &**cause);
        self.0.source.as_deref().or_else(last_cause).map(|source| source as _)
    }
}
