//! What the core costs a healthy call, and what a new list of instances costs.
//!
//! `cargo bench -p riband-core`

use std::collections::VecDeque;
use std::hint::black_box;
use std::task::Waker;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, Method, StatusCode};
use riband_core::policy::Policy;
use riband_core::settings::{RuleKind, ServiceSettings};
use riband_core::{Call, CallRequest, Instance, Instant, Reply, Service};

const CALLS: u32 = 100_000;
const IN_FLIGHT: usize = 16;
/// A call's figure is the best of this many runs, which leaves out what other processes cost.
const ROUNDS: usize = 20;
/// A replacement's figures are the medians of this many.
const REPLACEMENTS: usize = 21;

fn main() {
    let rules = [RuleKind::Adaptive, RuleKind::RoundRobin, RuleKind::ConsistentHash];
    // A call that finds no instance does all the rest: it is admitted, locks twice and is settled.
    let mut cases = vec![(RuleKind::Adaptive, 0)];
    cases.extend(rules.into_iter().flat_map(|rule| [(rule, 10), (rule, 10_000)]));
    let nanos = nanos_per_call(&cases);
    let rest = nanos[0];
    println!("A call with {IN_FLIGHT} in flight: in all, and less a refused call's {rest} ns:");
    for ((rule, size), whole) in cases.iter().zip(nanos).skip(1) {
        let (name, own) = (rule.name(), whole.saturating_sub(rest));
        println!("  {name:16} {size:6} instances {whole:5} ns {own:5} ns");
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

/// The cases take turns, so that a busy moment does not strike only one of them.
fn nanos_per_call(cases: &[(RuleKind, u32)]) -> Vec<u128> {
    let start = |&(rule, size)| (service(rule, size), Instant::ZERO, Duration::MAX);
    let mut runs: Vec<_> = cases.iter().map(start).collect();
    for _ in 0..ROUNDS {
        for (service, now, best) in &mut runs {
            *best = make_calls(service, CALLS, now).min(*best);
        }
    }
    runs.iter().map(|(.., best)| best.as_nanos() / u128::from(CALLS)).collect()
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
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
    let once = |round: usize| {
        let list = instances((round as u32 + 1) * changed, 10_000);
        std::thread::scope(|scope| {
            let replacing = scope.spawn(|| {
                let started = std::time::Instant::now();
                service.set_instances(list, Instant::ZERO);
                started.elapsed()
            });
            let (mut now, mut stall) = (Instant::ZERO, Duration::ZERO);
            while !replacing.is_finished() {
                stall = stall.max(make_calls(service, 1, &mut now));
            }
            (replacing.join().expect("replacing does not panic"), stall)
        })
    };
    let (took, stalls) = (0..REPLACEMENTS).map(once).unzip();
    (median(took), median(stalls))
}
