//! Makes calls as fast as it can, for as long as each line of input asks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use riband_bench_load::{Target, Workload};
use tokio::task::JoinSet;

/// A client, set up for a workload.
pub trait Caller: Sized + Send + Sync + 'static {
    fn new(workload: &Workload, target: &Target) -> Result<Self>;

    /// Makes a call and reads its response to the end. Returns the status and the body's length.
    fn call(&self, number: usize) -> impl Future<Output = Result<(u16, usize)>> + Send;
}

pub fn work<C: Caller>(workload: &Workload, target: &Target) -> Result<()> {
    let runtime = crate::runtime(workload.threads)?;
    let caller = Arc::new(runtime.block_on(async { C::new(workload, target) })?);
    obey(|duration, first| runtime.block_on(round(&caller, workload, duration, first)))
}

/// As [`work`], for a client whose `call` blocks.
pub fn work_on_threads(
    workload: &Workload,
    call: impl Fn(usize) -> Result<(u16, usize)> + Sync,
) -> Result<()> {
    obey(|duration, first| {
        let end = Instant::now() + duration;
        let keep_calling = || {
            let mut calls = 0;
            while calls == 0 || Instant::now() < end {
                check(call(first + calls)?, workload.download)?;
                calls += 1;
            }
            Ok(calls)
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> =
                (0..workload.in_flight).map(|_| scope.spawn(keep_calling)).collect();
            threads.into_iter().map(|thread| thread.join().expect("a caller panicked")).sum()
        })
    })
}

fn check(answer: (u16, usize), download: usize) -> Result<()> {
    ensure!(answer == (200, download), "a call got (status, bytes) {answer:?}");
    Ok(())
}

/// Runs a `round` for each line of input, telling it how many calls came before.
fn obey(round: impl Fn(Duration, usize) -> Result<usize>) -> Result<()> {
    let mut made = 0;
    for line in std::io::stdin().lines() {
        let duration = Duration::from_millis(line?.parse()?);
        let calls = round(duration, made)?;
        made += calls;
        println!("{calls}");
    }
    Ok(())
}

async fn round<C: Caller>(
    caller: &Arc<C>,
    workload: &Workload,
    duration: Duration,
    first: usize,
) -> Result<usize> {
    let &Workload { in_flight, download, .. } = workload;
    let is_over = Arc::new(AtomicBool::new(false));
    let mut tasks = JoinSet::new();
    for task in 0..in_flight {
        let (caller, is_over) = (caller.clone(), is_over.clone());
        // Far apart, so that between them the tasks reach every service and path.
        let first = first + task * 7919;
        tasks.spawn(async move {
            let mut calls = 0;
            while calls == 0 || !is_over.load(Ordering::Relaxed) {
                check(caller.call(first + calls).await?, download)?;
                calls += 1;
            }
            Ok(calls)
        });
    }
    tokio::time::sleep(duration).await;
    is_over.store(true, Ordering::Relaxed);
    tasks.join_all().await.into_iter().sum()
}
