//! Ports that stand alone: to a sensor, round an inline loop, or on the network of a balancer's backends.

use std::collections::BTreeMap;
use std::io;

use crate::opening::{about, unsupported};
use crate::{Driver, Opened, Queue, relay};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Workers only send, and their frames reach the other end cut to the MTU and with finished checksums.
    Mirror,
    /// Each worker receives the frames that are sent to its [`loop_mac`](crate::loop_mac)s.
    Loop,
    /// Each frame that arrives goes to one of the workers.
    Balancer,
}

/// An interface that is up, and on which the host neither hears nor speaks, until this is dropped.
pub struct Dedicated {
    /// By worker.
    queues: BTreeMap<u16, Queue>,
    source: Source,
}

enum Source {
    /// Makes a queue at any time.
    #[cfg(target_os = "linux")]
    Sockets(crate::linux::Sockets),
    /// Its queues were dealt out once.
    Rings(Opened),
}

impl Dedicated {
    /// Needs privilege. `Auto` is AF_PACKET on Linux, for its offloads. Errors name the interface.
    pub fn open(name: &str, purpose: Purpose, driver: Driver, workers: &[u16]) -> io::Result<Dedicated> {
        let opened = match driver {
            _ if workers.is_empty() => Err(io::Error::new(io::ErrorKind::InvalidInput, "there is no worker")),
            #[cfg(target_os = "linux")]
            Driver::Auto | Driver::AfPacket => crate::linux::Sockets::claim(name, purpose).and_then(|sockets| {
                let mut queues = BTreeMap::new();
                sockets.seat(&mut queues, workers)?;
                Ok(Dedicated { queues, source: Source::Sockets(sockets) })
            }),
            #[cfg(target_os = "linux")]
            Driver::AfXdp => crate::linux::open_xdp(name, purpose, workers.len())
                .and_then(|opened| Dedicated::deal(opened, purpose, workers)),
            #[cfg(target_os = "freebsd")]
            Driver::Auto | Driver::Netmap => crate::netmap::open_without_host(name, workers.len())
                .and_then(|opened| Dedicated::deal(opened, purpose, workers)),
            _ => Err(unsupported(driver)),
        };
        opened.map_err(about(name))
    }

    /// Serves these workers from now on. False if that takes opening it again. Those that stay keep their queues, except
    /// on a balancer's port, where all get new ones.
    pub fn seat(&mut self, workers: &[u16]) -> bool {
        #[cfg(target_os = "linux")]
        if let Source::Sockets(sockets) = &self.source {
            return sockets.seat(&mut self.queues, workers).is_ok();
        }
        self.queues.len() == workers.len() && workers.iter().all(|worker| self.queues.contains_key(worker))
    }

    pub fn queue(&self, worker: u16) -> Option<&Queue> {
        self.queues.get(&worker)
    }

    pub fn workers(&self) -> Vec<u16> {
        self.queues.keys().copied().collect()
    }

    /// The one in use, and whether it avoids copies.
    pub fn driver(&self) -> (Driver, bool) {
        match &self.source {
            #[cfg(target_os = "linux")]
            Source::Sockets(_) => (Driver::AfPacket, false),
            Source::Rings(opened) => (opened.driver, opened.zero_copy),
        }
    }

    fn deal(mut opened: Opened, purpose: Purpose, workers: &[u16]) -> io::Result<Dedicated> {
        let mut queues = std::mem::take(&mut opened.queues);
        if purpose == Purpose::Loop && workers.len() > 1 {
            relay::connect(&mut queues, workers)?;
        }
        Ok(Dedicated { queues: workers.iter().copied().zip(queues).collect(), source: Source::Rings(opened) })
    }
}
