//! What a loop is told, and what it tells.

use std::time::Duration;

use margay_model::{Side, Sides};
use margay_port::{Abilities, Offload};
use margay_tcp::Chunk;
use margay_wire::packet::Mac;

/// Queues the frame that the parts make up on the inside ([`Side::Client`]) or outside port. False: the port is full.
pub type Transmit<'a> = dyn FnMut(Side, &[&[u8]], Offload) -> bool + 'a;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// Of the client's end, which is on the inside port, and of the origin's.
    pub macs: Sides<Mac>,
    /// Of the inside and the outside port.
    pub abilities: Sides<Abilities>,
    pub vlan: Option<u16>,
    /// An origin's port, and what the IPS sees in its place.
    pub port_map: Vec<(u16, u16)>,
    pub fails_open: bool,
    /// No progress for this long through a live IPS is its verdict. At least two heartbeats.
    pub hold: Duration,
    pub heartbeat: Duration,
    /// Picks sequence numbers and marks heartbeats. It should differ between workers and between runs.
    pub seed: u64,
}

/// One flow's way through a loop. Once closed it names nothing, and calls with it do nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Passage {
    pub(super) index: usize,
    pub(super) serial: u64,
}

/// Why there is no passage. The caller applies the failure mode, and the flow stays out of the loop for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Down,
    /// Too many passages, or no free port for the client.
    Full,
}

pub enum Returned {
    Data(Chunk),
    /// The direction's end came back, behind all its bytes. Said once.
    End,
    Nothing,
    /// The flow must be reset. Said for both directions, until the passage is closed.
    Stopped(Verdict),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// A live IPS withheld bytes.
    Drop,
    /// The IPS sent a reset.
    Reset,
    /// The IPS died, and the loop fails closed.
    Down,
}

/// The numbers are the owners that passages were opened with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    /// Bytes, an end or a verdict can be read, in one direction or both.
    Ready(u64),
    /// As `Ready`, and the passage has failed open. It is now a plain queue: what was outstanding, and what is still
    /// written, can be read at once. It never returns to the wire, and may be closed whenever it is empty.
    Released(u64),
    Down,
    /// The first heartbeat came back, or the first since `Down`.
    Up,
}
