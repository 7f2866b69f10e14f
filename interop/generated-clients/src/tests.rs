use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use orders_client::apis::default_api;
use riband::config::{Format, Loader};
use riband_fleet::{Fleet, Reply};
use tonic::{Code, Request, Response, Status};

use crate::with_tonic::orders_server::{Orders, OrdersServer};
use crate::with_tonic::{Order, OrderId};
use crate::{with_openapi_generator, with_progenitor, with_tonic};

const PAGE: &str = include_str!("../../../docs/generated-clients.md");
const GRPC_PAGE: &str = include_str!("../../../docs/grpc.md");

/// Two instances, of which whichever is asked first answers 503.
fn sick_once() -> (Fleet, riband::Client) {
    let fleet = Fleet::start(2).unwrap();
    let order = Reply::ok().header("content-type", "application/json").body(r#"{"item":"book"}"#);
    fleet.script([Reply::status(503), order]);
    let client = riband::Client::builder().instances("orders", fleet.addresses()).build().unwrap();
    (fleet, client)
}

#[test]
fn the_manual_shows_the_code_that_is_tested() {
    for sample in [
        include_str!("with_openapi_generator.rs"),
        include_str!("with_progenitor.rs"),
        include_str!("with_tonic.rs"),
    ] {
        assert!(PAGE.contains(sample), "{sample}");
    }
}

#[tokio::test]
async fn openapi_generators_client_retries_a_read_and_not_a_write() {
    let (fleet, riband) = sick_once();
    let orders = with_openapi_generator::orders(&riband).unwrap();
    let order = default_api::get_order(&orders, "7").await.unwrap();
    assert_eq!((order.item.as_str(), fleet.requests().len()), ("book", 2));
    assert_eq!(fleet.requests()[1].path(), "/orders/7");

    let (fleet, riband) = sick_once();
    let orders = with_openapi_generator::orders(&riband).unwrap();
    assert!(default_api::place_order(&orders, order).await.is_err());
    assert_eq!(fleet.requests().len(), 1);
}

#[tokio::test]
async fn progenitors_client_retries_a_read_and_not_a_write() {
    let (fleet, riband) = sick_once();
    let order = with_progenitor::orders(&riband).unwrap().get_order("7").await.unwrap();
    assert_eq!((order.item.as_str(), fleet.requests().len()), ("book", 2));

    let (fleet, riband) = sick_once();
    let orders = with_progenitor::orders(&riband).unwrap();
    let refusal = orders.place_order(&order).await.unwrap_err();
    assert_eq!((refusal.status().map(u16::from), fleet.requests().len()), (Some(503), 1));

    fleet.iter().for_each(|instance| instance.kill());
    let error = orders.get_order("7").await.unwrap_err();
    let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
    assert!(causes.any(|cause| cause.is::<riband::Error>()), "{error:?}");
}

/// Answers every other call with `UNAVAILABLE`, starting with the first.
struct Flaky(Arc<AtomicUsize>);

impl Flaky {
    fn answer<T>(&self, message: T) -> Result<Response<T>, Status> {
        match self.0.fetch_add(1, Ordering::SeqCst) % 2 {
            0 => Err(Status::unavailable("restarting")),
            _ => Ok(Response::new(message)),
        }
    }
}

#[tonic::async_trait]
impl Orders for Flaky {
    async fn get_order(&self, _: Request<OrderId>) -> Result<Response<Order>, Status> {
        self.answer(Order { item: "book".to_owned() })
    }

    async fn place_order(&self, _: Request<Order>) -> Result<Response<OrderId>, Status> {
        self.answer(OrderId::default())
    }
}

#[tokio::test]
async fn tonics_client_retries_the_methods_that_a_route_calls_idempotent() {
    let calls = Arc::new(AtomicUsize::new(0));
    let mut instances = Vec::new();
    for _ in 0..2 {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        instances.push(listener.local_addr().unwrap());
        let app = axum::Router::new().fallback_service(OrdersServer::new(Flaky(calls.clone())));
        tokio::spawn(axum::serve(listener, app).into_future());
    }
    let routes = GRPC_PAGE.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let builder = riband::Client::builder().loader(Loader::new().text("page", routes, Format::Toml));
    let mut orders = with_tonic::orders(&builder.instances("orders", instances).build().unwrap());

    let order = orders.get_order(OrderId::default()).await.unwrap().into_inner();
    assert_eq!((order.item.as_str(), calls.load(Ordering::SeqCst)), ("book", 2));
    let refusal = orders.place_order(order).await.unwrap_err();
    assert_eq!((refusal.code(), calls.load(Ordering::SeqCst)), (Code::Unavailable, 3));
}
