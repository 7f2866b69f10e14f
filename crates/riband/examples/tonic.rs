//! A tonic client that calls a gRPC service by name while one of its instances is down.
//!
//! Run it with `cargo run -p riband --example tonic --features tower`.

use std::net::SocketAddr;

use riband::{Client, Uri};
use riband_fleet::Fleet;
use tokio::net::TcpListener;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

/// Starts gRPC's standard health service, which stands for any generated one.
async fn start_instance() -> std::io::Result<SocketAddr> {
    let (_, service) = tonic_health::server::health_reporter();
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let app = axum::Router::new().fallback_service(service);
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(address)
}

#[tokio::main]
async fn main() -> Result<(), riband::BoxError> {
    let down = Fleet::start(1)?;
    down[0].kill();
    let instances = [down[0].address(), start_instance().await?, start_instance().await?];
    let client = Client::builder().instances("hello-service", instances).build()?;

    // The client stands where a `Channel` would.
    let mut hello = HealthClient::with_origin(client, Uri::from_static("http://hello-service"));
    for _ in 0..10 {
        let answer = hello.check(HealthCheckRequest::default()).await?.into_inner();
        println!("{:?}", answer.status());
        assert_eq!(answer.status(), ServingStatus::Serving);
    }
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
