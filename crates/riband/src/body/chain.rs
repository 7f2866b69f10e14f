//! Joins bodies end to end.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::SizeHint;

use super::{Body, Kind, PollFrame};
use crate::Error;

impl Body {
    /// The data of `parts`, one after another. It can be sent again if each of them can.
    pub(crate) fn chain(parts: Vec<Self>) -> Self {
        let in_memory = parts.iter().map(|part| part.as_bytes().map(|bytes| &bytes[..]));
        if let Some(slices) = in_memory.collect::<Option<Vec<_>>>() {
            return slices.concat().into();
        }
        if parts.iter().any(|part| matches!(part.0, Kind::Stream(_))) {
            return Chain::open(parts);
        }
        Self::reopenable(move || Chain::open(parts.iter().filter_map(Self::try_clone)))
    }
}

struct Chain(VecDeque<Body>);

impl Chain {
    /// Opens every part, since only then is its length known.
    fn open(parts: impl IntoIterator<Item = Body>) -> Body {
        let open = |part: Body| match &part.0 {
            Kind::Reopenable(open) => open(),
            _ => part,
        };
        Body::of(Self(parts.into_iter().map(open).collect()))
    }
}

impl http_body::Body for Chain {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        while let Some(part) = self.0.front_mut() {
            match ready!(part.poll_next(cx)?) {
                Some(frame) if frame.is_data() => return Poll::Ready(Some(Ok(frame))),
                _ => self.0.pop_front(),
            };
        }
        Poll::Ready(None)
    }

    fn size_hint(&self) -> SizeHint {
        let length = self.0.iter().map(|part| part.size_hint().exact()).sum::<Option<u64>>();
        length.map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}
