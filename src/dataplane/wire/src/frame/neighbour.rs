//! ARP and IPv6 neighbour discovery, as far as the owner of an address needs them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::{Addresses, ETHERTYPE_ARP, Fragment, Kind, Layout, Link, Mac, PROTOCOL_ICMPV6, Path, Tags, bytes_at, icmp};

/// The most that anything here writes.
pub const MAX_ANSWER: usize = 96;

/// Ethernet, IPv4, their address lengths, and the operation.
const ARP_REQUEST: [u8; 8] = [0, 1, 8, 0, 6, 4, 0, 1];
const ARP_REPLY: [u8; 8] = [0, 1, 8, 0, 6, 4, 0, 2];

const SOLICITATION: u8 = 135;
const ADVERTISEMENT: u8 = 136;
const SOLICITED: u8 = 0x40;
const OVERRIDE: u8 = 0x20;
const SOURCE_LINK_ADDRESS: [u8; 2] = [1, 1];
const TARGET_LINK_ADDRESS: [u8; 2] = [2, 1];
/// Proves that no router forwarded the message.
const ON_LINK: u8 = 255;
const ALL_NODES: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 1);
const ALL_NODES_MAC: Mac = [0x33, 0x33, 0, 0, 0, 1];
const BROADCAST: Mac = [0xff; 6];

/// "Who has this address?"
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Question {
    link: Link,
    /// The asker's address, and the one asked for.
    addresses: Addresses,
}

impl Question {
    pub fn parse(frame: &[u8], layout: &Layout) -> Option<Question> {
        let message = layout.segment(frame);
        let addresses = match layout.kind {
            Kind::NotIp if layout.ethertype(frame)? == ETHERTYPE_ARP && message.starts_with(&ARP_REQUEST) => {
                Addresses::V4(Ipv4Addr::from(bytes_at::<4>(message, 14)?), Ipv4Addr::from(bytes_at::<4>(message, 24)?))
            }
            Kind::Ip {
                addresses: Addresses::V6(asker, _),
                protocol: PROTOCOL_ICMPV6,
                hop_limit: ON_LINK,
                fragment: Fragment::Whole,
                ..
            } if message.starts_with(&[SOLICITATION, 0]) => {
                Addresses::V6(asker, Ipv6Addr::from(bytes_at::<16>(message, 8)?))
            }
            _ => return None,
        };
        (layout.link.source[0] & 1 == 0).then_some(Question { link: layout.link, addresses })
    }

    pub fn target(&self) -> IpAddr {
        self.addresses.destination()
    }

    /// Writes the frame that says that the target is at `mac`, and returns its length.
    pub fn answer(&self, mac: Mac, out: &mut [u8]) -> usize {
        let mut link = Link { source: mac, ..self.link.reversed() };
        match self.addresses {
            Addresses::V4(asker, target) => emit_arp(link, ARP_REPLY, target, (link.destination, asker), out),
            Addresses::V6(mut asker, target) => {
                let mut flags = SOLICITED | OVERRIDE;
                // It has no address yet, and is testing whether it may take this one (RFC 4861, 7.2.4).
                if asker.is_unspecified() {
                    (asker, link.destination, flags) = (ALL_NODES, ALL_NODES_MAC, OVERRIDE);
                }
                let header = [ADVERTISEMENT, 0, 0, 0, flags, 0, 0, 0];
                emit_discovery(link, Addresses::V6(target, asker), header, target, TARGET_LINK_ADDRESS, out)
            }
        }
    }
}

/// "This address is at this station", as an answer says, and as a question says of its asker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub address: IpAddr,
    pub mac: Mac,
}

