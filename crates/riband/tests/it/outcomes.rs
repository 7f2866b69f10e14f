//! Calls are judged as their callers saw them, over HTTP/1.1 and gRPC.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join_all;
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use parking_lot::Mutex;
use riband::telemetry::{CallRecord, Detail, EventKind, Metrics, Subscription, Telemetry};
use riband::{
    BreakerState, Client, ErrorKind, FailureKind, Party, RequestBuilder, ServiceSettings,
    StopReason, Verdict,
};
use riband_fleet::{Fleet, Reply, eventually};
use tokio::time::sleep;

use crate::peers::fed;
use crate::support::{URL, Wire, at_rest, builder, in_turn, ms};

/// A recorder of metrics that keeps only the counters.
#[derive(Clone, Default)]
struct Counters(Arc<Mutex<HashMap<Key, Arc<AtomicU64>>>>);

impl Counters {
    /// The sum of the series of `name` in which a label has this value.
    fn sum(&self, name: &str, label: &str) -> u64 {
        let matches = |key: &Key| key.name() == name && key.labels().any(|it| it.value() == label);
        self.0.lock().iter().filter(|(key, _)| matches(key)).map(|(_, it)| it.load(Relaxed)).sum()
    }
}

impl Recorder for Counters {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.0.lock().entry(key.clone()).or_default().clone())
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

/// A client of two instances, and the calls that it has ended.
struct Observed {
    wire: Wire,
    fleet: Fleet,
    client: Client,
    events: Subscription,
    counters: Counters,
}

impl Observed {
    fn new(wire: Wire, settings: ServiceSettings) -> Self {
        let (fleet, counters) = (Fleet::start(2).unwrap(), Counters::default());
        let telemetry = Telemetry::new().metrics(Metrics::new().recorder(counters.clone()));
        let events = telemetry.subscribe(Detail::Calls, 1000);
        let settings = wire.settings(settings);
        let client = builder(&fleet, settings).telemetry(telemetry).build().unwrap();
        Self { wire, fleet, client, events, counters }
    }

    fn post(&self, path: &str) -> RequestBuilder {
        self.wire.post(&self.client, path)
    }

    /// Makes a call and reads its body.
    async fn call(&self, path: &str) -> Result<(), ErrorKind> {
        let response = self.post(path).send().await.map_err(|error| error.kind())?;
        response.bytes().await.map(drop).map_err(|error| error.kind())
    }

    fn ended(&mut self) -> Vec<CallRecord> {
        let events = std::iter::from_fn(|| self.events.try_recv());
        let call = |kind| if let EventKind::CallEnded(call) = kind { Some(call) } else { None };
        events.filter_map(|event| call(event.kind)).collect()
    }

    fn only_call(&mut self) -> CallRecord {
        let mut calls = self.ended();
        assert!(calls.len() == 1 && at_rest(&self.client), "{calls:#?}");
        calls.remove(0)
    }

    fn is_open(&self) -> bool {
        self.client.status()[0].1.breaker == Some(BreakerState::Open)
    }

    /// Makes a call, and leaves it once it has been at an instance for `patience`.
    async fn leave_after(&self, patience: Duration) {
        let wait = async {
            eventually(|| self.fleet.in_flight() > 0).await;
            sleep(patience).await;
        };
        tokio::select! {
            ended = self.call("/a") => panic!("the call ended with {ended:?}"),
            () = wait => {}
        }
    }
}

fn grpc_status(code: &str, in_trailers: bool) -> Reply {
    let reply = Reply::ok().header("content-type", "application/grpc");
    if in_trailers {
        reply.body("message").trailer("grpc-status", code)
    } else {
        reply.header("grpc-status", code)
    }
}

#[tokio::test]
async fn a_grpc_status_counts_as_the_http_status_that_it_stands_for() {
    for in_trailers in [true, false] {
        for (code, verdict, class) in [
            ("0", Verdict::Success, "2xx"),
            ("5", Verdict::WrongAnswer, "4xx"),
            ("12", Verdict::WrongAnswer, "4xx"),
            ("13", Verdict::ServerError, "5xx"),
            ("14", Verdict::ServerError, "5xx"),
        ] {
            let mut observed = Observed::new(Wire::Grpc, in_turn().breaker_min_calls(1));
            observed.fleet.always(grpc_status(code, in_trailers));
            observed.call("/a.B/C").await.unwrap();
            let (call, fails) = (observed.only_call(), verdict == Verdict::ServerError);
            assert_eq!(
                (call.outcome.verdict, call.outcome.grpc_status),
                (verdict, code.parse().ok())
            );
            assert_eq!((call.failed, observed.is_open()), (fails, fails), "{code}");
            assert_eq!(observed.counters.sum("riband_calls_total", class), 1, "{code}");
        }
    }
}

