//! The library, over real sockets.

mod apache;
mod calls;
mod faults;
mod ribbon;
mod support;
