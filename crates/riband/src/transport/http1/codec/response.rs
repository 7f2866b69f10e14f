//! Reads the heads of responses, and works out how each one's body ends.

use std::mem::MaybeUninit;
use std::ops::Range;

use bytes::{Bytes, BytesMut};
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Version};
use smallvec::SmallVec;

use super::{BodyDecoder, MAX_HEAD, ParseError, fields};

/// A head with up to this many fields is parsed without allocating.
const USUAL_FIELDS: usize = 64;
/// An incomplete head is parsed again for each new piece until it is this long, so that another
/// protocol is recognised at once. Beyond that it waits for its end.
const EAGER_PARSING: usize = 1024;

#[derive(Debug)]
pub(crate) struct ResponseHead {
    pub(crate) version: Version,
    pub(crate) status: StatusCode,
    /// The reason phrase, if there is one and it is not the status's usual one.
    pub(crate) reason: Option<Bytes>,
    pub(crate) headers: HeaderMap,
    pub(crate) body: BodyDecoder,
    /// Whether another request may follow this response's body.
    pub(crate) keeps_alive: bool,
}

/// Reads the heads that answer one request: any number of 1xx, and then the final one.
#[derive(Debug)]
pub(crate) struct HeadDecoder {
    answers_head: bool,
    answers_connect: bool,
    /// How much of the input is known not to hold a whole head.
    searched: usize,
}

/// Where the parts of a head lie in the input.
#[derive(Default)]
struct Layout {
    version: Version,
    status: StatusCode,
    reason: Option<Range<usize>>,
    fields: SmallVec<[[u32; 4]; USUAL_FIELDS]>,
}

/// What the fields say about the end of the body and of the connection.
#[derive(Default)]
struct Framing {
    length: Option<Result<u64, ParseError>>,
    chunked: Option<Result<(), ParseError>>,
    says_close: bool,
    says_keep_alive: bool,
    /// Whether another parser could disagree on where the response ends. The connection is then not
    /// reused.
    is_ambiguous: bool,
}

impl HeadDecoder {
    pub(crate) fn new(method: &Method) -> Self {
        let (answers_head, answers_connect) = (method == Method::HEAD, method == Method::CONNECT);
        Self { answers_head, answers_connect, searched: 0 }
    }

    /// Takes the next head from the start of `input`, if all of it is there.
    pub(crate) fn decode(
        &mut self,
        input: &mut BytesMut,
    ) -> Result<Option<ResponseHead>, ParseError> {
        let bounded = &input[..input.len().min(MAX_HEAD)];
        let mut layout = Layout::default();
        let may_be_whole = self.searched < EAGER_PARSING
            || fields::section_length(bounded, self.searched).is_some();
        let length = if may_be_whole { layout.parse(bounded)? } else { None };
        let Some(length) = length else {
            self.searched = bounded.len();
            return if bounded.len() < MAX_HEAD { Ok(None) } else { Err(ParseError::HeadTooLarge) };
        };
        self.searched = 0;

        // The header values are slices of this buffer. The map has one spare slot, for the
        // sidecar's `Via`.
        let bytes = input.split_to(length).freeze();
        let mut headers = HeaderMap::try_with_capacity(layout.fields.len() + 1)
            .map_err(|_| ParseError::HeadTooLarge)?;
        let mut framing = Framing::default();
        for field in &layout.fields {
            let [name, name_end, value, value_end] = field.map(|offset| offset as usize);
            let name = HeaderName::from_bytes(&bytes[name..name_end])
                .map_err(|_| ParseError::Syntax(httparse::Error::HeaderName))?;
            let mut is_repaired = bytes[name_end] != b':';
            let value = match HeaderValue::from_maybe_shared(bytes.slice(value..value_end)) {
                Ok(value) => value,
                Err(_) => {
                    is_repaired = true;
                    fields::unfold(&bytes[value..value_end])
                        .ok_or(ParseError::Syntax(httparse::Error::HeaderValue))?
                }
            };
            framing.read_field(&name, value.as_bytes(), is_repaired);
            headers.try_append(name, value).map_err(|_| ParseError::HeadTooLarge)?;
        }
        if framing.chunked.is_some() && framing.length.is_some() {
            // The coding overrides the length, but both together are a sign of smuggling.
            headers.remove(CONTENT_LENGTH);
            framing.is_ambiguous = true;
        }

        let Layout { version, status, .. } = layout;
        let body = self.body(version, status, &mut framing)?;
        let keeps_alive = (version == Version::HTTP_11 || framing.says_keep_alive)
            && !framing.says_close
            && !framing.is_ambiguous
            && !body.ends_at_close();
        let reason = layout.reason.map(|reason| bytes.slice(reason));
        Ok(Some(ResponseHead { version, status, reason, headers, body, keeps_alive }))
    }

