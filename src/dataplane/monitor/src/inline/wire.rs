//! How a loop's frames are addressed and sent.

use std::net::SocketAddr;

use margay_model::{Side, Sides};
use margay_port::{Abilities, Offload, Segment};
use margay_wire::frame::{Addresses, Checksum, HOP_LIMIT, Link, MAX_HEADERS, Path, Tag, Tags};
use margay_wire::tcp::Header;

use super::{Settings, Transmit};

/// Every IP host must take a packet of this size.
const LEAST_MTU: usize = 576;
const VLAN_TAG: u16 = 0x8100;

/// A connection as the IPS sees it, from the client to the origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tuple {
    pub addresses: Addresses,
    pub client_port: u16,
    pub origin_port: u16,
}

impl Tuple {
    pub fn new(client: SocketAddr, origin: SocketAddr, port_map: &[(u16, u16)]) -> Tuple {
        let origin_port = port_map.iter().find(|(from, _)| *from == origin.port()).map_or(origin.port(), |(_, to)| *to);
        Tuple { addresses: Addresses::new(client.ip(), origin.ip()), client_port: client.port(), origin_port }
    }

    /// Of a segment that came in on `port`, and so is for the end that is there.
    pub fn arriving(port: Side, addresses: Addresses, header: &Header) -> Tuple {
        let as_sent = Tuple { addresses, client_port: header.source_port, origin_port: header.destination_port };
        if port == Side::Origin { as_sent } else { as_sent.reversed() }
    }

    pub fn reversed(self) -> Tuple {
        Tuple { addresses: self.addresses.reversed(), client_port: self.origin_port, origin_port: self.client_port }
    }

    pub fn ends(self) -> (SocketAddr, SocketAddr) {
        ((self.addresses.source(), self.client_port).into(), (self.addresses.destination(), self.origin_port).into())
    }
}

pub struct Wire {
    /// From the client's end to the origin's.
    link: Link,
    pub abilities: Sides<Abilities>,
    pub mtu: usize,
}

impl Wire {
    pub fn new(settings: &Settings) -> Wire {
        let Settings { macs, abilities, vlan, .. } = *settings;
        let tags = vlan.and_then(|tci| Tags::default().with(Tag { tpid: VLAN_TAG, tci })).unwrap_or_default();
        let mtu = abilities.client.mtu.min(abilities.origin.mtu).clamp(LEAST_MTU, u16::MAX.into());
        Wire { link: Link { source: macs.client, destination: macs.origin, tags }, abilities, mtu }
    }

    /// `addresses` go from the client to the origin.
    pub fn paths(&self, addresses: Addresses) -> Sides<Path> {
        let outward = Path { link: self.link, addresses, hop_limit: HOP_LIMIT, traffic_class: 0 };
        Sides { client: outward, origin: outward.reversed() }
    }

    /// A payload longer than `mss` is for the port to cut. False: the port is full.
    pub fn send_tcp(
        &self,
        (port, path): (Side, &Path),
        header: &Header,
        payload: &[&[u8]],
        mss: u16,
        transmit: &mut Transmit<'_>,
    ) -> bool {
        let length: usize = payload.iter().map(|part| part.len()).sum();
        let segment = (length > mss.into()).then(|| Segment::tcp(mss, matches!(path.addresses, Addresses::V6(..))));
        let (checksum, offload) = match self.abilities[port].checksums || segment.is_some() {
            true => (Checksum::Partial, Offload::tcp(path.header_len(), segment)),
            false => (Checksum::Full, Offload::default()),
        };
        let mut headers = [0; MAX_HEADERS];
        let end = path.emit_tcp(header, payload, checksum, &mut headers);
        let mut parts = [&headers[..end]; 1 + margay_tcp::MOST_PARTS];
        parts[1..=payload.len()].copy_from_slice(payload);
        transmit(port, &parts[..=payload.len()], offload)
    }
}