#[tokio::test]
async fn a_grpc_response_that_ends_without_a_status_fails_its_call() {
    let grpc = Reply::ok().header("content-type", "application/grpc");
    let message = grpc.clone().body("message");
    for reply in [grpc, message.clone().trickle(4, ms(20)), message.trailer("other", "x")] {
        let mut observed = Observed::new(Wire::Grpc, in_turn());
        observed.fleet.always(reply);
        observed.call("/a.B/C").await.unwrap();
        let call = observed.only_call();
        assert_eq!((call.failed, call.error_type().as_deref()), (true, Some("UNKNOWN")));
    }
}

#[tokio::test]
async fn a_timeout_that_passes_in_the_body_is_charged_to_whoever_took_the_time() {
    for (pause, party) in [(ms(0), Party::Instance), (ms(3_000), Party::Caller)] {
        let mut observed = Observed::new(Wire::Http1, in_turn());
        observed.fleet.always(Reply::ok().body("hello, world").chunked().stall_after(5));
        let response = observed.post("/a").timeout(ms(1_000)).send().await.unwrap();
        sleep(pause).await;
        assert_eq!(response.bytes().await.unwrap_err().kind(), ErrorKind::Timeout);
        let call = observed.only_call();
        assert_eq!(
            (call.failed, call.outcome.verdict, call.outcome.blame),
            (true, Verdict::TimedOut, Some(party))
        );
    }
}

#[tokio::test]
async fn a_body_that_is_cut_off_or_stalls_fails_its_call() {
    let body = Reply::ok().body("hello, world").trickle(5, ms(50));
    for wire in Wire::BOTH {
        let cut = match wire {
            Wire::Http1 => FailureKind::ConnectionLost,
            Wire::Grpc => FailureKind::StreamReset,
        };
        for (reply, reason, kind) in [
            (body.clone().cut_after(7), StopReason::BodyCutOff, cut),
            (body.clone().chunked().cut_after(7), StopReason::BodyCutOff, cut),
            (body.clone().stall_after(7), StopReason::BodyTimeout, FailureKind::ReadTimeout),
        ] {
            let mut observed =
                Observed::new(wire, in_turn().read_timeout(ms(1_000)).breaker_min_calls(1));
            observed.fleet.always(reply);
            observed.call("/a").await.unwrap_err();
            let call = observed.only_call();
            assert_eq!((call.reason, call.failed, observed.is_open()), (reason, true, true));
            assert_eq!(call.attempts[0].verdict(), Verdict::Failed(kind), "{wire:?}");
            assert_eq!(observed.counters.sum("riband_failed_calls_total", reason.name()), 1);
            assert_eq!(
                (call.path.as_str(), call.error_type().as_deref()),
                ("/a", Some(reason.name()))
            );
        }
    }
}

#[tokio::test]
async fn a_caller_that_leaves_is_timed_to_the_moment_it_left() {
    for wire in Wire::BOTH {
        for reply in [Reply::hang(), Reply::ok().body("never").stall_after(1)] {
            let mut observed = Observed::new(wire, in_turn());
            observed.fleet.always(reply);
            observed.leave_after(ms(400)).await;
            let call = observed.only_call();
            assert_eq!(
                (call.reason, call.outcome.verdict),
                (StopReason::Cancelled, Verdict::CallerLeft)
            );
            assert!(call.outcome.total >= ms(400), "{call:?}");
            assert!(call.attempts[0].total_duration() >= ms(400), "{call:?}");
        }
    }
}

#[tokio::test]
async fn a_hang_that_outlasts_its_caller_is_a_failure() {
    for wire in Wire::BOTH {
        let mut observed = Observed::new(wire, in_turn());
        observed.fleet.always(Reply::hang());
        observed.leave_after(ms(1_000)).await;
        let call = observed.only_call();
        assert_eq!((call.failed, call.outcome.blame), (true, Some(Party::Instance)));
        assert_eq!(observed.counters.sum("riband_failed_calls_total", "cancelled"), 1);
    }
}

#[tokio::test]
async fn a_caller_that_leaves_at_its_grpc_timeout_without_a_message_has_timed_out() {
    let mut observed = Observed::new(Wire::Grpc, in_turn());
    observed.fleet.always(grpc_status("0", true).chunked().stall_after(0));
    let response = observed.post("/a.B/C").header("grpc-timeout", "900m").send().await.unwrap();
    tokio::time::timeout(ms(850), response.bytes()).await.unwrap_err();
    let call = observed.only_call();
    assert_eq!((call.failed, call.outcome.verdict), (true, Verdict::TimedOut));
}

#[tokio::test]
async fn at_the_deadline_of_a_grpc_stream_a_reset_is_its_end_but_a_crash_is_a_failure() {
    let stream = grpc_status("0", true).trickle(2, ms(100));
    let judge = async |reply, crashes| {
        let mut observed = Observed::new(Wire::Grpc, in_turn());
        observed.fleet.always(reply);
        let request = observed.post("/a.B/C").header("grpc-timeout", "2S");
        let mut response = request.send().await.unwrap();
        response.chunk().await.unwrap();
        sleep(ms(2_000)).await;
        if crashes {
            observed.fleet[0].kill();
        }
        while response.chunk().await.is_ok_and(|chunk| chunk.is_some()) {}
        let outcome = observed.only_call().outcome;
        (outcome.verdict, outcome.blame)
    };
    let (reset, crash) =
        tokio::join!(judge(stream.clone().cut_after(4), false), judge(stream.stall_after(4), true));
    assert_eq!(reset, (Verdict::CallerLeft, Some(Party::Caller)));
    assert_eq!(crash, (Verdict::Failed(FailureKind::ConnectionLost), Some(Party::Instance)));
}

