//! Measures what a change to a list of 10,000 instances costs.
//!
//! `cargo run --profile quick -p riband --example large_list`

use std::sync::mpsc;
use std::time::{Duration, Instant};

use riband::discovery::{Discovery, Updates};
use riband::{BoxError, Client, Instance};

const INSTANCES: u32 = 10_000;
const CHANGES: u32 = 200;

/// Replaces one instance at a time, and reports how long each list took to apply.
struct Rolling {
    /// The one that is called. The others stand by, and are never dialled.
    real: Instance,
    times: mpsc::Sender<Duration>,
}

impl Discovery for Rolling {
    async fn watch(&self, _: &str, updates: &Updates) -> Result<(), BoxError> {
        for first in 0..=CHANGES {
            let standing_by = (first..first + INSTANCES - 1).map(instance);
            let list = standing_by.chain([self.real.clone()]).collect();
            let began = Instant::now();
            updates.list(list);
            self.times.send(began.elapsed())?;
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        std::future::pending().await
    }
}

fn instance(number: u32) -> Instance {
    let mut instance = Instance::new(format!("host-{number}.invalid"), 8080);
    instance.priority = 1;
    instance.id = Some(format!("orders-{number}"));
    instance.zone = Some(format!("zone-{}", number % 3));
    instance.metadata.insert("version".to_owned(), "1".to_owned());
    instance
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let fleet = riband_fleet::Fleet::start(1)?;
    let (times, applied) = mpsc::channel();
    let source = Rolling { real: fleet[0].address().into(), times };
    let client =
        Client::builder().discovery(source).service("orders", Default::default()).build()?;
    let timed_call = async || {
        let began = Instant::now();
        client.get("http://orders/").send().await.map(|_| began.elapsed())
    };
    timed_call().await?;
    applied.recv()?;

    let (mut changes, mut during, mut after) = (Vec::new(), Vec::new(), Vec::new());
    while changes.len() < CHANGES as usize {
        during.push(timed_call().await?);
        changes.extend(applied.try_iter());
    }
    while after.len() < during.len() {
        after.push(timed_call().await?);
    }
    report("applying a change", changes);
    report("a call meanwhile", during);
    report("a call afterwards", after);
    Ok(())
}

fn report(what: &str, mut times: Vec<Duration>) {
    times.sort();
    let [median, p99, worst] =
        [50, 99, 100].map(|percent| times[(times.len() - 1) * percent / 100]);
    println!("{what}: median {median:.2?}, p99 {p99:.2?}, worst {worst:.2?}");
}
