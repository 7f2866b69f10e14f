//! The client as a tower service.

use std::any::Any;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{CONTENT_TYPE, EXPECT};
use http::{HeaderValue, Request, Response};
use http_body_util::Full;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tower_service::Service;

use crate::transport::is_grpc;
use crate::{Body, BoxError, Client, Error, ErrorKind};

/// The most characters of an error's text that go into `grpc-message`.
const MAX_GRPC_MESSAGE: usize = 1024;

/// Sends requests whose URIs are absolute, as [`Client::execute`] does.
///
/// It is always ready, since only the request says which service it is for. A gRPC call that gets
/// no response ends with the status that a channel would give, such as `UNAVAILABLE`, in place of
/// an [`Error`].
impl<B> Service<Request<B>> for Client
where
    B: http_body::Body<Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Response<Body>, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let client = self.clone();
        let is_grpc = is_grpc(request.headers());
        // Reading would tell a caller that waits for leave to send.
        let may_read = !request.headers().contains_key(EXPECT);
        let request = request.map(|body| adopt(body, may_read));
        Box::pin(async move {
            match client.execute(request).await {
                Ok(response) => Ok(response.into()),
                Err(error) if is_grpc => Ok(grpc_answer(&error)),
                Err(error) => Err(error),
            }
        })
    }
}

/// `body` as ours. One that is in memory stays so, and can be sent again whatever its size.
fn adopt<B>(body: B, may_read: bool) -> Body
where
    B: http_body::Body<Error: Into<BoxError>> + Send + 'static,
{
    let mut slot = Some(body);
    if let Some(own) = take_as::<Body>(&mut slot) {
        return own;
    }
    if let Some(text) = take_as::<String>(&mut slot) {
        return text.into();
    }
    if let Some(full) = take_as::<Full<Bytes>>(&mut slot) {
        return full.into_inner().unwrap_or_default().into();
    }
    let body = slot.map(Body::wrap).unwrap_or_default();
    if may_read { body.settled() } else { body }
}

/// Empties `slot` if it is an `Option<T>`.
fn take_as<T: 'static>(slot: &mut dyn Any) -> Option<T> {
    slot.downcast_mut::<Option<T>>()?.take()
}

/// tonic would report any error of ours as `UNKNOWN`.
fn grpc_answer(error: &Error) -> Response<Body> {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    const DEADLINE_EXCEEDED: u16 = 4;
    const INTERNAL: u16 = 13;
    const UNAVAILABLE: u16 = 14;
    let status = match error.kind() {
        ErrorKind::Timeout if !error.is_connect() => DEADLINE_EXCEEDED,
        ErrorKind::Config | ErrorKind::Request | ErrorKind::Redirect => INTERNAL,
        _ => UNAVAILABLE,
    };
    let text: String = error.to_string().chars().take(MAX_GRPC_MESSAGE).collect();
    let mut response = Response::new(Body::empty());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    headers.insert("grpc-status", status.into());
    if let Ok(message) = utf8_percent_encode(&text, ESCAPED).to_string().try_into() {
        headers.insert("grpc-message", message);
    }
    response
}