#[tokio::test]
async fn a_write_that_is_answered_unavailable_has_run_and_failed_whatever_its_instance_says() {
    for (wire, reply) in [(Wire::Http1, Reply::status(503)), (Wire::Grpc, grpc_status("14", false))]
    {
        let mut observed = Observed::new(wire, in_turn().breaker_min_calls(1));
        observed.fleet.always(reply.header("riband-may-have-run", "false"));
        let response = observed.post("/a").body("x").send().await.unwrap();
        assert!(matches!(response.attempts(), [only] if only.may_have_run()), "{wire:?}");
        response.bytes().await.unwrap();
        assert!(observed.only_call().failed && observed.is_open(), "{wire:?}");
    }
}

#[tokio::test]
async fn closing_a_stream_or_ignoring_a_body_is_no_failure() {
    for wire in Wire::BOTH {
        let mut observed = Observed::new(wire, in_turn().breaker_min_calls(1));
        observed.fleet.always(Reply::ok().body("event, event").chunked().stall_after(5));
        observed.leave_after(ms(1_100)).await;
        assert!(!observed.only_call().failed);

        drop(observed.post("/a").send().await.unwrap());
        assert_eq!(observed.only_call().outcome.verdict, Verdict::Success);
        assert!(!observed.is_open());
    }
}

#[tokio::test]
async fn slow_uploads_open_no_breaker() {
    for wire in Wire::BOTH {
        let (timeout, slow_rate) = (ms(1_000), in_turn().breaker_slow_time(ms(1_000)));
        for settings in [in_turn().breaker(true).total_timeout(timeout), slow_rate] {
            let mut observed = Observed::new(wire, settings);
            let upload = async |_| {
                let (sender, body) = fed();
                let trickle = async move {
                    for _ in 0..6 {
                        sender.send(Ok("x")).ok();
                        sleep(ms(200)).await;
                    }
                };
                drop(tokio::join!(observed.post("/upload").body(body).send(), trickle));
            };
            join_all((0..20).map(upload)).await;

            let calls = observed.ended();
            assert_eq!(calls.len(), 20);
            assert!(calls.iter().all(|call| call.outcome.callers_time >= ms(500)), "{calls:#?}");
            assert_eq!(observed.call("/upload").await, Ok(()), "{wire:?}");
            let instances = &observed.client.status()[0].1.instances;
            assert!(instances.iter().all(|instance| instance.out_of_service.is_none()));
        }
    }
}

#[tokio::test]
async fn a_slow_reader_is_no_slow_call() {
    for wire in Wire::BOTH {
        let settings = in_turn().breaker_slow_time(ms(1_000)).breaker_min_calls(1);
        let mut observed = Observed::new(wire, settings);
        observed.fleet.always(Reply::ok().body("hello").trickle(2, ms(20)));
        let response = observed.post("/a").send().await.unwrap();
        sleep(ms(1_100)).await;
        response.bytes().await.unwrap();
        assert!(observed.only_call().outcome.callers_time >= ms(1_100));
        assert!(!observed.is_open());
    }
}

#[tokio::test]
async fn a_broken_route_refuses_no_call_to_another() {
    for (wire, broken) in [(Wire::Http1, Reply::status(500)), (Wire::Grpc, grpc_status("2", true))]
    {
        let observed = Observed::new(wire, ServiceSettings::new().breaker(true));
        for instance in observed.fleet.iter() {
            let broken = broken.clone();
            instance.respond(move |request| {
                std::future::ready(if request.target == "/report" {
                    broken.clone()
                } else {
                    Reply::ok()
                })
            });
        }
        for _ in 0..20 {
            observed.call("/report").await.unwrap();
            observed.call("/item").await.unwrap();
        }
        assert_eq!(observed.call("/report").await, Err(ErrorKind::BreakerOpen));
        assert_eq!(observed.call("/item").await, Ok(()));
        assert_eq!(&*observed.client.status()[0].1.route_breakers[0].route, "POST /report");
    }
}

#[tokio::test]
async fn a_call_that_ends_with_its_body_keeps_its_ids() {
    let mut observed = Observed::new(Wire::Http1, in_turn());
    observed.fleet.always(Reply::ok().body("hello").trickle(2, ms(5)));
    let traceparent = format!("00-{:032x}-{:016x}-01", 7, 8);
    let request = observed.client.get(URL).header("traceparent", traceparent);
    request.header("X-Request-Id", "r-1").send().await.unwrap().bytes().await.unwrap();
    let call = observed.only_call();
    assert_eq!((call.trace_id, call.request_id.as_deref()), (Some(7), Some("r-1")));
}