impl Claim {
    pub fn parse(frame: &[u8], layout: &Layout) -> Option<Claim> {
        let message = layout.segment(frame);
        let claim = match layout.kind {
            Kind::NotIp
                if layout.ethertype(frame)? == ETHERTYPE_ARP
                    && matches!(bytes_at(message, 0)?, ARP_REQUEST | ARP_REPLY) =>
            {
                Claim { address: bytes_at::<4>(message, 14)?.into(), mac: bytes_at(message, 8)? }
            }
            Kind::Ip {
                addresses: Addresses::V6(sender, _),
                protocol: PROTOCOL_ICMPV6,
                hop_limit: ON_LINK,
                fragment: Fragment::Whole,
                ..
            } => {
                let (address, option) = match bytes_at(message, 0)? {
                    [SOLICITATION, 0] => (sender.into(), SOURCE_LINK_ADDRESS),
                    [ADVERTISEMENT, 0] => (bytes_at::<16>(message, 8)?.into(), TARGET_LINK_ADDRESS),
                    _ => return None,
                };
                Claim { address, mac: link_address(message.get(24..)?, option).unwrap_or(layout.link.source) }
            }
            _ => return None,
        };
        (!claim.address.is_unspecified() && claim.mac[0] & 1 == 0 && claim.mac != [0; 6]).then_some(claim)
    }

    /// Writes the frame that tells every station, and returns its length.
    pub fn announce(&self, tags: Tags, out: &mut [u8]) -> usize {
        match self.address {
            IpAddr::V4(address) => ask(self.mac, tags, Addresses::V4(address, address), out),
            IpAddr::V6(address) => {
                let (link, addresses) =
                    (Link { tags, ..Link::default() }, Addresses::V6(Ipv6Addr::UNSPECIFIED, address));
                Question { link, addresses }.answer(self.mac, out)
            }
        }
    }
}

/// Writes the frame by which the source, at `mac`, asks who has the destination, and returns its length.
pub fn ask(mac: Mac, tags: Tags, addresses: Addresses, out: &mut [u8]) -> usize {
    match addresses {
        Addresses::V4(asker, target) => {
            emit_arp(Link { source: mac, destination: BROADCAST, tags }, ARP_REQUEST, asker, ([0; 6], target), out)
        }
        Addresses::V6(asker, target) => {
            let [.., a, b, c] = target.octets();
            let group = Ipv6Addr::from([0xff, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0xff, a, b, c]);
            let link = Link { source: mac, destination: [0x33, 0x33, 0xff, a, b, c], tags };
            let header = [SOLICITATION, 0, 0, 0, 0, 0, 0, 0];
            emit_discovery(link, Addresses::V6(asker, group), header, target, SOURCE_LINK_ADDRESS, out)
        }
    }
}

/// The address that a station may use on its link without being given one (RFC 4291, appendix A).
pub fn link_local([a, b, c, d, e, f]: Mac) -> Ipv6Addr {
    [0xfe, 0x80, 0, 0, 0, 0, 0, 0, a ^ 2, b, c, 0xff, 0xfe, d, e, f].into()
}

fn link_address(mut options: &[u8], wanted: [u8; 2]) -> Option<Mac> {
    loop {
        match bytes_at(options, 0)? {
            option if option == wanted => return bytes_at(options, 2),
            [_, 0] => return None,
            [_, words] => options = options.get(8 * usize::from(words)..)?,
        }
    }
}

fn emit_arp(link: Link, header: [u8; 8], sender: Ipv4Addr, target: (Mac, Ipv4Addr), out: &mut [u8]) -> usize {
    let mut end = link.emit(ETHERTYPE_ARP, out);
    for field in [&header[..], &link.source, &sender.octets(), &target.0, &target.1.octets()] {
        out[end..end + field.len()].copy_from_slice(field);
        end += field.len();
    }
    end
}

fn emit_discovery(
    link: Link,
    addresses: Addresses,
    header: [u8; 8],
    target: Ipv6Addr,
    option: [u8; 2],
    out: &mut [u8],
) -> usize {
    let mut body = [0; 24];
    body[..16].copy_from_slice(&target.octets());
    body[16..18].copy_from_slice(&option);
    body[18..].copy_from_slice(&link.source);
    icmp::emit(&Path { link, addresses, hop_limit: ON_LINK, traffic_class: 0 }, header, &body, out)
}
