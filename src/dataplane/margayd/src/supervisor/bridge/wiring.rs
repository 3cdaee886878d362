//! The open ports of one configuration, and what its workers share.

use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Instant;

use margay_engine::packet::{new_handover, new_journal};
use margay_model::config::{self, Driver, PortPair};
use margay_model::message::supervisor::{PortQueue, Ports};
use margay_os::links::{self, Interface};
use margay_os::process;
use margay_port::{Opened, Queue};

use super::{fallback, find};
use crate::describe;

pub struct Wiring {
    pub pairs: Vec<PortPair>,
    /// Each pair's inside, then its outside.
    pub ports: Vec<Rc<OpenPort>>,
    driver: Driver,
    seats: Vec<Seat>,
    /// When the newest port was first opened.
    pub since: Instant,
    hook_key: [u8; 16],
}

pub struct OpenPort {
    pub name: String,
    /// Another one under the same name is another interface.
    pub index: u32,
    queues: Vec<Queue>,
    /// Without its queues.
    pub opened: Rc<Opened>,
    /// The first opening under this name knows the interface's own settings, so it must be dropped last.
    first: Rc<Opened>,
}

/// What outlives each worker.
struct Seat {
    inbox: OwnedFd,
    outbox: OwnedFd,
    journal: OwnedFd,
}

impl Wiring {
    /// Shares with `old` every port that stays as it is, and leaves `old` working.
    pub fn open(
        bridge: &config::Bridge,
        workers: u16,
        old: Option<&Wiring>,
        all: &[Interface],
    ) -> Result<Self, String> {
        let is_alike = old.is_some_and(|old| old.has_shape(bridge.driver, workers));
        let mut since = old.map_or_else(Instant::now, |old| old.since);
        let mut ports = Vec::new();
        for name in bridge.ports() {
            let earlier = old.and_then(|old| old.ports.iter().find(|port| port.name == name));
            let held = earlier.filter(|port| port.is_in(all));
            ports.push(match held {
                Some(port) if is_alike => port.clone(),
                Some(port) if port.opened.driver != margay_port::Driver::AfPacket => {
                    let why = "its queues are in use; to change workers or bridge.driver, restart the daemon, or \
                               remove the pair in one change and add it in the next";
                    return Err(refusal(name, why));
                }
                _ => {
                    since = if held.is_some() { since } else { Instant::now() };
                    Rc::new(OpenPort::new(usable(name, all)?, bridge.driver, workers, earlier.map(Rc::as_ref))?)
                }
            });
        }
        let seats = (0..workers).map(|_| Seat::new()).collect::<io::Result<_>>();
        let seats = seats.map_err(|error| format!("cannot prepare the bridge: {}", describe(&error)))?;
        let mut hook_key = [0; 16];
        openssl::rand::rand_priv_bytes(&mut hook_key).map_err(|error| format!("no random numbers: {error}"))?;
        Ok(Wiring { pairs: bridge.pairs.clone(), ports, driver: bridge.driver, seats, since, hook_key })
    }

    pub fn serves(&self, bridge: &config::Bridge, workers: u16, all: &[Interface]) -> bool {
        // A port that is gone has its alarm, and must not block changes to the policy.
        let is_current = |port: &Rc<OpenPort>| port.is_in(all) || find(all, &port.name).is_none();
        self.pairs == bridge.pairs && self.has_shape(bridge.driver, workers) && self.ports.iter().all(is_current)
    }

    pub fn workers(&self) -> u16 {
        self.seats.len() as u16
    }

    /// None for a worker that has no share.
    pub fn share_of(&self, worker: u16, adopt_millis: u64) -> io::Result<Option<(Ports, Vec<OwnedFd>)>> {
        let Some(seat) = self.seats.get(usize::from(worker)) else { return Ok(None) };
        let (mut queues, mut fds) = (Vec::new(), Vec::new());
        for port in &self.ports {
            let queue = port.queues.get(usize::from(worker)).ok_or(io::ErrorKind::NotFound)?.try_clone()?;
            let description = serde_json::to_string(&queue.description)?;
            queues.push(PortQueue { description, descriptors: queue.descriptors.len() });
            fds.extend(queue.descriptors);
        }
        for fd in [&seat.journal, &seat.inbox].into_iter().chain(self.seats.iter().map(|seat| &seat.outbox)) {
            fds.push(fd.try_clone()?);
        }
        Ok(Some((Ports { queues, workers: self.workers(), adopt_millis, hook_key: self.hook_key }, fds)))
    }

    fn has_shape(&self, driver: Driver, workers: u16) -> bool {
        (self.driver, self.workers()) == (driver, workers)
    }
}

impl OpenPort {
    fn new(
        interface: &Interface,
        driver: Driver,
        workers: u16,
        earlier: Option<&OpenPort>,
    ) -> Result<OpenPort, String> {
        let opened = margay_port::open(&interface.name, port_driver(driver), workers.into());
        let mut opened =
            opened.map_err(|error| format!("cannot bridge (--bridge, bridge.pairs): {}", describe(&error)))?;
        let (queues, opened) = (std::mem::take(&mut opened.queues), Rc::new(opened));
        let first = earlier.map_or(&opened, |earlier| &earlier.first).clone();
        Ok(OpenPort { name: interface.name.clone(), index: interface.index, queues, opened, first })
    }

    pub fn is_in(&self, all: &[Interface]) -> bool {
        find(all, &self.name).is_some_and(|found| found.index == self.index)
    }
}

impl Seat {
    fn new() -> io::Result<Seat> {
        let (inbox, outbox) = new_handover()?;
        Ok(Seat { inbox, outbox, journal: new_journal()? })
    }
}

/// Refuses a port that the bridge would take from the box itself. Changes nothing.
pub fn usable<'a>(name: &str, all: &'a [Interface]) -> Result<&'a Interface, String> {
    claimable(name, all).map_err(|why| refusal(name, &why))
}

/// The same for any use that hides a port from the host.
pub fn claimable<'a>(name: &str, all: &'a [Interface]) -> Result<&'a Interface, String> {
    let Some(port) = find(all, name) else {
        let known: Vec<_> = all.iter().filter(|it| it.mac.is_some()).map(|it| it.name.as_str()).take(16).collect();
        return Err(format!("there is no such interface; this machine has [{}]", known.join(", ")));
    };
    let master = all.iter().find(|it| Some(it.index) == port.master && Some(*it) != fallback::holding(port, all));
    let why = match (port.own_address(), master) {
        _ if port.mac.is_none() => "it is not an Ethernet interface".into(),
        (Some(address), _) => format!("it carries this box's own address {address}, which would become unreachable"),
        (_, Some(master)) => format!("it is a member of {}", master.name),
        _ if !process::is_root() => "the packet engine needs root".into(),
        _ => return Ok(port),
    };
    Err(why)
}

pub fn port_driver(driver: Driver) -> margay_port::Driver {
    match driver {
        Driver::Auto => margay_port::Driver::Auto,
        Driver::AfPacket => margay_port::Driver::AfPacket,
        Driver::AfXdp => margay_port::Driver::AfXdp,
        Driver::Netmap => margay_port::Driver::Netmap,
    }
}

pub fn interfaces() -> Result<Vec<Interface>, String> {
    links::list().map_err(|error| format!("cannot list the interfaces: {}", describe(&error)))
}

pub fn refusal(name: &str, why: &str) -> String {
    format!("cannot bridge {name} (--bridge, bridge.pairs): {why}")
}
