//! What all sockets of one engine share.

use std::cell::Cell;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::time::{Duration, Instant};

use margay_flow::HEADROOM;
use margay_os::net::Splicer;
use margay_tls::Cache;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};

use super::foreign::ForeignSockets;
use super::stream::Stream;
use crate::moderation::Moderation;

/// Tokens below this are the worker's own, but for the bridge's and the loops'.
pub const FIRST_TOKEN: usize = 1 << 16;
/// A flow's token is its socket's serial, never 0, above its place in the table.
const PLACE_BITS: u32 = 32;

/// Large reads spread the cost of a system call, and this much still fits the second-level cache.
const LARGE_READ: usize = 256 << 10;
/// A pipe counts pages, and a packet may fill only part of one.
const PIPE_BYTES: usize = 1 << 20;
pub const SMALL_READ: usize = 16 << 10;
/// Once this much waits for slow readers, reads are small, and so is what each further one can hold up.
const BACKLOG_FOR_SMALL_READS: usize = 128 << 20;

const MAX_FOREIGN_ADDRESSES: usize = 4096;
const FOREIGN_ADDRESS_LIFETIME: Duration = Duration::from_secs(5);

pub struct Network {
    pub registry: Registry,
    /// IPv4, then IPv6.
    pub foreign: [ForeignSockets; 2],
    pub listening: Vec<SocketAddr>,
    /// Every read goes here, and is opened, sealed and written from here.
    pub buffer: Vec<u8>,
    /// For bypassed flows, where the system can splice.
    pub splicer: Option<Splicer>,
    pub splicing: Moderation,
    /// The bytes that all streams have yet to write.
    backlog: Rc<Cell<usize>>,
    serial: u32,
    /// Addresses known not to be ours, and until when.
    not_own: Cache<IpAddr, Instant>,
}

pub enum Owner {
    Bridge,
    Checks,
    Loops,
    Direct,
    Listener(usize),
    Flow(usize),
}

impl Owner {
    pub fn of(Token(token): Token) -> Owner {
        match token >> PLACE_BITS {
            0 if crate::checks::TOKENS.contains(&token) => Owner::Checks,
            0 if crate::looping::TOKENS.contains(&token) => Owner::Loops,
            0 if crate::direct::TOKENS.contains(&token) => Owner::Direct,
            0 if token < FIRST_TOKEN => Owner::Bridge,
            0 => Owner::Listener(token - FIRST_TOKEN),
            _ => Owner::Flow(token & ((1 << PLACE_BITS) - 1)),
        }
    }
}

impl Network {
    pub fn new(registry: Registry) -> Network {
        Network {
            registry,
            foreign: Default::default(),
            listening: Vec::new(),
            buffer: vec![0; HEADROOM + LARGE_READ],
            splicer: Splicer::new(PIPE_BYTES).ok(),
            splicing: Moderation::for_splicing(Instant::now()),
            backlog: Rc::default(),
            serial: 0,
            not_own: Cache::new(MAX_FOREIGN_ADDRESSES),
        }
    }

    pub fn next_serial(&mut self) -> u32 {
        self.serial = self.serial.checked_add(1).unwrap_or(1);
        self.serial
    }

    pub fn register(&mut self, mut socket: TcpStream, place: usize) -> io::Result<Stream> {
        let token = Token((self.next_serial() as usize) << PLACE_BITS | place);
        self.registry.register(&mut socket, token, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Stream::new(socket, token, self.backlog.clone()))
    }

    pub fn read_size(&self) -> usize {
        if self.backlog.get() < BACKLOG_FOR_SMALL_READS { LARGE_READ } else { SMALL_READ }
    }

    pub fn is_own_address(&mut self, address: IpAddr, now: Instant) -> bool {
        if self.not_own.get(&address).is_some_and(|&until| now < until) {
            return false;
        }
        let own = margay_os::net::is_own_address(address);
        if !own {
            self.not_own.insert(address, now + FOREIGN_ADDRESS_LIFETIME, 1);
        }
        own
    }

    /// Whether a connection to `destination` would come back to us.
    pub fn loops_back(&mut self, destination: SocketAddr, now: Instant) -> bool {
        let address = destination.ip().to_canonical();
        let mut same_port = self.listening.iter().filter(|listener| listener.port() == destination.port());
        same_port.any(|listener| listener.ip().is_unspecified() || address.is_unspecified() || listener.ip() == address)
            && self.is_own_address(address, now)
    }
}
