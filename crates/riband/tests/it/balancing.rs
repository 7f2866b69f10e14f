//! Where calls go when an instance fails, answers wrongly, hangs or holds streams, over HTTP/1.1
//! and gRPC.

use riband::{Client, RequestBuilder, ServiceSettings};
use riband_fleet::{Fleet, Reply};
use tokio::time::{sleep, timeout};

use crate::support::{Wire, client, in_turn, ms};

fn post(wire: Wire, client: &Client) -> RequestBuilder {
    wire.post(client, "/call").body("x")
}

async fn complete(request: RequestBuilder) -> riband::Result<()> {
    request.send().await?.bytes().await.map(drop)
}

#[tokio::test]
async fn an_instance_that_quickly_gives_wrong_answers_is_avoided() {
    let grpc = |code| Reply::ok().header("grpc-status", code);
    for (wire, wrong) in [
        (Wire::Http1, Reply::status(404)),
        (Wire::Http1, Reply::status(401)),
        (Wire::Grpc, grpc("12")),
        (Wire::Grpc, grpc("16")),
    ] {
        let fleet = Fleet::start(3).unwrap();
        fleet.always(Reply::ok().delay(ms(20)));
        fleet[0].always(wrong);
        let client = client(&fleet, wire.settings(ServiceSettings::new()));
        let caller = async |_| {
            for _ in 0..50 {
                complete(post(wire, &client)).await.unwrap();
            }
        };
        // Until the others have given their first answers, there is nothing to compare it with.
        futures_util::future::join_all((0..6).map(&caller)).await;
        fleet.clear_requests();
        futures_util::future::join_all((0..6).map(&caller)).await;
        assert!(fleet[0].requests().len() < 30, "{}", fleet.order());
    }
}

#[tokio::test]
async fn callers_that_leave_teach_the_balancer_which_instance_hangs() {
    for wire in Wire::BOTH {
        let fleet = Fleet::start(2).unwrap();
        let client = client(&fleet, wire.settings(ServiceSettings::new()));
        for _ in 0..20 {
            complete(post(wire, &client)).await.unwrap();
        }
        fleet.clear_requests();
        fleet[0].always(Reply::hang());
        for _ in 0..60 {
            timeout(ms(400), complete(post(wire, &client))).await.ok();
        }
        assert!(fleet[0].requests().len() <= 8, "{wire:?}: {}", fleet.order());
    }
}

#[tokio::test]
async fn a_requests_own_deadline_ejects_an_instance_that_hangs() {
    let timeout: fn(RequestBuilder) -> _ = |request| request.timeout(ms(250));
    for (wire, with_deadline) in [
        (Wire::Http1, timeout),
        (Wire::Grpc, timeout),
        (Wire::Grpc, |request| request.header("grpc-timeout", "250m")),
    ] {
        let fleet = Fleet::start(2).unwrap();
        fleet[0].always(Reply::hang());
        let client = client(&fleet, wire.settings(in_turn()));
        for _ in 0..60 {
            complete(with_deadline(post(wire, &client))).await.ok();
        }
        assert!(fleet[0].received() <= 8, "{wire:?}: {}", fleet.order());
    }
}

#[tokio::test]
async fn idle_streams_do_not_drive_calls_to_the_instance_that_has_none() {
    for wire in Wire::BOTH {
        let fleet = Fleet::start(4).unwrap();
        let listing = |count: usize| {
            let instances = fleet.addresses().into_iter().take(count);
            let instances = instances.map(|address| address.to_string().parse().unwrap());
            let service =
                wire.settings(ServiceSettings::new()).instances(Vec::from_iter(instances));
            let mut settings = riband::settings::Settings::default();
            settings.services.insert("hello-service".parse().unwrap(), service);
            settings
        };
        let client = Client::builder().build().unwrap();
        client.reconfigure(listing(3)).unwrap();
        fleet.always(Reply::ok().body("event, event").chunked().stall_after(5));
        let mut streams = Vec::new();
        for _ in 0..30 {
            streams.push(wire.post(&client, "/events").send().await.unwrap());
        }
        sleep(ms(100)).await;

        fleet.always(Reply::ok());
        client.reconfigure(listing(4)).unwrap();
        for _ in 0..100 {
            complete(post(wire, &client)).await.unwrap();
        }
        assert!(fleet[3].received() < 50, "{wire:?}: {} of 100", fleet[3].received());
    }
}

#[tokio::test]
async fn writes_stay_away_from_an_instance_that_is_unavailable() {
    let unavailable = Reply::ok().header("grpc-status", "14");
    for (wire, reply) in [(Wire::Http1, Reply::status(503)), (Wire::Grpc, unavailable)] {
        let fleet = Fleet::start(2).unwrap();
        fleet[0].always(reply);
        let client = client(&fleet, wire.settings(ServiceSettings::new()));
        for _ in 0..300 {
            complete(post(wire, &client)).await.unwrap();
        }
        assert!(fleet[0].received() <= 15, "{wire:?}: {}", fleet.order());
    }
}
