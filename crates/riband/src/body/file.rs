//! A file as a request body.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryFutureExt, stream};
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
        // Files that the kernel makes up, as in `/proc`, have contents but no length.
        if original.len() == 0 {
            return Ok(tokio::fs::read(&path).await?.into());
        }
        File::open(&path).await?;
        Ok(Self::reopenable(move || {
            let pieces = reopen(path.clone(), original.clone()).try_flatten_stream();
            Self::of(Contents { pieces: Box::pin(pieces), left: original.len() })
        }))
    }
}

async fn reopen(
    path: PathBuf,
    original: Metadata,
) -> io::Result<impl Stream<Item = io::Result<Bytes>>> {
    let file = File::open(path).await?;
    check(&file, &original).await?;
    // Written over while it was read, it would arrive part old and part new.
    let same_file = file.try_clone().await?;
    let last_check = async move { check(&same_file, &original).await.map(|()| stream::empty()) };
    Ok(ReaderStream::with_capacity(file, PIECE).chain(last_check.try_flatten_stream()))
}

async fn check(file: &File, original: &Metadata) -> io::Result<()> {
    let current = file.metadata().await?;
    if current.len() != original.len() || current.modified().ok() != original.modified().ok() {
        return Err(changed());
    }
    Ok(())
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
