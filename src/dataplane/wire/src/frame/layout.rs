//! Finds the layers of a frame.

use super::{
    Addresses, ETHERTYPE_IPV4, ETHERTYPE_IPV6, Link, PROTOCOL_ICMP, PROTOCOL_ICMPV6, PROTOCOL_TCP, PROTOCOL_UDP, Path,
    bytes_at, u16_at,
};
use crate::checksum::Sum;
use crate::packet::{IPV4_HEADER, IPV6_HEADER};
use crate::tcp;

const HOP_BY_HOP: u8 = 0;
const ROUTING: u8 = 43;
const FRAGMENT: u8 = 44;
const DESTINATION_OPTIONS: u8 = 60;
const UDP_CHECKSUM_AT: usize = 6;

/// Offsets into a frame. Whatever the frame holds, `network <= transport <= end <= frame.len()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub link: Link,
    pub network: usize,
    /// After IP options and extension headers.
    pub transport: usize,
    /// Before Ethernet's padding.
    pub end: usize,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    NotIp,
    /// Cut short, with lengths that contradict each other, or under more than two tags.
    Malformed,
    Ip {
        addresses: Addresses,
        protocol: u8,
        hop_limit: u8,
        traffic_class: u8,
        fragment: Fragment,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fragment {
    Whole,
    First,
    /// It has no transport header.
    Later,
}

impl Layout {
    #[inline]
    pub fn parse(frame: &[u8]) -> Layout {
        let (link, ethertype) = Link::parse(frame);
        let network = link.header_len().min(frame.len());
        let opaque = |kind| Layout { link, network, transport: network, end: frame.len(), kind };
        let packet = match ethertype {
            Some(ETHERTYPE_IPV4) => Packet::v4(&frame[network..]),
            Some(ETHERTYPE_IPV6) => Packet::v6(&frame[network..]),
            Some(_) => return opaque(Kind::NotIp),
            None => None,
        };
        match packet {
            Some(Packet { headers, length, kind }) if headers <= length && network + length <= frame.len() => {
                Layout { link, network, transport: network + headers, end: network + length, kind }
            }
            _ => opaque(Kind::Malformed),
        }
    }

    #[inline]
    pub fn ethertype(&self, frame: &[u8]) -> Option<u16> {
        u16_at(frame, self.link.header_len() - 2)
    }

    /// The way that an IP packet came.
    #[inline]
    pub fn path(&self) -> Option<Path> {
        let Kind::Ip { addresses, hop_limit, traffic_class, .. } = self.kind else { return None };
        Some(Path { link: self.link, addresses, hop_limit, traffic_class })
    }

    /// The transport header and its payload.
    #[inline]
    pub fn segment<'a>(&self, frame: &'a [u8]) -> &'a [u8] {
        frame.get(self.transport..self.end).unwrap_or_default()
    }

    /// Source and destination, of TCP or UDP.
    #[inline]
    pub fn ports(&self, frame: &[u8]) -> Option<(u16, u16)> {
        match self.kind {
            Kind::Ip { protocol: PROTOCOL_TCP | PROTOCOL_UDP, fragment: Fragment::Whole | Fragment::First, .. } => {
                let segment = self.segment(frame);
                u16_at(segment, 0).zip(u16_at(segment, 2))
            }
            _ => None,
        }
    }

    /// What the fragments of one packet share, beside their addresses.
    pub fn fragment_identity(&self, frame: &[u8]) -> Option<u32> {
        let Kind::Ip { addresses, protocol, fragment: Fragment::First | Fragment::Later, .. } = self.kind else {
            return None;
        };
        let headers = frame.get(self.network..self.transport)?;
        if let Addresses::V4(..) = addresses {
            return Some(u32::from(protocol) << 16 | u32::from(u16_at(headers, 4)?));
        }
        let (mut protocol, mut at) = (*headers.get(6)?, IPV6_HEADER);
        while protocol != FRAGMENT {
            let [next, words] = bytes_at(headers, at)?;
            (protocol, at) = (next, at + 8 + 8 * usize::from(words));
        }
        bytes_at(headers, at + 4).map(u32::from_be_bytes)
    }

    /// The header and payload of a TCP segment that is not fragmented.
    #[inline]
    pub fn tcp<'a>(&self, frame: &'a [u8]) -> Option<(tcp::Header, &'a [u8])> {
        let Kind::Ip { protocol: PROTOCOL_TCP, fragment: Fragment::Whole, .. } = self.kind else { return None };
        let segment = self.segment(frame);
        tcp::Header::parse(segment).map(|(header, length)| (header, &segment[length..]))
    }
}

