//! The one outcome of a call: its verdict, whom it blames, and what the breaker makes of it.

use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, Method, StatusCode};
use riband_core::policy::{CallPolicy, Policy};
use riband_core::settings::{CallSettings, ServiceSettings};
use riband_core::{
    BodyEnd, BreakerState, Call, CallOutcome, CallRequest, Event, Failure, FailureKind, Instant,
    Lease, Observer, Party, Reply, Service, ServiceName, Step, StopReason, Verdict,
};

use crate::support::{Act, Bench, OK, in_turn, instances, ms, report};

#[derive(Default)]
struct Outcomes(Mutex<Vec<CallOutcome>>);

impl Observer for Outcomes {
    fn observe(&self, _: &ServiceName, _: Instant, event: &Event<'_>) {
        if let Event::CallEnded { outcome, .. } = event {
            self.0.lock().unwrap().push(*outcome);
        }
    }
}

/// A service whose one route takes 100 ms, and whose breaker opens at the first bad call. The call
/// under test begins at [`at(0)`](at).
struct Observed {
    service: Service,
    outcomes: Arc<Outcomes>,
    headers: HeaderMap,
}

fn at(millis: u64) -> Instant {
    Instant::ZERO + ms(10_000 + millis)
}

impl Observed {
    fn new(settings: ServiceSettings) -> Self {
        let (outcomes, policy) = (Arc::<Outcomes>::default(), Policy::new(&in_turn()).unwrap());
        let service = Service::new("s".parse().unwrap(), policy, 1, Some(outcomes.clone()));
        service.set_instances(instances(2), Instant::ZERO);
        let mut observed = Self { service, outcomes, headers: HeaderMap::new() };
        for call in 0..32 {
            let began = Instant::ZERO + ms(call * 100);
            observed.begin_at(began).on_reply(0, &observed.reply(200), began + ms(100));
        }
        observed.outcomes.0.lock().unwrap().clear();
        let policy = Policy::new(&settings.breaker_min_calls(1)).unwrap();
        observed.service = observed.service.reconfigured(policy, at(0));
        observed
    }

    fn request(&self) -> CallRequest<'_> {
        CallRequest::new(&Method::POST, "/", &self.headers)
    }

    fn begin_at(&self, now: Instant) -> Call<'_> {
        let mut call = Call::new(&self.service, &self.service.policy().call, self.request(), now);
        assert_eq!(call.poll(now, Waker::noop()), Step::Send(0));
        call.on_sent(0);
        call
    }

    fn reply(&self, status: u16) -> Reply<'_> {
        Reply::new(StatusCode::from_u16(status).unwrap(), &self.headers, SystemTime::now)
    }

    /// A call whose 200 came after 10 ms, with its body still to come.
    fn early_head(&self, has_length: bool) -> Lease {
        let (mut call, mut reply) = (self.begin_at(at(0)), self.reply(200));
        (reply.streaming, reply.has_length) = (true, has_length);
        call.on_reply(0, &reply, at(10));
        let lease = call.finish().1.unwrap();
        assert!(self.outcomes.0.lock().unwrap().is_empty(), "the call has not ended");
        lease
    }

    /// The policy of a request that states this timeout.
    fn stating(&self, timeout: Duration) -> CallPolicy {
        let own = CallSettings::new().total_timeout(timeout);
        self.service.policy().for_request(&Method::POST, "/", &own).unwrap()
    }

    /// A call under a policy from [`stating`](Self::stating), to a route that has never answered.
    fn begin_stating<'a>(&'a self, policy: &'a CallPolicy, is_grpc: bool) -> Call<'a> {
        let mut request = CallRequest::new(&Method::POST, "/new", &self.headers);
        request.grpc_deadline = policy.total_timeout.filter(|_| is_grpc).map(|it| at(0) + it);
        let mut call = Call::new(&self.service, policy, request, at(0));
        assert_eq!(call.poll(at(0), Waker::noop()), Step::Send(0));
        call.on_sent(0);
        call
    }

    /// Such a gRPC call with a timeout of 500 ms, whose caller waits for the first message.
    fn grpc_head(&self) -> Lease {
        let (policy, mut reply) = (self.stating(ms(500)), self.reply(200));
        let mut call = self.begin_stating(&policy, true);
        reply.streaming = true;
        call.on_reply(0, &reply, at(10));
        let mut lease = call.finish().1.unwrap();
        lease.on_wait(at(10));
        lease
    }

    /// How the call was judged.
    fn judgement(&self) -> (Verdict, StopReason, Option<Party>) {
        let (outcome, _) = self.result();
        (outcome.verdict, outcome.reason, outcome.blame)
    }

    /// The call's outcome, and whether it opened the breaker.
    fn result(&self) -> (CallOutcome, bool) {
        let [outcome] = self.outcomes.0.lock().unwrap()[..] else { panic!("not one outcome") };
        let status = self.service.status(at(0));
        assert_eq!(status.calls_in_flight, 0);
        (outcome, status.breaker == Some(BreakerState::Open))
    }
}

