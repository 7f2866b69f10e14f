//! Events, metrics and traces.
//!
//! The engine emits an event for every decision that it makes, and everything here is fed from that
//! one stream. While nobody listens, an event costs a function call and one atomic load.
//!
//! ```
//! use riband::telemetry::{Detail, Telemetry};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), riband::Error> {
//! let telemetry = Telemetry::new();
//! let mut events = telemetry.subscribe(Detail::Failures, 1024);
//! let client = riband::Client::builder()
//!     .instances("hello-service", ["localhost:8081"])
//!     .telemetry(telemetry)
//!     .build()?;
//! tokio::spawn(async move {
//!     while let Some(event) = events.recv().await {
//!         eprintln!("{event}");
//!     }
//! });
//! # Ok(()) }
//! ```

mod context;
mod error_type;
mod event;
#[cfg(feature = "metrics")]
mod group_metrics;
#[cfg(feature = "metrics")]
pub(crate) mod labeller;
mod log;
#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "metrics")]
pub mod names;
#[doc(hidden)]
pub mod queue;
mod request_summary;
mod span_data;
mod spans;
mod subscription;
mod trace;

use std::fmt;
use std::sync::Arc;

use riband_core::{Instant, Observer, ServiceName};

#[cfg(feature = "metrics")]
pub use self::metrics::Metrics;
pub use context::TraceContext;
pub(crate) use context::is_trace_header;
pub use event::{CallRecord, Event, EventKind};
pub(crate) use log::log_candidates;
pub(crate) use request_summary::RequestSummary;
pub use span_data::{AttributeValue, SpanData};
pub use subscription::{Detail, Subscription};
pub use trace::CallIds;
pub(crate) use trace::{begin_attempt, is_traced};

use subscription::Subscribers;
use trace::Tracer;

/// What a client reports, and to whom. Give it to
/// [`ClientBuilder::telemetry`](crate::ClientBuilder::telemetry).
///
/// Clones share their subscriptions, so one kept aside can subscribe at any time.
#[derive(Clone, Default)]
pub struct Telemetry {
    subscribers: Arc<Subscribers>,
    tracer: Tracer,
    #[cfg(feature = "metrics")]
    metrics: Option<Metrics>,
}

impl Telemetry {
    /// Reports nothing until asked to.
    pub fn new() -> Self {
        Self::default()
    }

    /// Queues up to `capacity` events for a reader. Calls never wait for it: while the queue is
    /// full, further events are dropped and [counted](Subscription::lost).
    pub fn subscribe(&self, detail: Detail, capacity: usize) -> Subscription {
        self.subscribers.add(detail, capacity)
    }

    /// Counts calls and attempts in `metrics`.
    #[cfg(feature = "metrics")]
    #[must_use]
    pub fn metrics(mut self, metrics: Metrics) -> Self {
        self.metrics = Some(metrics);
        self
    }

    /// Gives each call and attempt a span id of riband's own, for an exporter that reads
    /// [`Event::spans`]. A request's trace is continued. One without a trace starts its own, of
    /// which `sample_ratio`, from 0 to 1, are sampled.
    #[must_use]
    pub fn own_span_ids(mut self, sample_ratio: f64) -> Self {
        self.tracer.sample_ratio = Some(sample_ratio);
        self
    }

    /// Has the ratio of [`own_span_ids`](Self::own_span_ids) decide for every call, even if the
    /// request says whether its trace is sampled.
    #[must_use]
    pub fn ignore_parent_sampling(mut self) -> Self {
        self.tracer.ignores_parent = true;
        self
    }

    /// Says which trace and span id each attempt's `tracing` span has, so that they are sent on as
    /// W3C and B3 headers. Where the log's filter leaves riband's spans out, it is asked about the
    /// caller's current span. It also [raises the spans to INFO](Self::info_spans).
    ///
    /// With `tracing-opentelemetry`:
    ///
    /// ```ignore
    /// use opentelemetry::trace::TraceContextExt;
    /// use tracing_opentelemetry::OpenTelemetrySpanExt;
    ///
    /// Telemetry::new().span_context(|span| {
    ///     let ids = span.context().span().span_context().clone();
    ///     TraceContext::new(ids.trace_id().to_bytes(), ids.span_id().to_bytes(), ids.is_sampled())
    ///         .map(|context| context.with_state(&ids.trace_state().header()))
    /// })
    /// ```
    #[must_use]
    pub fn span_context(
        mut self,
        context_of: impl Fn(&tracing::Span) -> Option<TraceContext> + Send + Sync + 'static,
    ) -> Self {
        self.tracer.span_context = Some(Arc::new(context_of));
        self.info_spans()
    }

    /// Makes the `call` and `attempt` spans at INFO, for a subscriber that exports them. They are
    /// otherwise at DEBUG, so that a log at INFO does not format them for every call.
    #[must_use]
    pub fn info_spans(mut self) -> Self {
        self.tracer.info_spans = true;
        self
    }

    #[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
    pub(crate) fn reporter(&self, subject: Subject<'_>) -> Arc<Reporter> {
        Arc::new(Reporter {
            subscribers: self.subscribers.clone(),
            tracer: self.tracer.clone(),
            #[cfg(feature = "metrics")]
            series: self.metrics.as_ref().map(|all| all.series(subject)),
        })
    }
}

impl fmt::Debug for Telemetry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Telemetry").finish_non_exhaustive()
    }
}

/// What a [`Reporter`] reports on.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "metrics"), expect(dead_code))]
pub(crate) enum Subject<'a> {
    Service(&'a ServiceName),
    OrdinaryUrl,
    /// A name that no registry has confirmed. Any caller can invent one, so it gets no label of its
    /// own.
    UnconfirmedName,
}

/// Passes one service's events on.
pub(crate) struct Reporter {
    subscribers: Arc<Subscribers>,
    tracer: Tracer,
    #[cfg(feature = "metrics")]
    series: Option<self::metrics::ServiceSeries>,
}

impl Reporter {
    /// Starts a call's trace, if anybody wants it, and leaves it among the request's extensions.
    #[inline]
    pub(crate) fn begin_call(&self, service: &ServiceName, head: &mut http::request::Parts) {
        self.tracer.begin_call(service, head);
    }
}

impl Observer for Reporter {
    fn observe(&self, service: &ServiceName, now: Instant, event: &riband_core::Event<'_>) {
        #[cfg(feature = "metrics")]
        if let Some(series) = &self.series {
            series.record(event);
        }
        trace::record(event);
        log::record(service, now, event);
        self.subscribers.offer(service, now, event);
    }
}
