//! Sharing an interface's rings out among the workers.

use std::io;
use std::os::fd::OwnedFd;

use margay_os::links;
use margay_os::netmap::{self, Binding, Device, Prepared, Region, Registered};

use super::{Netmap, Share};
use crate::opening::Rings;
use crate::{Description, Driver, Opened, Queue};

/// Ring `n` goes to worker `n % workers`, and each worker has host rings of its own.
pub fn open(name: &str, workers: usize) -> io::Result<Opened> {
    share_out(name, workers, true)
}

/// Nobody serves the host's rings, so none of its frames reaches the wire.
pub fn open_without_host(name: &str, workers: usize) -> io::Result<Opened> {
    share_out(name, workers, false)
}

fn share_out(name: &str, workers: usize, serves_host: bool) -> io::Result<Opened> {
    let interface = links::list()?.into_iter().find(|interface| interface.name == name);
    let interface = interface.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "there is no such interface"))?;
    let [transmit, receive] = netmap::count_rings(name)?;
    let Some(workers) = u16::try_from(workers).ok().filter(|&workers| workers <= transmit.min(receive)) else {
        let pairs = transmit.min(receive);
        return Err(io::Error::other(format!("it has {pairs} queue(s), and each worker needs one; lower workers")));
    };
    let host_mac = interface.mac.filter(|_| interface.own_address().is_some());
    let prepared = Prepared::new(name)?;
    let queue = |worker: u16| {
        let wire =
            (worker..receive).step_by(workers.into()).map(|number| Binding::Wire { number, sends: number < transmit });
        let bindings = wire.chain(serves_host.then_some(Binding::Host { number: worker }));
        let bound = bindings.map(|binding| netmap::register(name, binding, workers)).collect::<io::Result<Vec<_>>>()?;
        let Registered { memory, memory_bytes, .. } = bound[0];
        let (places, descriptors) = bound.into_iter().map(|it| (it.place, it.descriptor)).unzip();
        let rings = Rings::Netmap(Share { memory, memory_bytes, places, host_mac });
        Ok(Queue { description: Description::new(name, interface.mtu as usize, rings), descriptors })
    };
    let queues = (0..workers).map(queue).collect::<io::Result<_>>()?;
    Ok(Opened { driver: Driver::Netmap, zero_copy: true, queues, _held: Box::new(prepared) })
}

pub fn attach(description: &Description, descriptors: Vec<OwnedFd>) -> io::Result<Netmap<Device>> {
    match (&description.rings, descriptors.first()) {
        (Rings::Netmap(share), Some(first)) if share.places.len() == descriptors.len() => {
            let region = Region::map(first, share.memory_bytes)?;
            Netmap::new(Device::new(descriptors)?, &region, share, description.mtu)
        }
        _ => Err(io::Error::new(io::ErrorKind::InvalidInput, "its queue is not netmap's")),
    }
}
