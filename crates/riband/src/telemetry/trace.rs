//! A call's trace, which travels among its request's extensions. A call that nobody traces has
//! none, and its trace headers pass through untouched.

use std::sync::Arc;

use http::request::Parts;
use http::{HeaderMap, Request};
use parking_lot::Mutex;
use riband_core::{CallRequest, Event, Instance, ServiceName};
use smallvec::SmallVec;
use tracing::Span;

use super::context::{TraceContext, b3_decision};
use super::spans;

/// The ids that riband gave a call and its attempts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallIds {
    /// The trace.
    pub trace_id: u128,
    /// The caller's span, if the request came with one.
    pub parent_id: Option<u64>,
    /// The call's span.
    pub span_id: u64,
    pub(super) sampled: bool,
}

impl CallIds {
    fn new(headers: &HeaderMap, sample_ratio: f64, ignores_parent: bool) -> Self {
        let parent = TraceContext::read(headers);
        let new_trace = || rand::random::<u128>() | 1 << 64;
        let decided = parent.as_ref().map_or_else(|| b3_decision(headers), |parent| parent.sampled);
        let trace_id = parent.as_ref().map_or_else(new_trace, |parent| parent.trace_id);
        // The id decides, so that all the calls of one trace are kept or dropped together.
        let is_within_ratio = (trace_id as u64 >> 11) as f64 / ((1u64 << 53) as f64) < sample_ratio;
        Self {
            trace_id,
            parent_id: parent.map(|parent| parent.span_id),
            span_id: rand::random::<u64>().max(1),
            sampled: decided.filter(|_| !ignores_parent).unwrap_or(is_within_ratio),
        }
    }

    /// The span of the attempt with this index, a child of the call's.
    pub fn attempt_span_id(&self, index: usize) -> u64 {
        // Multiples of 2^64 divided by the golden ratio are distinct, and look random.
        let step = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.span_id.wrapping_add(step).max(1)
    }
}

type ContextOf = dyn Fn(&Span) -> Option<TraceContext> + Send + Sync;

#[derive(Clone, Default)]
pub(super) struct Tracer {
    /// Set if calls get ids of our own.
    pub(super) sample_ratio: Option<f64>,
    pub(super) ignores_parent: bool,
    pub(super) span_context: Option<Arc<ContextOf>>,
    pub(super) info_spans: bool,
}

pub(super) struct CallTrace {
    pub(super) ids: Option<CallIds>,
    tracer: Tracer,
    span: Span,
    /// The spans of the attempts that have no verdict yet, each with the attempt's index.
    attempts: Mutex<SmallVec<[(usize, Span); 1]>>,
}

impl Tracer {
    #[inline]
    pub(super) fn begin_call(&self, service: &ServiceName, head: &mut Parts) {
        let span = spans::call(self.info_spans, service, head);
        if self.sample_ratio.is_some() || self.span_context.is_some() || !span.is_disabled() {
            head.extensions.insert(Arc::new(CallTrace {
                ids: self
                    .sample_ratio
                    .map(|ratio| CallIds::new(&head.headers, ratio, self.ignores_parent)),
                tracer: self.clone(),
                span,
                attempts: Mutex::default(),
            }));
        }
    }
}

impl CallTrace {
    #[inline]
    pub(super) fn of<'a>(request: &CallRequest<'a>) -> Option<&'a Self> {
        request.extensions?.get::<Arc<Self>>().map(Arc::as_ref)
    }

    /// What the instance is to take as the parent of its own span.
    fn context(&self, index: usize, span: &Span) -> Option<TraceContext> {
        if let Some(ids) = self.ids {
            let span_id = ids.attempt_span_id(index);
            return TraceContext::checked(ids.trace_id, span_id, Some(ids.sampled));
        }
        let context_of = self.tracer.span_context.as_ref()?;
        // A filter that leaves out riband's spans must not break the caller's trace.
        if span.is_disabled() { context_of(&Span::current()) } else { context_of(span) }
    }

    fn take_attempt(&self, index: usize) -> Option<Span> {
        let mut attempts = self.attempts.lock();
        let place = attempts.iter().position(|(of, _)| *of == index)?;
        Some(attempts.swap_remove(place).1)
    }
}

/// Whether [`begin_attempt`] has anything to do for the call with this `head`.
#[inline]
pub(crate) fn is_traced(head: &Parts) -> bool {
    head.extensions.get::<Arc<CallTrace>>().is_some()
}

/// Begins the span of an attempt of the call with this `head`, and names it in `request`'s headers.
#[inline]
pub(crate) fn begin_attempt<B>(
    head: &Parts,
    index: usize,
    instance: &Instance,
    secure: bool,
    request: &mut Request<B>,
) {
    let Some(call) = head.extensions.get::<Arc<CallTrace>>() else { return };
    let span = spans::attempt(call.tracer.info_spans, &call.span, index, instance, secure, request);
    if let Some(context) = call.context(index, &span) {
        context.write(request.headers_mut());
    }
    if !span.is_disabled() {
        call.attempts.lock().push((index, span));
    }
}

/// Ends the spans of attempts and calls as they get their verdicts.
#[inline]
pub(super) fn record(event: &Event<'_>) {
    match event {
        Event::AttemptEnded { request, attempt } => {
            let span = CallTrace::of(request).and_then(|call| call.take_attempt(attempt.index()));
            if let Some(span) = span {
                spans::end_attempt(&span, attempt);
            }
        }
        Event::CallEnded { request, attempts, outcome } => {
            if let Some(call) = CallTrace::of(request).filter(|call| !call.span.is_disabled()) {
                spans::end_call(&call.span, attempts.len(), outcome);
            }
        }
        _ => {}
    }
}
