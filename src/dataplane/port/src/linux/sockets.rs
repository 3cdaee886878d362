//! A mirror or loop port on AF_PACKET, where each worker's socket stands alone.

use std::io;

use margay_os::nic::{Claim, Interface, packet};

use crate::opening::Rings;
use crate::{Description, Purpose, Queue, Side, loop_mac};

pub struct Sockets {
    name: String,
    claim: Claim,
    rings: Rings,
}

impl Sockets {
    pub fn claim(name: &str, purpose: Purpose) -> io::Result<Sockets> {
        let mut claim = Interface::find(name)?.claim()?;
        let rings = match purpose {
            Purpose::Mirror if claim.finish_frames() => Rings::SendOnly,
            Purpose::Mirror => Rings::SendFinished,
            Purpose::Loop => Rings::Packet,
        };
        Ok(Sockets { name: name.into(), claim, rings })
    }

    pub fn queue(&self, worker: u16) -> io::Result<Queue> {
        let interface = self.claim.interface();
        let [either_end @ .., _] = loop_mac(worker.into(), Side::Client);
        let socket = match self.rings {
            Rings::Packet => packet::addressed(interface, either_end)?,
            _ => packet::send_only(interface)?,
        };
        let description = Description::new(&self.name, interface.mtu(), self.rings.clone());
        Ok(Queue { description, descriptors: vec![socket] })
    }
}
