//! What the engine costs a healthy call, and what a new list of instances costs.

use std::collections::VecDeque;
use std::hint::black_box;
use std::task::Waker;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, Method, StatusCode};
use riband_bench_load::{EngineCost, Replacement};
use riband_core::policy::Policy;
use riband_core::settings::{RuleKind, ServiceSettings};
use riband_core::{Call, CallRequest, Instance, Instant, Reply, Service};

const CALLS: u32 = 100_000;
const IN_FLIGHT: usize = 16;
/// Each figure is the median of this many runs.
const ROUNDS: usize = 21;

pub fn measure() -> Vec<EngineCost> {
    let rules = [RuleKind::Adaptive, RuleKind::RoundRobin, RuleKind::ConsistentHash];
    // A call that finds no instance does all the rest: it is admitted, locks twice and is settled.
    let mut cases = vec![(RuleKind::Adaptive, 0)];
    cases.extend(rules.into_iter().flat_map(|rule| [(rule, 10), (rule, 10_000)]));
    let nanos = nanos_per_call(&cases);
    let cost = |(&(rule, instances), &call_nanos): (&(RuleKind, u32), &f64)| EngineCost {
        rule: rule.name().to_owned(),
        instances,
        call_nanos,
        pick_nanos: call_nanos - nanos[0],
        replacements: [1, instances].map(|changed| replace(rule, instances, changed)),
    };
    cases.iter().zip(&nanos).skip(1).map(cost).collect()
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
fn nanos_per_call(cases: &[(RuleKind, u32)]) -> Vec<f64> {
    let start = |&(rule, size)| (service(rule, size), Instant::ZERO, Vec::new());
    let mut runs: Vec<_> = cases.iter().map(start).collect();
    for _ in 0..ROUNDS {
        for (service, now, times) in &mut runs {
            times.push(make_calls(service, CALLS, now));
        }
    }
    runs.into_iter().map(|(.., times)| median_micros(times) * 1e3 / f64::from(CALLS)).collect()
}

fn median_micros(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e6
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

fn replace(rule: RuleKind, size: u32, changed: u32) -> Replacement {
    let service = &service(rule, size);
    let once = |round: usize| {
        let list = instances((round as u32 + 1) * changed, size);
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
    let (took, stalls) = (0..ROUNDS).map(once).unzip();
    Replacement { micros: median_micros(took), stall_micros: median_micros(stalls) }
}
