//! TCP segments in IPv4 or IPv6 in Ethernet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::checksum::Sum;
use crate::frame::{Checksum, HOP_LIMIT, Layout, Link, Path, Tag, Tags};
use crate::tcp::{self, Header};

pub const ETHERNET_HEADER: usize = 14;
pub const VLAN_TAG: usize = 4;
pub const TCP_HEADER: usize = tcp::MIN_HEADER;
pub const IPV4_HEADER: usize = 20;
pub const IPV6_HEADER: usize = 40;
pub const PROTOCOL_TCP: u8 = 6;

const ETHERTYPE_VLAN: u16 = 0x8100;

/// The bits of [`Segment::flags`].
pub mod flag {
    pub const FIN: u8 = 0x01;
    pub const SYN: u8 = 0x02;
    pub const RST: u8 = 0x04;
    pub const PSH: u8 = 0x08;
    pub const ACK: u8 = 0x10;
    pub const URG: u8 = 0x20;
    pub const ECE: u8 = 0x40;
    pub const CWR: u8 = 0x80;
}

pub type Mac = [u8; 6];

/// A source and a destination of one family.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Addresses {
    V4(Ipv4Addr, Ipv4Addr),
    V6(Ipv6Addr, Ipv6Addr),
}

impl Addresses {
    /// IPv4 if both are, even in mapped form. Beside an IPv6 address, an IPv4 one becomes `::ffff:a.b.c.d`.
    pub fn new(source: IpAddr, destination: IpAddr) -> Addresses {
        let mapped = |address| match address {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        };
        match (source.to_canonical(), destination.to_canonical()) {
            (IpAddr::V4(source), IpAddr::V4(destination)) => Addresses::V4(source, destination),
            (source, destination) => Addresses::V6(mapped(source), mapped(destination)),
        }
    }

    #[inline]
    pub fn source(self) -> IpAddr {
        match self {
            Addresses::V4(source, _) => source.into(),
            Addresses::V6(source, _) => source.into(),
        }
    }

    #[inline]
    pub fn destination(self) -> IpAddr {
        self.reversed().source()
    }

    /// Whether each names one host, so that a packet between them may be answered.
    #[inline]
    pub fn are_unicast(self) -> bool {
        [self.source(), self.destination()]
            .iter()
            .all(|address| !address.is_multicast() && !address.is_unspecified() && *address != Ipv4Addr::BROADCAST)
    }

    #[inline]
    pub fn reversed(self) -> Addresses {
        match self {
            Addresses::V4(source, destination) => Addresses::V4(destination, source),
            Addresses::V6(source, destination) => Addresses::V6(destination, source),
        }
    }

    #[inline]
    pub fn header_len(self) -> usize {
        match self {
            Addresses::V4(..) => IPV4_HEADER,
            Addresses::V6(..) => IPV6_HEADER,
        }
    }
}

/// One frame. Headers, options and payload together must fit an IP packet.
#[derive(Clone, Copy, Debug)]
pub struct Segment<'a> {
    pub source_mac: Mac,
    pub destination_mac: Mac,
    pub vlan: Option<u16>,
    pub addresses: Addresses,
    /// Unused in IPv6.
    pub identification: u16,
    pub source_port: u16,
    pub destination_port: u16,
    pub sequence: u32,
    pub acknowledgement: u32,
    pub flags: u8,
    pub window: u16,
    pub options: &'a [[u8; 4]],
    pub payload: &'a [u8],
}

