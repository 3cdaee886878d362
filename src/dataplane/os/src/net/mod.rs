//! Sockets for proxied and redirected traffic.

mod datagrams;
mod splice;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "freebsd", path = "freebsd.rs")]
mod system;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use libc::c_int;
use socket2::{Domain, Socket, Type};

pub use self::datagrams::{DATAGRAMS_PER_CALL, send_datagrams};
pub use self::splice::Splicer;
use crate::sys::{check, set_option};

/// The kernel lowers this to its own limit.
const BACKLOG: c_int = 65_535;

/// Finds where a redirected connection was going.
#[derive(Debug, Default)]
pub struct Redirection {
    /// `/dev/pf`, on a FreeBSD that has it.
    device: Option<OwnedFd>,
}

impl Redirection {
    /// Call it before dropping privileges.
    pub fn open() -> io::Result<Self> {
        system::redirection_device().map(Self::from_fd)
    }

    pub fn from_fd(device: Option<OwnedFd>) -> Self {
        Self { device }
    }

    /// `None` where look-ups need no descriptor.
    pub fn into_fd(self) -> Option<OwnedFd> {
        self.device
    }

    /// This is `local` itself under TPROXY and `ipfw fwd`, and for a connection that was not redirected.
    /// IPv4 comes back as IPv4, even from a dual-stack socket.
    pub fn original_destination(
        &self,
        socket: &impl AsFd,
        peer: SocketAddr,
        local: SocketAddr,
    ) -> io::Result<SocketAddr> {
        let (peer, local) = (canonical(peer), canonical(local));
        let device = self.device.as_ref().map(AsFd::as_fd);
        Ok(system::destination_before_nat(device, socket.as_fd(), peer, local)?.unwrap_or(local))
    }
}

/// One of several non-blocking listeners that share an address; the kernel spreads connections over them.
/// `[::]` takes IPv4 too. A transparent listener accepts for foreign addresses if the process is allowed to.
///
/// Another program of the same user could be sharing the address: see [`ensure_free`].
pub fn listen(address: SocketAddr, transparent: bool) -> io::Result<Socket> {
    let socket = listening_socket(address)?;
    system::share_port(&socket)?;
    socket.set_tcp_nodelay(true)?;
    if transparent {
        system::accept_foreign(&socket, address.is_ipv6())?;
    }
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}

/// Fails with `AddrInUse` if anything listens on the address. Call it before the first [`listen`], which would
/// otherwise silently split the traffic with a second daemon.
pub fn ensure_free(address: SocketAddr) -> io::Result<()> {
    listening_socket(address)?.bind(&address.into())
}

/// A non-blocking TCP socket that may bind any address. Making it takes privilege; using it does not.
pub fn foreign_socket(ipv6: bool) -> io::Result<Socket> {
    let socket = Socket::new(if ipv6 { Domain::IPV6 } else { Domain::IPV4 }, Type::STREAM.nonblocking(), None)?;
    system::bind_foreign(&socket, ipv6)?;
    socket.set_reuse_address(true)?;
    socket.set_tcp_nodelay(true)?;
    Ok(socket)
}

/// Bytes written to the socket that the peer has not yet acknowledged.
pub fn unsent_bytes(socket: &impl AsFd) -> io::Result<usize> {
    let mut bytes: c_int = 0;
    // SAFETY: this request writes one int.
    check(unsafe { libc::ioctl(socket.as_fd().as_raw_fd(), system::SEND_QUEUE_LENGTH, &raw mut bytes) })?;
    Ok(bytes.max(0) as usize)
}

/// The socket counts as readable only once it holds this many bytes, or has ended.
pub fn set_receive_low_water(socket: &impl AsFd, bytes: usize) -> io::Result<()> {
    set_option(socket.as_fd(), libc::SOL_SOCKET, libc::SO_RCVLOWAT, c_int::try_from(bytes.max(1)).unwrap_or(c_int::MAX))
}

/// Whether a connection to the address would reach this machine. It asks the kernel, so it follows address changes,
/// and sends nothing. It guards access, so in doubt (no descriptor left, a link-local address) the answer is yes.
pub fn is_own_address(address: IpAddr) -> bool {
    let address = address.to_canonical();
    if address.is_loopback() || address.is_unspecified() {
        return true;
    }
    let probe = || {
        let address = SocketAddr::new(address, 0);
        let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
        socket.bind(&address.into())?;
        // Where `ip_nonlocal_bind` lets any address be bound, IPv4 still finds no route from a foreign one.
        socket.connect(&socket.local_addr()?)
    };
    let errno = probe().err().and_then(|error| error.raw_os_error());
    !matches!(errno, Some(libc::EADDRNOTAVAIL | libc::ENETUNREACH | libc::EAFNOSUPPORT))
}

/// Turns an IPv4-mapped address, as a dual-stack socket reports it, into IPv4.
pub fn canonical(address: SocketAddr) -> SocketAddr {
    match address.ip().to_canonical() {
        ip @ IpAddr::V4(_) => SocketAddr::new(ip, address.port()),
        IpAddr::V6(_) => address,
    }
}

fn listening_socket(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    Ok(socket)
}
