//! The ways to make a call other than the plain client.

mod blocking;
mod every_way;
mod fallbacks;
mod forwarding;
mod grpc;
mod layers;
mod lone_address;
mod middleware;
mod safety;
mod timeouts;
mod tower;

use reqwest_middleware::ClientWithMiddleware;

/// A reqwest client that ignores the environment's proxies.
fn plain_reqwest() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy()
}

fn stack(client: &riband::Client) -> ClientWithMiddleware {
    client.wrap_reqwest(plain_reqwest).build().unwrap()
}

fn riband_error(error: reqwest_middleware::Error) -> riband::Error {
    match error {
        reqwest_middleware::Error::Middleware(error) => error.downcast().unwrap(),
        other => panic!("not riband's error: {other}"),
    }
}
