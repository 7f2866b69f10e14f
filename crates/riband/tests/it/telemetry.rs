//! Subscriptions, trace context and spans.

use riband::telemetry::{CallRecord, Detail, EventKind, Subscription, Telemetry};
use riband::{Client, StopReason};
use riband_fleet::{Fleet, Reply};

use crate::support::{URL, builder, in_turn};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const TRACEPARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-00000000000000ab-01";

/// Two instances, of which the first answers 503 once.
fn stumbling(telemetry: &Telemetry) -> (Fleet, Client) {
    let fleet = Fleet::start(2).unwrap();
    fleet[0].script([Reply::status(503), Reply::ok()]);
    let client = builder(&fleet, in_turn()).telemetry(telemetry.clone()).build().unwrap();
    (fleet, client)
}

fn drain(events: &mut Subscription) -> Vec<EventKind> {
    std::iter::from_fn(|| events.try_recv()).map(|event| event.kind).collect()
}

fn last_call(events: &mut Subscription) -> CallRecord {
    let Some(EventKind::CallEnded(call)) = drain(events).pop() else { panic!("no call ended") };
    call
}

fn sent(fleet: &Fleet, header: &str) -> Vec<String> {
    let value = |request: &riband_fleet::Request| request.headers[header].to_str().unwrap().into();
    fleet.requests().iter().map(value).collect()
}

#[tokio::test]
async fn a_retried_call_is_told_in_order_at_the_detail_asked_for() {
    let telemetry = Telemetry::new();
    let [mut all, mut failures] =
        [Detail::Attempts, Detail::Failures].map(|detail| telemetry.subscribe(detail, 100));
    let (_fleet, client) = stumbling(&telemetry);
    client.get(format!("{URL}?token=secret")).send().await.unwrap();

    use EventKind::*;
    let events = drain(&mut all);
    let [
        InstancesChanged { total: 2, .. },
        AttemptBegun(_),
        AttemptEnded(_),
        Retry { after, .. },
        AttemptBegun(_),
        AttemptEnded(_),
        CallEnded(call),
    ] = &events[..]
    else {
        panic!("{events:#?}");
    };
    assert_eq!(after.outcome().to_string(), "503");
    assert_eq!((call.path.as_str(), call.failed, call.attempts.len()), ("/hello", false, 2));
    assert!(matches!(drain(&mut failures)[..], [InstancesChanged { .. }]));
}

#[tokio::test]
async fn a_reader_that_never_reads_loses_events_and_stops_no_call() {
    let telemetry = Telemetry::new();
    let (_fleet, client) = stumbling(&telemetry);
    let mut stuck = telemetry.subscribe(Detail::Calls, 3);
    drop(telemetry.subscribe(Detail::Attempts, 3));
    for _ in 0..10 {
        client.get(URL).send().await.unwrap();
    }
    assert_eq!((drain(&mut stuck).len(), stuck.lost()), (3, 7));

    drop((client, telemetry));
    assert!(stuck.recv().await.is_none());
}

#[tokio::test]
async fn a_dropped_call_is_told_as_cancelled_not_failed() {
    let telemetry = Telemetry::new();
    let mut events = telemetry.subscribe(Detail::Calls, 10);
    let (fleet, client) = stumbling(&telemetry);
    fleet.always(Reply::hang());
    tokio::select! {
        _ = client.get(URL).send() => panic!("the instances hang"),
        () = riband_fleet::eventually(|| fleet.in_flight() == 1) => {}
    }
    let call = last_call(&mut events);
    assert_eq!((call.reason, call.failed), (StopReason::Cancelled, false));
}

#[tokio::test]
async fn trace_headers_pass_untouched_when_riband_exports_no_spans() {
    let telemetry = Telemetry::new();
    let mut events = telemetry.subscribe(Detail::Calls, 10);
    let (fleet, client) = stumbling(&telemetry);
    client.get(URL).header("traceparent", TRACEPARENT).send().await.unwrap();

    assert_eq!(sent(&fleet, "traceparent"), [TRACEPARENT; 2]);
    let call = last_call(&mut events);
    assert_eq!((call.trace_id, call.ids), (u128::from_str_radix(TRACE, 16).ok(), None));
}

#[tokio::test]
async fn each_attempt_is_a_span_of_the_callers_trace() {
    let telemetry = Telemetry::new().own_span_ids(0.0);
    let mut events = telemetry.subscribe(Detail::Calls, 10);
    let (fleet, client) = stumbling(&telemetry);
    let request = client.get(URL).header("traceparent", TRACEPARENT).header("tracestate", "a=b");
    request.send().await.unwrap();

    let ids = last_call(&mut events).ids.expect("the caller's decision beats the ratio");
    assert_eq!(ids.parent_id, Some(0xab));
    let expected = [0, 1].map(|index| format!("00-{TRACE}-{:016x}-01", ids.attempt_span_id(index)));
    assert_eq!(sent(&fleet, "traceparent"), expected);
    assert_eq!(sent(&fleet, "tracestate"), ["a=b"; 2]);
}

