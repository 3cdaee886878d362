//! Interfaces through `getifaddrs`, the routing socket and `ifconfig`.

use std::io;
use std::os::fd::OwnedFd;
use std::process::{Command, Stdio};

use socket2::{Domain, Socket, Type};

use super::{Interface, each_entry};

const LINK_STATE_DOWN: u8 = 1;
const IFT_ETHER: u8 = 0x06;
const IFT_L2VLAN: u8 = 0x87;
const IFT_BRIDGE: u8 = 0xd1;

pub fn list() -> io::Result<Vec<Interface>> {
    let (mut interfaces, mut stacked) = (Vec::new(), Vec::new());
    each_link(|interface, kind, _| {
        if [IFT_BRIDGE, IFT_L2VLAN].contains(&kind) {
            stacked.push(interfaces.len());
        }
        interfaces.push(interface);
    })?;
    for upper in stacked {
        // It may have gone meanwhile.
        let Ok(text) = describe(&[&interfaces[upper].name]) else { continue };
        let words: Vec<&str> = text.split_whitespace().collect();
        for pair in words.windows(2) {
            match (pair[0], interfaces.iter().position(|it| it.name == pair[1])) {
                ("member:", Some(lower)) => interfaces[lower].master = Some(interfaces[upper].index),
                ("interface:", Some(lower)) => interfaces[upper].parent = Some(interfaces[lower].index),
                _ => {}
            }
        }
    }
    Ok(interfaces)
}

pub fn watch() -> io::Result<OwnedFd> {
    let socket = Socket::new(Domain::from(libc::PF_ROUTE), Type::from(libc::SOCK_RAW), None)?;
    socket.set_nonblocking(true)?;
    Ok(socket.into())
}

pub fn set_up(interface: &Interface, is_up: bool) -> io::Result<()> {
    ifconfig(&[&interface.name, if is_up { "up" } else { "down" }])
}

pub fn speed_mbit(interface: &Interface) -> Option<u32> {
    let mut speed = 0;
    each_link(|link, _, bits| speed = if link.index == interface.index { bits / 1_000_000 } else { speed }).ok()?;
    u32::try_from(speed).ok().filter(|&speed| speed > 0)
}

/// Makes a kernel bridge between the two ports.
pub fn join(name: &str, ports: [&Interface; 2]) -> io::Result<()> {
    ifconfig(&["bridge", "create", "name", name])?;
    for port in ports {
        ifconfig(&[name, "addm", &port.name, "-learn", &port.name])?;
        set_up(port, true)?;
    }
    ifconfig(&[name, "up"])
}

pub fn remove_bridge(bridge: &Interface) -> io::Result<()> {
    ifconfig(&[&bridge.name, "destroy"])
}

fn ifconfig(arguments: &[&str]) -> io::Result<()> {
    describe(arguments).map(drop)
}

/// What `ifconfig` prints.
fn describe(arguments: &[&str]) -> io::Result<String> {
    let output = Command::new("/sbin/ifconfig").args(arguments).env_clear().stdin(Stdio::null()).output()?;
    let [text, complaint] = [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).trim().to_owned());
    if output.status.success() { Ok(text) } else { Err(io::Error::other(complaint)) }
}

/// Visits each interface, with its type and its speed in bits a second.
fn each_link(mut visit: impl FnMut(Interface, u8, u64)) -> io::Result<()> {
    each_entry(|name, entry| {
        // SAFETY: `each_entry` passes no null address.
        if libc::c_int::from(unsafe { (*entry.ifa_addr).sa_family }) != libc::AF_LINK || entry.ifa_data.is_null() {
            return;
        }
        // SAFETY: an AF_LINK entry has these two structures, and the kernel's `sockaddr_dl` is never a shortened one.
        let (link, data) = unsafe {
            let link = entry.ifa_addr.cast::<libc::sockaddr_dl>().read_unaligned();
            (link, entry.ifa_data.cast::<libc::if_data>().read_unaligned())
        };
        let address = link.sdl_data.get(link.sdl_nlen.into()..).and_then(|rest| rest.first_chunk::<6>());
        let is_up = entry.ifa_flags & libc::IFF_UP as u32 != 0;
        let interface = Interface {
            name: name.into(),
            index: link.sdl_index.into(),
            mac: address
                .filter(|_| [IFT_ETHER, IFT_L2VLAN].contains(&link.sdl_type))
                .map(|it| it.map(|byte| byte as u8)),
            mtu: data.ifi_mtu,
            is_up,
            // A driver that does not know counts as having one.
            has_link: is_up && data.ifi_link_state != LINK_STATE_DOWN,
            master: None,
            parent: None,
            addresses: Vec::new(),
            frames_in: data.ifi_ipackets,
            frames_out: data.ifi_opackets,
            bytes_in: data.ifi_ibytes,
            bytes_out: data.ifi_obytes,
        };
        visit(interface, link.sdl_type, data.ifi_baudrate);
    })
}
