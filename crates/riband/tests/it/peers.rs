//! Servers that a fleet cannot play, and bodies and processes for the transport's tests.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;

use bytes::Bytes;
use futures_util::stream;
use riband::{Body, Client, Response, ServiceSettings};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

/// Runs `handle` on each connection, with its number from 0, until the test ends.
pub(crate) async fn serve<F>(handle: impl Fn(TcpStream, usize) -> F + Send + 'static) -> SocketAddr
where
    F: Future<Output: Send> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        for number in 0.. {
            let (stream, _) = listener.accept().await.unwrap();
            stream.set_nodelay(true).ok();
            tokio::spawn(handle(stream, number));
        }
    });
    address
}

/// A client in which `address` is `hello-service`.
pub(crate) fn client_of(address: impl ToString, settings: ServiceSettings) -> Client {
    let builder = Client::builder().service("hello-service", settings);
    builder.instances("hello-service", [address]).build().unwrap()
}

/// Reads the head of an HTTP/1.1 message and nothing beyond it.
pub(crate) async fn read_head(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<String> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await?);
    }
    Ok(String::from_utf8(head).unwrap())
}

/// Bytes in which a lost, repeated or misplaced piece shows.
pub(crate) fn pattern(length: usize) -> Bytes {
    let period: Vec<u8> = (0..251).collect();
    Bytes::from(period.repeat(length / period.len() + 1)).slice(..length)
}

/// `bytes` as a stream of unknown length.
pub(crate) fn streamed(bytes: &Bytes) -> Body {
    let chunks: Vec<_> = bytes.chunks(16 * 1024).map(|chunk| bytes.slice_ref(chunk)).collect();
    Body::wrap_stream(stream::iter(chunks.into_iter().map(Ok::<_, Infallible>)))
}

/// A body that yields what is sent to it, and ends when the sender is dropped.
pub(crate) fn fed() -> (mpsc::UnboundedSender<io::Result<&'static str>>, Body) {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    (sender, Body::wrap_stream(stream::poll_fn(move |cx| receiver.poll_recv(cx))))
}

/// How each attempt ended, such as `stream refused, 200`.
pub(crate) fn outcomes(result: &riband::Result<Response>) -> String {
    let attempts = crate::support::attempts(result).iter();
    attempts.map(|attempt| attempt.outcome().to_string()).collect::<Vec<_>>().join(", ")
}

/// Whether this is the process that [`run_alone`] started.
pub(crate) fn is_alone() -> bool {
    std::env::var_os("RIBAND_TEST_ALONE").is_some()
}

/// Runs the current test again in a process of its own, with `variables` as its whole environment.
pub(crate) async fn run_alone(variables: &[(&str, String)]) {
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    if cfg!(unix) {
        let program = command.get_program().to_owned();
        command = std::process::Command::new("/bin/sh");
        command.args(["-c", r#"ulimit -n 128 && exec "$0" "$@""#]).arg(program).env_clear();
    }
    command.args(["--exact", &test]).env("RIBAND_TEST_ALONE", "1").envs(variables.to_vec());
    let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
}