/// Checks the IPv4 header, and TCP, UDP or ICMP unless fragmented. False for what is not IP.
pub fn checksum_holds(frame: &[u8], layout: &Layout) -> bool {
    let Kind::Ip { addresses, protocol, fragment, .. } = layout.kind else { return false };
    let is_v4 = matches!(addresses, Addresses::V4(..));
    if is_v4 && !frame.get(layout.network..layout.transport).is_some_and(|header| Sum::of(header).holds()) {
        return false;
    }
    let segment = layout.segment(frame);
    match protocol {
        _ if fragment != Fragment::Whole => true,
        PROTOCOL_UDP if is_v4 && u16_at(segment, UDP_CHECKSUM_AT) == Some(0) => true,
        PROTOCOL_ICMP => Sum::of(segment).holds(),
        PROTOCOL_TCP | PROTOCOL_UDP | PROTOCOL_ICMPV6 => {
            (Sum::pseudo_header(addresses, protocol, segment.len()) + Sum::of(segment)).holds()
        }
        _ => true,
    }
}

/// An IP packet's own account of itself. The lengths are not checked, since the quote in an ICMP error is cut short.
pub(super) struct Packet {
    pub headers: usize,
    pub length: usize,
    pub kind: Kind,
}

impl Packet {
    #[inline]
    pub fn v4(bytes: &[u8]) -> Option<Packet> {
        let fixed: &[u8; IPV4_HEADER] = bytes.first_chunk()?;
        let headers = usize::from(fixed[0] & 0x0f) * 4;
        if fixed[0] >> 4 != 4 || headers < IPV4_HEADER {
            return None;
        }
        let place = u16_at(fixed, 6)?;
        let kind = Kind::Ip {
            addresses: Addresses::V4(bytes_at::<4>(fixed, 12)?.into(), bytes_at::<4>(fixed, 16)?.into()),
            protocol: fixed[9],
            hop_limit: fixed[8],
            traffic_class: fixed[1],
            fragment: Fragment::new(place & 0x1fff, place & 0x2000 != 0),
        };
        Some(Packet { headers, length: u16_at(fixed, 2)?.into(), kind })
    }

    #[inline]
    pub fn v6(bytes: &[u8]) -> Option<Packet> {
        let fixed: &[u8; IPV6_HEADER] = bytes.first_chunk()?;
        if fixed[0] >> 4 != 6 {
            return None;
        }
        let (mut protocol, mut headers, mut fragment) = (fixed[6], IPV6_HEADER, Fragment::Whole);
        while fragment != Fragment::Later && matches!(protocol, HOP_BY_HOP | ROUTING | FRAGMENT | DESTINATION_OPTIONS) {
            let [next, words, high, low, ..] = bytes_at::<8>(bytes, headers)?;
            if protocol == FRAGMENT {
                // A second fragment header must not make a fragment look whole.
                match Fragment::new(u16::from_be_bytes([high, low]) >> 3, low & 1 != 0) {
                    Fragment::Whole => {}
                    part => fragment = part,
                }
            } else {
                headers += 8 * usize::from(words);
            }
            (protocol, headers) = (next, headers + 8);
        }
        let kind = Kind::Ip {
            addresses: Addresses::V6(bytes_at::<16>(fixed, 8)?.into(), bytes_at::<16>(fixed, 24)?.into()),
            protocol,
            hop_limit: fixed[7],
            traffic_class: (u16_at(fixed, 0)? >> 4) as u8,
            fragment,
        };
        Some(Packet { headers, length: IPV6_HEADER + usize::from(u16_at(fixed, 4)?), kind })
    }
}

impl Fragment {
    #[inline]
    fn new(offset: u16, more: bool) -> Fragment {
        match (offset, more) {
            (0, false) => Fragment::Whole,
            (0, true) => Fragment::First,
            _ => Fragment::Later,
        }
    }
}
