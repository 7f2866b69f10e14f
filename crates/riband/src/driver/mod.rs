//! Runs the core's calls on tokio.
//!
//! [`PreparedCall::new`] completes a request and resolves its policy. [`PreparedCall::run`] then
//! does what the core says, and decides nothing.

mod attempt;
mod before_attempt;
pub(crate) mod deadline;
mod external_client;
mod fallback;
mod headers;
pub(crate) mod held_response;
pub(crate) mod inbound;
mod injected;
mod inspect;
mod peer;
mod prepare;
mod response_body;
mod shutdown;

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::{Duration, SystemTime};

use riband_core::{Attempt, Call, CallRequest, Ending, Instant, Reply, Step, StopReason, grpc};

pub(crate) use external_client::ExternalClient;
pub use headers::PreserveHost;
pub(crate) use headers::{HeadRewriter, strip_response};
pub(crate) use prepare::{CallOptions, PreparedCall, total_timeout};
pub use shutdown::shut_down_thread;

use attempt::{Attempts, Received};
use held_response::HeldResponse;

use crate::body::Replay;
use crate::clock::{self, Timer};
use crate::error::Causes;
use crate::response::BodyDeadline;
use crate::transport::{Failed, StaleConnection};
use crate::{Body, Error, Response};

/// If a deadline is noticed this late, the process was suspended or starved of CPU. The response
/// may have arrived in time, so the runtime gets to poll its sockets before the call times out.
const LATE_WAKEUP: Duration = Duration::from_millis(50);

impl PreparedCall<'_> {
    /// Makes the call's attempts, and asks the fallbacks if it fails.
    pub(crate) async fn run(&self, body: Body) -> Result<Response, Error> {
        let (destination, head) = (self.destination, self.head);
        let body_bytes = body.as_bytes().map(|bytes| bytes.len() as u64);
        let body = Replay::new(body);
        let mut request = CallRequest::new(&head.method, head.uri.path(), &head.headers);
        (request.streamed, request.body_bytes) = (body.is_stream(), body_bytes.unwrap_or(0));
        request.grpc_deadline = self.grpc_deadline;
        request.extensions = Some(&head.extensions);
        let sent = AtomicBool::new(false);
        let mut driver = Driver {
            call: Call::new(&destination.service, self.policy(), request, self.began),
            body: &body,
            sent: &sent,
            now: None,
            timer: Timer::default(),
            held_response: None,
            causes: Vec::new(),
        };
        let mut now = if self.options.waiting_since.is_some() { clock::now() } else { self.began };
        if let Some(listing) = destination.await_instances(now, self.deadline()) {
            listing.await;
            now = clock::now();
        }
        // If the deadline has already passed, start past the shortest timeout, so that nothing is
        // sent.
        driver.now = Some(if self.is_expired { now + deadline::SHORTEST } else { now });

        let ending = {
            let attempts = Attempts::new(self, &body, &sent);
            let mut running = Running { first: (0, pin!(None)), others: Vec::new() };
            let start = |so_far: &_| attempts.run(so_far);
            poll_fn(|cx| driver.poll(cx, &mut running, start)).await
        };

        let (attempts, lease) = driver.call.finish();
        let fault = driver.call.injected();
        let injected_status =
            fault.and_then(|it| it.status).filter(|_| ending.reason == StopReason::Injected);
        let error = |attempts, causes| {
            destination.explain(Error::of_call(ending, attempts, causes)).with_injected(fault)
        };
        if ending.wants_fallback() && self.has_fallback() {
            let bytes = body_bytes.and_then(|_| body.open()?.as_bytes().cloned());
            let causes = &driver.causes;
            let error =
                || error(attempts.to_vec(), causes.clone()).with_request(&head.method, &head.uri);
            if let Some(mut answer) = Box::pin(self.ask_fallbacks(bytes, error)).await {
                injected::mark(answer.headers_mut(), fault);
                return Ok(Response::new(answer, attempts, ending).by_fallback());
            }
        }
        if let Some(status) = injected_status {
            let mut answer = injected::response(status, &head.headers);
            injected::mark(answer.headers_mut(), fault);
            return Ok(Response::new(answer, attempts, ending));
        }
        let (Some(answer), Some(mut response)) =
            (ending.answer, driver.held_response.take().and_then(HeldResponse::into_response))
        else {
            let causes = std::mem::take(&mut driver.causes);
            return Err(error(attempts.into_vec(), causes));
        };
        let is_arriving = response.body().as_bytes().is_none();
        let deadline = self.body_deadline().filter(|_| is_arriving).map(BodyDeadline::new);
        if let Some(lease) = lease {
            response = response_body::track(response, lease, self, deadline.clone());
        }
        HeadRewriter::of(destination).finish(response.headers_mut(), attempts[answer].instance());
        injected::mark(response.headers_mut(), fault);
        Ok(Response::new(response, attempts, ending).with_deadline(deadline))
    }
}

