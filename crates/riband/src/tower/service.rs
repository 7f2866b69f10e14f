//! The client as a tower service.

use std::any::Any;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, Request, Response};
use http_body_util::Full;
use riband_core::grpc;
use tower_service::Service;

use crate::{Body, BoxError, Client, Error};

/// Sends requests whose URIs are absolute, as [`Client::execute`] does.
///
/// It is always ready, since only the request says which service it is for. A gRPC call that gets
/// no response, or whose stream stalls or is cut off, ends with the status that a channel would
/// give, such as `UNAVAILABLE`, in place of an [`Error`].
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
        let is_grpc = grpc::is_grpc(request.headers());
        let (head, body) = request.into_parts();
        let body = into_body(body, &head.headers);
        let request = Request::from_parts(head, body);
        Box::pin(async move {
            let result = client.execute(request).await;
            if is_grpc { Ok(super::grpc::response(result)) } else { result.map(Into::into) }
        })
    }
}

/// Converts `body`. The usual in-memory types become plain bytes, which can be resent whatever
/// their size.
fn into_body<B>(body: B, headers: &HeaderMap) -> Body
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
    slot.map(Body::wrap).unwrap_or_default().buffer_if_ready(headers)
}

/// Empties `slot` if it is an `Option<T>`.
fn take_as<T: 'static>(slot: &mut dyn Any) -> Option<T> {
    slot.downcast_mut::<Option<T>>()?.take()
}
