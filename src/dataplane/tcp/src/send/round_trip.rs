//! The round-trip time, and the retransmission timeout that follows from it (RFC 6298).

use crate::reach::Reach;
use crate::units::{Micros, SECOND};

const LONGEST_TIMEOUT: Micros = 60 * SECOND;
/// A route may have grown longer since.
const MINIMUM_LIFE: Micros = 300 * SECOND;

/// All zero until the first sample.
#[derive(Default)]
pub struct RoundTrip {
    smoothed: u32,
    variation: u32,
    minimum: u32,
    minimum_at: Micros,
}

impl RoundTrip {
    pub fn note(&mut self, sample: Micros, now: Micros) {
        let sample = sample.clamp(1, LONGEST_TIMEOUT) as u32;
        if self.smoothed == 0 || sample <= self.minimum || now > self.minimum_at + MINIMUM_LIFE {
            (self.minimum, self.minimum_at) = (sample, now);
        }
        (self.smoothed, self.variation) = match self.smoothed {
            0 => (sample, sample / 2),
            smoothed => ((7 * smoothed + sample) / 8, (3 * self.variation + smoothed.abs_diff(sample)) / 4),
        };
    }

    pub fn smoothed(&self) -> Micros {
        self.smoothed.into()
    }

    pub fn minimum(&self) -> Micros {
        self.minimum.into()
    }

    pub fn timeout(&self, doublings: u8, reach: Reach) -> Micros {
        let timeout = match self.smoothed() {
            0 => reach.initial_timeout(),
            smoothed => smoothed + reach.timeout_margin().max(4 * Micros::from(self.variation)),
        };
        (timeout << doublings.min(16)).min(reach.longest_timeout().max(timeout)).min(LONGEST_TIMEOUT)
    }
}
