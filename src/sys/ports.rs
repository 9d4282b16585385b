//! TCP ports on this machine.

use std::net::{Ipv4Addr, SocketAddrV4};

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketType, sockopt};

/// Fails if another process has reserved the same block, whatever its user. The reservation ends
/// with the descriptor, and leaves the TCP ports free.
pub(crate) use super::backend::reserve_ports as reserve;

/// Whether some program listens on `port`.
pub(crate) fn is_served(port: u16) -> bool {
    // It only binds, since listening could make a firewall ask the user.
    let bind = |address| {
        let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
        sockopt::set_socket_reuseaddr(&socket, true)?;
        rustix::net::bind(&socket, &SocketAddrV4::new(address, port))
    };
    // On macOS neither of the two addresses is in the other's way.
    [Ipv4Addr::LOCALHOST, Ipv4Addr::UNSPECIFIED].map(bind).contains(&Err(Errno::ADDRINUSE))
}
