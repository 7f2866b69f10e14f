//! What is special to the reqwest middleware.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::StreamExt;
use http::Extensions;
use reqwest_middleware::{Middleware, Next};
use riband::{Body, Client, ErrorKind};
use riband_fleet::{Fleet, Reply};

use super::{plain_reqwest, riband_error, stack};
use crate::support::{URL, client, in_turn, ms};

/// Notes the port of each request that it sees in a header and in the extensions.
struct Stamp;

#[async_trait::async_trait]
impl Middleware for Stamp {
    async fn handle(
        &self,
        mut request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        let port = request.url().port().unwrap();
        request.headers_mut().append("x-port", port.into());
        extensions.insert(port);
        let response = next.run(request, extensions).await?;
        match response.status().as_u16() {
            418 => Err(reqwest_middleware::Error::middleware(std::io::Error::other("a teapot"))),
            _ => Ok(response),
        }
    }
}

#[tokio::test]
async fn later_middleware_and_the_clients_settings_apply_to_each_attempt() {
    let fleet = Fleet::start(2).unwrap();
    fleet[0].always(Reply::status(503));
    let http = plain_reqwest().user_agent("shop/1.0");
    let stack = stack(http, &client(&fleet, in_turn())).with(Stamp).build();

    let mut extensions = Extensions::new();
    let request = stack.get(URL).build().unwrap();
    let response = stack.execute_with_extensions(request, &mut extensions).await.unwrap();
    assert_eq!(response.url().as_str(), fleet[1].url("/hello"));
    assert_eq!(extensions.get(), Some(&fleet[1].address().port()));
    assert_eq!(fleet.order(), "AB");
    for (got, instance) in fleet.requests().iter().zip(fleet.addresses()) {
        assert_eq!(got.header("user-agent"), Some("shop/1.0"));
        assert_eq!(got.header("x-port"), Some(instance.port().to_string().as_str()));
        assert_eq!((got.header("content-length"), got.header("transfer-encoding")), (None, None));
    }
}

#[tokio::test]
async fn an_error_of_later_middleware_ends_the_call_and_masks_the_query() {
    let fleet = Fleet::start(2).unwrap();
    fleet.always(Reply::status(418));
    let stack = stack(plain_reqwest(), &client(&fleet, in_turn())).with(Stamp).build();
    let error = stack.get(format!("{URL}?token=hunter2")).send().await.unwrap_err();
    assert!(!format!("{error:?}").contains("hunter2"));
    let error = riband_error(error);
    assert_eq!((error.kind(), fleet.order().as_str()), (ErrorKind::Request, "A"));
    assert!(error.to_string().contains("a teapot"), "{error}");
}

#[tokio::test]
async fn reqwest_follows_a_services_redirect_under_the_new_host() {
    let (fleet, other) = (Fleet::start(1).unwrap(), Fleet::start(1).unwrap());
    fleet.always(Reply::status(307).header("location", other[0].url("/moved")));
    let stack = stack(plain_reqwest(), &client(&fleet, in_turn())).build();
    let response = stack.get(URL).bearer_auth("token").send().await.unwrap();
    assert_eq!(response.url().as_str(), other[0].url("/moved"));
    let got = &other.requests()[0];
    assert_eq!(got.header("host"), Some(other[0].address().to_string().as_str()));
    assert_eq!(got.header("authorization"), None);
}

#[tokio::test]
async fn ordinary_urls_pass_through_untouched() {
    let fleet = Fleet::start(1).unwrap();
    fleet.always(Reply::status(503));
    let stack = stack(plain_reqwest(), &Client::new()).build();
    assert_eq!(stack.get(fleet[0].url("/")).send().await.unwrap().status(), 503);
    assert_eq!(fleet.order(), "A");
}

#[tokio::test]
async fn a_requests_timeout_covers_all_its_attempts() {
    let fleet = Fleet::start(3).unwrap();
    fleet.always(Reply::hang());
    let stack = stack(plain_reqwest(), &client(&fleet, in_turn())).build();
    let error = riband_error(stack.get(URL).timeout(ms(300)).send().await.unwrap_err());
    assert!(error.is_timeout() && error.attempts().len() == 1, "{error}");
}

#[tokio::test]
async fn a_stream_is_replayed_and_its_pauses_are_no_timeout() {
    let fleet = Fleet::start(2).unwrap();
    fleet[0].always(Reply::status(503));
    let pieces =
        futures_util::stream::iter([(0, "one "), (1200, "book")]).then(async |(wait, piece)| {
            tokio::time::sleep(ms(wait)).await;
            Ok::<_, std::io::Error>(piece)
        });
    let stack = stack(plain_reqwest(), &client(&fleet, in_turn().read_timeout(ms(800)))).build();
    let request = stack.put(URL).body(reqwest::Body::wrap(Body::wrap_stream(pieces)));
    assert_eq!(request.send().await.unwrap().status(), 200);
    assert_eq!(fleet[1].requests()[0].text(), "one book");
}

#[tokio::test]
async fn reqwest_does_not_resend_a_refused_stream_unseen() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let refused = Arc::new(AtomicUsize::new(0));
    let count = refused.clone();
    tokio::spawn(async move {
        let mut server = h2::server::handshake(listener.accept().await.unwrap().0).await.unwrap();
        while let Some(Ok((_, mut respond))) = server.accept().await {
            count.fetch_add(1, Ordering::SeqCst);
            respond.send_reset(h2::Reason::REFUSED_STREAM);
        }
    });
    let client = Client::builder().instances("hello-service", [address]).build().unwrap();
    let stack = stack(plain_reqwest().http2_prior_knowledge(), &client).build();
    let error = riband_error(stack.get(URL).send().await.unwrap_err());
    assert_eq!((error.attempts().len(), refused.load(Ordering::SeqCst)), (3, 3));
}
