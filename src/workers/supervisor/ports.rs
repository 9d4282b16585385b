//! A range of TCP ports that no other worker on this machine has.
//!
//! Each block of ports is reserved by binding a name in the kernel's abstract socket namespace. That
//! holds across repositories and users, has the same reach as the ports, and ends with its holder.

use std::io::ErrorKind::AddrInUse;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::RangeInclusive;
use std::os::linux::net::SocketAddrExt as _;
use std::os::unix::net::{SocketAddr, UnixDatagram};

const BLOCK: u16 = 20;

pub(super) struct Ports {
    pub(super) range: RangeInclusive<u16>,
    _reservations: Vec<UnixDatagram>,
}

impl Ports {
    /// The lowest free range from `first`, of `count` ports, which is not 0.
    pub(super) fn reserve(first: u16, count: u16) -> Option<Self> {
        let starts = (first..=u16::MAX).step_by(count.next_multiple_of(BLOCK).into());
        starts.map_while(|start| Some(start..=start.checked_add(count - 1)?)).find_map(Self::take)
    }

    fn take(range: RangeInclusive<u16>) -> Option<Self> {
        let reserve = |block| {
            let name = SocketAddr::from_abstract_name(format!("interlock-ports-{}", block * BLOCK));
            UnixDatagram::bind_addr(&name.ok()?).ok()
        };
        let blocks = range.start() / BLOCK..=range.end() / BLOCK;
        let reservations = blocks.map(reserve).collect::<Option<Vec<_>>>()?;
        let is_served = |port| {
            TcpListener::bind((Ipv4Addr::LOCALHOST, port))
                .is_err_and(|error| error.kind() == AddrInUse)
        };
        (!range.clone().any(is_served)).then_some(Self { range, _reservations: reservations })
    }
}
