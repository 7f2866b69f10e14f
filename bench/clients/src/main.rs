//! The Rust clients under test, all on one allocator. bench/README.md describes the protocols.

mod adapters;
mod callers;
mod relay;
mod worker;

use anyhow::{Result, bail};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["relay", port] => runtime(1)?.block_on(relay::listen(port.parse()?)),
        ["work", client, workload, target] => {
            callers::work(client, &serde_json::from_str(workload)?, &serde_json::from_str(target)?)
        }
        _ => bail!("usage: relay PORT, or work CLIENT WORKLOAD TARGET"),
    }
}

fn runtime(threads: usize) -> Result<tokio::runtime::Runtime> {
    let mut builder = match threads {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    Ok(builder.worker_threads(threads).enable_all().build()?)
}
