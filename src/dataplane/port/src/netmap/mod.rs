//! netmap ports. A worker has one or more pairs of an interface's rings, and sends on the first.

#[cfg(test)]
mod double;
#[cfg(target_os = "freebsd")]
mod opening;
mod sender;
#[cfg(test)]
mod tests;

use std::io;
use std::os::fd::RawFd;
use std::rc::Rc;

use margay_os::netmap::{Direction, Kernel, MAX_FRAGMENTS, Place, Region, Ring};
use serde::{Deserialize, Serialize};

#[cfg(target_os = "freebsd")]
pub use opening::{attach, open, open_without_host};
use sender::Sender;

use crate::software::Finisher;
use crate::{Abilities, Offload, Pair, Port, Side, Statistics, Verdict};

const ETHERNET_HEADER: usize = 14;
/// An Ethernet header with two VLAN tags.
const LONGEST_HEADER: usize = 22;

/// One worker's share of an interface.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    memory: u16,
    memory_bytes: usize,
    /// One for each descriptor. The host's comes last, if there is one.
    places: Vec<Place>,
    /// Set if the host has an address here, and so must hear the frames that are meant for it.
    host_mac: Option<[u8; 6]>,
}

pub struct Netmap<K> {
    kernel: K,
    memory: u16,
    mtu: usize,
    /// By binding.
    receivers: Vec<Ring>,
    /// The receiver that is served first, so that a busy one cannot starve the rest.
    turn: usize,
    wire: Sender,
    host: Option<Host>,
    /// For a frame that spans several buffers.
    joined: Vec<u8>,
    finisher: Finisher,
    statistics: Statistics,
}

/// The host's own stack, which netmap would otherwise cut off.
struct Host {
    mac: Option<[u8; 6]>,
    to: Sender,
    from: Ring,
    binding: usize,
}

/// Forwards by swapping buffers if the ports share their memory, and by copying if not.
pub struct Swapping<K>([Netmap<K>; 2]);

type Judge<'a> = &'a mut dyn FnMut(&mut [u8], Offload) -> Verdict;

impl<K: Kernel> Netmap<K> {
    fn new(kernel: K, region: &Rc<Region>, share: &Share, mtu: usize) -> io::Result<Self> {
        let ring = |place, direction| Ring::open(region, place, direction);
        let (mut receivers, mut host) = (Vec::new(), None);
        for (binding, &place) in share.places.iter().enumerate() {
            let from = ring(place, Direction::Receive)?;
            if place.is_host {
                let to = Sender::new(ring(place, Direction::Transmit)?, binding);
                host = Some(Host { mac: share.host_mac, to, from, binding });
            } else {
                receivers.push(from);
            }
        }
        let &first = share.places.first().ok_or(io::ErrorKind::InvalidInput)?;
        let wire = Sender::new(ring(first, Direction::Transmit)?, 0);
        let (joined, finisher, statistics) = Default::default();
        Ok(Netmap { kernel, memory: share.memory, mtu, receivers, turn: 0, wire, host, joined, finisher, statistics })
    }

    /// Returns less than `budget` only after a sync of every ring has brought nothing, so an edge will follow.
    fn take(&mut self, budget: usize, judge: Judge, mut target: Option<&mut Self>) -> usize {
        self.kernel.rearm();
        let (mut taken, mut binding) = (self.serve_host(budget), self.turn);
        self.turn = self.after(self.turn);
        for _ in 0..self.receivers.len() {
            while taken < budget
                && let Some(slots) = next_frame(&mut self.receivers[binding], &mut self.kernel, binding)
            {
                self.deliver(binding, slots, judge, target.as_deref_mut());
                self.receivers[binding].advance(slots);
                taken += 1;
            }
            binding = self.after(binding);
        }
        if let Some(host) = &mut self.host {
            host.to.flush(&mut self.kernel);
        }
        taken
    }

    fn after(&self, binding: usize) -> usize {
        if binding + 1 < self.receivers.len() { binding + 1 } else { 0 }
    }

    fn deliver(&mut self, binding: usize, slots: usize, judge: Judge, target: Option<&mut Self>) {
        let ring = &mut self.receivers[binding];
        let Some(frame) = frame_in(ring, slots, &mut self.joined) else {
            self.statistics.dropped_in += 1;
            return;
        };
        let length = frame.len();
        self.statistics.frames_in += 1;
        self.statistics.bytes_in += length as u64;
        if let Some(Host { mac: Some(mac), to, .. }) = &mut self.host {
            let (is_for_host, is_for_group) = (frame.starts_with(mac), frame[0] & 1 != 0);
            if is_for_host || is_for_group {
                self.statistics.dropped_in += u64::from(!to.copy(&[frame], &mut self.kernel) && is_for_host);
            }
            if is_for_host {
                return;
            }
        }
        let (Verdict::Forward, Some(target)) = (judge(frame, Offload::default()), target) else { return };
        // The judge may have changed a joined frame, and the buffers do not have those changes.
        let is_sent = target.fits(length)
            && match slots == 1 && target.memory == self.memory {
                true => target.wire.swap(ring, &mut target.kernel),
                false => target.wire.copy(&[frame], &mut target.kernel),
            };
        target.count_sent(length, is_sent);
    }

