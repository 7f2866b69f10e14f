//! Random kills, hangs, resets and cancellations, for `RIBAND_SOAK_SECONDS` from `RIBAND_SOAK_SEED`.
//!
//! The seed fixes what each caller sends and the order of the faults. How they interleave is up to
//! the machine.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use riband_fleet::{Fleet, Reply, Request};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::support::{Caller, get, request, start};

const INSTANCES: usize = 4;
const CALLERS: u64 = 16;

/// What was seen, by kind.
type Tally = Mutex<BTreeMap<&'static str, usize>>;

#[derive(Default)]
struct Record {
    tally: Tally,
    posts: Mutex<HashSet<String>>,
    /// POSTs of which the sidecar said that they did not run.
    unsent: Mutex<Vec<String>>,
    /// Whether each instance hangs now.
    hanging: Mutex<[bool; INSTANCES]>,
}

impl Record {
    fn count(&self, what: &'static str) {
        *self.tally.lock().entry(what).or_default() += 1;
    }
}

fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a whole number"))
}

/// The body that goes with `/ID/SIZE`, up and down. No two calls have the same.
fn body_of(path: &str) -> Bytes {
    let size: usize = path.rsplit('/').next().unwrap().parse().unwrap();
    Bytes::from(path.repeat(size / path.len() + 1)).slice(..size)
}

/// One instance's answer, which is mostly right.
fn reply(record: &Record, index: usize, seen: &Request, rng: &mut Xoshiro256PlusPlus) -> Reply {
    let body = body_of(seen.path());
    if seen.method == "POST" && !record.posts.lock().insert(seen.target.clone()) {
        record.count("WRONG: a POST ran twice");
    }
    if seen.method != "GET" && seen.body_is_whole && seen.body != body {
        record.count("WRONG: an instance got a wrong body");
    }
    let (half, whole) = (body.len() / 2, Reply::ok().body(body));
    match rng.random_range(0..200) {
        _ if record.hanging.lock()[index] => Reply::hang(),
        0 => Reply::hang(),
        1 | 2 => Reply::reset(),
        3 => Reply::close(),
        4 => whole.cut_after(half),
        5 => whole.chunked().cut_after(half),
        6 => whole.chunked().stall_after(half),
        7..12 => Reply::status(503).body("busy"),
        12..50 => whole.chunked(),
        _ => whole.delay(Duration::from_millis(rng.random_range(0..8))),
    }
}

async fn break_instances(fleet: &Fleet, record: &Record, seed: u64, until: Instant) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    while Instant::now() < until {
        let index = rng.random_range(0..INSTANCES);
        let lasting = Duration::from_millis(rng.random_range(50..400));
        match rng.random_range(0..3) {
            0 => {
                record.count("kills");
                fleet[index].kill();
                sleep(lasting).await;
                fleet[index].restart().unwrap();
            }
            1 => {
                record.count("hangs");
                record.hanging.lock()[index] = true;
                sleep(lasting).await;
                record.hanging.lock()[index] = false;
            }
            _ => fleet[index].close_connections(),
        }
        sleep(lasting).await;
    }
}

/// A call that is stuck fails the test through the patience of [`Caller`].
async fn keep_calling(address: String, record: Arc<Record>, id: u64, seed: u64, until: Instant) {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed << 16 | id);
    let is_http2 = id.is_multiple_of(4);
    let mut caller = Caller::connect(&address, is_http2).await.unwrap();
    for number in (0..).take_while(|_| Instant::now() < until) {
        if !caller.is_open().await {
            caller = Caller::connect(&address, is_http2).await.unwrap();
        }
        let method = ["GET", "GET", "POST", "PUT"][rng.random_range(0..4)];
        let largest = match rng.random_range(0..200) {
            0 => 2 << 20,
            1..10 => 100_000,
            _ => 2000,
        };
        let path = format!("/{id}-{number}/{}", rng.random_range(16..largest));
        let body = body_of(&path);
        let sent = if method == "GET" { Bytes::new() } else { body.clone() };
        let cancel_after = match rng.random_range(0..20) {
            0 => Duration::from_micros(rng.random_range(0..5000)),
            _ => Duration::MAX,
        };
        let outcome = timeout(cancel_after, caller.call(request(method, &path, &[], sent))).await;
        record.count(match outcome {
            Err(_) => "cancelled",
            Ok(Err(_)) => "cut off",
            Ok(Ok(response)) => match response.headers().get("riband-may-have-run") {
                Some(may_have_run) => {
                    if may_have_run == "false" && method == "POST" {
                        record.unsent.lock().push(path);
                    }
                    "failed"
                }
                None if response.status() == 200 && *response.body() == body => "answered",
                None if response.status() == 503 && response.body() == "busy" => "busy",
                None => "WRONG: a caller got a wrong response",
            },
        });
        sleep(Duration::from_millis(rng.random_range(0..40))).await;
    }
}

/// A process's open descriptors and resident kilobytes.
#[cfg(target_os = "linux")]
fn usage(id: u32) -> (usize, usize) {
    let descriptors = std::fs::read_dir(format!("/proc/{id}/fd")).unwrap().count();
    let status = std::fs::read_to_string(format!("/proc/{id}/status")).unwrap();
    let resident = status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap();
    (descriptors, resident.parse().unwrap())
}

#[tokio::test]
async fn random_faults_repeat_no_post_mix_up_no_body_and_leak_nothing() {
    let (seconds, seed) = (variable("RIBAND_SOAK_SECONDS", 4), variable("RIBAND_SOAK_SEED", 1));
    let settings = "hello.ribbon.ReadTimeout=250\nriband.default.hedge.enabled=true\n\
                    riband.default.pool.idle-timeout=1s";
    let (fleet, proxy) = start(INSTANCES, settings).await;
    #[cfg(target_os = "linux")]
    let (descriptors, resident) = usage(proxy.id());
    assert_eq!(proxy.send(get("/")).await.status(), 200);

    fleet.set_recording(false);
    let record = Arc::new(Record::default());
    for index in 0..INSTANCES {
        let rng = Mutex::new(Xoshiro256PlusPlus::seed_from_u64(!seed ^ index as u64));
        let record = record.clone();
        fleet[index]
            .respond(move |seen| std::future::ready(reply(&record, index, &seen, &mut rng.lock())));
    }
    let until = Instant::now() + Duration::from_secs(seconds);
    let callers: JoinSet<_> = (1..=CALLERS)
        .map(|id| keep_calling(proxy.address.clone(), record.clone(), id, seed, until))
        .collect();
    tokio::join!(break_instances(&fleet, &record, seed, until), callers.join_all());
    riband_fleet::eventually(|| fleet.open_connections() == 0).await;

    let tally = record.tally.lock().clone();
    println!("seed {seed}, {seconds} s: {tally:?}");
    assert!(!tally.keys().any(|kind| kind.starts_with("WRONG")));
    assert!(tally["answered"] > tally.values().sum::<usize>() / 2);
    assert!(record.unsent.lock().iter().all(|path| !record.posts.lock().contains(path)));

    #[cfg(target_os = "linux")]
    {
        // The code that has run since the start accounts for a few megabytes.
        let is_at_rest = |(open, used)| open <= descriptors && used < resident + 8 * 1024;
        println!("descriptors and resident KB: {:?} at the start", (descriptors, resident));
        println!("{:?} when the calls ended", usage(proxy.id()));
        sleep(Duration::from_secs(seconds / 30)).await;
        riband_fleet::eventually(|| is_at_rest(usage(proxy.id()))).await;
        println!("{:?} at rest", usage(proxy.id()));
    }
}