const TIMED_OUT: (Verdict, StopReason, Option<Party>) =
    (Verdict::TimedOut, StopReason::TotalTimeout, Some(Party::Instance));
const LEFT: (Verdict, StopReason, Option<Party>) =
    (Verdict::CallerLeft, StopReason::Cancelled, Some(Party::Caller));
/// The ways in which a caller or a gRPC server ends a body whose deadline has passed.
const EXPIRIES: [BodyEnd; 4] = [
    BodyEnd::Dropped,
    BodyEnd::Grpc(4),
    BodyEnd::Grpc(1),
    BodyEnd::Failed(FailureKind::StreamReset),
];

fn slow_from(time: Duration) -> ServiceSettings {
    in_turn().breaker_slow_time(time)
}

#[test]
fn the_end_of_the_body_decides() {
    use FailureKind::{Caller, ConnectionLost, ReadTimeout};
    for (end, verdict, reason, fails) in [
        (BodyEnd::Whole, Verdict::Success, StopReason::Answered, false),
        (BodyEnd::Grpc(0), Verdict::Success, StopReason::Answered, false),
        (BodyEnd::Grpc(5), Verdict::WrongAnswer, StopReason::Answered, false),
        (BodyEnd::Grpc(14), Verdict::ServerError, StopReason::Answered, true),
        (
            BodyEnd::Failed(ConnectionLost),
            Verdict::Failed(ConnectionLost),
            StopReason::BodyCutOff,
            true,
        ),
        (BodyEnd::Failed(ReadTimeout), Verdict::Failed(ReadTimeout), StopReason::BodyTimeout, true),
        (BodyEnd::Failed(Caller), Verdict::Failed(Caller), StopReason::CallerFailed, false),
    ] {
        let observed = Observed::new(in_turn());
        let mut lease = observed.early_head(true);
        lease.on_wait(at(10));
        lease.end(end, &observed.request(), at(90));
        let (outcome, opened) = observed.result();
        assert_eq!((outcome.verdict, outcome.reason), (verdict, reason));
        assert_eq!((outcome.is_failure(), opened), (fails, fails), "{end:?}");
        assert_eq!((outcome.elapsed, outcome.total), (ms(10), ms(90)));
    }
}

#[test]
fn a_caller_that_leaves_blames_the_instance_only_if_the_answer_was_overdue() {
    for (waited, blame) in [(50, Party::Caller), (120, Party::Caller), (400, Party::Instance)] {
        let observed = Observed::new(in_turn());
        observed.begin_at(at(0)).leave(at(waited));
        let (outcome, opened) = observed.result();
        assert_eq!((outcome.verdict, outcome.total), (Verdict::CallerLeft, ms(waited)));
        let fails = blame == Party::Instance;
        assert_eq!((outcome.blame, outcome.is_failure(), opened), (Some(blame), fails, fails));
    }
}

#[test]
fn leaving_a_body_fails_the_call_only_if_the_instance_kept_the_caller_waiting() {
    for (waits_from, fails) in [(None, false), (Some(1_990), false), (Some(10), true)] {
        let observed = Observed::new(in_turn());
        let mut lease = observed.early_head(true);
        waits_from.into_iter().for_each(|millis| lease.on_wait(at(millis)));
        lease.end(BodyEnd::Dropped, &observed.request(), at(2_000));
        let (outcome, opened) = observed.result();
        assert_eq!((outcome.is_failure(), opened), (fails, fails), "{waits_from:?}");
    }
}

#[test]
fn a_body_that_never_begins_on_a_route_of_whole_answers_is_a_hang() {
    let observed = Observed::new(in_turn());
    let mut lease = observed.early_head(false);
    lease.on_wait(at(10));
    lease.end(BodyEnd::Dropped, &observed.request(), at(2_000));
    let (outcome, opened) = observed.result();
    assert_eq!((outcome.blame, opened), (Some(Party::Instance), true));
}

