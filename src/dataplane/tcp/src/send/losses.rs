//! Tells a path that loses packets from a queue that overflows.

use super::round_trip::RoundTrip;
use crate::units::{MILLISECOND, Micros, Offset};

/// BBRv2 bears the same 2% before it slows down.
const BYTES_PER_BEARABLE_LOSS: Offset = 50;
/// Enough segments for chance not to make 1% look like 2%.
const REMEMBERED_SEGMENTS: Offset = 1024;
/// The hosts' scheduling explains as much. CoDel (RFC 8289) drops only above it, so its drops are heeded.
const LEAST_QUEUE: Micros = 5 * MILLISECOND;

/// Recent bytes: both counts are halved as they grow old.
#[derive(Default)]
pub struct Losses {
    delivered: u32,
    resent: u32,
}

impl Losses {
    pub fn note_delivered(&mut self, bytes: Offset, mss: Offset) {
        self.delivered = self.delivered.saturating_add(bytes as u32);
        while Offset::from(self.delivered) > REMEMBERED_SEGMENTS * mss {
            (self.delivered, self.resent) = (self.delivered / 2, self.resent / 2);
        }
    }

    pub fn note_resent(&mut self, bytes: Offset) {
        self.resent = self.resent.saturating_add(bytes as u32);
    }

    /// Whether `lost` more bytes leave losses rare, on a path where no queue has built up.
    pub fn are_stray(&self, lost: Offset, round_trip: &RoundTrip) -> bool {
        let queue = round_trip.smoothed().saturating_sub(round_trip.minimum());
        (Offset::from(self.resent) + lost) * BYTES_PER_BEARABLE_LOSS <= self.delivered.into()
            && queue < LEAST_QUEUE.max(round_trip.minimum() / 16)
    }
}
