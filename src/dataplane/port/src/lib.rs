//! Frames in and out, and the early hook.
//!
//! Workers have no privilege, so a port is made in two steps: the supervisor calls [`open`] and keeps the result, and
//! each worker calls [`attach`] or [`attach_pair`] on a copy of its own [`Queue`].

mod dedicated;
pub mod hook;
#[cfg(target_os = "linux")]
mod linux;
mod loops;
#[cfg(any(target_os = "freebsd", test))]
mod netmap;
mod offload;
mod opening;
mod pair;
mod relay;
pub mod software;

use std::os::fd::RawFd;

pub use dedicated::{Dedicated, Purpose};
pub use loops::loop_mac;
pub use margay_model::Side;
pub use offload::{Checksum, Offload, Segment};
pub use opening::{Description, Driver, Opened, Queue, attach, attach_pair, open};
pub use pair::Copying;

/// One worker's share of a network interface. No call blocks.
pub trait Port {
    /// Becomes readable when frames arrive. Edges will do, if `receive` is called until it returns less than its budget.
    fn descriptor(&self) -> RawFd;

    fn abilities(&self) -> Abilities;

    /// Delivers up to `budget` frames, each as it was on the wire, VLAN tags included, and returns how many it took.
    fn receive(&mut self, budget: usize, deliver: &mut dyn FnMut(&mut [u8], Offload)) -> usize;

    /// Queues the frame that `parts` make up. `false` means that the port is full and did not take it. A frame that can
    /// never be sent is taken, and counted as dropped.
    fn send(&mut self, parts: &[&[u8]], offload: Offload) -> bool;

    /// Hands the queued frames to the interface.
    fn flush(&mut self);

    /// Whether the last `flush` left frames behind, so that another is due in a millisecond or so.
    fn has_backlog(&self) -> bool {
        false
    }

    /// The counts since the last call. It may cost a system call.
    fn take_statistics(&mut self) -> Statistics;
}

/// The two ports of a bump in the wire. [`Side::Client`] is the inside.
pub trait Pair {
    /// Inside, then outside.
    fn ports(&mut self) -> [&mut dyn Port; 2];

    /// As [`Port::receive`]. A forwarded frame is queued on the other port, or counted there as dropped if that is full.
    fn receive(&mut self, from: Side, budget: usize, judge: &mut dyn FnMut(&mut [u8], Offload) -> Verdict) -> usize;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Forward,
    Consume,
}

/// What a port does for its sender at no cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abilities {
    /// The longest IP packet on the wire.
    pub mtu: usize,
    /// It takes an IP packet of up to 65,535 bytes with [`Offload::segment`].
    pub segments: bool,
    /// It completes a [`Checksum::Partial`].
    pub checksums: bool,
}

/// A frame that is yet to be cut into segments counts once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    pub frames_in: u64,
    pub bytes_in: u64,
    pub frames_out: u64,
    pub bytes_out: u64,
    /// Arrived, but never delivered: mostly for want of room.
    pub dropped_in: u64,
    /// Not sent: too long, no link, or a full queue.
    pub dropped_out: u64,
}
