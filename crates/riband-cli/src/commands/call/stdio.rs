//! Standard input and output, unbuffered and blocking whatever their flags say.

use std::io::{self, Read, Write};

#[cfg(unix)]
pub(super) use unix::{stdin, stdout};

#[cfg(not(unix))]
pub(super) fn stdin() -> io::Result<impl Read> {
    Ok(io::stdin())
}

#[cfg(not(unix))]
pub(super) fn stdout() -> io::Result<impl Write> {
    Ok(io::stdout().lock())
}

#[cfg(unix)]
mod unix {
    use std::fs::File;
    use std::os::fd::AsFd;

    use rustix::event::{PollFd, PollFlags, poll};

    use super::{Read, Write, io};

    /// A pipe or a terminal that another process may have made non-blocking. That flag is shared
    /// with the other process, so it is left as it is.
    struct Blocking(File);

    pub(crate) fn stdin() -> io::Result<impl Read> {
        Blocking::new(io::stdin())
    }

    /// Rust's own is line-buffered, so it would search each chunk for a line end.
    pub(crate) fn stdout() -> io::Result<impl Write> {
        Blocking::new(io::stdout())
    }

    impl Blocking {
        fn new(stream: impl AsFd) -> io::Result<Self> {
            Ok(Self(stream.as_fd().try_clone_to_owned()?.into()))
        }

        fn when_ready(
            &self,
            event: PollFlags,
            mut transfer: impl FnMut(&File) -> io::Result<usize>,
        ) -> io::Result<usize> {
            loop {
                match transfer(&self.0) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                        poll(&mut [PollFd::new(&self.0, event)], None)?;
                    }
                    result => return result,
                }
            }
        }
    }

    impl Read for Blocking {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.when_ready(PollFlags::IN, |mut file| file.read(buffer))
        }
    }

    impl Write for Blocking {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.when_ready(PollFlags::OUT, |mut file| file.write(bytes))
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
}
