//! The queue in front of a port or a tunnel. It rides out bursts, and tells a device that is slow from one that is dead.

use std::time::{Duration, Instant};

use margay_os::net::DATAGRAMS_PER_CALL;
use margay_port::{Abilities, Offload};
use margay_wire::frame::{Checksum, MAX_HEADERS};
use margay_wire::packet::{Addresses, Segment};
use margay_wire::vxlan;

use super::backlog::{Backlog, Waiting};
use super::device::Device;

const RETRY: Duration = Duration::from_millis(1);
const RETRY_WHILE_DOWN: Duration = Duration::from_millis(200);
/// A device that takes nothing for this long is down.
const PATIENCE: Duration = Duration::from_secs(1);
/// Until the port is there.
const PLAIN: Abilities = Abilities { mtu: 1500, segments: false, checksums: false };

pub struct Sender {
    /// None for a port.
    pub vni: Option<u32>,
    pub abilities: Abilities,
    /// Plaintext that was taken and then dropped.
    pub lost: u64,
    /// Frames wait while there is none: the configuration and the devices come by different ways.
    device: Option<Device>,
    backlog: Backlog,
    down: Option<String>,
    needs_flush: bool,
    retry_at: Option<Instant>,
    stuck_since: Option<Instant>,
}

impl Sender {
    pub fn new(vni: Option<u32>) -> Sender {
        Sender {
            vni,
            abilities: PLAIN,
            lost: 0,
            device: None,
            backlog: Backlog::default(),
            down: None,
            needs_flush: false,
            retry_at: None,
            stuck_since: None,
        }
    }

    /// Gives it a device, or the reason why there is none.
    pub fn attach(&mut self, device: Result<Device, String>) {
        let abilities = match &device {
            Ok(Device::Port(mirror)) => mirror.port.abilities(),
            _ => PLAIN,
        };
        // Frames that were left for a port to finish suit only a port like it.
        if device.is_err() || (self.abilities.segments && abilities != self.abilities) {
            self.discard();
        }
        (self.abilities, self.retry_at, self.stuck_since) = (abilities, None, None);
        (self.device, self.down) = match device {
            Ok(device) => (Some(device), None),
            Err(why) => (None, Some(why)),
        };
    }

    pub fn detach(&mut self) {
        self.drain();
        self.lost += self.device.take().map_or(0, Device::close);
    }

    pub fn discard(&mut self) {
        self.lost += self.backlog.remove(self.backlog.len());
    }

    pub fn down(&self) -> Option<&str> {
        self.down.as_deref()
    }

    pub fn has_room(&self, bytes: usize) -> bool {
        self.down.is_none() && self.backlog.has_room(bytes)
    }

    /// A segment with more than `segment_size` bytes is left for the port to cut.
    pub fn send(&mut self, segment: &Segment, segment_size: usize) {
        self.needs_flush = true;
        match self.vni {
            Some(vni) => self.tunnel(segment, vni),
            None => self.send_to_port(segment, segment_size),
        }
    }

    /// Returns when to call it again.
    pub fn flush(&mut self, now: Instant) -> Option<Instant> {
        if !self.needs_flush {
            return None;
        }
        if self.retry_at.is_some_and(|at| now < at) {
            return self.retry_at;
        }
        let waiting = self.backlog.len();
        let failure = self.drain();
        self.needs_flush = !self.backlog.is_empty() || self.device.as_ref().is_some_and(Device::is_busy);
        if failure.is_some() {
            self.down = failure;
        } else if !self.needs_flush || self.backlog.len() < waiting {
            self.stuck_since = None;
            self.down.take_if(|_| self.device.is_some());
        } else if *self.stuck_since.get_or_insert(now) + PATIENCE <= now {
            self.down.get_or_insert_with(|| "it takes no frames".into());
        }
        self.retry_at = self.needs_flush.then(|| now + if self.down.is_some() { RETRY_WHILE_DOWN } else { RETRY });
        self.retry_at
    }

    fn drain(&mut self) -> Option<String> {
        let outcome = self.device.as_mut()?.drain(&mut self.backlog, &mut self.lost);
        outcome.err().map(|error| format!("sending failed: {error}"))
    }

    fn tunnel(&mut self, segment: &Segment, vni: u32) {
        let (length, payload) = ((vxlan::HEADER + segment.frame_len()) as u32, segment.payload.len() as u32);
        let datagram = self.backlog.push(Waiting { length, payload, offload: Offload::default() });
        let (header, frame) = datagram.split_at_mut(vxlan::HEADER);
        header.copy_from_slice(&vxlan::header(vni));
        segment.write(frame);
        // While they are still in the cache. After an error, `flush` finds out whether it lasts.
        if self.backlog.len() == DATAGRAMS_PER_CALL {
            self.drain();
        }
    }

    fn send_to_port(&mut self, segment: &Segment, segment_size: usize) {
        let payload = segment.payload;
        let (checksum, offload) = if payload.len() > segment_size {
            let cut = margay_port::Segment::tcp(segment_size as u16, matches!(segment.addresses, Addresses::V6(..)));
            (Checksum::Partial, Offload::tcp(segment.transport(), Some(cut)))
        } else {
            (Checksum::Full, Offload::default())
        };
        let mut headers = [0; MAX_HEADERS];
        let length = segment.write_headers(checksum, &mut headers);
        let headers = &headers[..length];
        if let Some(Device::Port(port)) = &mut self.device
            && self.backlog.is_empty()
            && port.send(&[headers, payload], payload.len(), offload)
        {
            return;
        }
        let waiting = Waiting { length: segment.frame_len() as u32, payload: payload.len() as u32, offload };
        let (head, rest) = self.backlog.push(waiting).split_at_mut(length);
        head.copy_from_slice(headers);
        rest.copy_from_slice(payload);
    }
}
