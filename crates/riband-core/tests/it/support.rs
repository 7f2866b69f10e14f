//! Runs calls against scripted instances named A, B, C and so on.

use std::task::Waker;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, Method, StatusCode};
use riband_core::policy::Policy;
use riband_core::settings::{RuleKind, ServiceSettings};
use riband_core::{
    Call, CallRequest, Ending, Failure, FailureKind, Instance, Instant, Reply, Service, Step,
};

/// What an instance does with an attempt.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Act {
    Status(u16),
    /// A status with `Retry-After` in seconds.
    After(u16, u64),
    Fail(Failure),
}

pub(crate) const OK: Act = Act::Status(200);
pub(crate) const REFUSE: Act = Act::Fail(Failure::unsent(FailureKind::Connect));
pub(crate) const TIME_OUT: Act = Act::Fail(Failure::sent(FailureKind::ReadTimeout));

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn in_turn() -> ServiceSettings {
    ServiceSettings::new().rule(RuleKind::RoundRobin)
}

pub(crate) fn instances(count: u8) -> Vec<Instance> {
    (0..count).map(|index| Instance::new(char::from(b'a' + index), 80)).collect()
}

pub(crate) fn letter(instance: &Instance) -> char {
    instance.host.chars().next().unwrap().to_ascii_uppercase()
}

pub(crate) fn report(call: &mut Call<'_>, attempt: usize, act: Act, streaming: bool, now: Instant) {
    let (status, retry_after) = match act {
        Act::Fail(failure) => return call.on_failure(attempt, failure, now),
        Act::Status(status) => (status, None),
        Act::After(status, seconds) => (status, Some(Duration::from_secs(seconds))),
    };
    let headers = HeaderMap::new();
    let mut reply = Reply::new(StatusCode::from_u16(status).unwrap(), &headers, SystemTime::now);
    reply.retry_after = retry_after;
    reply.streaming = streaming;
    call.on_reply(attempt, &reply, now);
}

pub(crate) fn count(order: &str, name: char) -> usize {
    order.matches(name).count()
}

pub(crate) fn relist(bench: &Bench, count: u8, change: impl Fn(char, &mut Instance)) {
    let mut list = instances(count);
    list.iter_mut().for_each(|instance| change(letter(instance), instance));
    bench.service.set_instances(list, bench.now);
}

/// Starts `count` calls, leaves them running and returns where they went.
pub(crate) fn pile_up(bench: &Bench, count: usize) -> (String, Vec<Call<'_>>) {
    let (calls, order) = (0..count).map(|_| bench.start(bench.now)).unzip();
    (order, calls)
}

pub(crate) struct Bench {
    pub(crate) service: Service,
    pub(crate) now: Instant,
    pub(crate) headers: HeaderMap,
}

/// One finished call.
#[derive(Debug)]
pub(crate) struct Run {
    /// The instances tried, such as `AAB`.
    pub(crate) order: String,
    /// The wait before each attempt after the first.
    pub(crate) waits: Vec<Duration>,
    pub(crate) ending: Ending,
}

impl Bench {
    pub(crate) fn new(settings: &ServiceSettings, count: u8) -> Self {
        let service = Service::new("s".parse().unwrap(), Policy::new(settings).unwrap(), 1, None);
        service.set_instances(instances(count), Instant::ZERO);
        Self { service, now: Instant::ZERO, headers: HeaderMap::new() }
    }

    /// Another caller of the same service, with a clock of its own.
    pub(crate) fn twin(&self) -> Self {
        let service = self.service.reconfigured(self.service.policy().clone(), self.now);
        Self { service, now: self.now, headers: self.headers.clone() }
    }

    /// Starts a GET and returns it with the instance that it went to.
    pub(crate) fn start(&self, now: Instant) -> (Call<'_>, char) {
        let request = CallRequest::new(&Method::GET, "/", &self.headers);
        let mut call = Call::new(&self.service, &self.service.policy().call, request, now);
        assert_eq!(call.poll(now, Waker::noop()), Step::Send(0));
        let name = letter(call.attempts()[0].instance());
        (call, name)
    }

    /// Makes a call in which each attempt takes 1 ms.
    pub(crate) fn call(&mut self, method: &Method, mut act: impl FnMut(char) -> Act) -> Run {
        let request = CallRequest::new(method, "/", &self.headers);
        let policy = self.service.policy().for_route(method, "/");
        let mut call = Call::new(&self.service, policy, request, self.now);
        let (mut order, mut waits, mut last_end) = (String::new(), Vec::new(), None);
        loop {
            match call.poll(self.now, Waker::noop()) {
                Step::Send(attempt) => {
                    waits.extend(last_end.map(|end| self.now - end));
                    let name = letter(call.attempts()[attempt].instance());
                    order.push(name);
                    self.now = self.now + ms(1);
                    last_end = Some(self.now);
                    report(&mut call, attempt, act(name), false, self.now);
                }
                Step::Wait(until) => self.now = until.expect("nothing is running"),
                Step::Done(ending) => return Run { order, waits, ending },
            }
        }
    }

    /// Where `count` successive GETs go.
    pub(crate) fn spread(&mut self, count: usize, mut act: impl FnMut(char) -> Act) -> String {
        (0..count).map(|_| self.call(&Method::GET, &mut act).order).collect()
    }
}