#[test]
fn a_long_wait_on_an_unknown_route_is_a_failure_but_opens_no_breaker() {
    let observed = Observed::new(in_turn());
    let request = CallRequest::new(&Method::GET, "/new", &observed.headers);
    let mut call = Call::new(&observed.service, &observed.service.policy().call, request, at(0));
    assert_eq!(call.poll(at(0), Waker::noop()), Step::Send(0));
    call.leave(at(2_000));
    assert!(observed.result().0.is_failure());
    assert!(observed.service.status(at(2_000)).route_breakers.is_empty());
}

#[test]
fn a_stream_of_events_is_neither_slow_nor_failed_however_it_is_closed() {
    for end in [BodyEnd::Whole, BodyEnd::Dropped] {
        let observed = Observed::new(slow_from(ms(1_000)));
        let mut lease = observed.early_head(false);
        for event in 0..5 {
            lease.on_data(|| at(10 + event * 10_000));
            lease.on_wait(at(10 + event * 10_000));
        }
        lease.end(end, &observed.request(), at(60_000));
        let (outcome, opened) = observed.result();
        assert_eq!((outcome.is_failure(), opened), (false, false), "{end:?}");
    }
}

#[test]
fn a_chunked_body_that_stops_midway_is_a_hang_unless_its_instance_answers_later_calls() {
    for (later_calls, left_at, is_hang) in [(0, 2_000, true), (2, 2_000, false), (0, 60, false)] {
        let observed = Observed::new(in_turn());
        let mut lease = observed.early_head(false);
        lease.on_data(|| at(10));
        lease.on_wait(at(10));
        for _ in 0..later_calls {
            observed.begin_at(at(500)).on_reply(0, &observed.reply(200), at(590));
        }
        let outcome = lease.end(BodyEnd::Dropped, &observed.request(), at(left_at));
        assert_eq!((outcome.verdict, outcome.is_failure()), (Verdict::CallerLeft, is_hang));
    }
}

#[test]
fn a_slow_body_is_a_slow_call_but_a_slow_reader_is_not() {
    for (has_length, waits) in [(true, true), (false, true), (true, false), (false, false)] {
        let observed = Observed::new(slow_from(ms(1_000)));
        let mut lease = observed.early_head(has_length);
        if waits {
            lease.on_wait(at(10));
        }
        lease.on_data(|| at(2_010));
        lease.end(BodyEnd::Whole, &observed.request(), at(2_010));
        let (outcome, opened) = observed.result();
        assert_eq!((outcome.callers_time, opened), (ms(if waits { 0 } else { 2_000 }), waits));
    }
}

