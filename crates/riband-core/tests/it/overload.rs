//! The client-side queue of an overloaded service.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::task::{Wake, Waker};

use http::Method;
use riband_core::policy::Policy;
use riband_core::settings::ServiceSettings;
use riband_core::{
    Call, CallRequest, Event, Instant, Observer, Service, ServiceName, Step, StopReason,
};

use crate::support::{Bench, OK, instances, ms, report};

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn settings() -> ServiceSettings {
    ServiceSettings::new().read_timeout(ms(1000))
}

/// A lone worker that keeps up with a call every millisecond for a second, then takes four.
struct Backlog<'a> {
    bench: &'a Bench,
    now: Instant,
    running: VecDeque<Call<'a>>,
}

/// A call in the client's queue.
struct Queued<'a> {
    call: Call<'a>,
    woken: Arc<Flag>,
    step: Step,
}

impl<'a> Backlog<'a> {
    /// Runs until the service has a limit, or for two seconds.
    fn build(bench: &'a Bench) -> Self {
        let mut backlog = Self { bench, now: bench.now, running: VecDeque::new() };
        for millis in (0..2000).take_while(|_| bench.service.status(bench.now).limit.is_none()) {
            backlog.running.push_back(bench.start(backlog.now).0);
            backlog.now = backlog.now + ms(1);
            if millis < 1000 || millis % 4 == 0 {
                backlog.serve_one();
            }
        }
        backlog
    }

    fn serve_one(&mut self) {
        report(&mut self.running.pop_front().unwrap(), 0, OK, false, self.now);
    }

    fn add(&self, body_bytes: u64) -> Queued<'a> {
        let service = &self.bench.service;
        let mut request = CallRequest::new(&Method::POST, "/", &self.bench.headers);
        request.body_bytes = body_bytes;
        let mut call = Call::new(service, &service.policy().call, request, self.now);
        let woken = Arc::new(Flag::default());
        let step = call.poll(self.now, &woken.clone().into());
        Queued { call, woken, step }
    }

    /// Serves calls until one of `queued` has its turn, and returns which.
    fn next_turn(&mut self, queued: &[Queued<'_>]) -> usize {
        loop {
            self.serve_one();
            if let Some(at) = queued.iter().position(|call| call.woken.0.load(Ordering::Relaxed)) {
                return at;
            }
        }
    }
}

fn is_shed(step: Step) -> bool {
    matches!(step, Step::Done(ending) if ending.reason == StopReason::Shed && ending.wants_fallback())
}

#[test]
fn calls_wait_their_turn_in_order_and_leak_nothing() {
    let bench = Bench::new(&settings(), 1);
    let mut backlog = Backlog::build(&bench);
    let mut queued: Vec<_> = (0..8).map(|_| backlog.add(0)).collect();
    // A write decides after one read timeout whether to wait for another.
    assert_eq!(queued[0].step, Step::Wait(Some(backlog.now + ms(1000))));
    assert_eq!(bench.service.status(backlog.now).calls_queued, 8);

    assert_eq!(backlog.next_turn(&queued), 0);
    // A call that is dropped with its turn unused passes it on.
    drop(queued.remove(0));
    assert!(queued[0].woken.0.load(Ordering::Relaxed));
    assert_eq!(queued[0].call.poll(backlog.now, Waker::noop()), Step::Send(0));

    drop((queued, backlog));
    let status = bench.service.status(bench.now);
    assert_eq!((status.calls_in_flight, status.calls_queued), (0, 0));
}

#[test]
fn once_a_call_has_waited_a_timeout_the_newest_goes_first() {
    for (waited, expected) in [(999, 0), (1001, 1)] {
        let bench = Bench::new(&settings(), 1);
        let mut backlog = Backlog::build(&bench);
        let queued = [backlog.add(0), backlog.add(0)];
        backlog.now = backlog.now + ms(waited);
        assert_eq!(backlog.next_turn(&queued), expected);
    }
}

#[test]
fn a_call_is_shed_unsent_after_two_read_timeouts_or_at_its_deadline() {
    for (settings, patience) in [(settings(), 2000), (settings().total_timeout(ms(1500)), 1500)] {
        let bench = Bench::new(&settings, 1);
        let backlog = Backlog::build(&bench);
        let mut call = backlog.add(0).call;
        assert!(matches!(call.poll(backlog.now + ms(patience - 1), Waker::noop()), Step::Wait(_)));
        assert!(is_shed(call.poll(backlog.now + ms(patience), Waker::noop())));
        assert!(call.attempts().is_empty());
    }
}