    /// The rules of RFC 9112, 6.3, in its order.
    fn body(
        &self,
        version: Version,
        status: StatusCode,
        framing: &mut Framing,
    ) -> Result<BodyDecoder, ParseError> {
        if self.answers_head || status == StatusCode::NOT_MODIFIED {
            // Their fields describe the body that a GET would have had.
            return Ok(BodyDecoder::with_length(0));
        }
        if status.is_informational()
            || status == StatusCode::NO_CONTENT
            || (self.answers_connect && status.is_success())
        {
            // A server that announces a body here may also send one.
            framing.is_ambiguous |=
                framing.chunked.is_some() || !matches!(framing.length, None | Some(Ok(0)));
            return Ok(BodyDecoder::with_length(0));
        }
        match (framing.chunked, framing.length) {
            (Some(_), _) if version == Version::HTTP_10 => Err(ParseError::TransferEncoding),
            (Some(chunked), _) => chunked.map(|()| BodyDecoder::chunked()),
            (None, Some(length)) => length.map(BodyDecoder::with_length),
            (None, None) => Ok(BodyDecoder::until_close()),
        }
    }
}

impl Layout {
    /// Returns the head's length, if it is complete.
    #[inline]
    fn parse(&mut self, bytes: &[u8]) -> Result<Option<usize>, ParseError> {
        let mut parser = httparse::ParserConfig::default();
        // RFC 9112, 5.1 and 5.2: a recipient repairs these two rather than pass them on.
        parser.allow_spaces_after_header_name_in_responses(true);
        parser.allow_obsolete_multiline_headers_in_responses(true);

        let (mut usual, mut many) = ([const { MaybeUninit::uninit() }; USUAL_FIELDS], None);
        let mut head = httparse::Response::new(&mut []);
        let mut parsed = parser.parse_response_with_uninit_headers(&mut head, bytes, &mut usual);
        if parsed == Err(httparse::Error::TooManyHeaders) {
            head = httparse::Response::new(many.insert(fields::room_for_fields(bytes)));
            parsed = parser.parse_response(&mut head, bytes);
        }
        let httparse::Status::Complete(length) = parsed.map_err(ParseError::Syntax)? else {
            return Ok(None);
        };

        let range = |part: &[u8]| {
            let start = part.as_ptr().addr() - bytes.as_ptr().addr();
            start..start + part.len()
        };
        self.version = if head.version == Some(0) { Version::HTTP_10 } else { Version::HTTP_11 };
        self.status = StatusCode::from_u16(head.code.unwrap_or(0))
            .map_err(|_| ParseError::Syntax(httparse::Error::Status))?;
        self.reason = (head.reason)
            .filter(|&reason| !reason.is_empty() && Some(reason) != self.status.canonical_reason())
            .map(|reason| range(reason.as_bytes()));
        for field in head.headers.iter() {
            let (name, value) = (range(field.name.as_bytes()), range(field.value));
            self.fields.push([name.start, name.end, value.start, value.end].map(|at| at as u32));
        }
        Ok(Some(length))
    }
}

