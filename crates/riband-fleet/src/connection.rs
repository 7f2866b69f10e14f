//! Serves one connection until it ends, idles out or is cut.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::TcpStream;
use tokio::sync::{Notify, watch};

use crate::Instance;
use crate::exchange::Exchange;
use crate::wire::Wire;

pub(crate) struct Connection {
    pub(crate) number: usize,
    pub(crate) wire: Wire,
    /// How many requests are under way.
    pub(crate) busy: watch::Sender<usize>,
    retire: Notify,
}

impl Connection {
    pub(crate) fn new(number: usize, stream: TcpStream) -> Self {
        Self { number, wire: Wire::new(stream), busy: watch::Sender::new(0), retire: Notify::new() }
    }

    pub(crate) fn retire(&self) {
        self.retire.notify_one();
    }

    pub(crate) async fn serve(self: Arc<Self>, instance: Instance, idle_timeout: Option<Duration>) {
        let service = service_fn(|request| Exchange::begin(&instance, &self).run(request));
        let builder = auto::Builder::new(TokioExecutor::new());
        let mut serving = pin!(builder.serve_connection(TokioIo::new(self.wire.clone()), service));
        let serve_until_retired = async {
            tokio::select! {
                biased;
                () = self.retire.notified() => {}
                _ = &mut serving => return,
                () = self.idle_for(idle_timeout) => {}
            }
            serving.as_mut().graceful_shutdown();
            // A connection that fails is the caller's business, and often the point of the test.
            let _ = serving.await;
        };
        tokio::select! {
            biased;
            () = serve_until_retired => {}
            () = self.wire.closed() => {}
        }
        self.wire.close();
        instance.0.state.lock().connections.remove(&self.number);
    }

    async fn idle_for(&self, timeout: Option<Duration>) {
        let Some(timeout) = timeout else { return pending().await };
        let mut busy = self.busy.subscribe();
        loop {
            let _ = busy.wait_for(|requests| *requests == 0).await;
            if tokio::time::timeout(timeout, busy.changed()).await.is_err() {
                return;
            }
        }
    }
}
