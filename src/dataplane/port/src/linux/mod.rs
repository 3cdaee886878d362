//! Linux's two drivers.

mod af_packet;
mod af_xdp;
mod sockets;
mod steering;

use std::io;
use std::os::fd::OwnedFd;

use margay_os::nic::Interface;
pub use sockets::Sockets;

use crate::opening::Rings;
use crate::{Description, Driver, Opened, Port, Purpose, Queue};

/// A worker's share, before it is described.
type Share = (Rings, Vec<OwnedFd>);

pub fn open(name: &str, wanted: Driver, workers: usize) -> io::Result<Opened> {
    let claim = Interface::find(name)?.claim()?;
    let interface = claim.interface();
    // Few drivers have it, and some of those cannot turn it off.
    let _ = interface.stop_large_receive();
    let redirected = match wanted {
        Driver::AfXdp => {
            Some(af_xdp::open(interface, workers, true).or_else(|_| af_xdp::open(interface, workers, false))?)
        }
        // In copy mode AF_XDP is the slower, having no offloads.
        Driver::Auto if !interface.is_veth() => af_xdp::open(interface, workers, true).ok(),
        _ => None,
    };
    let (driver, shares, link) = match redirected {
        Some((shares, link)) => (Driver::AfXdp, shares, Some(link)),
        None => (Driver::AfPacket, af_packet::open(interface, workers)?, None),
    };
    let zero_copy = shares.iter().any(|(rings, _)| matches!(rings, Rings::Xdp { zero_copy: true, .. }));
    let describe =
        |(rings, descriptors)| Queue { description: Description::new(name, interface.mtu(), rings), descriptors };
    let queues = shares.into_iter().map(describe).collect();
    Ok(Opened { driver, zero_copy, queues, _held: Box::new((link, claim)) })
}

pub fn open_xdp(name: &str, purpose: Purpose, workers: usize) -> io::Result<Opened> {
    let mut opened = open(name, Driver::AfXdp, workers)?;
    // The workers that got no queue send through packet sockets.
    for rings in opened.queues.iter_mut().map(|queue| &mut queue.description.rings) {
        if purpose == Purpose::Mirror && *rings == Rings::SendOnly {
            *rings = Rings::SendFinished;
        }
    }
    Ok(opened)
}

pub fn attach(description: &Description, descriptors: Vec<OwnedFd>) -> io::Result<Box<dyn Port>> {
    let mtu = description.mtu;
    Ok(match description.rings {
        Rings::Xdp { zero_copy, virtual_peer } => {
            Box::new(af_xdp::Xdp::new(descriptors, mtu, zero_copy, virtual_peer)?)
        }
        Rings::Packet => Box::new(af_packet::Packet::new(descriptors, mtu, true)?),
        Rings::SendOnly => Box::new(af_packet::Packet::new(descriptors, mtu, false)?),
        Rings::SendFinished => Box::new(af_packet::Packet::new(descriptors, mtu, false)?.without_offloads()),
        #[allow(unreachable_patterns)]
        _ => return Err(mismatch()),
    })
}

fn mismatch() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "the queue's descriptors do not fit its description")
}
