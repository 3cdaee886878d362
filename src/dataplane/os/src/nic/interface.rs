//! An Ethernet interface, and taking it from the host's own stack.

use std::os::fd::{AsRawFd, OwnedFd};
use std::{fs, io};

use libc::{c_char, c_int, c_short, ifreq};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

use super::{bpf, packet};
use crate::sys::{check, during};

const UP: c_short = libc::IFF_UP as c_short;
const NO_ARP: c_short = libc::IFF_NOARP as c_short;

/// Each is set to 1. On an interface without an address, the reverse-path filter refuses every IPv4 packet.
const DEAFENING: [(&str, &str); 2] = [("ipv6", "disable_ipv6"), ("ipv4", "rp_filter")];

pub struct Interface {
    name: String,
    index: u32,
    mtu: usize,
    /// Any socket will do for the `ioctl`s.
    socket: OwnedFd,
}

/// While this lives the interface is promiscuous, and the host neither hears nor speaks on it.
pub struct Claim {
    interface: Interface,
    had_arp: bool,
    had_checksum_offload: bool,
    /// Files under /proc/sys, with what they held.
    settings: Vec<(String, String)>,
    _promiscuous: OwnedFd,
    _ingress_filter: Option<OwnedFd>,
}

impl Interface {
    pub fn find(name: &str) -> io::Result<Self> {
        let missing = || io::Error::new(io::ErrorKind::NotFound, "there is no such interface");
        // The kernel would cut such a name short, and find another interface.
        if name.len() >= libc::IFNAMSIZ || name.contains(['\0', ':', '/']) {
            return Err(missing());
        }
        let socket = socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
        let index = rustix::net::netdevice::name_to_index(&socket, name).map_err(|_| missing())?;
        let mut interface = Self { name: name.into(), index, mtu: 0, socket };
        // SAFETY: neither request follows a pointer, and each fills the member that is read.
        let (kind, mtu) = unsafe {
            let kind = interface.ask(libc::SIOCGIFHWADDR, |_| ())?.ifr_ifru.ifru_hwaddr.sa_family;
            (kind, interface.ask(libc::SIOCGIFMTU, |_| ())?.ifr_ifru.ifru_mtu)
        };
        if kind != libc::ARPHRD_ETHER {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not an Ethernet interface"));
        }
        interface.mtu = mtu as usize;
        Ok(interface)
    }

    pub fn index(&self) -> u32 {
        self.index
    }

    pub fn mtu(&self) -> usize {
        self.mtu
    }

    /// Also brings it up, and leaves it so.
    pub fn claim(self) -> io::Result<Claim> {
        let promiscuous = packet::promiscuous(&self)?;
        let flags = self.flags()?;
        // The filter needs Linux 6.6 and CAP_BPF, and a container may forbid the settings: either is enough.
        let ingress_filter = bpf::drop_on_ingress(&self).ok();
        let settings = DEAFENING.iter().filter_map(|(family, setting)| {
            let path = format!("/proc/sys/net/{family}/conf/{}/{setting}", self.name);
            let before = fs::read_to_string(&path).ok()?;
            fs::write(&path, "1").ok().map(|()| (path, before))
        });
        let claim = Claim {
            had_arp: flags & NO_ARP == 0,
            had_checksum_offload: false,
            settings: settings.collect(),
            interface: self,
            _promiscuous: promiscuous,
            _ingress_filter: ingress_filter,
        };
        claim.interface.set_flags(flags | UP | NO_ARP).map_err(during("bringing it up"))?;
        Ok(claim)
    }

    fn flags(&self) -> io::Result<c_short> {
        // SAFETY: the request follows no pointer, and fills the member that is read.
        unsafe { Ok(self.ask(libc::SIOCGIFFLAGS, |_| ())?.ifr_ifru.ifru_flags) }
    }

    fn set_flags(&self, flags: c_short) -> io::Result<()> {
        // SAFETY: the request follows no pointer.
        unsafe { self.ask(libc::SIOCSIFFLAGS, |request| request.ifr_ifru.ifru_flags = flags) }.map(drop)
    }

    /// # Safety
    /// If the request follows a pointer, `fill` must store one that is valid for it.
    pub(super) unsafe fn ask(&self, command: libc::c_ulong, fill: impl FnOnce(&mut ifreq)) -> io::Result<ifreq> {
        // SAFETY: all zeroes are a valid `ifreq`.
        let mut request: ifreq = unsafe { std::mem::zeroed() };
        request.ifr_name.iter_mut().zip(self.name.bytes()).for_each(|(to, byte)| *to = byte as c_char);
        fill(&mut request);
        // SAFETY: `request` outlives the call, and the caller vouches for what it points to.
        check::<c_int>(unsafe { libc::ioctl(self.socket.as_raw_fd(), command as _, &raw mut request) })?;
        Ok(request)
    }
}

impl Claim {
    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    /// Sees to it that frames sent with offloads reach the other end cut and summed. False if that cannot be done.
    pub fn finish_frames(&mut self) -> bool {
        let interface = &self.interface;
        if !interface.is_virtual() {
            return true;
        }
        if interface.offloads_checksums().is_ok_and(|is_on| is_on) {
            self.had_checksum_offload = interface.offload_checksums(false).is_ok();
        }
        interface.offloads_checksums().is_ok_and(|is_on| !is_on)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // The interface may have gone.
        if self.had_checksum_offload {
            let _ = self.interface.offload_checksums(true);
        }
        for (path, before) in &self.settings {
            let _ = fs::write(path, before);
        }
        if self.had_arp {
            let _ = self.interface.flags().and_then(|flags| self.interface.set_flags(flags & !NO_ARP));
        }
    }
}
