//! The one outcome of a call: its verdict, whom it blames, and what the breaker makes of it.

use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, Method, StatusCode};
use riband_core::policy::Policy;
use riband_core::settings::ServiceSettings;
use riband_core::{
    BodyEnd, BreakerState, Call, CallOutcome, CallRequest, Event, Failure, FailureKind, Instant,
    Lease, Observer, Party, Reply, Service, ServiceName, Step, StopReason, Verdict,
};

use crate::support::{Bench, OK, in_turn, instances, ms, report};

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

    /// The call's outcome, and whether it opened the breaker.
    fn result(&self) -> (CallOutcome, bool) {
        let [outcome] = self.outcomes.0.lock().unwrap()[..] else { panic!("not one outcome") };
        let status = self.service.status(at(0));
        assert_eq!(status.calls_in_flight, 0);
        (outcome, status.breaker == Some(BreakerState::Open))
    }
}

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
