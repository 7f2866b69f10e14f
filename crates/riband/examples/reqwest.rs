//! Existing reqwest code, given service names, balancing and safe retries by one line.
//!
//! Run it with `cargo run -p riband --example reqwest --features reqwest`.

use riband_fleet::{Fleet, Reply};

#[tokio::main]
async fn main() -> Result<(), riband::BoxError> {
    let fleet = Fleet::start(2)?;
    let riband = riband::Client::builder().instances("hello-service", fleet.addresses()).build()?;

    let http = || reqwest::Client::builder().user_agent("shop/1.0").no_proxy();
    let client = riband.wrap_reqwest(http).build()?;

    fleet.script([Reply::status(503), Reply::ok().body("hello")]);
    let text = client.get("http://hello-service/hello").send().await?.text().await?;
    println!("GET: {text}, after trying {}", fleet.order());
    assert_eq!(text, "hello");

    fleet.clear_requests();
    fleet.script([Reply::status(503), Reply::ok()]);
    let response = client.post("http://hello-service/orders").body("one book").send().await?;
    println!("POST: {}, and not sent again", response.status());
    assert_eq!(fleet.requests().len(), 1);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
