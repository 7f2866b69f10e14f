//! Takes one request from the caller to the client, and its response back.

use std::sync::atomic::Ordering::Relaxed;

use http::header::{CONNECTION, CONTENT_LENGTH, UPGRADE, VIA};
use http::request::Parts;
use http::uri::PathAndQuery;
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body::Body as _;
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use riband::{Body, Error};

use super::caller::ActiveRequest;
use super::download::Download;
use super::local_reply::{LocalReply, MAY_HAVE_RUN};
use super::no_response::{LineEnd, NoResponse};
use super::relay::Relay;
use super::request_info::RequestInfo;
use super::routing::Target;
use super::upload::Upload;
use super::{admission, locations, spring, tunnel};

/// Dropping this future, as hyper does when the caller hangs up, cancels the call.
pub(super) async fn handle(
    caller: ActiveRequest,
    request: Request<Incoming>,
) -> Result<Response<Download>, NoResponse> {
    caller.awaits_response.store(true, Relaxed);
    if caller.has_left.load(Relaxed) {
        // Nothing is sent for it. The socket fails hyper's next flush, which drops this future.
        std::future::pending::<()>().await;
    }
    let (mut head, incoming) = request.into_parts();
    let mut info = RequestInfo::new(&head);
    if let Some(relay) = caller.relay() {
        let is_relayed = Box::pin(relay.takes(&head, &caller.shared.client)).await;
        caller.is_relayed.store(is_relayed, Relaxed);
        if is_relayed {
            let outcome = Box::pin(relay_request(relay, &caller, head, incoming)).await;
            return Ok(finish(outcome, caller, &info));
        }
    }
    let line_end = caller.port.is_for_gateway().then(|| LineEnd::for_request(&head.headers));
    let admitted = admission::admit(&caller, &mut head, &mut info);
    let reported =
        caller.shared.rejections.as_ref().map(|to| (to, head.uri.path_and_query().cloned()));
    let upgrade = head.extensions.remove::<OnUpgrade>();
    let body = Upload::begin(incoming, &head.headers, &caller, &info, admitted.is_ok());

    let outcome = match admitted {
        Ok(target) => {
            caller.wait_for_batch().await;
            let request = Request::from_parts(head, body);
            match caller.shared.client.forward(target.service(), request).await {
                Ok(response) => prepare_response(response, &target, upgrade, &caller, &info),
                Err(error) => Err(reply_to_failure(&error, target.service(), &caller)),
            }
        }
        Err(reply) => Err(reply),
    };
    if let (Err(reply), Some((rejections, target))) = (&outcome, reported) {
        let path = target.as_ref().map_or("", PathAndQuery::path);
        if let Some(request) = reply.to_rejected_request(&info.method, path) {
            rejections.record_request(&request);
        }
    }
    match (outcome, line_end) {
        (Err(reply), Some(line_end)) if reply.status().is_server_error() => {
            Err(NoResponse::new(&reply, line_end))
        }
        (outcome, _) => Ok(finish(outcome, caller, &info)),
    }
}

#[cold]
fn reply_to_failure(error: &Error, service: &str, caller: &ActiveRequest) -> LocalReply {
    let reply = LocalReply::of_error(error).for_service(service);
    // A route can have retries although its service has none.
    let was_retried = error.attempts().len() > 1;
    if caller.port.spring.is_some()
        && !was_retried
        && spring::leaves_retry_to_feign(&reply, service, &caller.shared.client)
    {
        return reply.with_retry_after();
    }
    reply
}

/// Readies an instance's response for the caller.
fn prepare_response(
    mut response: riband::Response,
    target: &Target,
    upgrade: Option<OnUpgrade>,
    caller: &ActiveRequest,
    info: &RequestInfo,
) -> Result<Response<Body>, LocalReply> {
    locations::rewrite(&mut response, target, &caller.port, &caller.shared.client);
    let mut response = Response::from(response);
    // Answer as HTTP/1.1 even if the instance did not, or the caller's connection would be closed.
    let version = std::mem::replace(response.version_mut(), Version::HTTP_11);
    response.headers_mut().append(VIA, caller.shared.via.for_version(version));
    // The instance may have copied this from its own sidecar, which spoke of another request.
    response.headers_mut().remove(MAY_HAVE_RUN);

    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let ends = upgrade.zip(riband::Upgraded::take(&mut response));
        let (near, far) = ends.ok_or_else(LocalReply::unasked_upgrade)?;
        tokio::spawn(tunnel::run(near, far, caller.clone()));
    } else if response.status() == StatusCode::UPGRADE_REQUIRED && info.is_http2() {
        // HTTP/2 has no upgrades to offer.
        response.headers_mut().remove(UPGRADE);
        response.headers_mut().remove(CONNECTION);
    }
    Ok(response)
}

/// Passes on a request for a host that is no service.
async fn relay_request(
    relay: &Relay,
    caller: &ActiveRequest,
    mut head: Parts,
    body: Incoming,
) -> Result<Response<Body>, LocalReply> {
    // If this fails, the body is left unread.
    let has_body = !body.is_end_stream();
    caller.has_unread_body.store(has_body, Relaxed);
    caller.may_abandon_body.store(has_body, Relaxed);
    admission::check_framing(caller, &head.headers)?;
    let upgrade = head.extensions.remove::<OnUpgrade>();
    let (response, far) = relay.send(Request::from_parts(head, body), &caller.relayed).await?;
    caller.may_abandon_body.store(has_body && !response.status().is_success(), Relaxed);
    if let Some(far) = far {
        let near = upgrade.ok_or_else(LocalReply::unasked_upgrade)?;
        tokio::spawn(tunnel::run(near, far, caller.clone()));
    }
    Ok(response)
}

fn finish(
    outcome: Result<Response<Body>, LocalReply>,
    caller: ActiveRequest,
    info: &RequestInfo,
) -> Response<Download> {
    let mut response = outcome.unwrap_or_else(|reply| reply.into_response(info));
    fix_length(&mut response, info);
    // A caller that is not told of the close would send its next request into it.
    let is_last = caller.port.is_closing() || caller.may_abandon_body.load(Relaxed);
    if (is_last || info.asks_close) && response.status() != StatusCode::SWITCHING_PROTOCOLS {
        info.close_after(response.headers_mut());
        caller.closes_after_response.store(info.asks_close, Relaxed);
    }
    response.map(|body| Download::new(body, caller, info))
}

/// Makes `Content-Length` and the body agree.
fn fix_length(response: &mut Response<Body>, info: &RequestInfo) {
    let length = response.body().size_hint().exact();
    if info.method == Method::HEAD {
        // Only our own answers and fallbacks have a body here.
        if let Some(length @ 1..) = length {
            response.headers_mut().insert(CONTENT_LENGTH, length.into());
            *response.body_mut() = Body::empty();
        }
    } else if response.status() != StatusCode::NOT_MODIFIED
        && response.headers().get(CONTENT_LENGTH).is_some_and(|stated| parse(stated) != length)
    {
        // It came beside chunked coding, which overrides it (RFC 9112, 6.3).
        response.headers_mut().remove(CONTENT_LENGTH);
    }
}

fn parse(length: &HeaderValue) -> Option<u64> {
    length.to_str().ok()?.parse().ok()
}
