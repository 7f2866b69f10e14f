//! What the sidecar turns away before it is a call, and so before the client could report it.

use std::collections::BTreeMap;

use metrics::Counter;
use parking_lot::Mutex;

use super::call_view::RejectedRequest;
use super::recorder::Recorder;
use riband::telemetry::queue::Sender;

const METRIC: &str = "riband_turned_away_total";
const HELP: &str = "Requests and connections that the sidecar answered without making a call.";
/// These start at zero, so that Prometheus sees their first rise.
const USUAL_ERRORS: [&str; 4] = [
    "connection_limit_reached",
    "destination_not_found",
    "http_request_denied",
    "http_request_error",
];

/// Tells the metrics, the access log and the status page, where there are any.
pub(crate) struct RejectionReporter {
    recorder: Option<Recorder>,
    /// By `Proxy-Status` error type. A service's name is no label here, as any caller can make one up.
    counters: Mutex<BTreeMap<&'static str, Counter>>,
    /// The queues of the access log and the status page.
    readers: Vec<Sender<RejectedRequest>>,
}

impl RejectionReporter {
    /// `None` if there is nobody to tell.
    pub(super) fn new(
        recorder: Option<Recorder>,
        readers: Vec<Sender<RejectedRequest>>,
    ) -> Option<Self> {
        if recorder.is_none() && readers.is_empty() {
            return None;
        }
        let rejections = Self { recorder, counters: Mutex::default(), readers };
        USUAL_ERRORS.into_iter().for_each(|error| rejections.add(error, 0));
        Some(rejections)
    }

    pub(crate) fn record_request(&self, request: &RejectedRequest) {
        self.add(request.error(), 1);
        self.readers.iter().for_each(|reader| reader.offer(request.clone()));
    }

    /// For a caller that got no request through, which leaves nothing to log.
    pub(crate) fn record_connection(&self, error: &'static str) {
        self.add(error, 1);
    }

    fn add(&self, error: &'static str, count: u64) {
        let Some(recorder) = &self.recorder else { return };
        let register = || {
            metrics::describe_counter!(METRIC, HELP);
            metrics::counter!(METRIC, "error" => error)
        };
        let mut counters = self.counters.lock();
        let counter = counters
            .entry(error)
            .or_insert_with(|| metrics::with_local_recorder(recorder, register));
        counter.increment(count);
    }
}