impl Framing {
    /// `is_repaired` says that the field was folded, or had a space before its colon.
    #[inline]
    fn read_field(&mut self, name: &HeaderName, value: &[u8], is_repaired: bool) {
        match *name {
            CONTENT_LENGTH => {
                // The same number may be repeated (RFC 9110, 8.6).
                for length in fields::list(value).map(decimal) {
                    let agrees = self.length.is_none_or(|earlier| earlier == length);
                    self.length =
                        Some(if agrees { length } else { Err(ParseError::ContentLength) });
                }
            }
            TRANSFER_ENCODING => {
                // Tomcat repeats the field when an application sets it too, and chunks only once.
                self.is_ambiguous |= self.chunked.is_some();
                // No other coding was asked for.
                let is_plain =
                    !matches!(self.chunked, Some(Err(_))) && value.eq_ignore_ascii_case(b"chunked");
                self.chunked = Some(is_plain.then_some(()).ok_or(ParseError::TransferEncoding));
            }
            CONNECTION if value == b"keep-alive" => self.says_keep_alive = true,
            CONNECTION => {
                for option in fields::list(value) {
                    self.says_close |= option.eq_ignore_ascii_case(b"close");
                    self.says_keep_alive |= option.eq_ignore_ascii_case(b"keep-alive");
                }
            }
            _ => return,
        }
        self.is_ambiguous |= is_repaired;
    }
}

/// Digits only: `str::parse` would also take a sign.
fn decimal(digits: &[u8]) -> Result<u64, ParseError> {
    let add = |number: u64, &digit: &u8| {
        number.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    };
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty()).ok_or(ParseError::ContentLength)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(text: &str) -> Result<Option<ResponseHead>, ParseError> {
        HeadDecoder::new(&Method::GET).decode(&mut format!("HTTP/{text}\r\n\r\n").as_str().into())
    }

    #[test]
    fn a_connection_is_kept_only_if_the_end_of_the_response_is_beyond_doubt() {
        for (text, keeps_alive) in [
            ("1.1 200 OK\r\ncontent-length: 2", true),
            ("1.1 200 OK\r\ntransfer-encoding: Chunked", true),
            ("1.1 204 No Content\r\ncontent-length: 0", true),
            ("1.1 304 Not Modified\r\ncontent-length: 9", true),
            ("1.0 200 OK\r\ncontent-length: 2\r\nconnection: Keep-Alive", true),
            ("1.0 200 OK\r\ncontent-length: 2", false),
            ("1.1 200 OK", false),
            ("1.1 200 OK\r\ncontent-length: 2\r\nconnection: keep-alive, close", false),
            ("1.1 200 OK\r\ncontent-length: 2\r\ntransfer-encoding: chunked", false),
            ("1.1 200 OK\r\ntransfer-encoding: chunked\r\ntransfer-encoding: chunked", false),
            ("1.1 200 OK\r\ncontent-length : 2", false),
            ("1.1 200 OK\r\ncontent-length: 2,\r\n 2", false),
            ("1.1 204 No Content\r\ncontent-length: 9", false),
            ("1.1 204 No Content\r\ntransfer-encoding: chunked", false),
        ] {
            assert_eq!(decode(text).unwrap().unwrap().keeps_alive, keeps_alive, "{text}");
        }
    }

    #[test]
    fn ambiguous_framing_is_refused() {
        for length in ["", "+2", "-2", "2, 3", "0x2", "2 2", "18446744073709551616"] {
            let result = decode(&format!("1.1 200 OK\r\ncontent-length: {length}"));
            assert_eq!(result.unwrap_err(), ParseError::ContentLength, "{length}");
        }
        for text in [
            "1.1 200 OK\r\ntransfer-encoding: gzip, chunked",
            "1.1 200 OK\r\ntransfer-encoding: chunked, chunked",
            "1.1 200 OK\r\ntransfer-encoding: gzip\r\ntransfer-encoding: chunked",
            "1.0 200 OK\r\ntransfer-encoding: chunked",
        ] {
            assert_eq!(decode(text).unwrap_err(), ParseError::TransferEncoding, "{text}");
        }
    }

    #[test]
    fn a_head_is_bounded_by_its_bytes_and_not_by_its_fields() {
        let with = |count| decode(&format!("1.1 200 OK{}", "\r\nx: 1234".repeat(count)));
        assert_eq!(with(14_000).unwrap().unwrap().headers.len(), 14_000);
        assert_eq!(with(15_000).unwrap_err(), ParseError::HeadTooLarge);
    }
}
