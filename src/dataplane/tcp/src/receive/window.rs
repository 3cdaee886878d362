//! How much the peer may send: a window that grows with the rate at which the stream is read.

use crate::pool::Pressure;
use crate::reach::Reach;
use crate::units::{Micros, Offset};

const LARGEST: Offset = 6 << 20;
const UNDER_PRESSURE: Offset = 16 << 10;
/// A sender in slow start doubles each round trip, and our measure is a round trip old.
const ROUND_TRIPS_BUFFERED: Offset = 4;
/// On a shorter path, it is scheduling that delays the sender.
const SHORTEST_PERIOD: Micros = 500;

#[derive(Default)]
pub struct Tuner {
    reach: Reach,
    wanted: u32,
    echo_time: u32,
    period_start: Micros,
    read_in_period: Offset,
}

impl Tuner {
    pub fn new(reach: Reach) -> Tuner {
        Tuner { reach, ..Tuner::default() }
    }

    pub fn note_read(&mut self, length: usize) {
        self.read_in_period += length as Offset;
    }

    /// Queues and pauses only lengthen a sample, so a short one is believed at once.
    pub fn note_round_trip(&mut self, sample: Micros) {
        let sample = sample as u32;
        self.echo_time = sample.min(self.echo_time + sample.saturating_sub(self.echo_time) / 8);
    }

    /// How much may wait to be read, or be on its way.
    pub fn buffer(&mut self, now: Micros, round_trip: Micros, pressure: Pressure, mss: Offset) -> Offset {
        let period = round_trip.max(self.echo_time.into()).max(SHORTEST_PERIOD);
        let elapsed = now.saturating_sub(self.period_start);
        if elapsed >= period {
            let read = std::mem::take(&mut self.read_in_period).min(Offset::from(u32::MAX));
            let wanted = (read * ROUND_TRIPS_BUFFERED).saturating_mul(period as Offset) / elapsed as Offset;
            (self.wanted, self.period_start) = (self.wanted.max(wanted.min(LARGEST) as u32), now);
        }
        match pressure {
            Pressure::None => self.reach.initial_window().max(self.wanted.into()),
            Pressure::High => UNDER_PRESSURE.max(2 * mss),
            Pressure::Exhausted => mss,
        }
    }
}
