//! Reports the requests that the sidecar rejects. They never become calls, so the client's
//! telemetry does not see them.

use std::collections::BTreeMap;

use metrics::Counter;
use parking_lot::Mutex;
use riband::telemetry::queue::Sender;

use super::call_view::RejectedRequest;
use super::recorder::Recorder;

const METRIC: &str = "riband_turned_away_total";
const HELP: &str = "Requests and connections that the sidecar answered without making a call.";
/// These start at zero, so that Prometheus sees their first rise.
const USUAL_ERRORS: [&str; 4] = [
    "connection_limit_reached",
    "destination_not_found",
    "http_request_denied",
    "http_request_error",
];

/// Reports rejections to the metrics, the access log and the status page, if those are switched on.
pub(crate) struct RejectionReporter {
    recorder: Option<Recorder>,
    /// By `Proxy-Status` error type. A service's name is no label here, as any caller can make one up.
    counters: Mutex<BTreeMap<&'static str, Counter>>,
    /// The queues of the access log and the status page.
    readers: Vec<Sender<RejectedRequest>>,
}

impl RejectionReporter {
    /// `None` if none of the three is switched on.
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

    /// Counts a connection that was rejected before a request was read. There is nothing to log.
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
