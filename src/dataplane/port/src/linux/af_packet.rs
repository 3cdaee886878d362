//! AF_PACKET: any interface, with the kernel's segmentation and checksum offloads both ways.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

use margay_os::nic::Interface;
use margay_os::nic::packet::{self, OffloadHeader, Received, Receiver, Sender};

use super::{Share, mismatch, steering};
use crate::opening::Rings;
use crate::{Abilities, Checksum, Offload, Port, Segment, Statistics};

const NEEDS_CHECKSUM: u8 = 1;
const CHECKSUM_VALID: u8 = 2;

const TCP_IN_IPV4: u8 = 1;
const TCP_IN_IPV6: u8 = 4;
const UDP: u8 = 5;
const ECN: u8 = 0x80;

/// From the start of the transport header: as much of a long frame as the kernel should keep in one piece.
const LONGEST_TCP_HEADER: u16 = 60;

pub struct Packet {
    receiver: Option<Receiver>,
    sender: Sender,
    mtu: usize,
    offloads: bool,
    frames_in: u64,
    bytes_in: u64,
}

pub fn open(interface: &Interface, workers: usize) -> io::Result<Vec<Share>> {
    let sockets = packet::group(interface, workers, &steering::program(workers))?;
    Ok(sockets.into_iter().map(|socket| (Rings::Packet, vec![socket])).collect())
}

impl Packet {
    pub fn new(descriptors: Vec<OwnedFd>, mtu: usize, receives: bool) -> io::Result<Self> {
        let [socket] = <[OwnedFd; 1]>::try_from(descriptors).map_err(|_| mismatch())?;
        let receiver = if receives { Some(Receiver::new(socket.try_clone()?, mtu)?) } else { None };
        let mut sender = Sender::new(socket);
        // No one would send a mirror's frames again.
        sender.waits_for_queue = !receives;
        Ok(Self { receiver, sender, mtu, offloads: true, frames_in: 0, bytes_in: 0 })
    }

    /// Tells its sender to finish frames itself.
    pub fn without_offloads(self) -> Self {
        Self { offloads: false, ..self }
    }
}

impl Port for Packet {
    fn descriptor(&self) -> RawFd {
        self.sender.as_fd().as_raw_fd()
    }

    fn abilities(&self) -> Abilities {
        Abilities { mtu: self.mtu, segments: self.offloads, checksums: self.offloads }
    }

    fn receive(&mut self, budget: usize, deliver: &mut dyn FnMut(&mut [u8], Offload)) -> usize {
        let Some(receiver) = &mut self.receiver else { return 0 };
        receiver.receive(budget, |received| {
            self.frames_in += 1;
            self.bytes_in += received.frame.len() as u64;
            let offload = decode(&received);
            deliver(received.frame, offload);
        })
    }

    fn send(&mut self, parts: &[&[u8]], offload: Offload) -> bool {
        self.sender.send(&encode(offload, parts), parts)
    }

    fn flush(&mut self) {
        self.sender.flush();
    }

    fn has_backlog(&self) -> bool {
        self.sender.has_backlog()
    }

    fn take_statistics(&mut self) -> Statistics {
        let sent = self.sender.take_sent();
        Statistics {
            frames_in: std::mem::take(&mut self.frames_in),
            bytes_in: std::mem::take(&mut self.bytes_in),
            frames_out: sent.frames,
            bytes_out: sent.bytes,
            dropped_in: self.receiver.as_mut().map_or(0, Receiver::take_dropped),
            dropped_out: sent.dropped,
        }
    }
}

fn decode(Received { frame, offload, shift }: &Received) -> Offload {
    let [flags, kind, ..] = *offload;
    let word = |at: usize| u16::from_ne_bytes([offload[at], offload[at + 1]]);
    let checksum = match flags {
        _ if flags & NEEDS_CHECKSUM != 0 => {
            Checksum::Partial { start: word(6).saturating_add(*shift), offset: word(8) }
        }
        _ if flags & CHECKSUM_VALID != 0 => Checksum::Verified,
        _ => Checksum::Unverified,
    };
    let segment = (kind != 0).then(|| {
        let udp = kind & !ECN == UDP;
        let ipv6 = if udp { is_ipv6(frame) } else { kind & !ECN == TCP_IN_IPV6 };
        Segment { size: word(4), ipv6, udp, ecn: kind & ECN != 0 }
    });
    Offload { checksum, segment }
}

fn is_ipv6(frame: &[u8]) -> bool {
    frame.get(margay_wire::frame::Layout::parse(frame).network).is_some_and(|version| version >> 4 == 6)
}

fn encode(offload: Offload, parts: &[&[u8]]) -> OffloadHeader {
    let mut header = OffloadHeader::default();
    let mut set_word = |at: usize, word: u16| header[at..at + 2].copy_from_slice(&word.to_ne_bytes());
    let (mut flags, mut kind) = (0, 0);
    if let Checksum::Partial { start, offset } = offload.checksum {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        flags = NEEDS_CHECKSUM;
        set_word(2, start.saturating_add(LONGEST_TCP_HEADER).min(length.try_into().unwrap_or(u16::MAX)));
        set_word(6, start);
        set_word(8, offset);
    }
    if let Some(segment) = offload.segment {
        kind = match segment {
            Segment { udp: true, .. } => UDP,
            Segment { ipv6, ecn, .. } => (if ipv6 { TCP_IN_IPV6 } else { TCP_IN_IPV4 }) | if ecn { ECN } else { 0 },
        };
        set_word(4, segment.size);
    }
    header[..2].copy_from_slice(&[flags, kind]);
    header
}
