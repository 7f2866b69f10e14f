//! A file as a request body.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::{Stream, TryFutureExt};
use http_body::{Frame, SizeHint};
use tokio::fs::File;
use tokio_util::io::ReaderStream;

use super::{Body, PollFrame};
use crate::Error;

const PIECE: usize = 128 * 1024;

impl Body {
    /// The contents of the file at `path`. Each attempt reads it afresh, so it can be sent again
    /// whatever its size. If the file changes in the meantime, the call fails.
    ///
    /// # Errors
    /// If it cannot be opened, or is not a regular file.
    pub async fn file(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let original = tokio::fs::metadata(&path).await?;
        if !original.is_file() {
            let cause = format!("{} is not a regular file", path.display());
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        File::open(&path).await?;
        Ok(Self::reopenable(move || {
            let pieces = reopen(path.clone(), original.clone()).try_flatten_stream();
            Self::of(Contents { pieces: Box::pin(pieces), left: original.len() })
        }))
    }
}

async fn reopen(path: PathBuf, original: Metadata) -> io::Result<ReaderStream<File>> {
    let file = File::open(path).await?;
    let current = file.metadata().await?;
    if current.len() != original.len() || current.modified().ok() != original.modified().ok() {
        return Err(changed());
    }
    Ok(ReaderStream::with_capacity(file, PIECE))
}

fn changed() -> io::Error {
    io::Error::other("the file has changed")
}

struct Contents {
    pieces: Pin<Box<dyn Stream<Item = io::Result<Bytes>> + Send>>,
    left: u64,
}

impl Contents {
    fn count(&mut self, piece: Option<io::Result<Bytes>>) -> io::Result<Option<Bytes>> {
        let Some(piece) = piece.transpose()? else {
            return if self.left == 0 { Ok(None) } else { Err(changed()) };
        };
        self.left = self.left.checked_sub(piece.len() as u64).ok_or_else(changed)?;
        Ok(Some(piece))
    }
}

impl http_body::Body for Contents {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PollFrame {
        let piece = ready!(self.pieces.as_mut().poll_next(cx));
        Poll::Ready(self.count(piece).transpose())
            .map_ok(Frame::data)
            .map_err(|cause| Error::request("its file cannot be read").with_source(cause))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left)
    }
}
