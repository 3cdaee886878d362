//! The two ports of one loop.

use std::io;
use std::time::{Duration, Instant};

use margay_model::{Side, Sides};
use margay_monitor::inline;
use margay_port::{Abilities, Port};
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};

/// From each port, before the flows have their turn.
const FRAMES_PER_BATCH: usize = 128;
/// No event announces that a port has room again.
const FULL_PORT_WAIT: Duration = Duration::from_millis(1);

pub struct Cable {
    pub name: String,
    /// Inside, then outside.
    ports: [Box<dyn Port>; 2],
    /// Whether frames may be waiting.
    pub readable: [bool; 2],
    registry: Registry,
}

impl Cable {
    pub fn new(name: String, ports: [Box<dyn Port>; 2], first_token: usize, registry: &Registry) -> io::Result<Cable> {
        let cable = Cable { name, ports, readable: [true; 2], registry: registry.try_clone()? };
        for (token, port) in (first_token..).zip(&cable.ports) {
            registry.register(&mut SourceFd(&port.descriptor()), Token(token), Interest::READABLE)?;
        }
        Ok(cable)
    }

    pub fn abilities(&self) -> Sides<Abilities> {
        Sides { client: self.ports[0].abilities(), origin: self.ports[1].abilities() }
    }

    pub fn receive(&mut self, inline: &mut inline::Loop, now: Instant) {
        for ((port, readable), side) in self.ports.iter_mut().zip(&mut self.readable).zip(Side::BOTH) {
            if *readable {
                let deliver = &mut |frame: &mut [u8], offload| inline.receive(side, frame, offload, now);
                *readable = port.receive(FRAMES_PER_BATCH, deliver) >= FRAMES_PER_BATCH;
            }
        }
    }

    /// Returns when the loop or its ports next need a turn.
    pub fn transmit(&mut self, inline: &mut inline::Loop, now: Instant) -> Instant {
        let ports = &mut self.ports;
        let due = inline
            .flush(now, &mut |side, parts, offload| ports[usize::from(side == Side::Origin)].send(parts, offload));
        ports.iter_mut().for_each(|port| port.flush());
        if self.readable.contains(&true) {
            now
        } else if ports.iter().any(|port| port.has_backlog()) {
            due.min(now + FULL_PORT_WAIT)
        } else {
            due
        }
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        // The supervisor holds these descriptors too, so closing ours would not end their events.
        for port in &self.ports {
            // It fails only for one that was never registered.
            let _ = self.registry.deregister(&mut SourceFd(&port.descriptor()));
        }
    }
}
