//! The floors: what a call costs with no policy at all, on hyper and on plain sockets.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use anyhow::{Context as _, Result};
use bytes::Bytes;
use http::header::{CONNECTION, HOST};
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::Full;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::client::conn::{http1, http2};
use hyper::server::conn as server;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use riband_bench_load::{Protocol, Target, Workload};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::OnceCell;

use crate::callers::Requests;
use crate::worker::Caller;

/// A request body that hyper can send from a task of its own.
trait Upload:
    Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + Unpin + 'static
{
}

impl Upload for Full<Bytes> {}
impl Upload for Incoming {}

/// hyper's connections to each instance, which take requests in turn.
struct Instances<B> {
    all: Vec<Arc<Instance<B>>>,
    turn: AtomicUsize,
    protocol: Protocol,
}

struct Instance<B> {
    address: SocketAddr,
    host: HeaderValue,
    idle: Mutex<Vec<http1::SendRequest<B>>>,
    shared: OnceCell<http2::SendRequest<B>>,
}

/// A response body that gives its HTTP/1.1 connection back when it is dropped.
struct Download<B> {
    body: Incoming,
    connection: Option<(http1::SendRequest<B>, Arc<Instance<B>>)>,
}

impl<B: Upload> Instances<B> {
    fn new(workload: &Workload, target: &Target) -> Result<Self> {
        let instance = |&address: &SocketAddr| {
            let host = address.to_string().try_into()?;
            Ok(Arc::new(Instance {
                address,
                host,
                idle: Mutex::default(),
                shared: OnceCell::new(),
            }))
        };
        // Each service has connections of its own, though no name is looked up.
        let addresses = (0..workload.services).flat_map(|_| &target.addresses);
        let all = addresses.map(instance).collect::<Result<_>>()?;
        Ok(Self { all, turn: AtomicUsize::new(0), protocol: workload.protocol })
    }

    async fn send(&self, mut request: Request<B>) -> Result<Response<Download<B>>> {
        let instance = &self.all[self.turn.fetch_add(1, Relaxed) % self.all.len()];
        if self.protocol != Protocol::Http1 {
            let opening = || Box::pin(instance.open_http2());
            let mut sender = instance.shared.get_or_try_init(opening).await?.clone();
            let response = sender.send_request(request).await?;
            return Ok(response.map(|body| Download { body, connection: None }));
        }
        let target = request.uri().path_and_query().context("a request has no path")?;
        *request.uri_mut() = Uri::from(target.clone());
        request.headers_mut().insert(HOST, instance.host.clone());
        let mut sender = instance.take_http1().await?;
        let response = sender.send_request(request).await?;
        Ok(response.map(|body| Download { body, connection: Some((sender, instance.clone())) }))
    }
}

impl<B: Upload> Instance<B> {
    async fn take_http1(&self) -> Result<http1::SendRequest<B>> {
        let pop = || self.idle.lock().expect("no holder panics").pop();
        while let Some(mut sender) = pop() {
            if sender.ready().await.is_ok() {
                return Ok(sender);
            }
        }
        Box::pin(self.open_http1()).await
    }

    async fn open_http1(&self) -> Result<http1::SendRequest<B>> {
        let stream = TokioIo::new(connect(self.address).await?);
        let (sender, connection) = http1::handshake(stream).await?;
        tokio::spawn(connection);
        Ok(sender)
    }

    async fn open_http2(&self) -> Result<http2::SendRequest<B>> {
        let stream = TokioIo::new(connect(self.address).await?);
        let (sender, connection) = http2::handshake(TokioExecutor::new(), stream).await?;
        tokio::spawn(connection);
        Ok(sender)
    }
}

impl<B> Body for Download<B> {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl<B> Drop for Download<B> {
    fn drop(&mut self) {
        if let Some((sender, instance)) = self.connection.take() {
            instance.idle.lock().expect("no holder panics").push(sender);
        }
    }
}

/// The library's floor.
pub struct Hyper(Instances<Full<Bytes>>, Requests);

impl Caller for Hyper {
    fn new(workload: &Workload, target: &Target) -> Result<Self> {
        Ok(Self(Instances::new(workload, target)?, Requests::to_instances(workload, target)?))
    }

    async fn call(&self, call: usize) -> Result<(u16, usize)> {
        let Self(instances, requests) = self;
        requests.read(instances.send(requests.request(call)?.map(Full::new)).await?).await
    }
}

/// The sidecar's floor: passes requests from hyper's server to hyper's client.
pub async fn proxy(address: SocketAddr, workload: &Workload, target: &Target) -> Result<()> {
    let instances = Arc::new(Instances::new(workload, target)?);
    let listener = listen(address)?;
    loop {
        let (stream, instances) = (TokioIo::new(accept(&listener).await?), instances.clone());
        let service = service_fn(move |mut request: Request<Incoming>| {
            let instances = instances.clone();
            request.headers_mut().remove(CONNECTION);
            async move {
                let mut response = instances.send(request).await?;
                response.headers_mut().remove(CONNECTION);
                anyhow::Ok(response)
            }
        });
        if workload.protocol == Protocol::Http1 {
            tokio::spawn(server::http1::Builder::new().serve_connection(stream, service));
        } else {
            let builder = server::http2::Builder::new(TokioExecutor::new());
            tokio::spawn(builder.serve_connection(stream, service));
        }
    }
}

/// Any proxy's floor: copies bytes between each caller and a connection of its own, unparsed.
pub async fn copy(address: SocketAddr, target: &Target) -> Result<()> {
    let listener = listen(address)?;
    for &instance in target.addresses.iter().cycle() {
        let (mut caller, mut instance) = (accept(&listener).await?, connect(instance).await?);
        tokio::spawn(
            async move { tokio::io::copy_bidirectional(&mut caller, &mut instance).await },
        );
    }
    Ok(())
}

fn listen(address: SocketAddr) -> Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket.listen(4096)?)
}

async fn accept(listener: &TcpListener) -> Result<TcpStream> {
    let (stream, _) = listener.accept().await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn connect(address: SocketAddr) -> Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}
