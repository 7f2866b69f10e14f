//! Follows redirects. Each hop is a call of its own, with its own retries.

use std::sync::Arc;

use http::header::{
    AUTHORIZATION, CONTENT_ENCODING, CONTENT_LANGUAGE, CONTENT_LENGTH, CONTENT_LOCATION,
    CONTENT_TYPE, COOKIE, EXPECT, HOST, LOCATION,
};
use http::request::Parts;
use http::{HeaderMap, Method, StatusCode};

use super::directory::{Directory, SentBy};
use crate::destination::Destination;
use crate::driver::{CallOptions, HeadRewriter, PreparedCall};
use crate::url::{self, Address};
use crate::{Body, Error, ErrorKind, Response};

const MAX_REDIRECTS: usize = 10;

/// Whether `response` says where to go instead.
pub(super) fn is_redirect(response: &Response) -> bool {
    matches!(response.status().as_u16(), 301..=303 | 307 | 308)
        && response.headers().contains_key(LOCATION)
}

/// Goes on from `response`, the answer to `head`, which then becomes the last request made. `body`
/// is a copy of the request's, unless that was a stream.
pub(super) async fn follow(
    directory: &Directory,
    mut destination: Arc<Destination>,
    head: &mut Parts,
    mut body: Option<Body>,
    mut options: CallOptions<'_>,
    mut response: Response,
) -> Result<Response, Error> {
    for _ in 0..MAX_REDIRECTS {
        let becomes_get = match response.status() {
            StatusCode::SEE_OTHER => true,
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => head.method == Method::POST,
            _ => false,
        };
        if becomes_get {
            body = Some(Body::empty());
        }
        let Some(copy) = body.as_ref().and_then(Body::try_clone) else { return Ok(response) };

        let asked = HeadRewriter::of(&destination).with_base_path(head.uri.clone())?;
        let mut next = url::resolve(&asked, response.headers()[LOCATION].as_bytes())
            .map_err(|_| refusal("its Location is not an http or https URL"))?;
        let (from, to) = (Address::of(&head.uri)?, Address::of(&next)?);
        let (stays, secure) = (from.has_origin_of(&to), to.secure);
        if stays {
            let outside = || refusal("it leads out of the service's base path");
            next = HeadRewriter::of(&destination).without_base_path(next).ok_or_else(outside)?;
        } else {
            let was_secure = from.secure || response.instance().is_some_and(|it| it.secure);
            if was_secure && !to.secure {
                return Err(refusal("it leads from https to http"));
            }
            // Otherwise any server could have the user's services called, with their credentials.
            let ordinary = directory
                .find(to, head, SentBy::Transport)
                .await
                .ok()
                .map(|found| found.destination);
            let ordinary = ordinary.filter(|found| found.origin().is_some());
            destination = ordinary.ok_or_else(|| refusal("it leads to a service's name"))?;
            drop_credentials(&mut head.headers);
            // An external client would add its default headers and its middleware's again.
            options.external_client = None;
        }
        if becomes_get {
            drop_content(head);
        }
        tracing::debug!(to = url::masked(&next), "following a redirect");
        (head.uri, options.secure) = (next, secure);
        drop(response);
        let call = PreparedCall::new(&destination, head, &copy, options)?;
        (response, options.deadline) = (call.run(copy).await?, call.deadline());
        if !is_redirect(&response) || !destination.service.policy().http.follow_redirects {
            return Ok(response);
        }
    }
    Err(refusal("there were more than 10 in a row"))
}

fn refusal(why: &str) -> Error {
    Error::new(ErrorKind::Redirect, format!("a redirect was not followed: {why}"))
        .with_hint("set `follow_redirects` to false to get the redirect itself")
}

/// A service's own headers are all marked as sensitive.
fn drop_credentials(headers: &mut HeaderMap) {
    let marked = headers.iter().filter(|(_, value)| value.is_sensitive());
    let marked: Vec<_> = marked.map(|(name, _)| name.clone()).collect();
    for name in marked.into_iter().chain([AUTHORIZATION, COOKIE, HOST]) {
        headers.remove(name);
    }
}

fn drop_content(head: &mut Parts) {
    if head.method != Method::HEAD {
        head.method = Method::GET;
    }
    for name in
        [CONTENT_TYPE, CONTENT_LENGTH, CONTENT_ENCODING, CONTENT_LANGUAGE, CONTENT_LOCATION, EXPECT]
    {
        head.headers.remove(name);
    }
}
