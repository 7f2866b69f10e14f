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
struct Rolling(mpsc::Sender<Duration>);

impl Discovery for Rolling {
    async fn watch(&self, _: &str, updates: &Updates) -> Result<(), BoxError> {
        for first in 0..=CHANGES {
            let list = (first..first + INSTANCES).map(instance).collect();
            let began = Instant::now();
            updates.list(list);
            self.0.send(began.elapsed())?;
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        std::future::pending().await
    }
}

fn instance(number: u32) -> Instance {
    let mut instance = Instance::new(format!("host-{number}.test"), 8080);
    instance.id = Some(format!("orders-{number}"));
    instance.zone = Some(format!("zone-{}", number % 3));
    instance.metadata.insert("version".to_owned(), "1".to_owned());
    instance
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let (sender, times) = mpsc::channel();
    let client = Client::builder()
        .discovery(Rolling(sender))
        .service("orders", riband::ServiceSettings::new().zone("zone-0"))
        .build()?;
    client.warm_up().await?;
    let mut times: Vec<_> = times.iter().skip(1).take(CHANGES as usize).collect();
    times.sort();
    let percentile = |percent: usize| times[(times.len() - 1) * percent / 100];
    println!("median {:?}, p99 {:?}, worst {:?}", percentile(50), percentile(99), percentile(100));
    Ok(())
}
