//! ICMP and ICMPv6 errors, and echoes.

use super::layout::Packet;
use super::{
    Addresses, Fragment, Kind, Layout, PROTOCOL_ICMP, PROTOCOL_ICMPV6, PROTOCOL_TCP, PROTOCOL_UDP, Path, bytes_at,
    u16_at,
};
use crate::checksum::Sum;

/// The most that [`port_unreachable`] writes.
pub const MAX_ERROR: usize = 256;

const HEADER: usize = 8;
/// Enough for IPv6, UDP and both connection IDs, by which QUIC tells a true error from a forged one.
const QUOTED: usize = 128;

const V4_ECHO: u8 = 8;
const V4_ECHO_REPLY: u8 = 0;
const V4_UNREACHABLE: u8 = 3;
const V4_PORT: u8 = 3;
const V4_FRAGMENTATION_NEEDED: u8 = 4;
const V4_TIME_EXCEEDED: u8 = 11;
const V4_PARAMETER_PROBLEM: u8 = 12;
const V6_ECHO: u8 = 128;
const V6_ECHO_REPLY: u8 = 129;
const V6_UNREACHABLE: u8 = 1;
const V6_PORT: u8 = 4;
const V6_TOO_BIG: u8 = 2;
const V6_TIME_EXCEEDED: u8 = 3;
const V6_PARAMETER_PROBLEM: u8 = 4;

/// The TCP segment that an error is about, as it was sent: its source is whom the error is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quote {
    pub addresses: Addresses,
    /// Source and destination.
    pub ports: (u16, u16),
    pub sequence: u32,
    pub problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    /// The MTU that the router claims, which may be absurdly small.
    TooBig(u16),
    Unreachable,
    Other,
}

/// Reads an error about a TCP segment. The checksum is not looked at.
pub fn quoted(frame: &[u8], layout: &Layout) -> Option<Quote> {
    quoted_transport(frame, layout).and_then(|(protocol, quote)| (protocol == PROTOCOL_TCP).then_some(quote))
}

/// Reads an error about TCP or UDP, and says which. For UDP the quote's `sequence` means nothing.
pub fn quoted_transport(frame: &[u8], layout: &Layout) -> Option<(u8, Quote)> {
    let Kind::Ip { addresses, protocol, fragment: Fragment::Whole, .. } = layout.kind else { return None };
    let (&[kind, code, _, _, a, b, c, d], quote) = layout.segment(frame).split_first_chunk::<HEADER>()?;
    let (problem, packet) = match (addresses, protocol) {
        (Addresses::V4(..), PROTOCOL_ICMP) => match (kind, code) {
            (V4_UNREACHABLE, V4_FRAGMENTATION_NEEDED) => {
                (Problem::TooBig(u16::from_be_bytes([c, d])), Packet::v4(quote)?)
            }
            (V4_UNREACHABLE, _) => (Problem::Unreachable, Packet::v4(quote)?),
            (V4_TIME_EXCEEDED | V4_PARAMETER_PROBLEM, _) => (Problem::Other, Packet::v4(quote)?),
            _ => return None,
        },
        (Addresses::V6(..), PROTOCOL_ICMPV6) => match kind {
            V6_TOO_BIG => {
                (Problem::TooBig(u32::from_be_bytes([a, b, c, d]).try_into().unwrap_or(u16::MAX)), Packet::v6(quote)?)
            }
            V6_UNREACHABLE => (Problem::Unreachable, Packet::v6(quote)?),
            V6_TIME_EXCEEDED | V6_PARAMETER_PROBLEM => (Problem::Other, Packet::v6(quote)?),
            _ => return None,
        },
        _ => return None,
    };
    let Kind::Ip { addresses, protocol, fragment, .. } = packet.kind else { return None };
    if fragment == Fragment::Later || !matches!(protocol, PROTOCOL_TCP | PROTOCOL_UDP) {
        return None;
    }
    let header = quote.get(packet.headers..)?;
    let ports = (u16_at(header, 0)?, u16_at(header, 2)?);
    Some((protocol, Quote { addresses, ports, sequence: u32::from_be_bytes(bytes_at(header, 4)?), problem }))
}

/// Writes the frame by which the destination would say that the port is closed, and returns its length. There is
/// none where RFC 1122 and RFC 4443 forbid an error. `out` must hold [`MAX_ERROR`] bytes.
pub fn port_unreachable(frame: &[u8], layout: &Layout, out: &mut [u8]) -> Option<usize> {
    layout.ports(frame)?;
    let back = layout.path()?.for_reply()?;
    let (kind, code) = match back.addresses {
        Addresses::V4(..) => (V4_UNREACHABLE, V4_PORT),
        Addresses::V6(..) => (V6_UNREACHABLE, V6_PORT),
    };
    let quote = frame.get(layout.network..layout.end.min(layout.network + QUOTED))?;
    Some(emit(&back, [kind, code, 0, 0, 0, 0, 0, 0], quote, out))
}

/// Writes the answer to a ping, if the frame is one and the answer fits, and returns its length.
pub fn echo_reply(frame: &[u8], layout: &Layout, out: &mut [u8]) -> Option<usize> {
    let Kind::Ip { addresses, protocol, fragment: Fragment::Whole, .. } = layout.kind else { return None };
    let (&[kind, _, _, _, a, b, c, d], data) = layout.segment(frame).split_first_chunk::<HEADER>()?;
    let kind = match (addresses, protocol, kind) {
        (Addresses::V4(..), PROTOCOL_ICMP, V4_ECHO) => V4_ECHO_REPLY,
        (Addresses::V6(..), PROTOCOL_ICMPV6, V6_ECHO) => V6_ECHO_REPLY,
        _ => return None,
    };
    let back = layout.path()?.for_reply().filter(|_| layout.end <= out.len())?;
    Some(emit(&back, [kind, 0, 0, 0, a, b, c, d], data, out))
}

/// Writes a whole frame, filling in the checksum in `header`, and returns its length.
pub fn emit(path: &Path, header: [u8; HEADER], body: &[u8], out: &mut [u8]) -> usize {
    let length = HEADER + body.len();
    let (protocol, pseudo_header) = match path.addresses {
        Addresses::V4(..) => (PROTOCOL_ICMP, Sum::default()),
        Addresses::V6(..) => (PROTOCOL_ICMPV6, Sum::pseudo_header(path.addresses, PROTOCOL_ICMPV6, length)),
    };
    let transport = path.emit_ip(protocol, length, 0, out);
    let message = &mut out[transport..transport + length];
    message[..HEADER].copy_from_slice(&header);
    message[HEADER..].copy_from_slice(body);
    let checksum = (pseudo_header + Sum::of(message)).checksum();
    message[2..4].copy_from_slice(&checksum);
    transport + length
}
