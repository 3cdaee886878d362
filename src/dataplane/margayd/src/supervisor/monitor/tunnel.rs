//! The sockets of a VXLAN output. They belong to the host's stack, whichever stack their worker runs in.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;

use socket2::{Domain, Socket, Type};

/// The most that FreeBSD allows by default. Linux takes its own limit instead.
const SEND_BUFFER_BYTES: usize = 1800 << 10;

/// A way to a sensor. Sockets that were made for one are stale once it is another.
#[derive(Clone, Copy, PartialEq)]
pub struct Route {
    from: Option<IpAddr>,
    to: SocketAddr,
}

impl Route {
    /// Sends nothing.
    pub fn find(to: SocketAddr) -> io::Result<Route> {
        let to = margay_os::net::canonical(to);
        Ok(Route { from: connect(to)?.local_addr()?.as_socket().map(|from| from.ip()), to })
    }

    pub fn socket(&self) -> io::Result<OwnedFd> {
        let socket = connect(self.to)?;
        socket.set_nonblocking(true)?;
        // A smaller buffer only loses more in a burst.
        let _ = socket.set_send_buffer_size(SEND_BUFFER_BYTES);
        Ok(socket.into())
    }
}

fn connect(to: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(to), Type::DGRAM, None)?;
    socket.connect(&to.into())?;
    Ok(socket)
}
