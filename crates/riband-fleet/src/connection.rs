//! Serves one connection until it ends, idles out or is cut.

use std::future::pending;
use std::io;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::TcpStream;
use tokio::sync::{Notify, watch};

use crate::stream::ClosableStream;

pub(crate) type Body = Either<Full<Bytes>, UnsyncBoxBody<Bytes, io::Error>>;

pub(crate) struct Connection {
    pub(crate) number: usize,
    pub(crate) stream: ClosableStream,
    /// How many requests are under way.
    pub(crate) in_flight: watch::Sender<usize>,
    shut_down: Notify,
}

impl Connection {
    pub(crate) fn new(number: usize, stream: TcpStream) -> Self {
        Self {
            number,
            stream: ClosableStream::new(stream),
            in_flight: watch::Sender::new(0),
            shut_down: Notify::new(),
        }
    }

    /// Closes the connection once its requests are answered, with a GOAWAY over HTTP/2.
    pub(crate) fn shut_down(&self) {
        self.shut_down.notify_one();
    }

    pub(crate) async fn serve<F>(
        &self,
        answer: impl Fn(Request<Incoming>) -> F,
        idle_timeout: Option<Duration>,
    ) where
        F: Future<Output = io::Result<Response<Body>>> + Send + 'static,
    {
        let service = service_fn(answer);
        let builder = auto::Builder::new(TokioExecutor::new());
        let mut serving =
            pin!(builder.serve_connection(TokioIo::new(self.stream.clone()), service));
        let serve_until_shutdown = async {
            tokio::select! {
                biased;
                () = self.shut_down.notified() => {}
                _ = &mut serving => return,
                () = self.idle_for(idle_timeout) => {}
            }
            serving.as_mut().graceful_shutdown();
            // A connection that fails is the caller's business, and often the point of the test.
            let _ = serving.await;
        };
        tokio::select! {
            biased;
            () = serve_until_shutdown => {}
            () = self.stream.closed() => {}
        }
        self.stream.close();
    }

    async fn idle_for(&self, timeout: Option<Duration>) {
        let Some(timeout) = timeout else { return pending().await };
        let mut in_flight = self.in_flight.subscribe();
        loop {
            let _ = in_flight.wait_for(|requests| *requests == 0).await;
            if tokio::time::timeout(timeout, in_flight.changed()).await.is_err() {
                return;
            }
        }
    }
}
