//! The TCP conversation that a mirrored flow appears to be. It makes segments and does not know where they go.

use std::net::SocketAddr;

use margay_model::mixing::mix;
use margay_model::{Side, Sides};
use margay_wire::packet::flag::{ACK, FIN, PSH, RST, SYN};
use margay_wire::packet::{Addresses, Mac, Segment, TCP_HEADER};

/// Locally administered addresses ("MRGY") that tell decrypted frames from real ones.
pub const MARKER_MACS: Sides<Mac> =
    Sides { client: [0x02, b'M', b'R', b'G', b'Y', 0x01], origin: [0x02, b'M', b'R', b'G', b'Y', 0x02] };

const WINDOW: u16 = u16::MAX;
const WINDOW_SCALE: u8 = 7;
/// Half the unscaled window, so that it never looks full, even to a sensor that missed the handshake.
const MAX_UNACKNOWLEDGED: usize = 32 * 1024;

/// How an output wants its frames. A flow keeps none of it.
#[derive(Clone, Copy, Debug)]
pub struct Framing {
    pub macs: Sides<Mac>,
    pub vlan: Option<u16>,
    pub mtu: u16,
    /// Each burst comes as one segment, which the port cuts to [`Framing::segment_size`].
    pub whole_bursts: bool,
    /// A window update from the sender follows the peer's last ACK. Suricata runs its rules on acknowledged bytes
    /// only at their sender's next packet, which a silent flow would not send.
    pub prompts: bool,
}

#[derive(Clone, Debug)]
pub struct MirrorFlow {
    /// From the client to the origin.
    addresses: Addresses,
    ends: Sides<End>,
}

#[derive(Clone, Debug)]
struct End {
    port: u16,
    first_sequence: u32,
    next_sequence: u32,
    identification: u16,
    closed: bool,
}

impl Framing {
    /// Every IP host must take a packet of this size.
    pub const MIN_MTU: u16 = 576;

    pub fn new(mtu: u16) -> Framing {
        Framing { macs: MARKER_MACS, vlan: None, mtu, whole_bursts: false, prompts: false }
    }

    pub fn segment_size(&self, addresses: Addresses) -> usize {
        (usize::from(self.mtu.max(Framing::MIN_MTU)) - addresses.header_len() - TCP_HEADER).min(MAX_UNACKNOWLEDGED)
    }
}

impl MirrorFlow {
    /// `seed` picks the sequence numbers, which tell apart flows that reuse a tuple.
    pub fn new(client: SocketAddr, origin: SocketAddr, seed: u64) -> MirrorFlow {
        let end = |port, first_sequence: u32| End {
            port,
            first_sequence,
            next_sequence: first_sequence.wrapping_add(1),
            identification: 1,
            closed: false,
        };
        let initial = mix(seed);
        MirrorFlow {
            addresses: Addresses::new(client.ip(), origin.ip()),
            ends: Sides {
                client: end(client.port(), initial as u32),
                origin: end(origin.port(), (initial >> 32) as u32),
            },
        }
    }

    /// It may come late: what was skipped before it is still a gap.
    pub fn handshake(&mut self, framing: &Framing, mut emit: impl FnMut(&Segment)) {
        let [high, low] = (framing.segment_size(self.addresses) as u16).to_be_bytes();
        // The maximum segment size; then padding and the window scale.
        let options = [[2, 4, high, low], [1, 3, 3, WINDOW_SCALE]];
        let (client, origin) = (self.ends.client.first_sequence, self.ends.origin.first_sequence);
        let steps = [
            (Side::Client, SYN, client, 0, &options[..]),
            (Side::Origin, SYN | ACK, origin, client.wrapping_add(1), &options[..]),
            (Side::Client, ACK, client.wrapping_add(1), origin.wrapping_add(1), &[]),
        ];
        for (from, flags, sequence, acknowledgement, options) in steps {
            emit(&Segment { sequence, acknowledgement, options, ..self.next(framing, from, flags, &[]) });
        }
    }

    /// Emits `bytes`, each burst followed by the peer's ACK: sensors inspect only what was acknowledged.
    pub fn data(&mut self, framing: &Framing, from: Side, bytes: &[u8], mut emit: impl FnMut(&Segment)) {
        if self.ends[from].closed {
            return;
        }
        let size = framing.segment_size(self.addresses);
        for burst in bytes.chunks(MAX_UNACKNOWLEDGED / size * size) {
            let mut payloads = burst.chunks(if framing.whole_bursts { burst.len() } else { size });
            while let Some(payload) = payloads.next() {
                emit(&self.next(framing, from, if payloads.len() == 0 { ACK | PSH } else { ACK }, payload));
            }
            emit(&self.next(framing, from.other(), ACK, &[]));
        }
        if framing.prompts && !bytes.is_empty() {
            // With the same window it would read as a duplicate ACK, a sign of loss.
            emit(&Segment { window: WINDOW - 1, ..self.next(framing, from, ACK, &[]) });
        }
    }

    /// Leaves a gap for bytes that could not be mirrored.
    pub fn skip(&mut self, from: Side, length: usize) {
        let end = &mut self.ends[from];
        if !end.closed {
            end.next_sequence = end.next_sequence.wrapping_add(length as u32);
        }
    }

    /// Closes one direction, unless it is closed.
    pub fn fin(&mut self, framing: &Framing, from: Side, mut emit: impl FnMut(&Segment)) {
        if !std::mem::replace(&mut self.ends[from].closed, true) {
            emit(&self.next(framing, from, FIN | ACK, &[]));
            emit(&self.next(framing, from.other(), ACK, &[]));
        }
    }

    /// Closes both directions, unless both are closed.
    pub fn reset(&mut self, framing: &Framing, from: Side, mut emit: impl FnMut(&Segment)) {
        if !(self.ends.client.closed && self.ends.origin.closed) {
            emit(&Segment { window: 0, ..self.next(framing, from, RST | ACK, &[]) });
            (self.ends.client.closed, self.ends.origin.closed) = (true, true);
        }
    }

    #[inline]
    fn next<'a>(&mut self, framing: &Framing, from: Side, flags: u8, payload: &'a [u8]) -> Segment<'a> {
        let (sender, receiver) = self.ends.split(from);
        let segment = Segment {
            source_mac: framing.macs[from],
            destination_mac: framing.macs[from.other()],
            vlan: framing.vlan,
            addresses: if from == Side::Client { self.addresses } else { self.addresses.reversed() },
            identification: sender.identification,
            source_port: sender.port,
            destination_port: receiver.port,
            sequence: sender.next_sequence,
            acknowledgement: receiver.next_sequence,
            flags,
            window: WINDOW,
            options: &[],
            payload,
        };
        let used = payload.len() as u32 + u32::from(flags & FIN != 0);
        sender.next_sequence = sender.next_sequence.wrapping_add(used);
        // A port that cuts a burst numbers the pieces.
        let pieces =
            if framing.whole_bursts { payload.len().div_ceil(framing.segment_size(self.addresses)) } else { 1 };
        sender.identification = sender.identification.wrapping_add(pieces.max(1) as u16);
        segment
    }
}