impl Segment<'_> {
    #[inline]
    pub fn frame_len(&self) -> usize {
        self.transport() + self.tcp_len()
    }

    /// Where the TCP header begins.
    #[inline]
    pub fn transport(&self) -> usize {
        ETHERNET_HEADER + self.vlan.map_or(0, |_| VLAN_TAG) + self.addresses.header_len()
    }

    /// Appends the frame, with its checksums.
    pub fn emit(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.resize(start + self.frame_len(), 0);
        self.write(&mut out[start..]);
    }

    /// Fills `out`, which is [`Segment::frame_len`] long, with the frame and its checksums.
    pub fn write(&self, out: &mut [u8]) {
        let length = self.write_unsummed(out);
        let (headers, payload) = out.split_at_mut(length);
        let header = &mut headers[self.transport()..];
        let sum = self.pseudo_header() + Sum::of(header) + Sum::copying(self.payload, payload);
        header[tcp::CHECKSUM_AT..][..2].copy_from_slice(&sum.checksum());
    }

    /// Writes what goes before the payload, and returns its length.
    pub fn write_headers(&self, checksum: Checksum, out: &mut [u8]) -> usize {
        let length = self.write_unsummed(out);
        let header = &mut out[self.transport()..length];
        let field = match checksum {
            Checksum::Full => (self.pseudo_header() + Sum::of(header) + Sum::of(self.payload)).checksum(),
            Checksum::Partial => self.pseudo_header().partial(),
        };
        header[tcp::CHECKSUM_AT..][..2].copy_from_slice(&field);
        length
    }

    #[inline]
    fn write_unsummed(&self, out: &mut [u8]) -> usize {
        let tags = self.vlan.and_then(|tci| Tags::default().with(Tag { tpid: ETHERTYPE_VLAN, tci }));
        let link = Link { source: self.source_mac, destination: self.destination_mac, tags: tags.unwrap_or_default() };
        let path = Path { link, addresses: self.addresses, hop_limit: HOP_LIMIT, traffic_class: 0 };
        let Segment { source_port, destination_port, sequence, acknowledgement, flags, window, .. } = *self;
        let header =
            Header { source_port, destination_port, sequence, acknowledgement, flags, window, ..Header::default() };

        let transport = path.emit_ip(PROTOCOL_TCP, self.tcp_len(), self.identification, out);
        let options = self.options.as_flattened();
        let end = transport + TCP_HEADER + options.len();
        header.emit_fixed(end - transport, &mut out[transport..]);
        out[transport + TCP_HEADER..end].copy_from_slice(options);
        end
    }

    #[inline]
    fn pseudo_header(&self) -> Sum {
        Sum::pseudo_header(self.addresses, PROTOCOL_TCP, self.tcp_len())
    }

    #[inline]
    fn tcp_len(&self) -> usize {
        TCP_HEADER + 4 * self.options.len() + self.payload.len()
    }
}

/// The payload of a whole TCP frame.
pub fn payload(frame: &[u8]) -> Option<&[u8]> {
    Layout::parse(frame).tcp(frame).map(|(_, payload)| payload)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mixed_families_are_mapped() {
        let pair = |a: &str, b: &str| Addresses::new(a.parse().unwrap(), b.parse().unwrap());
        assert_eq!(pair("::ffff:10.0.0.1", "10.0.0.2"), Addresses::V4([10, 0, 0, 1].into(), [10, 0, 0, 2].into()));
        assert_eq!(pair("10.0.0.1", "::1"), Addresses::V6("::ffff:10.0.0.1".parse().unwrap(), Ipv6Addr::LOCALHOST));
    }

    #[test]
    fn the_payload_is_found_again_and_a_cut_header_has_none() {
        for (address, vlan) in [("192.0.2.1", None), ("2001:db8::1", Some(7))] {
            let segment = Segment {
                source_mac: [2; 6],
                destination_mac: [6; 6],
                vlan,
                addresses: Addresses::new(address.parse().unwrap(), address.parse().unwrap()),
                identification: 1,
                source_port: 2,
                destination_port: 3,
                sequence: 4,
                acknowledgement: 5,
                flags: flag::ACK,
                window: 6,
                options: &[[1; 4]],
                payload: b"hello",
            };
            let mut frame = Vec::new();
            segment.emit(&mut frame);
            assert_eq!(frame.len(), segment.frame_len());
            let mut headers = [0; crate::frame::MAX_HEADERS];
            let length = segment.write_headers(Checksum::Full, &mut headers);
            assert_eq!([&headers[..length], segment.payload].concat(), frame);
            segment.write_headers(Checksum::Partial, &mut headers);
            let mut offloaded = [&headers[..length], segment.payload].concat();
            assert!(crate::frame::complete_checksum(&mut offloaded, segment.transport(), tcp::CHECKSUM_AT));
            assert_eq!(offloaded, frame);
            assert_eq!(payload(&frame), Some(&b"hello"[..]));
            assert!((0..frame.len() - 5).all(|cut| payload(&frame[..cut]).is_none()));
        }
    }
}
