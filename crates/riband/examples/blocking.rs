//! Calls a service by name with no async code.
//!
//! Run it with `cargo run -p riband --example blocking --features blocking`.

use riband_fleet::{Fleet, Reply};

fn main() -> Result<(), riband::BoxError> {
    let fleet = Fleet::start(2)?;
    fleet.script([Reply::status(503), Reply::ok().body("hello")]);
    let builder = riband::Client::builder().instances("hello-service", fleet.addresses());
    let client = builder.build_blocking()?;

    let response = client.get("http://hello-service/hello").send()?;
    for attempt in response.attempts() {
        println!("{attempt}");
    }
    assert_eq!(response.error_for_status()?.text()?, "hello");
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
