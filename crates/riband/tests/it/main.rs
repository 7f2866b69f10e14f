//! The library, over real sockets.

mod apache;
mod support;
