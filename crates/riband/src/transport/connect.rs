//! Opens TCP connections.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use riband_core::{FailureKind, Instance};
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::net::{TcpSocket, TcpStream};

use super::send_queue::SendQueueLimiter;
use super::{Failed, descriptors};

/// How long one address has before the next is tried beside it (RFC 8305).
const CONNECTION_ATTEMPT_DELAY: Duration = Duration::from_millis(250);

/// How many times connecting is retried after idle connections were closed to free descriptors.
/// Other calls may take those descriptors first.
const TRIES_AFTER_CLOSING: usize = 8;

pub(super) async fn tcp(
    instance: &Instance,
    keepalive: Option<Duration>,
) -> Result<SendQueueLimiter, Failed> {
    let mut tries = 0..TRIES_AFTER_CLOSING;
    loop {
        match happy_eyeballs(instance, keepalive).await {
            Err(failed)
                if failed.failure.kind == FailureKind::Local
                    && tries.next().is_some()
                    && descriptors::close_idle_connections() > 0 => {}
            result => return result,
        }
    }
}

/// Connects to whichever of the instance's addresses answers first.
async fn happy_eyeballs(
    instance: &Instance,
    keepalive: Option<Duration>,
) -> Result<SendQueueLimiter, Failed> {
    let mut addresses = addresses(instance).await.map_err(failed)?.into_iter();
    let mut racing = FuturesUnordered::new();
    let mut first_error = None;
    loop {
        racing.extend(addresses.next().map(|address| dial(address, keepalive)));
        let timeout = if addresses.len() == 0 { Duration::MAX } else { CONNECTION_ATTEMPT_DELAY };
        match tokio::time::timeout(timeout, racing.next()).await {
            Ok(Some(Ok(stream))) => return Ok(SendQueueLimiter::new(stream)),
            Ok(Some(Err(error))) => first_error = first_error.or(Some(error)),
            Ok(None) => {
                let none = || io::Error::other("the name has no address");
                return Err(failed(first_error.unwrap_or_else(none)));
            }
            Err(_still_connecting) => {}
        }
    }
}

async fn addresses(instance: &Instance) -> io::Result<Vec<SocketAddr>> {
    if instance.addresses.is_empty() {
        return match tokio::net::lookup_host((instance.host.as_str(), instance.port)).await {
            Ok(found) => Ok(found.collect()),
            // A resolver that cannot open a socket says that the name is unknown.
            Err(error) => {
                Err(TcpSocket::new_v4().err().filter(is_out_of_resources).unwrap_or(error))
            }
        };
    }
    Ok(instance.addresses.iter().map(|&ip: &IpAddr| (ip, instance.port).into()).collect())
}

async fn dial(address: SocketAddr, keepalive: Option<Duration>) -> io::Result<TcpStream> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    descriptors::close_idle_if_near_limit(&socket);
    socket.set_nodelay(true)?;
    if let Some(time) = keepalive {
        // Kernels count these in whole seconds, up to about nine hours.
        let time = time.clamp(Duration::from_secs(1), Duration::from_secs(32_767));
        let probes = TcpKeepalive::new().with_time(time).with_interval(time);
        SockRef::from(&socket).set_tcp_keepalive(&probes)?;
    }
    socket.connect(address).await.map_err(|error| detect_unreachable(error, || has_route(address)))
}

/// "Cannot assign requested address" can mean that this host is out of ports. It can also mean that
/// it has no address to reach the instance from, as when IPv6 is switched off. Then the instance is
/// unreachable, and calls should avoid it.
fn detect_unreachable(error: io::Error, has_route: impl FnOnce() -> bool) -> io::Error {
    if error.kind() != io::ErrorKind::AddrNotAvailable || has_route() {
        return error;
    }
    io::Error::new(io::ErrorKind::NetworkUnreachable, "this host has no address to reach it from")
}

/// Connecting a UDP socket sends nothing and needs no TCP port, but does choose a source address.
fn has_route(address: SocketAddr) -> bool {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None);
    socket.map_or(true, |socket| socket.connect(&address.into()).is_ok())
}

fn failed(error: io::Error) -> Failed {
    Failed::unsent(
        if is_out_of_resources(&error) { FailureKind::Local } else { FailureKind::Connect },
        error,
    )
}

/// Whether this process is out of descriptors, memory or ports.
fn is_out_of_resources(error: &io::Error) -> bool {
    // ENFILE and EMFILE have no `ErrorKind`, but the same numbers on every Unix.
    let no_descriptors = cfg!(unix) && matches!(error.raw_os_error(), Some(23 | 24));
    no_descriptors
        || matches!(error.kind(), io::ErrorKind::OutOfMemory | io::ErrorKind::AddrNotAvailable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_this_host_cannot_reach_is_no_lack_of_ports() {
        let kind = |has_route| {
            failed(detect_unreachable(io::ErrorKind::AddrNotAvailable.into(), || has_route))
                .failure
                .kind
        };
        assert_eq!((kind(true), kind(false)), (FailureKind::Local, FailureKind::Connect));
        assert!(has_route(([127, 0, 0, 1], 9).into()));
    }
}
