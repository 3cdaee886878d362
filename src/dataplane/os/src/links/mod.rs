//! The machine's network interfaces: their state, and the few changes that a bump in the wire makes to them.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "freebsd", path = "freebsd.rs")]
mod system;

use std::ffi::CStr;
use std::io;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

pub use system::{join, remove_bridge, set_up, speed_mbit};

use crate::sys::check;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interface {
    pub name: String,
    pub index: u32,
    /// None unless it is Ethernet.
    pub mac: Option<[u8; 6]>,
    pub mtu: u32,
    /// As an administrator set it.
    pub is_up: bool,
    pub has_link: bool,
    /// The index of the bridge or bond that it belongs to. On FreeBSD, a bond's member has no `mac` instead.
    pub master: Option<u32>,
    /// The index of the interface that carries its frames, as for a VLAN.
    pub parent: Option<u32>,
    pub addresses: Vec<IpAddr>,
    pub frames_in: u64,
    pub frames_out: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
}

/// Becomes readable when an interface or its addresses change.
pub struct Watcher(OwnedFd);

pub fn list() -> io::Result<Vec<Interface>> {
    let mut interfaces = system::list()?;
    each_entry(|name, entry| {
        // Linux calls a further address `eth0:label`.
        let owner = interfaces.iter_mut().find(|it| Some(it.name.as_str()) == name.split(':').next());
        if let (Some(owner), Some(address)) = (owner, address_of(entry)) {
            owner.addresses.push(address);
        }
    })?;
    Ok(interfaces)
}

impl Interface {
    /// One that somebody gave it: any but IPv6's link-local ones.
    pub fn own_address(&self) -> Option<IpAddr> {
        self.addresses.iter().copied().find(|it| !matches!(it, IpAddr::V6(it) if it.is_unicast_link_local()))
    }
}

impl Watcher {
    pub fn new() -> io::Result<Watcher> {
        system::watch().map(Watcher)
    }

    /// Throws the notices away: [`list`] tells the state, even after some were lost.
    pub fn drain(&self) {
        while matches!(rustix::io::read(&self.0, &mut [0; 256]), Ok(1..) | Err(rustix::io::Errno::NOBUFS)) {}
    }
}

impl AsRawFd for Watcher {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// Visits each entry of `getifaddrs` that has an address.
fn each_entry(mut visit: impl FnMut(&str, &libc::ifaddrs)) -> io::Result<()> {
    let mut first = std::ptr::null_mut();
    // SAFETY: the call writes one pointer, to a list that is ours until `freeifaddrs`.
    check(unsafe { libc::getifaddrs(&raw mut first) })?;
    let mut next = first;
    // SAFETY: each link of the list is null or points to a live entry.
    while let Some(entry) = unsafe { next.as_ref() } {
        if !entry.ifa_addr.is_null() {
            // SAFETY: every entry has a name that ends in NUL.
            visit(&unsafe { CStr::from_ptr(entry.ifa_name) }.to_string_lossy(), entry);
        }
        next = entry.ifa_next;
    }
    // SAFETY: this is the list from above, and no borrow of it is left.
    unsafe { libc::freeifaddrs(first) };
    Ok(())
}

fn address_of(entry: &libc::ifaddrs) -> Option<IpAddr> {
    let address = entry.ifa_addr;
    // SAFETY: `each_entry` passes no null address, and the family tells which structure is there.
    unsafe {
        match libc::c_int::from((*address).sa_family) {
            libc::AF_INET => {
                Some(address.cast::<libc::sockaddr_in>().read_unaligned().sin_addr.s_addr.to_ne_bytes().into())
            }
            libc::AF_INET6 => Some(address.cast::<libc::sockaddr_in6>().read_unaligned().sin6_addr.s6_addr.into()),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_is_listed_with_its_address_and_is_not_ethernet() {
        let interfaces = list().unwrap();
        let loopback = interfaces.iter().find(|it| it.addresses.contains(&[127, 0, 0, 1].into())).unwrap();
        assert!(loopback.is_up && loopback.mtu > 1500 && loopback.mac.is_none(), "{loopback:?}");
    }
}
