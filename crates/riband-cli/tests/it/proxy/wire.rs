//! Calls and replies for tests that run over both HTTP/1.1 and gRPC.

use http::{Request, Response};
use riband::Body;
use riband_fleet::{Fleet, Reply};

use super::support::{Caller, Proxy, request};

pub(super) fn post(is_grpc: bool, path: &str, body: impl Into<Body>) -> Request<Body> {
    let grpc = [("content-type", "application/grpc"), ("te", "trailers")];
    request("POST", path, if is_grpc { &grpc } else { &[] }, body)
}

pub(super) async fn connect(proxy: &Proxy, is_grpc: bool) -> Caller {
    Caller::connect(&proxy.address, is_grpc).await.unwrap()
}

/// Whether the head reports no error. In gRPC, the sidecar's own are a 200 with a `grpc-status`.
pub(super) fn is_success<B>(response: &Response<B>) -> bool {
    response.status() == 200 && !response.headers().contains_key("grpc-status")
}

/// The reply of an instance that is unable to serve.
pub(super) fn unavailable(is_grpc: bool) -> Reply {
    if is_grpc { Reply::ok().header("grpc-status", "14") } else { Reply::status(503) }
}

/// Makes `/report` fail on every instance, with a 500 or with gRPC's `UNKNOWN`.
pub(super) fn break_report(fleet: &Fleet, is_grpc: bool) {
    for instance in fleet.iter() {
        instance.respond(move |request| async move {
            match (request.target == "/report", is_grpc) {
                (true, true) => Reply::ok().header("grpc-status", "2"),
                (true, false) => Reply::status(500),
                (false, _) => Reply::ok(),
            }
        });
    }
}