#[test]
fn a_call_is_not_let_in_just_before_its_deadline() {
    let bench = Bench::new(&settings().total_timeout(ms(1000)), 1);
    let mut backlog = Backlog::build(&bench);
    let mut queued = [backlog.add(0)];
    backlog.now = backlog.now + (ms(1000) - std::time::Duration::from_micros(100));
    backlog.next_turn(&queued);
    assert!(is_shed(queued[0].call.poll(backlog.now, Waker::noop())));
    assert!(queued[0].call.attempts().is_empty());
}

#[test]
fn until_a_call_is_lost_a_full_queue_lets_its_oldest_in_and_sheds_nothing() {
    let bench = Bench::new(&settings(), 1);
    let backlog = Backlog::build(&bench);
    let mut queued: Vec<_> = (0..16_385).map(|_| backlog.add(0)).collect();
    assert!(!queued.iter().any(|call| is_shed(call.step)));
    assert_eq!(bench.service.status(backlog.now).calls_queued, 16_384);
    assert_eq!(queued[0].call.poll(backlog.now, Waker::noop()), Step::Send(0));
}

#[test]
fn until_a_call_is_lost_a_body_too_large_for_the_queue_is_let_in_and_no_other_call_with_it() {
    for bytes in [64 << 20, u64::MAX] {
        let bench = Bench::new(&settings(), 1);
        let backlog = Backlog::build(&bench);
        let _queued: Vec<_> = (0..100).map(|_| backlog.add(1)).collect();
        assert_eq!(backlog.add(bytes).step, Step::Send(0));
        assert_eq!(bench.service.status(backlog.now).calls_queued, 100);
    }
}

#[test]
fn once_a_call_is_lost_a_full_queue_sheds() {
    let bench = Bench::new(&settings(), 1);
    let mut backlog = Backlog::build(&bench);
    backlog.running.pop_front().unwrap().leave(backlog.now);
    let large = backlog.add(64 << 20);
    assert!(!is_shed(large.step) && is_shed(backlog.add(1).step));
    drop(large);

    let queued: Vec<_> = (0..16_385).map(|_| backlog.add(0)).collect();
    assert_eq!(queued.iter().position(|call| is_shed(call.step)), Some(16_384));
}

#[test]
fn switching_it_off_lets_the_queue_go() {
    let off = settings().overload_control(false);
    assert_eq!(Backlog::build(&Bench::new(&off, 1)).add(0).step, Step::Send(0));

    let bench = Bench::new(&settings(), 1);
    let backlog = Backlog::build(&bench);
    let mut queued = backlog.add(0);
    let service = bench.service.reconfigured(Policy::new(&off).unwrap(), backlog.now);
    assert!(queued.woken.0.load(Ordering::Relaxed) && service.status(backlog.now).limit.is_none());
    assert_eq!(queued.call.poll(backlog.now, Waker::noop()), Step::Send(0));
}

/// Once it has a service, it counts that service's members at each event.
struct Counter(OnceLock<Service>, mpsc::Sender<usize>);

impl Observer for Counter {
    fn observe(&self, _: &ServiceName, _: Instant, _: &Event<'_>) {
        if let Some(service) = self.0.get() {
            self.1.send(service.members().len()).ok();
        }
    }
}

#[test]
fn an_observer_that_hears_of_a_reload_may_ask_for_the_members() {
    let (counts, counted) = mpsc::channel();
    std::thread::spawn(move || {
        let counter = Arc::new(Counter(OnceLock::new(), counts));
        let policy = Policy::new(&settings()).unwrap();
        let service = Service::new("s".parse().unwrap(), policy, 1, Some(counter.clone()));
        service.set_instances(instances(1), Instant::ZERO);
        let bench = Bench { service, ..Bench::new(&settings(), 1) };
        let backlog = Backlog::build(&bench);
        counter.0.set(bench.twin().service).unwrap();
        let off = Policy::new(&settings().overload_control(false)).unwrap();
        drop(bench.service.reconfigured(off, backlog.now));
    });
    assert_eq!(counted.recv_timeout(ms(20_000)), Ok(1));
}

#[test]
fn a_limit_that_is_full_of_stuck_calls_lets_go() {
    let bench = Bench::new(&settings(), 1);
    let mut backlog = Backlog::build(&bench);
    backlog.now = backlog.now + ms(1001);
    assert_eq!(backlog.add(0).step, Step::Send(0));
}
