//! Which calls count against a service's breaker.

use std::task::Waker;

use http::Method;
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

/// Makes one GET with settings of its `own`. Its attempts end with `acts`; any further one hangs.
fn opens(settings: &ServiceSettings, own: &CallSettings, acts: &[Act]) -> bool {
    let Bench { service, headers, mut now } = Bench::new(&settings.clone().breaker_min_calls(1), 3);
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
fn a_deadline_counts_only_if_it_is_no_shorter_than_the_services() {
    let deadline = |millis| CallSettings::new().total_timeout(ms(millis));
    let patient = in_turn().total_timeout(ms(1000));
    assert!(!opens(&in_turn(), &deadline(5), &[]));
    assert!(!opens(&patient, &deadline(999), &[]));
    assert!(opens(&patient, &deadline(1000), &[]));
    assert!(opens(&patient, &CallSettings::new(), &[]));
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
