//! Reads one request and carries out its scripted reply.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use futures_util::stream;
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use tokio::time::sleep;

use super::{Instance, Responder};
use crate::connection::{Body, Connection};
use crate::record::Entry;
use crate::reply::{Action, Ending};
use crate::{Reply, Request};

/// The pause before a body is cut off. It lets hyper flush the earlier bytes, which the cut would
/// discard.
const FLUSH_PAUSE: Duration = Duration::from_millis(10);

/// A request under way. It counts as in flight until this is dropped.
pub(crate) struct Exchange {
    instance: Instance,
    connection: Arc<Connection>,
    responder: Responder,
    outlives_caller: bool,
}

impl Exchange {
    pub(crate) fn begin(instance: &Instance, connection: &Arc<Connection>) -> Self {
        connection.in_flight.send_modify(|requests| *requests += 1);
        let mut state = instance.0.state.lock();
        state.received += 1;
        state.in_flight += 1;
        Self {
            instance: instance.clone(),
            connection: connection.clone(),
            responder: state.responder.clone(),
            outlives_caller: state.finishes_abandoned_work,
        }
    }

    pub(crate) async fn run(self, request: http::Request<Incoming>) -> io::Result<Response<Body>> {
        if self.outlives_caller {
            tokio::spawn(self.answer(request)).await?
        } else {
            self.answer(request).await
        }
    }

    async fn answer(self, request: http::Request<Incoming>) -> io::Result<Response<Body>> {
        let (head, mut body) = request.into_parts();
        let mut request = self.describe(head);
        let entry = self.instance.0.record.add(&request);
        let reply = match &self.responder {
            Responder::Closure(respond) => {
                Upload::new(&mut request, entry, true).read(&mut body, None).await?;
                let body = request.body.clone();
                let reply = respond(request).await;
                if reply.action == Action::Echo { reply.body(body) } else { reply }
            }
            Responder::Script(script) => {
                let reply = {
                    let mut script = script.lock();
                    let next = if script.len() > 1 { script.pop_front() } else { None };
                    next.unwrap_or_else(|| script[0].clone())
                };
                let echoes = reply.action == Action::Echo;
                Upload::new(&mut request, entry, echoes).read(&mut body, reply.read_limit).await?;
                if echoes { reply.body(request.body) } else { reply }
            }
        };
        if !reply.delay.is_zero() {
            sleep(reply.delay).await;
        }
        let stream = &self.connection.stream;
        match reply.action {
            Action::Answer | Action::Echo => {
                if reply.read_limit.is_some() {
                    // Closing on unread bytes would reset the connection under the answer.
                    tokio::spawn(async move { while let Some(Ok(_)) = body.frame().await {} });
                }
                return Ok(self.response(reply));
            }
            Action::Hang => pending().await,
            Action::Close => stream.close(),
            Action::Reset => stream.reset(),
            Action::Raw => {
                stream.write_raw(&reply.body).await?;
                stream.close();
            }
        }
        Err(io::ErrorKind::ConnectionAborted.into())
    }

    fn describe(&self, head: http::request::Parts) -> Request {
        Request {
            instance: self.instance.0.name.clone(),
            connection: self.connection.number,
            at: Instant::now(),
            method: head.method,
            target: head.uri.path_and_query().map_or("", |target| target.as_str()).to_owned(),
            authority: head.uri.authority().map(ToString::to_string),
            version: head.version,
            headers: head.headers,
            body: Bytes::new(),
            body_is_whole: false,
            trailers: HeaderMap::new(),
        }
    }

    fn response(self, mut reply: Reply) -> Response<Body> {
        let (status, mut headers) = (reply.status, std::mem::take(&mut reply.headers));
        let body = if reply.chunked || reply.trickle.is_some() || reply.ending != Ending::Clean {
            if !reply.chunked {
                headers.entry(CONTENT_LENGTH).or_insert(reply.body.len().into());
            }
            Either::Right(self.streamed(reply))
        } else {
            Either::Left(Full::new(reply.body))
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        *response.headers_mut() = headers;
        response
    }

    fn streamed(self, mut reply: Reply) -> UnsyncBoxBody<Bytes, io::Error> {
        if let Ending::CutAfter(bytes) | Ending::StallAfter(bytes) = reply.ending {
            reply.body.truncate(bytes);
        }
        let frames = stream::unfold((self, reply), |(exchange, mut reply)| async move {
            let frame = next_frame(&mut reply).await?;
            Some((frame, (exchange, reply)))
        });
        StreamBody::new(frames).boxed_unsync()
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.instance.0.state.lock().in_flight -= 1;
        self.connection.in_flight.send_modify(|requests| *requests -= 1);
    }
}

async fn next_frame(reply: &mut Reply) -> Option<io::Result<Frame<Bytes>>> {
    if !reply.body.is_empty() {
        let mut length = reply.body.len();
        if let Some(trickle) = reply.trickle {
            sleep(trickle.pause).await;
            length = length.min(trickle.bytes);
        }
        return Some(Ok(Frame::data(reply.body.split_to(length))));
    }
    match reply.ending {
        Ending::Clean if reply.trailers.is_empty() => None,
        Ending::Clean => Some(Ok(Frame::trailers(std::mem::take(&mut reply.trailers)))),
        Ending::StallAfter(_) => pending().await,
        Ending::CutAfter(_) => {
            sleep(FLUSH_PAUSE).await;
            Some(Err(io::ErrorKind::ConnectionAborted.into()))
        }
    }
}

/// A request body being read. However reading ends, what arrived reaches the request and the record.
struct Upload<'a> {
    request: &'a mut Request,
    entry: Option<Entry>,
    /// `None` if nobody will look at the bytes.
    buffer: Option<BytesMut>,
}

impl<'a> Upload<'a> {
    fn new(request: &'a mut Request, entry: Option<Entry>, is_needed: bool) -> Self {
        let buffer = (is_needed || entry.is_some()).then(BytesMut::new);
        Self { request, entry, buffer }
    }

    async fn read(mut self, body: &mut Incoming, limit: Option<usize>) -> io::Result<()> {
        let mut length = 0;
        while limit.is_none_or(|limit| length < limit) {
            let Some(frame) = body.frame().await else {
                self.request.body_is_whole = true;
                break;
            };
            match frame.map_err(io::Error::other)?.into_data() {
                Ok(data) => {
                    length += data.len();
                    if let Some(buffer) = &mut self.buffer {
                        buffer.extend_from_slice(&data);
                    }
                }
                Err(frame) => self.request.trailers = frame.into_trailers().unwrap_or_default(),
            }
        }
        Ok(())
    }
}

impl Drop for Upload<'_> {
    fn drop(&mut self) {
        self.request.body = self.buffer.take().unwrap_or_default().freeze();
        if let Some(entry) = &self.entry {
            *entry.lock() = self.request.clone();
        }
    }
}
