//! A dedicated port on AF_PACKET, which stays claimed while its workers change.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::os::fd::OwnedFd;

use margay_os::nic::{Claim, Interface, packet};

use super::af_packet;
use crate::opening::Rings;
use crate::{Description, Purpose, Queue, Side, loop_mac};

pub struct Sockets {
    name: String,
    claim: Claim,
    purpose: Purpose,
    rings: Rings,
}

impl Sockets {
    pub fn claim(name: &str, purpose: Purpose) -> io::Result<Sockets> {
        let mut claim = Interface::find(name)?.claim()?;
        let rings = match purpose {
            Purpose::Mirror if claim.finish_frames() => Rings::SendOnly,
            Purpose::Mirror => Rings::SendFinished,
            Purpose::Loop | Purpose::Balancer => Rings::Packet,
        };
        Ok(Sockets { name: name.into(), claim, purpose, rings })
    }

    /// Leaves a queue for each of these workers, and no other.
    pub fn seat(&self, queues: &mut BTreeMap<u16, Queue>, workers: &[u16]) -> io::Result<()> {
        if self.purpose == Purpose::Balancer && !queues.keys().eq(workers) {
            // The members of a fan-out group cannot come and go.
            let group = af_packet::open(self.claim.interface(), workers.len())?;
            *queues = workers.iter().zip(group).map(|(&worker, (_, socket))| (worker, self.queue(socket))).collect();
        }
        queues.retain(|worker, _| workers.contains(worker));
        for &worker in workers {
            if let Entry::Vacant(seat) = queues.entry(worker) {
                seat.insert(self.queue(vec![self.lone_socket(worker)?]));
            }
        }
        Ok(())
    }

    fn lone_socket(&self, worker: u16) -> io::Result<OwnedFd> {
        let [either_end @ .., _] = loop_mac(worker.into(), Side::Client);
        match self.rings {
            Rings::Packet => packet::addressed(self.claim.interface(), either_end),
            _ => packet::send_only(self.claim.interface()),
        }
    }

    fn queue(&self, descriptors: Vec<OwnedFd>) -> Queue {
        Queue {
            description: Description::new(&self.name, self.claim.interface().mtu(), self.rings.clone()),
            descriptors,
        }
    }
}
