//! The test kit, as seen from the other end of a socket.

mod caller;
mod life;
mod replies;
