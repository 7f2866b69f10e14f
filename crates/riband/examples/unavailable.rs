//! Retries a 503 as Apache HttpClient's `ServiceUnavailableRetryStrategy` does, on an ordinary URL.
//!
//! Run it with `cargo run -p riband --example unavailable`.

use std::time::Duration;

use riband::{Client, Hooks, ServiceUnavailableRetry};
use riband_fleet::{Fleet, Reply};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = Fleet::start(1)?;
    server.script([Reply::status(503), Reply::status(503), Reply::ok().body("order accepted")]);

    // Unlike the default plan, the strategy resends a POST too. In a client that also had services,
    // it would do that only for them.
    let strategy = ServiceUnavailableRetry::new(3, Duration::from_millis(200))?;
    let client = Client::builder().default_hooks(Hooks::new().strategy(strategy)).build()?;

    let response = client.post(server[0].url("/orders")).body("one book").send().await?;
    for attempt in response.attempts() {
        println!("{attempt}");
    }
    println!("{}", response.error_for_status()?.text().await?);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
