//! The Rust clients under test, all on one allocator. bench/README.md describes the protocols.

mod adapters;
mod bare;
mod callers;
mod engine;
mod relay;
mod worker;

use anyhow::{Result, bail};
use riband_bench_load::Workload;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USAGE: &str = "usage: relay PORT
       work CLIENT WORKLOAD TARGET
       proxy|copy ADDRESS WORKLOAD TARGET
       engine";

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["relay", port] => runtime(1)?.block_on(relay::listen(port.parse()?)),
        ["work", client, workload, target] => {
            callers::work(client, &serde_json::from_str(workload)?, &serde_json::from_str(target)?)
        }
        ["proxy", address, workload, target] => {
            let workload: Workload = serde_json::from_str(workload)?;
            let target = serde_json::from_str(target)?;
            runtime(workload.threads)?.block_on(bare::proxy(address.parse()?, &workload, &target))
        }
        ["copy", address, _, target] => {
            runtime(1)?.block_on(bare::copy(address.parse()?, &serde_json::from_str(target)?))
        }
        ["engine"] => Ok(serde_json::to_writer(std::io::stdout(), &engine::measure())?),
        _ => bail!(USAGE),
    }
}

fn runtime(threads: usize) -> Result<tokio::runtime::Runtime> {
    let mut builder = match threads {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    Ok(builder.worker_threads(threads).enable_all().build()?)
}
