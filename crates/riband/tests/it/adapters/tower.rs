//! What is special to the tower services.

use http::{Method, Request, Uri};
use http_body_util::BodyExt;
use riband::discovery::{Discovery, Updates};
use riband::tower::{Health, HealthStatus};
use riband::{BoxError, Client, ServiceSettings};
use riband_fleet::{Fleet, Reply};
use tonic::Code;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower_service::Service;

use crate::support::{client, in_turn, ms};

#[tokio::test]
async fn tonic_gets_the_statuses_that_a_channel_would_give() {
    let fleet = Fleet::start(1).unwrap();
    let check = async || {
        let origin = Uri::from_static("http://hello-service");
        let mut request = tonic::Request::new(HealthCheckRequest::default());
        request.set_timeout(ms(1000));
        HealthClient::with_origin(client(&fleet, in_turn()), origin)
            .check(request)
            .await
            .unwrap_err()
    };
    let grpc = Reply::ok().header("content-type", "application/grpc");
    fleet.script([grpc.trailer("grpc-status", "5"), Reply::hang()]);
    assert_eq!(check().await.code(), Code::NotFound);
    assert_eq!(check().await.code(), Code::DeadlineExceeded);

    fleet[0].kill();
    let status = check().await;
    assert_eq!(status.code(), Code::Unavailable);
    assert!(status.message().ends_with("the request did not run"), "{status}");
}

async fn ask(health: &Health, method: Method) -> (u16, bytes::Bytes) {
    let request = Request::builder().method(method).body(()).unwrap();
    let response = health.clone().call(request).await.unwrap();
    (response.status().as_u16(), response.collect().await.unwrap().to_bytes())
}

#[tokio::test]
async fn health_answers_as_actuator_does() {
    let health = Health::new();
    assert_eq!(ask(&health, Method::GET).await, (200, r#"{"status":"UP"}"#.into()));
    assert_eq!(ask(&health, Method::POST).await, (405, "".into()));
    health.set(HealthStatus::Down);
    assert_eq!(ask(&health, Method::GET).await, (503, r#"{"status":"DOWN"}"#.into()));
}

#[tokio::test]
async fn health_waits_for_the_first_lists() {
    struct Silent;
    impl Discovery for Silent {
        async fn watch(&self, _: &str, _: &Updates) -> Result<(), BoxError> {
            std::future::pending().await
        }
    }
    let builder = Client::builder().discovery(Silent).service("orders", ServiceSettings::new());
    let health = Health::new().after_ready(builder.build().unwrap());
    assert_eq!(ask(&health, Method::GET).await, (503, r#"{"status":"OUT_OF_SERVICE"}"#.into()));
}
