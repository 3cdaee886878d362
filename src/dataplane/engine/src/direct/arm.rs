//! One port, by which frames leave as they came.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use margay_balancer::dsr::{Dsr, Setup};
use margay_model::Now;
use margay_model::counters::{Counter, Counters};
use margay_os::words::Words;
use margay_port::{Offload, Port, Verdict};
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};

use super::DirectPort;
use super::loads::Backend;

/// Before the worker's flows have their turn.
const FRAMES_PER_TURN: usize = 256;
/// A port cannot send while it delivers, so frames wait in a copy. This many of the longest still fit the cache.
const FRAMES_PER_COPY: usize = 8;
/// No event announces that a port has room again.
const FULL_PORT_WAIT: Duration = Duration::from_millis(1);

pub struct Arm {
    name: String,
    /// Declared before the port, whose descriptor it names.
    _watch: Watch,
    port: Box<dyn Port>,
    pub handler: Handler,
    /// Whether frames may be waiting.
    pub is_readable: bool,
    copied: Vec<u8>,
    /// Places in `copied`.
    leaving: Vec<(Range<usize>, Offload)>,
    refused: u64,
}

pub struct Handler {
    pub dsr: Dsr,
    /// The hardware address and the MTU that it was made for.
    link: ([u8; 6], usize),
    /// Of connections, as last reported.
    pub totals: BTreeMap<Backend, u64>,
}

/// The supervisor holds the port's descriptor too, so closing ours would not end its events.
struct Watch(Registry, RawFd);

impl Arm {
    pub fn new(
        DirectPort { name, port, mac, memory }: DirectPort,
        earlier: Option<Handler>,
        leads: bool,
        registry: &Registry,
        token: Token,
        now: Now,
    ) -> io::Result<Arm> {
        let link @ (_, mtu) = (mac, port.abilities().mtu);
        let handler = match earlier.filter(|handler| handler.link == link) {
            Some(handler) => handler,
            None => {
                let memory = Box::new(Words::open(memory)?);
                let dsr = Dsr::new(Setup { port: name.clone(), mac, mtu, leads, memory, random: random() }, now);
                let dsr = dsr.ok_or_else(|| io::Error::other(format!("the flow table of {name} is too short")))?;
                Handler { dsr, link, totals: BTreeMap::new() }
            }
        };
        let watch = Watch(registry.try_clone()?, port.descriptor());
        registry.register(&mut SourceFd(&port.descriptor()), token, Interest::READABLE)?;
        let (copied, leaving) = Default::default();
        Ok(Arm { name, _watch: watch, port, handler, is_readable: true, copied, leaving, refused: 0 })
    }

    pub fn into_handler(self) -> (String, Handler) {
        (self.name, self.handler)
    }

    /// Returns how many frames arrived.
    pub fn turn(&mut self, now: Now) -> usize {
        let mut taken = 0;
        while self.is_readable && taken < FRAMES_PER_TURN {
            let count = self.forward_some(now);
            self.is_readable = count >= FRAMES_PER_COPY;
            taken += count;
        }
        let Arm { port, handler: Handler { dsr, .. }, refused, .. } = self;
        if dsr.deadline().is_some_and(|due| due <= now.instant) {
            dsr.tick(now);
        }
        dsr.drain(|frame, offload| *refused += u64::from(!port.send(&[frame], offload)));
        port.flush();
        taken
    }

    pub fn due(&self, now: Instant) -> Option<Instant> {
        let retry = self.port.has_backlog().then(|| now + FULL_PORT_WAIT);
        [self.is_readable.then_some(now), retry, self.handler.dsr.deadline()].into_iter().flatten().min()
    }

    pub fn count(&mut self, counters: &mut Counters) {
        self.handler.dsr.take_counters(counters);
        let port = self.port.take_statistics();
        counters.add(Counter::DsrDropped, port.dropped_in + port.dropped_out + std::mem::take(&mut self.refused));
    }

    fn forward_some(&mut self, now: Now) -> usize {
        let Arm { port, handler, copied, leaving, refused, .. } = self;
        let count = port.receive(FRAMES_PER_COPY, &mut |frame, offload| {
            if handler.dsr.frame(frame, offload, now) == Verdict::Forward {
                leaving.push((copied.len()..copied.len() + frame.len(), offload));
                copied.extend_from_slice(frame);
            }
        });
        for (place, offload) in leaving.drain(..) {
            *refused += u64::from(!port.send(&[&copied[place]], offload));
        }
        copied.clear();
        count
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // It fails only for one that was never registered.
        let _ = self.0.deregister(&mut SourceFd(&self.1));
    }
}

/// The standard library draws this hasher's key from the system.
fn random() -> [u8; 16] {
    let hasher = RandomState::new();
    (u128::from(hasher.hash_one(0)) << 64 | u128::from(hasher.hash_one(1))).to_ne_bytes()
}
