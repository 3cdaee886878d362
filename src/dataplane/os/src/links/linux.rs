//! Interfaces through rtnetlink.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use super::Interface;
use crate::sys::during;

const HEADER: usize = size_of::<libc::nlmsghdr>();
/// `struct ifinfomsg`.
const LINK_HEADER: usize = 16;
/// The kernel fills no part of a dump beyond this.
const LARGEST_REPLY: usize = 32 << 10;
const NESTED: u16 = libc::NLA_F_NESTED as u16;
const IFLA_BR_MCAST_SNOOPING: u16 = 23;
const IFLA_BRPORT_LEARNING: u16 = 8;
const IFLA_BRPORT_GROUP_FWD_MASK: u16 = 31;
/// Every link-local group, LACP's included, but that of pause frames, which the kernel never forwards.
const FORWARDED_GROUPS: u16 = 0xfffd;
const ETHTOOL_GSET: u32 = 1;

pub fn list() -> io::Result<Vec<Interface>> {
    let mut interfaces = Vec::new();
    Request::about(0).ask(libc::RTM_GETLINK, libc::NLM_F_DUMP, |body| interfaces.extend(parse(body)))?;
    Ok(interfaces)
}

pub fn watch() -> io::Result<OwnedFd> {
    let socket = route_socket(SocketFlags::NONBLOCK)?;
    let groups = libc::RTMGRP_LINK | libc::RTMGRP_IPV4_IFADDR | libc::RTMGRP_IPV6_IFADDR;
    rustix::net::bind(&socket, &SocketAddrNetlink::new(0, groups as u32))?;
    Ok(socket)
}

pub fn set_up(interface: &Interface, is_up: bool) -> io::Result<()> {
    Request::about(interface.index).flags(libc::IFF_UP, is_up).change()
}

pub fn speed_mbit(interface: &Interface) -> Option<u32> {
    let socket = route_socket(SocketFlags::empty()).ok()?;
    // `struct ethtool_cmd`: the speed's low half is at byte 12, and its high half at 28.
    let mut command = [0_u8; 44];
    command[..4].copy_from_slice(&ETHTOOL_GSET.to_ne_bytes());
    let data = libc::__c_anonymous_ifr_ifru { ifru_data: command.as_mut_ptr().cast() };
    let mut request = libc::ifreq { ifr_name: [0; libc::IFNAMSIZ], ifr_ifru: data };
    let name = interface.name.bytes().take(libc::IFNAMSIZ - 1);
    request.ifr_name.iter_mut().zip(name).for_each(|(place, byte)| *place = byte as libc::c_char);
    // SAFETY: the request and the command that it points to outlive the call, and have the kernel's sizes.
    crate::sys::check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) }).ok()?;
    let half = |at| field(&command, at).map(u16::from_ne_bytes).map(u32::from);
    Some(half(28)? << 16 | half(12)?).filter(|speed| ![0, u32::MAX].contains(speed))
}

/// Makes a kernel bridge that behaves like a cable between the two ports.
pub fn join(name: &str, ports: [&Interface; 2]) -> io::Result<()> {
    let settings = attribute(libc::IFLA_INFO_DATA | NESTED, &attribute(IFLA_BR_MCAST_SNOOPING, &[0]));
    Request::about(0)
        .flags(libc::IFF_NOARP, true)
        .with(libc::IFLA_IFNAME, format!("{name}\0").as_bytes())
        .with(libc::IFLA_LINKINFO | NESTED, &[attribute(libc::IFLA_INFO_KIND, b"bridge"), settings].concat())
        .ask(libc::RTM_NEWLINK, libc::NLM_F_CREATE | libc::NLM_F_EXCL, |_| {})
        .map_err(during("making a bridge"))?;
    // It must not take an address from the routers on the link. The file is missing where there is no IPv6.
    let _ = std::fs::write(format!("/proc/sys/net/ipv6/conf/{name}/disable_ipv6"), "1");
    let bridge = list()?.into_iter().find(|it| it.name == name).ok_or(io::ErrorKind::NotFound)?;
    let like_a_cable =
        [attribute(IFLA_BRPORT_LEARNING, &[0]), attribute(IFLA_BRPORT_GROUP_FWD_MASK, &FORWARDED_GROUPS.to_ne_bytes())];
    let like_a_cable = attribute(libc::IFLA_INFO_SLAVE_DATA | NESTED, &like_a_cable.concat());
    for port in ports {
        let request = Request::about(port.index).flags(libc::IFF_UP, true);
        request.with(libc::IFLA_MASTER, &bridge.index.to_ne_bytes()).change().map_err(during(&port.name))?;
        Request::about(port.index)
            .with(libc::IFLA_LINKINFO | NESTED, &like_a_cable)
            .change()
            .map_err(during(&port.name))?;
    }
    set_up(&bridge, true)
}

pub fn remove_bridge(bridge: &Interface) -> io::Result<()> {
    Request::about(bridge.index).ask(libc::RTM_DELLINK, 0, |_| {})
}

