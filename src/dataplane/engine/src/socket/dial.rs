//! Connecting to the first of an origin's addresses that answers (RFC 8305).

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use margay_flow::Hop;
use margay_model::{Failure, Reason};
use mio::event::Event;
use mio::net::TcpStream;
use socket2::{Domain, Socket, Type};

use super::network::Network;
use super::stream::Stream;

/// How long one attempt has before the next starts beside it.
const HEAD_START: Duration = Duration::from_millis(250);
/// A further attempt replaces the newest, so that a slow first one can still win.
const MAX_ATTEMPTS: usize = 4;
const FOREIGN_SOCKET_RETRY: Duration = Duration::from_millis(1);

pub struct Dial {
    caller: Caller,
    untried: VecDeque<SocketAddr>,
    attempts: Vec<(SocketAddr, Stream)>,
    next_attempt: Instant,
    connected: Option<(SocketAddr, Stream)>,
    failure: Option<Failure>,
}

#[derive(Clone, Copy)]
pub struct Caller {
    pub place: usize,
    pub client: IpAddr,
    /// Connect from the client's address.
    pub as_client: bool,
    pub redirected: bool,
    pub hop: Hop,
}

impl Dial {
    pub fn new(addresses: &[IpAddr], port: u16, caller: Caller, now: Instant) -> Dial {
        let untried = alternate_families(addresses).map(|address| SocketAddr::new(address, port)).collect();
        Dial { caller, untried, attempts: Vec::new(), next_attempt: now, connected: None, failure: None }
    }

    pub fn note(&mut self, event: &Event) {
        let Some(index) = self.attempts.iter().position(|(_, stream)| stream.token == event.token()) else { return };
        let (address, mut stream) = self.attempts.remove(index);
        stream.note(event);
        // An origin that accepted and then reset has been reached, and may have left something to read.
        let failed = stream.is_broken() || event.is_write_closed();
        match failed.then(|| stream.socket().take_error().unwrap_or_else(Some)).flatten() {
            Some(error) if !matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) => {
                self.fail(failure_of(&error));
            }
            _ => self.connected = Some((address, stream)),
        }
    }

    /// The result, once there is one.
    pub fn advance(&mut self, network: &mut Network, now: Instant) -> Option<Result<(SocketAddr, Stream), Failure>> {
        if let Some(connected) = self.connected.take() {
            return Some(Ok(connected));
        }
        while (self.attempts.is_empty() || now >= self.next_attempt)
            && let Some(address) = self.untried.pop_front()
        {
            match self.attempt(address, network, now) {
                Ok(Some(stream)) => {
                    self.attempts.truncate(MAX_ATTEMPTS - 1);
                    self.attempts.push((address, stream));
                    self.next_attempt = now + HEAD_START;
                }
                Ok(None) => {
                    self.untried.push_front(address);
                    self.next_attempt = now + FOREIGN_SOCKET_RETRY;
                    return None;
                }
                Err(failure) => self.fail(failure),
            }
        }
        self.attempts.is_empty().then(|| Err(self.failure.take().unwrap_or(Reason::NameNotResolved.into())))
    }

    pub fn next_attempt(&self) -> Option<Instant> {
        (!self.untried.is_empty()).then_some(self.next_attempt)
    }

    /// A refusal says the most: it came from the origin itself.
    fn fail(&mut self, failure: Failure) {
        if self.failure.is_none() || failure.reason == Reason::OriginRefused {
            self.failure = Some(failure);
        }
    }

    fn attempt(&self, address: SocketAddr, network: &mut Network, now: Instant) -> Result<Option<Stream>, Failure> {
        let Caller { place, client, as_client, .. } = self.caller;
        if let Err(refusal) = self.check(address, network, now) {
            // Without a descriptor to ask the kernel with, every address counts as ours.
            return Err(
                Socket::new(Domain::IPV4, Type::DGRAM, None).map_or_else(|error| failure_of(&error), |_| refusal)
            );
        }
        let socket = if as_client {
            let Some(socket) = network.foreign[usize::from(address.is_ipv6())].take()? else { return Ok(None) };
            connect_from(socket, client, address)
        } else {
            TcpStream::connect(address).and_then(|socket| socket.set_nodelay(true).map(|()| socket))
        };
        socket.and_then(|socket| network.register(socket, place)).map(Some).map_err(|error| failure_of(&error))
    }

    fn check(&self, address: SocketAddr, network: &mut Network, now: Instant) -> Result<(), Failure> {
        if network.loops_back(address, now) {
            return Err(match self.caller.redirected {
                true => Reason::NotRedirected.into(),
                false => Reason::DestinationForbidden.because(format!("{address} is this proxy")),
            });
        }
        let allowed = self.caller.hop != Hop::Origin
            || margay_policy::may_reach(self.caller.client, address.ip(), |ip| network.is_own_address(ip, now));
        allowed.then_some(()).ok_or_else(|| Reason::DestinationForbidden.because(address))
    }
}

fn connect_from(socket: Socket, source: IpAddr, destination: SocketAddr) -> io::Result<TcpStream> {
    socket.bind(&SocketAddr::new(source, 0).into())?;
    match socket.connect(&destination.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(TcpStream::from_std(socket.into())),
    }
}

pub fn is_exhaustion(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOBUFS | libc::ENOMEM | libc::ENOSPC))
}

fn failure_of(error: &io::Error) -> Failure {
    match error.kind() {
        ErrorKind::ConnectionRefused => Reason::OriginRefused.into(),
        ErrorKind::TimedOut => Reason::OriginConnectTimeout.into(),
        ErrorKind::AddrInUse => Reason::OutOfDescriptors.because(error),
        _ if is_exhaustion(error) => Reason::OutOfDescriptors.because(error),
        _ => Reason::OriginUnreachable.because(error),
    }
}

/// Keeps the order within each family, so that one dead family delays by a single head start.
fn alternate_families(addresses: &[IpAddr]) -> impl Iterator<Item = IpAddr> {
    let addresses = addresses.iter().map(IpAddr::to_canonical);
    let ipv6_first = addresses.clone().next().is_some_and(|first| first.is_ipv6());
    let (preferred, others): (Vec<IpAddr>, Vec<IpAddr>) =
        addresses.partition(|address| address.is_ipv6() == ipv6_first);
    (0..preferred.len().max(others.len()))
        .flat_map(move |at| [preferred.get(at).copied(), others.get(at).copied()])
        .flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn families_take_turns() {
        let parse = |text: &str| text.split(' ').map(|address| address.parse().unwrap()).collect::<Vec<IpAddr>>();
        let order: Vec<_> = alternate_families(&parse("::1 ::2 ::3 ::ffff:10.0.0.1")).collect();
        assert_eq!(order, parse("::1 10.0.0.1 ::2 ::3"));
    }
}
