//! A retry strategy of your own: wait for a service that says a lock is held.
//!
//! Run it with `cargo run -p riband --example custom_strategy`.

use std::time::Duration;

use riband::{CallContext, Client, Hooks, Reply, RetryStrategy, StatusCode};
use riband_fleet::{Fleet, Reply as Scripted};

struct WhileLocked;

impl RetryStrategy for WhileLocked {
    /// A yes holds for any method, so say it only where the service promises that it did nothing.
    fn should_retry(&self, reply: &Reply<'_>, count: u32, _: &CallContext<'_>) -> bool {
        reply.status == StatusCode::LOCKED && count <= 3
    }

    fn interval(&self, _: &Reply<'_>, count: u32) -> Duration {
        Duration::from_millis(20) * count
    }
}

#[tokio::main]
async fn main() -> Result<(), riband::BoxError> {
    let fleet = Fleet::start(2)?;
    fleet.script([Scripted::status(423), Scripted::status(423), Scripted::status(201)]);
    let client = Client::builder()
        .instances("stock-service", fleet.addresses())
        .hooks("stock-service", Hooks::new().strategy(WhileLocked))
        .build()?;

    let response = client.post("http://stock-service/reservations").body("one book").send().await?;
    for attempt in response.attempts() {
        println!("{attempt}");
    }
    assert_eq!(response.status(), StatusCode::CREATED);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
