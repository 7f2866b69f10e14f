//! An HTTP/1.1 client that does as little as it can, so that load takes no CPU from what it loads.

use std::io::{ErrorKind, Write};
use std::net::SocketAddr;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const HEAD_BUFFER: usize = 2048;
const BODY_BUFFER: usize = 256 * 1024;

/// Calls one address over a pool of connections. Responses must state their length.
pub struct LeanClient {
    address: SocketAddr,
    idle: Mutex<Vec<Connection>>,
}

/// A response that was read to its end.
pub struct Answer {
    /// The status code.
    pub status: u16,
    /// The length of the body.
    pub length: usize,
    /// The body, if it is a short whole number.
    pub number: Option<usize>,
}

struct Connection {
    stream: TcpStream,
    buffer: Vec<u8>,
}

struct Head {
    status: u16,
    size: usize,
    body_length: usize,
    closes: bool,
}

/// Replaces the contents of `out` with a request. Each of `headers` ends in CRLF.
pub fn write_request(
    out: &mut Vec<u8>,
    host: &str,
    path: &str,
    headers: &str,
    post: Option<&[u8]>,
) {
    out.clear();
    let method = if post.is_some() { "POST " } else { "GET " };
    for part in [method, path, " HTTP/1.1\r\nhost: ", host, "\r\n", headers] {
        out.extend_from_slice(part.as_bytes());
    }
    if let Some(body) = post {
        // Writing to a `Vec` cannot fail.
        let _ = write!(out, "content-length: {}\r\n", body.len());
    }
    out.extend_from_slice(b"\r\n");
    out.extend_from_slice(post.unwrap_or_default());
}

impl LeanClient {
    /// A client with no connections yet.
    pub fn new(address: SocketAddr) -> Self {
        Self { address, idle: Mutex::default() }
    }

    /// Sends the bytes of a request once. Dropping the future closes its connection.
    pub async fn call(&self, request: &[u8]) -> Result<Answer> {
        let mut connection = match self.take_idle() {
            Some(connection) => connection,
            None => Connection::open(self.address).await?,
        };
        connection.stream.write_all(request).await?;
        let head = connection.read_head().await?;
        let number = connection.read_body(&head).await?;
        if !head.closes {
            self.idle.lock().expect("no holder panics").push(connection);
        }
        Ok(Answer { status: head.status, length: head.body_length, number })
    }

    fn take_idle(&self) -> Option<Connection> {
        let mut idle = self.idle.lock().expect("no holder panics");
        std::iter::from_fn(|| idle.pop()).find(Connection::is_open)
    }
}

impl Connection {
    async fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, buffer: Vec::with_capacity(HEAD_BUFFER) })
    }

    fn is_open(&self) -> bool {
        self.stream.try_read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    async fn read_more(&mut self) -> Result<usize> {
        let read = self.stream.read_buf(&mut self.buffer).await?;
        ensure!(read > 0, "the connection closed before the response was whole");
        Ok(read)
    }

    async fn read_head(&mut self) -> Result<Head> {
        self.buffer.clear();
        loop {
            self.read_more().await?;
            if let Some(head) = parse_head(&self.buffer)? {
                return Ok(head);
            }
        }
    }

    async fn read_body(&mut self, head: &Head) -> Result<Option<usize>> {
        let is_short = head.body_length <= HEAD_BUFFER;
        let mut arrived = self.buffer.len() - head.size;
        while arrived < head.body_length {
            if !is_short {
                self.buffer.clear();
                self.buffer.reserve(BODY_BUFFER);
            }
            arrived += self.read_more().await?;
        }
        let text = is_short.then(|| str::from_utf8(&self.buffer[head.size..]).ok()).flatten();
        Ok(text.and_then(|text| text.parse().ok()))
    }
}

fn parse_head(bytes: &[u8]) -> Result<Option<Head>> {
    let mut headers = [httparse::EMPTY_HEADER; 24];
    let mut response = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(size) = response.parse(bytes)? else { return Ok(None) };
    let header = |name: &str| {
        let found = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
        found.map(|header| header.value)
    };
    let length = header("content-length").context("the response does not state its length")?;
    Ok(Some(Head {
        status: response.code.context("the response has no status")?,
        size,
        body_length: str::from_utf8(length)?.parse()?,
        closes: header("connection").is_some_and(|value| value.eq_ignore_ascii_case(b"close")),
    }))
}