#[test]
fn the_time_of_a_slow_upload_is_the_callers() {
    type End = fn(&mut Call<'_>, &Observed);
    for (upload, opens) in [(1_900, false), (100, true)] {
        let ends: [(_, End); 4] = [
            (slow_from(ms(1_000)), |call, of| call.on_reply(0, &of.reply(200), at(2_000))),
            (in_turn().total_timeout(ms(2_000)), |call, _| _ = call.poll(at(2_000), Waker::noop())),
            (in_turn(), |call, _| call.leave(at(2_000))),
            (in_turn(), |call, _| {
                call.on_failure(0, Failure::sent(FailureKind::ConnectionLost), at(2_000));
            }),
        ];
        for (settings, end) in ends {
            let observed = Observed::new(settings);
            let mut call = observed.begin_at(at(0));
            call.on_upload_wait(ms(upload), true);
            end(&mut call, &observed);
            let (outcome, opened) = observed.result();
            assert_eq!((outcome.callers_time, opened), (ms(upload), opens), "{outcome:?}");
        }
    }
}

#[test]
fn a_local_failure_fails_the_call_and_blames_no_instance() {
    let observed = Observed::new(in_turn().retry_enabled(false));
    let mut call = observed.begin_at(at(0));
    call.on_failure(0, Failure::unsent(FailureKind::Local), at(1));
    let (outcome, opened) = observed.result();
    assert_eq!((outcome.is_failure(), outcome.blame, opened), (true, Some(Party::Riband), false));
}

#[test]
fn callers_that_leave_soon_after_a_steady_routes_usual_time_reveal_a_hang() {
    let bench = Bench::new(&ServiceSettings::new(), 1);
    for second in 0..40 {
        let (mut call, _) = bench.start(at(second * 1000));
        report(&mut call, 0, OK, false, at(second * 1000 + 600));
    }
    for (began, waited, failures) in [(40_000, 700, 0), (41_000, 1000, 1)] {
        bench.start(at(began)).0.leave(at(began + waited));
        assert_eq!(bench.service.status(at(began + waited)).instances[0].counts.failures, failures);
    }
}

#[test]
fn a_caller_that_leaves_at_its_stated_deadline_has_timed_out() {
    for is_grpc in [false, true] {
        for (left_at, judgement) in [(400, LEFT), (480, TIMED_OUT), (520, TIMED_OUT)] {
            let observed = Observed::new(in_turn());
            let policy = observed.stating(ms(500));
            observed.begin_stating(&policy, is_grpc).leave(at(left_at));
            assert_eq!(observed.judgement(), judgement, "{left_at}");
        }
    }
}

#[test]
fn a_grpc_deadline_is_judged_alike_whichever_timer_fires_first() {
    type End = fn(&mut Call<'_>, &Observed, Instant);
    fn answer(call: &mut Call<'_>, observed: &Observed, code: u8, now: Instant) {
        let mut reply = observed.reply(200);
        reply.grpc_status = Some(code);
        call.on_reply(0, &reply, now);
    }
    let by_instance: [End; 3] = [
        |call, of, now| answer(call, of, 4, now),
        |call, of, now| answer(call, of, 1, now),
        |call, _, now| call.on_failure(0, Failure::sent(FailureKind::StreamReset), now),
    ];
    let by_riband: End = |call, _, now| _ = call.poll(now, Waker::noop());
    for (end, millis) in by_instance.map(|end| (end, 499)).into_iter().chain([(by_riband, 500)]) {
        for (millis, has_expired) in [(millis, true), (300, false)] {
            let observed = Observed::new(in_turn());
            let policy = observed.stating(ms(500));
            end(&mut observed.begin_stating(&policy, true), &observed, at(millis));
            assert_eq!(observed.judgement() == TIMED_OUT, has_expired, "{:?}", observed.result());
        }
    }
}

#[test]
fn a_grpc_response_without_a_message_by_its_deadline_has_timed_out() {
    for end in EXPIRIES {
        for (millis, has_expired) in [(300, false), (480, true), (900, true)] {
            let observed = Observed::new(in_turn());
            observed.grpc_head().end(end, &observed.request(), at(millis));
            assert_eq!(observed.judgement() == TIMED_OUT, has_expired, "{end:?} at {millis}");
        }
    }
}

#[test]
fn a_grpc_stream_that_runs_to_its_deadline_blames_no_instance() {
    for end in EXPIRIES {
        let observed = Observed::new(in_turn());
        let mut lease = observed.grpc_head();
        lease.on_data(|| at(20));
        lease.on_wait(at(20));
        lease.end(end, &observed.request(), at(500));
        assert_eq!(observed.judgement(), LEFT, "{end:?}");
    }
}

#[test]
fn a_connection_that_is_lost_near_a_grpc_deadline_is_the_instances_failure() {
    let (observed, lost) = (Observed::new(in_turn()), FailureKind::ConnectionLost);
    let mut lease = observed.grpc_head();
    lease.on_data(|| at(20));
    lease.on_wait(at(20));
    lease.end(BodyEnd::Failed(lost), &observed.request(), at(480));
    let cut_off = (Verdict::Failed(lost), StopReason::BodyCutOff, Some(Party::Instance));
    assert_eq!(observed.judgement(), cut_off);
}

#[test]
fn a_call_that_a_shutdown_cuts_off_is_ribands_failure() {
    for has_head in [false, true] {
        let observed = Observed::new(in_turn());
        if has_head {
            observed.early_head(true).end(BodyEnd::Shutdown, &observed.request(), at(2_000));
        } else {
            observed.begin_at(at(0)).shut_down(at(2_000));
        }
        let (outcome, opened) = observed.result();
        assert_eq!((outcome.reason, outcome.blame), (StopReason::Shutdown, Some(Party::Riband)));
        assert_eq!((outcome.is_failure(), opened), (true, false));
        let instances = observed.service.status(at(2_000)).instances;
        assert!(instances.iter().all(|instance| instance.counts.failures == 0));
    }
}

#[test]
fn failures_are_the_routes_only_if_no_instance_serves_it() {
    for (b_answers, route_failures) in [(OK, 0), (Act::Status(500), 17)] {
        let mut bench = Bench::new(&in_turn(), 2);
        for _ in 0..20 {
            bench
                .call(&Method::POST, |name| if name == 'A' { Act::Status(500) } else { b_answers });
        }
        let instances = bench.service.status(bench.now).instances;
        let counted: u64 = instances.iter().map(|it| it.counts.route_failures).sum();
        assert_eq!(counted, route_failures);
    }
}
