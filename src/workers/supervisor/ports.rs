//! A range of TCP ports that no other worker on this machine has.
//!
//! Each block of ports is reserved by binding a socket. That holds across repositories and users, has
//! the same reach as the ports, and ends with its holder.

use std::ops::RangeInclusive;
use std::os::fd::OwnedFd;

use crate::sys::ports;

const BLOCK: u16 = 20;

pub(super) struct Ports {
    pub(super) range: RangeInclusive<u16>,
    _reservations: Vec<OwnedFd>,
}

impl Ports {
    /// The lowest free range from `first`, of `count` ports, which is not 0.
    pub(super) fn reserve(first: u16, count: u16) -> Option<Self> {
        let starts = (first..=u16::MAX).step_by(count.next_multiple_of(BLOCK).into());
        starts.map_while(|start| Some(start..=start.checked_add(count - 1)?)).find_map(Self::take)
    }

    fn take(range: RangeInclusive<u16>) -> Option<Self> {
        let reserve = |first: u16| ports::reserve(first..=first.saturating_add(BLOCK - 1)).ok();
        let blocks = range.start() / BLOCK..=range.end() / BLOCK;
        let reservations = blocks.map(|block| reserve(block * BLOCK)).collect::<Option<_>>()?;
        (!range.clone().any(ports::is_served))
            .then_some(Self { range, _reservations: reservations })
    }
}
