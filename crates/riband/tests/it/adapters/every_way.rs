//! Makes one call in each of the ways that there are.

use bytes::Bytes;
use http::{Method, Request};
use riband::{Client, ClientBuilder};
use riband_fleet::{Fleet, Reply};

use super::safety::{Via, request};

pub(super) const EVERY_WAY: [Via; 4] = [Via::Plain, Via::Tower, Via::Reqwest, Via::Blocking];

pub(super) fn fleet_that_answers(count: usize, reply: Reply) -> Fleet {
    let fleet = Fleet::start(count).unwrap();
    fleet.always(reply);
    fleet
}

pub(super) fn to(url: &str, method: Method) -> Request<Bytes> {
    let mut request = request(method);
    *request.uri_mut() = url.parse().unwrap();
    request
}

pub(super) fn with<T: Clone + Send + Sync + 'static>(
    mut request: Request<Bytes>,
    value: T,
) -> Request<Bytes> {
    request.extensions_mut().insert(value);
    request
}

/// The requests that reach `fleet` for one call, once in each way.
pub(super) async fn sent(
    client: &Client,
    fleet: &Fleet,
    request: Request<Bytes>,
) -> [Vec<riband_fleet::Request>; 4] {
    let mut sent = EVERY_WAY.map(|_| Vec::new());
    for (via, sent) in EVERY_WAY.into_iter().zip(&mut sent) {
        fleet.clear_requests();
        via.send(client, request.clone()).await.unwrap();
        *sent = fleet.requests();
    }
    sent
}

pub(super) async fn times_sent(
    client: ClientBuilder,
    fleet: &Fleet,
    request: Request<Bytes>,
) -> [usize; 4] {
    sent(&client.build().unwrap(), fleet, request).await.map(|requests| requests.len())
}
