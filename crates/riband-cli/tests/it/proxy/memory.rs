//! What slow transfers may hold, each and in sum.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use riband_fleet::eventually;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::support::{Caller, Proxy, assert_answer, get, in_time, request};

const CALLERS: usize = 300;
/// Larger than all the buffers on its way, so that a transfer of it stalls. A longer upload would
/// take less memory, because no copy of it is kept for a retry.
static BODY: [u8; 1 << 20] = [b'x'; 1 << 20];

/// Answers `/download` with [`BODY`]. It reads no upload until it is let go, and then answers with
/// the length.
struct Instance {
    settings: String,
    arrived: Arc<AtomicUsize>,
    go: watch::Sender<bool>,
}

impl Instance {
    async fn start(is_http2: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, protocol) = (listener.local_addr().unwrap(), if is_http2 { 2 } else { 1 });
        let settings = format!(
            "riband.services.hello.instances={address}\nriband.default.protocol=http{protocol}\n\
             riband.default.overload-control.enabled=false\n"
        );
        let this = Self { settings, arrived: Arc::default(), go: watch::Sender::new(false) };
        let (arrived, go) = (this.arrived.clone(), this.go.subscribe());
        let service = service_fn(move |request: Request<Incoming>| {
            arrived.fetch_add(1, SeqCst);
            let mut go = go.clone();
            async move {
                let body = match request.uri().path() {
                    "/download" => Bytes::from_static(&BODY),
                    "/upload" => {
                        go.wait_for(|go| *go).await.unwrap();
                        length(request.into_body()).await.to_string().into()
                    }
                    _ => Bytes::new(),
                };
                Ok::<_, hyper::Error>(Response::new(Full::new(body)))
            }
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                let (io, service) = (TokioIo::new(stream), service.clone());
                if is_http2 {
                    let mut builder = http2::Builder::new(TokioExecutor::new());
                    tokio::spawn(
                        builder
                            .max_concurrent_streams(1000)
                            .initial_stream_window_size(65_535)
                            .serve_connection(io, service),
                    );
                } else {
                    tokio::spawn(http1::Builder::new().serve_connection(io, service));
                }
            }
        });
        this
    }
}

async fn length(mut body: Incoming) -> usize {
    let mut length = 0;
    while let Some(Ok(frame)) = body.frame().await {
        length += frame.data_ref().map_or(0, Bytes::len);
    }
    length
}

/// Starts transfers that stall until the instance is let go, and must then complete.
async fn stall(
    proxy: &Proxy,
    instance: &Instance,
    count: usize,
    is_http2: bool,
    is_upload: bool,
) -> JoinSet<()> {
    let mut transfers = JoinSet::new();
    for _ in 0..count {
        let mut caller = Caller::connect(&proxy.address, is_http2).await.unwrap();
        let mut go = instance.go.subscribe();
        transfers.spawn(async move {
            let upload = request("PUT", "/upload", &[], Bytes::from_static(&BODY));
            let call = if is_upload { upload } else { get("/download") };
            let response = caller.begin_untimed(call).await.unwrap();
            assert_eq!(response.status(), 200);
            go.wait_for(|go| *go).await.unwrap();
            if is_upload {
                let stated = response.into_body().collect().await.unwrap().to_bytes();
                assert_eq!(stated, BODY.len().to_string());
            } else {
                assert_eq!(length(response.into_body()).await, BODY.len());
            }
        });
    }
    transfers
}

#[cfg(target_os = "linux")]
fn peak_kibibytes(proxy: &Proxy) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", proxy.id())).unwrap();
    let kibibytes = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
    kibibytes.parse().unwrap()
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn three_hundred_stalled_transfers_complete_in_little_memory() {
    // A release build must stay under 64 MiB, and takes under 13 MiB at rest. Only what the transfers
    // add is measured, because a debug build's code is much larger.
    const MAX_GROWTH_KIB: usize = (64 - 13) * 1024;
    for case in 0..8 {
        let [is_upload, is_http2, instance_is_http2] = [1, 2, 4].map(|bit| case & bit != 0);
        let instance = Instance::start(instance_is_http2).await;
        let proxy = Proxy::start(&instance.settings).await;
        proxy.send(get("/")).await;
        let at_rest = peak_kibibytes(&proxy);
        let transfers = stall(&proxy, &instance, CALLERS, is_http2, is_upload).await;
        eventually(|| instance.arrived.load(SeqCst) > CALLERS).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        instance.go.send_replace(true);
        transfers.join_all().await;
        let growth = peak_kibibytes(&proxy) - at_rest;
        println!(
            "HTTP/2: {is_http2} to {instance_is_http2}, upload: {is_upload}: {at_rest} KiB and {growth} KiB more"
        );
        assert!(growth <= MAX_GROWTH_KIB, "{growth} KiB");
    }
}

#[tokio::test]
async fn past_the_budget_new_calls_get_503_until_the_bytes_have_left() {
    const GET: &str = "GET / HTTP/1.1\nHost: hello";
    for is_upload in [false, true] {
        let instance = Instance::start(false).await;
        let budget = "riband.sidecar.max-buffered-bytes=1048576\n";
        let proxy = Proxy::start(&format!("{}{budget}", instance.settings)).await;
        // Each is accepted before the next begins, so that the first refusal is seen here.
        let mut transfers = Vec::new();
        let refusal = in_time(async {
            loop {
                tokio::time::sleep(Duration::from_millis(20)).await;
                let response = proxy.ask(GET).await;
                if !response.starts_with("HTTP/1.1 200") {
                    return response;
                }
                let mut caller = Caller::connect(&proxy.address, false).await.unwrap();
                let upload = request("PUT", "/upload", &[], Bytes::from_static(&BODY));
                let call = if is_upload { upload } else { get("/download") };
                transfers.push(tokio::spawn(async move {
                    let _unread = caller.begin_untimed(call).await;
                    std::future::pending::<()>().await;
                }));
            }
        })
        .await;
        assert_answer(&refusal, 503, &["max-buffered-bytes", "riband-may-have-run: false"]);
        transfers.iter().for_each(tokio::task::JoinHandle::abort);
        instance.go.send_replace(true);
        in_time(async { while !proxy.ask(GET).await.starts_with("HTTP/1.1 200") {} }).await;
    }
}
