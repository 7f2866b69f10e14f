//! Which calls count against a service's breaker.

use std::task::Waker;

use http::Method;
use riband_core::policy::Policy;
use riband_core::settings::{CallSettings, ServiceSettings};
use riband_core::{BreakerState, Call, CallRequest, Failure, FailureKind, Step, StopReason};

use crate::support::{Act, Bench, OK, REFUSE, TIME_OUT, in_turn, ms, report};

#[test]
fn the_breaker_counts_5xx_but_neither_4xx_nor_our_own_failures() {
    let local = Act::Fail(Failure::unsent(FailureKind::Local));
    for (act, opens) in
        [(Act::Status(500), true), (REFUSE, true), (Act::Status(404), false), (local, false)]
    {
        let mut bench = Bench::new(&in_turn().breaker_min_calls(3), 2);
        bench.spread(3, |_| act);
        let reason = bench.call(&Method::GET, |_| OK).ending.reason;
        assert_eq!(reason == StopReason::BreakerOpen, opens, "{act:?}");
    }
}

/// Makes one GET with settings of its `own`, on a route that is known to take 100 ms. Its attempts
/// end with `acts`; any further one hangs.
fn opens(settings: &ServiceSettings, own: &CallSettings, acts: &[Act]) -> bool {
    let bench = Bench::new(settings, 3);
    let mut now = bench.now;
    for _ in 0..16 {
        let (mut call, _) = bench.start(now);
        now = now + ms(100);
        report(&mut call, 0, OK, false, now);
    }
    let with_breaker = Policy::new(&settings.clone().breaker_min_calls(1)).unwrap();
    let (service, headers) = (bench.service.reconfigured(with_breaker, now), bench.headers);
    let policy = service.policy().for_request(&Method::GET, "/", own).unwrap();
    let mut call = Call::new(&service, &policy, CallRequest::new(&Method::GET, "/", &headers), now);
    let ending = loop {
        match call.poll(now, Waker::noop()) {
            Step::Send(attempt) => match acts.get(attempt) {
                Some(&act) => report(&mut call, attempt, act, false, now),
                None => call.on_sent(attempt),
            },
            Step::Wait(until) => now = until.expect("a call that hangs has a deadline"),
            Step::Done(ending) => break ending,
        }
    };
    assert!(ending.wants_fallback(), "{ending:?}");
    service.status(now).breaker == Some(BreakerState::Open)
}

#[test]
fn a_deadline_counts_unless_it_is_shorter_than_the_route_usually_takes() {
    let deadline = |millis| CallSettings::new().total_timeout(ms(millis));
    assert!(!opens(&in_turn(), &deadline(99), &[]));
    assert!(opens(&in_turn(), &deadline(101), &[]));
}

#[test]
fn the_services_own_timeout_counts_however_short_it_is() {
    let hurried = in_turn().total_timeout(ms(50));
    assert!(opens(&hurried, &CallSettings::new(), &[]));
    assert!(opens(&hurried, &CallSettings::new().total_timeout(ms(50)), &[]));
    assert!(!opens(&hurried, &CallSettings::new().total_timeout(ms(49)), &[]));
}

#[test]
fn a_short_deadline_does_not_excuse_what_the_service_did_within_it() {
    let hurried = CallSettings::new().total_timeout(ms(5));
    assert!(opens(&in_turn(), &hurried, &[Act::Status(503); 3]));
    assert!(opens(&in_turn(), &hurried, &[REFUSE; 3]));
    assert!(opens(&in_turn(), &hurried, &[TIME_OUT]));
    // With more time, this retry might well have succeeded.
    assert!(!opens(&in_turn(), &hurried, &[Act::Status(503)]));
}

#[test]
fn read_and_connect_timeouts_that_a_request_shortened_do_not_count_either() {
    let unanswered = Act::Fail(Failure::unsent(FailureKind::ConnectTimeout));
    let quick_read = CallSettings::new().read_timeout(ms(5));
    let quick_connect = CallSettings::new().connect_timeout(ms(5));
    assert!(!opens(&in_turn(), &quick_read, &[TIME_OUT; 3]));
    assert!(!opens(&in_turn(), &quick_connect, &[unanswered; 3]));
    assert!(opens(&in_turn(), &quick_read, &[unanswered; 3]));
    assert!(opens(&in_turn(), &quick_connect, &[TIME_OUT; 3]));
}