/// A message about a link, without its netlink header.
struct Request(Vec<u8>);

impl Request {
    fn about(index: u32) -> Request {
        Request([[0; 4], index.to_ne_bytes(), [0; 4], [0; 4]].concat())
    }

    fn flags(mut self, flags: libc::c_int, are_set: bool) -> Request {
        self.0[8..12].copy_from_slice(&if are_set { flags } else { 0 }.to_ne_bytes());
        self.0[12..16].copy_from_slice(&flags.to_ne_bytes());
        self
    }

    fn with(mut self, kind: u16, value: &[u8]) -> Request {
        self.0.extend(attribute(kind, value));
        self
    }

    fn change(self) -> io::Result<()> {
        self.ask(libc::RTM_NEWLINK, 0, |_| {})
    }

    fn ask(self, kind: u16, flags: libc::c_int, mut hear: impl FnMut(&[u8])) -> io::Result<()> {
        let socket = route_socket(SocketFlags::empty())?;
        let (length, flags) = ((HEADER + self.0.len()) as u32, (flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16);
        let message = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &self.0].concat();
        rustix::net::send(&socket, &message, SendFlags::empty())?;
        let mut buffer = vec![0; LARGEST_REPLY];
        loop {
            let (length, _) =
                rustix::io::retry_on_intr(|| rustix::net::recv(&socket, &mut buffer[..], RecvFlags::empty()))?;
            let mut rest = &buffer[..length];
            while let Some((kind, body)) = next_message(&mut rest) {
                match (libc::c_int::from(kind), field(body, 0).map_or(0, i32::from_ne_bytes)) {
                    (libc::NLMSG_DONE | libc::NLMSG_ERROR, 0..) => return Ok(()),
                    (libc::NLMSG_DONE | libc::NLMSG_ERROR, code) => return Err(io::Error::from_raw_os_error(-code)),
                    _ => hear(body),
                }
            }
        }
    }
}

fn route_socket(flags: SocketFlags) -> io::Result<OwnedFd> {
    Ok(rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC | flags, None)?)
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&(4 + value.len() as u16).to_ne_bytes()[..], &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn next_message<'a>(rest: &mut &'a [u8]) -> Option<(u16, &'a [u8])> {
    let (length, kind) = (u32::from_ne_bytes(field(rest, 0)?) as usize, u16::from_ne_bytes(field(rest, 4)?));
    Some((kind, take(rest, HEADER, length)?))
}

fn next_attribute<'a>(rest: &mut &'a [u8]) -> Option<(u16, &'a [u8])> {
    let (length, kind) = (u16::from_ne_bytes(field(rest, 0)?), u16::from_ne_bytes(field(rest, 2)?));
    Some((kind, take(rest, 4, length.into())?))
}

fn take<'a>(rest: &mut &'a [u8], header: usize, length: usize) -> Option<&'a [u8]> {
    let body = rest.get(header..length)?;
    *rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
    Some(body)
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

fn parse(body: &[u8]) -> Option<Interface> {
    let is_ethernet = u16::from_ne_bytes(field(body, 2)?) == libc::ARPHRD_ETHER;
    let flags = libc::c_int::from_ne_bytes(field(body, 8)?);
    let mut interface = Interface {
        index: u32::from_ne_bytes(field(body, 4)?),
        is_up: flags & libc::IFF_UP != 0,
        has_link: flags & libc::IFF_LOWER_UP != 0,
        ..Interface::default()
    };
    let (mut rest, mut has_parent_here) = (body.get(LINK_HEADER..)?, true);
    while let Some((kind, value)) = next_attribute(&mut rest) {
        let total = |position: usize| field(value, 8 * position).map_or(0, u64::from_ne_bytes);
        match kind {
            libc::IFLA_IFNAME => interface.name = String::from_utf8_lossy(value).trim_end_matches('\0').into(),
            libc::IFLA_ADDRESS if is_ethernet => interface.mac = field(value, 0),
            libc::IFLA_MTU => interface.mtu = u32::from_ne_bytes(field(value, 0)?),
            libc::IFLA_MASTER => interface.master = field(value, 0).map(u32::from_ne_bytes),
            libc::IFLA_LINK => interface.parent = field(value, 0).map(u32::from_ne_bytes),
            libc::IFLA_LINK_NETNSID => has_parent_here = false,
            // A veth names its peer as its link.
            libc::IFLA_LINKINFO => {
                has_parent_here &= next_attribute(&mut &*value) != Some((libc::IFLA_INFO_KIND, b"veth\0"));
            }
            libc::IFLA_STATS64 => {
                [interface.frames_in, interface.frames_out, interface.bytes_in, interface.bytes_out] =
                    [0, 1, 2, 3].map(total);
            }
            _ => {}
        }
    }
    interface.parent.take_if(|&mut parent| !has_parent_here || parent == interface.index);
    Some(interface)
}
