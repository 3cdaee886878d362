//! One probe over one connection of our own TCP.

use std::hash::{Hash, Hasher};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use margay_model::config::Pool;
use margay_port::hook::{Answer, Replies};
use margay_tcp::{Error, Read, Setup, Socket, State};
use margay_wire::frame::{Addresses, HOP_LIMIT, Link, Mac, Path, Tags};
use margay_wire::tcp::{Header, MIN_HEADER};
use siphasher::sip::SipHasher13;

use crate::health::{Outcome, Probe};

const BUFFER_BYTES: usize = 16 << 20;
const FIRST_PORT: u16 = 1024;
/// Checks need no jumbo frames, and no IPv4 link is narrower.
const MTUS: (usize, usize) = (576, 1500);

/// What all attempts share.
pub struct Stack {
    mac: Mac,
    mtu: usize,
    buffers: margay_tcp::Pool,
    secret: SipHasher13,
    port: u16,
    attempts: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Route {
    pub tags: Tags,
    pub from: IpAddr,
    pub to: SocketAddr,
}

pub struct Attempt {
    route: Route,
    socket: Socket,
    probe: Probe,
    is_connected: bool,
    ends: Instant,
}

impl Stack {
    pub fn new(mac: Mac, mtu: usize, random: [u8; 16]) -> Stack {
        let (secret, buffers) = (SipHasher13::new_with_key(&random), margay_tcp::Pool::new(BUFFER_BYTES));
        Stack { mac, mtu: mtu.clamp(MTUS.0, MTUS.1), buffers, secret, port: secret.finish() as u16, attempts: 0 }
    }

    /// There are far more ports than backends.
    pub fn next_port(&mut self, is_taken: impl Fn(u16) -> bool) -> u16 {
        self.attempts += 1;
        loop {
            self.port = self.port.wrapping_add(1).max(FIRST_PORT);
            if !is_taken(self.port) {
                return self.port;
            }
        }
    }
}

impl Attempt {
    pub fn new(stack: &Stack, pool: &Pool, route: Route, port: u16, now: Instant) -> Result<Attempt, String> {
        let mut hasher = stack.secret;
        stack.attempts.hash(&mut hasher);
        let random = hasher.finish();
        let socket = Socket::connect(Setup {
            local_port: port,
            remote_port: route.to.port(),
            initial_sequence: random as u32,
            timestamp_offset: (random >> 32) as u32,
            mss: (stack.mtu - route.addresses().header_len() - MIN_HEADER) as u16,
            now,
        });
        let probe = Probe::new(pool, SocketAddr::new(route.from, port), route.to)?;
        let ends = now + Duration::from_millis(pool.health.timeout_millis.into());
        Ok(Attempt { route, socket, probe, is_connected: false, ends })
    }

    /// False if the segment is another connection's.
    pub fn receive(&mut self, stack: &mut Stack, path: &Path, header: &Header, payload: &[u8], now: Instant) -> bool {
        let is_ours = path.addresses.reversed() == self.route.addresses()
            && path.link.tags.key() == self.route.tags.key()
            && header.source_port == self.route.to.port();
        if is_ours {
            self.socket.receive(header, payload, now, &mut stack.buffers);
        }
        is_ours
    }

    pub fn advance(
        &mut self,
        stack: &mut Stack,
        backend: Option<Mac>,
        now: Instant,
        replies: &mut Replies,
    ) -> Option<Outcome> {
        let is_late = now >= self.ends;
        let Some(backend) = backend else {
            return is_late.then(|| Err("the backend answers neither ARP nor neighbour discovery".into()));
        };
        let outcome = self.converse(&mut stack.buffers).or_else(|| is_late.then(|| Err(self.silence().into())));
        self.socket.write(&self.probe.take_output(), &mut stack.buffers);
        if !is_late {
            self.transmit(stack, backend, now, replies);
        }
        // A reset leaves nothing to remember at either end.
        if outcome.is_some() {
            self.socket.abort();
            self.transmit(stack, backend, now, replies);
        }
        outcome
    }

    fn converse(&mut self, buffers: &mut margay_tcp::Pool) -> Option<Outcome> {
        match self.socket.state() {
            State::Connecting => return None,
            State::Closed(Some(Error::Refused)) => return Some(Err("refused the connection".into())),
            State::Closed(Some(Error::TimedOut)) => return Some(Err(self.silence().into())),
            _ => {}
        }
        let mut outcome = if self.is_connected { None } else { self.probe.advance(&[]) };
        self.is_connected = true;
        while outcome.is_none() {
            outcome = match self.socket.read(buffers) {
                Read::Data(chunk) => self.probe.advance(chunk.bytes()),
                Read::End | Read::Reset => Some(Err(self.probe.closed())),
                Read::Nothing => break,
            };
        }
        outcome
    }

    fn silence(&self) -> &'static str {
        if self.is_connected { "timed out" } else { "no answer: the backend is down, or lacks the virtual address" }
    }

    fn transmit(&mut self, stack: &mut Stack, backend: Mac, now: Instant, replies: &mut Replies) {
        let link = Link { source: stack.mac, destination: backend, tags: self.route.tags };
        let path = Path { link, addresses: self.route.addresses(), hop_limit: HOP_LIMIT, traffic_class: 0 };
        self.socket.transmit(now, &mut stack.buffers, 0, &mut |header, parts, _| {
            replies.push_tcp(&path, header, &parts.concat()) == Answer::Respond
        });
    }
}

impl Route {
    fn addresses(&self) -> Addresses {
        Addresses::new(self.from, self.to.ip())
    }
}