    /// Puts on the wire what the host has sent.
    fn serve_host(&mut self, budget: usize) -> usize {
        let Some(Host { from, binding, .. }) = &mut self.host else { return 0 };
        let mut taken = 0;
        while taken < budget
            && let Some(slots) = next_frame(from, &mut self.kernel, *binding)
        {
            let frame = frame_in(from, slots, &mut self.joined);
            let is_sent = frame.is_some_and(|frame| self.wire.copy(&[frame], &mut self.kernel));
            self.statistics.dropped_out += u64::from(!is_sent);
            from.advance(slots);
            taken += 1;
        }
        if taken > 0 {
            self.wire.flush(&mut self.kernel);
        }
        taken
    }

    fn fits(&self, length: usize) -> bool {
        (ETHERNET_HEADER..=self.mtu + LONGEST_HEADER).contains(&length)
    }

    fn count_sent(&mut self, length: usize, is_sent: bool) {
        if is_sent {
            self.statistics.frames_out += 1;
            self.statistics.bytes_out += length as u64;
        } else {
            self.statistics.dropped_out += 1;
        }
    }
}

impl<K: Kernel> Port for Netmap<K> {
    fn descriptor(&self) -> RawFd {
        self.kernel.descriptor()
    }

    fn abilities(&self) -> Abilities {
        Abilities { mtu: self.mtu, segments: false, checksums: false }
    }

    fn receive(&mut self, budget: usize, deliver: &mut dyn FnMut(&mut [u8], Offload)) -> usize {
        let judge = &mut |frame: &mut [u8], offload| {
            deliver(frame, offload);
            Verdict::Consume
        };
        self.take(budget, judge, None)
    }

    fn send(&mut self, parts: &[&[u8]], offload: Offload) -> bool {
        let (mut finisher, mut emitted, mut is_full) = (std::mem::take(&mut self.finisher), 0, false);
        let is_sound = finisher.finish(parts, offload, &mut |parts| {
            let length = parts.iter().map(|part| part.len()).sum();
            let is_sent = !is_full && self.fits(length) && self.wire.copy(parts, &mut self.kernel);
            // Once one segment has gone, the frame is taken, and those that find no room are lost.
            is_full |= emitted == 0 && !is_sent && self.fits(length);
            emitted += 1;
            if !is_full {
                self.count_sent(length, is_sent);
            }
        });
        self.finisher = finisher;
        self.statistics.dropped_out += u64::from(!is_sound);
        !is_full
    }

    fn flush(&mut self) {
        self.wire.flush(&mut self.kernel);
    }

    fn take_statistics(&mut self) -> Statistics {
        std::mem::take(&mut self.statistics)
    }
}

impl<K: Kernel> Swapping<K> {
    pub fn new(mut inside: Netmap<K>, mut outside: Netmap<K>) -> Self {
        if inside.memory == outside.memory {
            take_over(&mut inside, &mut outside);
            take_over(&mut outside, &mut inside);
        }
        Swapping([inside, outside])
    }
}

impl<K: Kernel> Pair for Swapping<K> {
    fn ports(&mut self) -> [&mut dyn Port; 2] {
        let [inside, outside] = &mut self.0;
        [inside, outside]
    }

    fn receive(&mut self, from: Side, budget: usize, judge: &mut dyn FnMut(&mut [u8], Offload) -> Verdict) -> usize {
        let [inside, outside] = &mut self.0;
        let (source, target) = if from == Side::Client { (inside, outside) } else { (outside, inside) };
        source.take(budget, judge, Some(target))
    }
}

/// A worker may have died in the middle of a swap, and then the first slot holds an old frame's bytes.
fn take_over<K>(source: &mut Netmap<K>, target: &mut Netmap<K>) {
    for ring in &mut source.receivers {
        target.wire.ring.mend_swap(ring);
        if let Some(slots) = ring.first_frame() {
            ring.advance(slots);
            source.statistics.dropped_in += 1;
        }
    }
}

fn next_frame(ring: &mut Ring, kernel: &mut impl Kernel, binding: usize) -> Option<usize> {
    ring.first_frame().or_else(|| {
        ring.sync(kernel, binding, Direction::Receive);
        ring.first_frame()
    })
}

fn frame_in<'a>(ring: &'a mut Ring, slots: usize, joined: &'a mut Vec<u8>) -> Option<&'a mut [u8]> {
    let frame = match slots {
        1 => ring.contents(0)?,
        2..=MAX_FRAGMENTS => {
            joined.clear();
            for slot in 0..slots {
                joined.extend_from_slice(ring.contents(slot)?);
            }
            joined
        }
        _ => return None,
    };
    Some(frame).filter(|frame| frame.len() >= ETHERNET_HEADER)
}
