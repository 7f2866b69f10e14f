//! Plain callers that hide nothing.

use riband_fleet::Instance;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub(crate) const GET: &str = "GET / HTTP/1.1\r\nconnection: close\r\n\r\n";
pub(crate) const KEEP_ALIVE_GET: &str = "GET / HTTP/1.1\r\n\r\n";

pub(crate) async fn send(instance: &Instance, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect(instance.address()).await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

/// Everything that arrives until the connection closes.
pub(crate) async fn rest(mut stream: TcpStream) -> std::io::Result<String> {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await?;
    Ok(answer)
}

pub(crate) async fn call(instance: &Instance, request: &str) -> String {
    rest(send(instance, request).await).await.unwrap()
}
