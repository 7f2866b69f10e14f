//! Decodes compressed responses.

use std::io;
use std::pin::Pin;

use async_compression::tokio::bufread;
use futures_util::{TryFutureExt, TryStreamExt};
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, RANGE};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body::{Body as _, Frame};
use http_body_util::{BodyDataStream, StreamBody};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead};
use tokio_util::io::{ReaderStream, StreamReader};

use crate::{Body, Error, ErrorKind};

/// The most that is decoded at once, however well it was compressed.
const PIECE: usize = 32 * 1024;

type Encoded = Pin<Box<dyn AsyncBufRead + Send>>;
type Decoder = fn(Encoded) -> Pin<Box<dyn AsyncRead + Send>>;

/// A decoder that reads to the end of the body, so that neither a further member nor a failure
/// there is missed.
macro_rules! decoder {
    ($name:ident) => {
        |encoded| {
            let mut decoder = bufread::$name::new(encoded);
            decoder.multiple_members(true);
            Box::pin(decoder)
        }
    };
}

const CODINGS: &[(&str, Decoder)] = &[
    #[cfg(feature = "zstd")]
    ("zstd", decoder!(ZstdDecoder)),
    #[cfg(feature = "brotli")]
    ("br", decoder!(BrotliDecoder)),
    #[cfg(feature = "gzip")]
    ("gzip", decoder!(GzipDecoder)),
];

/// The header that asks for the codings of this build, unless the request's `headers` have their
/// own. A range of compressed bytes could not be decoded.
pub(crate) fn accept_encoding(headers: &HeaderMap) -> Option<(HeaderName, HeaderValue)> {
    static OFFER: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
        CODINGS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
    });
    let is_open = !headers.contains_key(RANGE) && !headers.contains_key(ACCEPT_ENCODING);
    is_open.then(|| (ACCEPT_ENCODING, HeaderValue::from_static(&OFFER)))
}

/// Decodes the body if it has exactly one coding, and this build knows it. Tells whether it does.
pub(crate) fn apply(response: &mut Response<Body>) -> bool {
    let mut codings = response.headers().get_all(CONTENT_ENCODING).iter();
    let (Some(coding), None) = (codings.next(), codings.next()) else { return false };
    let known =
        CODINGS.iter().find(|(name, _)| coding.as_bytes().eq_ignore_ascii_case(name.as_bytes()));
    let Some(&(_, decoder)) = known else { return false };
    if response.body().is_end_stream() || response.status() == StatusCode::PARTIAL_CONTENT {
        return false;
    }
    response.headers_mut().remove(CONTENT_ENCODING);
    response.headers_mut().remove(CONTENT_LENGTH);

    let encoded = BodyDataStream::new(std::mem::take(response.body_mut()));
    let mut encoded = Box::pin(StreamReader::new(encoded.map_err(io::Error::other)));
    let pieces = async move {
        // Servers set `Content-Encoding` on empty bodies too, which a decoder would reject.
        let is_empty = encoded.fill_buf().await?.is_empty();
        let decoded = if is_empty { encoded } else { decoder(encoded) };
        Ok(ReaderStream::with_capacity(decoded, PIECE))
    };
    let frames = pieces.try_flatten_stream().map_ok(Frame::data).map_err(explain);
    *response.body_mut() = Body::of(StreamBody::new(frames));
    true
}

fn explain(error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(own) => own,
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            Error::new(ErrorKind::Body, "the compressed response body was cut off")
        }
        Err(error) => Error::new(ErrorKind::Decode, "the response body cannot be decompressed")
            .with_source(error),
    }
}
