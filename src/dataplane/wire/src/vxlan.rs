//! VXLAN (RFC 7348): an Ethernet frame in a UDP datagram.

use crate::packet::{ETHERNET_HEADER, IPV4_HEADER, IPV6_HEADER};

pub const HEADER: usize = 8;
const UDP_HEADER: usize = 8;
const HAS_VNI: u8 = 0x08;

/// What goes before the frame. Only the lower 24 bits of `vni` count.
pub fn header(vni: u32) -> [u8; HEADER] {
    let [_, high, middle, low] = vni.to_be_bytes();
    [HAS_VNI, 0, 0, 0, high, middle, low, 0]
}

/// How much longer the outer IP packet is than the one in an untagged frame.
pub fn overhead(over_ipv6: bool) -> usize {
    (if over_ipv6 { IPV6_HEADER } else { IPV4_HEADER }) + UDP_HEADER + HEADER + ETHERNET_HEADER
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_and_its_cost() {
        assert_eq!(header(0x12_3456), [8, 0, 0, 0, 0x12, 0x34, 0x56, 0]);
        assert_eq!([overhead(false), overhead(true)], [50, 70]);
    }
}