struct Driver<'a> {
    call: Call<'a>,
    body: &'a Replay,
    /// Set by the attempt that is being polled when it begins to write its request. It is read and
    /// cleared right after that poll, so all attempts can share it.
    sent: &'a AtomicBool,
    /// The current time, cached until the task next returns `Pending`.
    now: Option<Instant>,
    timer: Timer,
    /// The latest response.
    held_response: Option<HeldResponse>,
    causes: Causes,
}

/// The attempts under way, each with its index. Only a hedge needs an allocation.
struct Running<'a, F> {
    first: (usize, Pin<&'a mut Option<F>>),
    others: Vec<(usize, Pin<Box<F>>)>,
}

impl Driver<'_> {
    fn poll<F: Future<Output = Result<Received, Failed>>>(
        &mut self,
        cx: &mut Context<'_>,
        running: &mut Running<'_, F>,
        start: impl Fn(&[Attempt]) -> F,
    ) -> Poll<Ending> {
        loop {
            // Attempts come first, so that a response beats a timer that is due as well.
            let (index, first) = &mut running.first;
            if first.as_mut().as_pin_mut().is_some_and(|first| self.poll_attempt(*index, first, cx))
            {
                first.set(None);
            }
            running
                .others
                .retain_mut(|(index, other)| !self.poll_attempt(*index, other.as_mut(), cx));

            let now = *self.now.get_or_insert_with(clock::now);
            if let Some(deadline) = self.call.deadline().filter(|&it| now - it > LATE_WAKEUP)
                && running.first.1.is_some()
                && self.timer.poll_timeout(deadline, cx).is_pending()
            {
                self.now = None;
                return Poll::Pending;
            }
            self.check_body(now);
            match self.call.poll(now, cx.waker()) {
                Step::Done(ending) => return Poll::Ready(ending),
                Step::Send(index) => {
                    crate::telemetry::log_candidates(self.call.service(), now);
                    let attempt = start(&self.call.attempts()[..=index]);
                    if running.first.1.is_none() {
                        running.first.0 = index;
                        running.first.1.set(Some(attempt));
                    } else {
                        running.others.push((index, Box::pin(attempt)));
                    }
                }
                Step::Wait(until) => {
                    self.now = None;
                    let waiting = running.first.1.is_none() && running.others.is_empty();
                    let release = self
                        .held_response
                        .as_mut()
                        .and_then(|held| held.poll_drain(waiting, now, cx));
                    let Some(until) = until.into_iter().chain(release).min() else {
                        return Poll::Pending;
                    };
                    std::task::ready!(self.timer.poll_until(until, cx));
                    self.now = Some(clock::now().max(until));
                }
            }
        }
    }

    /// Polls one attempt, and reports its progress and its result to the core. Returns whether it
    /// has ended.
    fn poll_attempt(
        &mut self,
        index: usize,
        attempt: Pin<&mut impl Future<Output = Result<Received, Failed>>>,
        cx: &mut Context<'_>,
    ) -> bool {
        // The core has cancelled this attempt, and its result must not replace the call's answer.
        if self.call.attempts()[index].outcome() != riband_core::Outcome::Running {
            return true;
        }
        let polled = attempt.poll(cx);
        if self.sent.load(Ordering::Relaxed) {
            self.sent.store(false, Ordering::Relaxed);
            self.call.on_sent(index);
            // Free the earlier response's connection. If its body is complete, keep it: this
            // attempt may still turn out not to have run.
            self.held_response.take_if(|held| !held.read_available(cx));
        }
        let Poll::Ready(result) = polled else { return false };
        let now = *self.now.insert(clock::now());
        self.check_body(now);
        match result {
            Ok(Received { response, reports_failure }) => {
                let mut reply = Reply::new(response.status(), response.headers(), SystemTime::now);
                reply.streaming = response.body().as_bytes().is_none();
                reply.has_length = reply.streaming
                    && response.headers().contains_key(http::header::CONTENT_LENGTH);
                if response.version() == http::Version::HTTP_2 {
                    let lacks_status =
                        !reply.streaming && response_body::expects_grpc_status(&response);
                    reply.grpc_status =
                        grpc::status(response.headers()).or(lacks_status.then_some(grpc::UNKNOWN));
                }
                reply.on_stale_connection =
                    response.extensions().get::<StaleConnection>().is_some();
                reply.reports_failure = reports_failure;
                self.call.on_reply(index, &reply, now);
                self.held_response = Some(HeldResponse::new(response, now));
            }
            Err(Failed { failure, cause }) => {
                self.causes.extend(cause.map(|cause| (index, cause.into())));
                self.call.on_failure(index, failure, now);
            }
        }
        true
    }

    fn check_body(&mut self, now: Instant) {
        if self.body.is_spent() {
            self.call.on_body_spent();
        }
        if let Some((waited, is_uploading)) = self.body.upload_wait(now) {
            self.call.on_upload_wait(waited, is_uploading);
        }
    }
}

impl Drop for Driver<'_> {
    /// Dropping the future is how a caller leaves, which may be long after its last poll.
    #[inline]
    fn drop(&mut self) {
        if !self.call.has_ended() {
            let now = clock::now();
            self.check_body(now);
            if shutdown::is_shutting_down() {
                self.call.shut_down(now);
            } else {
                self.call.leave(now);
            }
        }
    }
}
