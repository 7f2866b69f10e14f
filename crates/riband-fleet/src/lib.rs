//! Real HTTP servers on loopback that fail the way you tell them to.
//!
//! A [`Fleet`] is a handful of [`Instance`]s named A, B, C and so on. Each speaks HTTP/1.1 and
//! prior-knowledge HTTP/2 on a port of its own, answers from a script of [`Reply`]s, and records
//! the [`Request`]s it gets. The fleet runs on its own thread, so it serves blocking tests, async
//! tests and child processes alike, and it stops when dropped.
//!
//! ```
//! use riband_fleet::{Fleet, Reply};
//! # use std::io::{Read, Write};
//! # fn status_of(instance: &riband_fleet::Instance) -> std::io::Result<String> {
//! #     let mut stream = std::net::TcpStream::connect(instance.address())?;
//! #     stream.write_all(b"GET /hello HTTP/1.1\r\nconnection: close\r\n\r\n")?;
//! #     let mut answer = String::new();
//! #     stream.read_to_string(&mut answer)?;
//! #     Ok(answer[9..12].to_owned())
//! # }
//!
//! let fleet = Fleet::start(2)?;
//! fleet[0].script([Reply::status(503), Reply::status(503), Reply::ok()]);
//! fleet[1].kill();
//!
//! // `status_of` stands for the client under test.
//! assert_eq!(status_of(&fleet[0])?, "503");
//! assert_eq!(status_of(&fleet[0])?, "503");
//! assert!(status_of(&fleet[1]).is_err());
//! assert_eq!(status_of(&fleet[0])?, "200");
//!
//! assert_eq!(fleet.order(), "AAA");
//! assert_eq!(fleet.requests()[0].target, "/hello");
//! # std::io::Result::Ok(())
//! ```
//!
//! | To test | Use |
//! |---|---|
//! | An error status | [`Reply::status`], [`Reply::header`] |
//! | A slow or hung instance | [`Reply::delay`], [`Reply::hang`] |
//! | A connection lost after sending | [`Reply::close`], [`Reply::reset`] |
//! | A bad or slow response | [`Reply::cut_after`], [`Reply::trickle`], [`Reply::raw`] |
//! | An answer during an upload | [`Reply::before_body`], [`Reply::after_reading`] |
//! | A crash | [`Instance::kill`], [`Instance::restart`] |
//! | Keep-alive races and GOAWAY | [`Instance::close_idle_after`], [`Instance::close_connections`] |
//! | Anything else | [`Instance::respond`] |

mod connection;
mod fleet;
mod instance;
mod port;
mod record;
mod reply;
mod stream;
mod wait;

pub use fleet::Fleet;
pub use instance::Instance;
pub use record::Request;
pub use reply::Reply;
pub use wait::eventually;