#[tokio::test]
async fn a_call_without_a_trace_starts_one_in_both_forms() {
    let telemetry = Telemetry::new().own_span_ids(0.0);
    let mut events = telemetry.subscribe(Detail::Calls, 10);
    let (fleet, client) = stumbling(&telemetry);
    client.get(URL).send().await.unwrap();

    let call = last_call(&mut events);
    assert_eq!(call.ids, None, "it is not sampled");
    let b3 = sent(&fleet, "b3").remove(0);
    assert!(b3.starts_with(&format!("{:032x}-", call.trace_id.unwrap())));
    assert_eq!(sent(&fleet, "traceparent")[0], format!("00-{b3}0"));
}

mod spans {
    use std::collections::BTreeMap;
    use std::sync::{Arc, Mutex};

    use riband::telemetry::TraceContext;
    use tracing::field::Field;
    use tracing::span::{Attributes, Id, Record};
    use tracing::{Event, Metadata, Subscriber};

    use super::*;

    type Fields = BTreeMap<&'static str, String>;

    /// Keeps the fields of each of riband's spans. A span's id is its place, from 1.
    #[derive(Clone, Default)]
    struct Spans(Arc<Mutex<Vec<Fields>>>);

    impl Subscriber for Spans {
        fn enabled(&self, metadata: &Metadata<'_>) -> bool {
            metadata.target() == "riband"
        }

        fn new_span(&self, span: &Attributes<'_>) -> Id {
            let parent = span.parent().map(|id| ("parent", id.into_u64().to_string()));
            self.0.lock().unwrap().push(parent.into_iter().collect());
            let id = Id::from_u64(self.0.lock().unwrap().len() as u64);
            self.record(&id, &Record::new(span.values()));
            id
        }

        fn record(&self, id: &Id, values: &Record<'_>) {
            let fields = &mut self.0.lock().unwrap()[id.into_u64() as usize - 1];
            values.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
                fields.insert(field.name(), format!("{value:?}").replace('"', ""));
            });
        }

        fn record_follows_from(&self, _: &Id, _: &Id) {}
        fn event(&self, _: &Event<'_>) {}
        fn enter(&self, _: &Id) {}
        fn exit(&self, _: &Id) {}
    }

    #[tokio::test]
    async fn a_call_has_a_client_span_for_each_attempt_and_sends_its_id() {
        // With a lone subscriber, tracing lets other threads' lack of one disable a span for all.
        let _second = tracing::Dispatch::new(Spans::default());
        let spans = Spans::default();
        let _guard = tracing::subscriber::set_default(spans.clone());
        let context_of = |span: &tracing::Span| {
            TraceContext::new([1; 16], span.id()?.into_u64().to_be_bytes(), true)
        };
        let (fleet, client) = stumbling(&Telemetry::new().span_context(context_of));
        client.get(format!("{URL}?token=secret")).send().await.unwrap();

        let spans = spans.0.lock().unwrap();
        let field = |name| -> Vec<_> {
            spans.iter().map(|span| span.get(name).map_or("", String::as_str)).collect()
        };
        assert_eq!(field("otel.name"), ["GET hello-service", "GET", "GET"]);
        assert_eq!(field("parent"), ["", "1", "1"]);
        assert_eq!(field("http.response.status_code"), ["200", "503", "200"]);
        assert_eq!(field("error.type"), ["", "503", ""]);
        assert_eq!(field("http.request.resend_count"), ["", "", "1"]);
        assert_eq!(field("url.full")[2], format!("http://{}/hello", fleet[1].address()));
        let trace = "01".repeat(16);
        assert_eq!(sent(&fleet, "b3"), [2, 3].map(|span| format!("{trace}-{span:016x}-1")));
    }
}

#[tokio::test]
async fn a_queued_call_keeps_only_the_start_of_its_method_and_path() {
    let telemetry = Telemetry::new();
    let mut events = telemetry.subscribe(Detail::Calls, 8);
    let (_fleet, client) = stumbling(&telemetry);
    let long = "X".repeat(2000);
    client.request(long.parse().unwrap(), format!("{URL}/{long}")).send().await.unwrap();
    let call = last_call(&mut events);
    assert_eq!((call.method.as_str().len(), call.path.len()), (32, 1024));
}
