//! What a proxy costs beside CPU time: its start, its memory and its tail latency.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use riband_bench_load::{LeanClient, service_name, write_request};
use tokio::task::JoinSet;

use super::backend::Backend;
use super::usage::{Cores, resident_megabytes};
use crate::clock::{self, Clock, block_on};
use crate::programs::Proxy;

/// Long enough for a proxy to finish whatever it does after starting.
const SETTLING: Duration = Duration::from_millis(100);
const TICK: Duration = Duration::from_micros(100);

/// Starts a proxy. Returns the milliseconds to its first answer, and its megabytes after that.
pub fn start_up(proxy: Proxy, backend: &Backend) -> Result<(f64, f64)> {
    let server = backend.start_proxy(proxy)?;
    let first_answer = block_on(async {
        call(&LeanClient::new(server.address), &request(backend)).await?;
        Ok(server.process.started.elapsed())
    })?;
    std::thread::sleep(SETTLING);
    Ok((first_answer.as_secs_f64() * 1e3, resident_megabytes(server.process.family()[0])?))
}

/// The p99 in microseconds of calls that are due at an even `rate`, timed from when each was due.
pub fn p99(address: SocketAddr, backend: &Backend, rate: f64, duration: Duration) -> Result<f64> {
    let connections = backend.workload.in_flight;
    let calls = (rate * duration.as_secs_f64()) as usize;
    let load = async {
        let clock = Clock::start(TICK)?;
        let start = clock::now();
        let mut callers = JoinSet::new();
        for first in 0..connections {
            let (clock, client, request) =
                (clock.clone(), LeanClient::new(address), request(backend));
            callers.spawn(async move {
                let mut latencies = Vec::new();
                for number in (first..calls).step_by(connections) {
                    let due = start + Duration::from_secs_f64(number as f64 / rate);
                    clock.sleep_until(due).await;
                    call(&client, &request).await?;
                    // The first calls also open the connections.
                    if number >= calls / 10 {
                        latencies.push(clock::now().saturating_sub(due));
                    }
                }
                Ok(latencies)
            });
        }
        let latencies: Result<Vec<_>> = callers.join_all().await.into_iter().collect();
        let mut latencies = latencies?.concat();
        latencies.sort();
        Ok(latencies[latencies.len() * 99 / 100].as_secs_f64() * 1e6)
    };
    Cores::Helpers.pin(|| block_on(load))
}

fn request(backend: &Backend) -> Vec<u8> {
    let mut request = Vec::new();
    write_request(&mut request, &service_name(0), &backend.workload.path(0), "", None);
    request
}

async fn call(client: &LeanClient, request: &[u8]) -> Result<()> {
    let status = client.call(request).await?.status;
    ensure!(status == 200, "a call got {status}");
    Ok(())
}
