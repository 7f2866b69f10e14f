//! What the core costs a healthy call, and what a new list of instances costs.
//!
//! `cargo bench -p riband-core`

use std::collections::VecDeque;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, Method, StatusCode};
use riband_core::policy::Policy;
use riband_core::settings::{RuleKind, ServiceSettings};
use riband_core::{Call, CallRequest, Instance, Instant, Reply, Service};

const CALLS: u32 = 200_000;
const IN_FLIGHT: usize = 16;
/// Each figure is the best of this many runs, which leaves out what other processes cost.
const RUNS: usize = 15;

fn main() {
    // A call that finds no instance does all the rest: it is admitted, locks twice and is settled.
    let rest = nanos_per_call(&service(RuleKind::Adaptive, 0));
    println!(
        "A call with {IN_FLIGHT} in flight: in all, and less the {rest} ns that a refused call takes:"
    );
    for rule in [RuleKind::Adaptive, RuleKind::RoundRobin, RuleKind::ConsistentHash] {
        for size in [10, 10_000] {
            let whole = nanos_per_call(&service(rule, size));
            let (name, own) = (rule.name(), whole.saturating_sub(rest));
            println!("  {name:16} {size:6} instances {whole:5} ns {own:5} ns");
        }
    }

    println!("Replacing a list of 10,000 instances, and the longest that a call took meanwhile:");
    for rule in [RuleKind::Adaptive, RuleKind::ConsistentHash, RuleKind::Sticky] {
        for changed in [1, 10_000] {
            let (took, stall) = replace(&service(rule, 10_000), changed);
            println!("  {:16} {changed:6} changed {took:9.2?} {stall:9.2?}", rule.name());
        }
    }
}

fn service(rule: RuleKind, size: u32) -> Service {
    let policy = Policy::new(&ServiceSettings::new().rule(rule)).expect("valid settings");
    let service = Service::new("bench".parse().expect("a valid name"), policy, 1, None);
    service.set_instances(instances(0, size), Instant::ZERO);
    service
}

fn instances(first: u32, count: u32) -> Vec<Instance> {
    let address = |number| std::net::Ipv4Addr::from((10 << 24) + number).to_string();
    (first..first + count).map(|number| Instance::new(address(number), 8080)).collect()
}

fn best(mut run: impl FnMut() -> Duration) -> Duration {
    (0..RUNS).map(|_| run()).min().unwrap_or_default()
}

fn nanos_per_call(service: &Service) -> u128 {
    let mut now = Instant::ZERO;
    best(|| make_calls(service, CALLS, &mut now)).as_nanos() / u128::from(CALLS)
}

fn make_calls(service: &Service, count: u32, now: &mut Instant) -> Duration {
    let headers = HeaderMap::new();
    let paths: Vec<_> = (0..count.min(4096)).map(|id| format!("/items/{id}")).collect();
    let reply = Reply::new(StatusCode::OK, &headers, SystemTime::now);
    let mut running = VecDeque::with_capacity(IN_FLIGHT + 1);

    let started = std::time::Instant::now();
    for (number, path) in (0..count).zip(paths.iter().cycle()) {
        // Uneven gaps give uneven latencies, so that some answers are judged as on the slow side.
        *now = *now + Duration::from_micros(u64::from(number.wrapping_mul(0x9e37_79b9) >> 25));
        let request = CallRequest::new(&Method::GET, black_box(path), &headers);
        let call = running.push_back_mut(Call::new(service, &service.policy().call, request, *now));
        black_box(call.poll(*now, Waker::noop()));
        if running.len() > IN_FLIGHT {
            if !running[0].attempts().is_empty() {
                running[0].on_reply(0, &reply, *now);
            }
            black_box(running[0].poll(*now, Waker::noop()));
            running.pop_front();
        }
    }
    started.elapsed()
}

/// The time that one replacement takes, and that of the slowest call on another thread meanwhile.
fn replace(service: &Service, changed: u32) -> (Duration, Duration) {
    let (mut first, mut shortest_stall) = (0, Duration::MAX);
    let took = best(|| {
        first += changed;
        let (list, done) = (instances(first, 10_000), AtomicBool::new(false));
        std::thread::scope(|scope| {
            let replacing = scope.spawn(|| {
                let started = std::time::Instant::now();
                service.set_instances(list, Instant::ZERO);
                done.store(true, Ordering::Relaxed);
                started.elapsed()
            });
            let (mut now, mut stall) = (Instant::ZERO, Duration::ZERO);
            while !done.load(Ordering::Relaxed) {
                stall = stall.max(make_calls(service, 1, &mut now));
            }
            shortest_stall = shortest_stall.min(stall);
            replacing.join().expect("replacing does not panic")
        })
    });
    (took, shortest_stall)
}
