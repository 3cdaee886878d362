//! The hardware addresses on an inline loop, which lead each frame back to its worker.

use crate::Side;

/// Locally administered, and "MR" in ASCII.
const PREFIX: [u8; 3] = [0x02, 0x4d, 0x52];

/// The address of a worker's client end, or of its origin end.
pub fn loop_mac(worker: usize, side: Side) -> [u8; 6] {
    let [high, low] = (worker as u16).to_be_bytes();
    [PREFIX[0], PREFIX[1], PREFIX[2], high, low, if side == Side::Client { 1 } else { 2 }]
}

/// The worker that the frame's destination names.
pub(crate) fn worker_of(frame: &[u8]) -> Option<u16> {
    frame.strip_prefix(&PREFIX)?.first_chunk().copied().map(u16::from_be_bytes)
}
