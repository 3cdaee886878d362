//! The congestion window, by CUBIC (RFC 9438).

use crate::reach::Reach;
use crate::units::{Micros, NEVER, Offset, SECOND};

const C: f32 = 0.4;
const BETA: f32 = 0.7;
/// Grows the window as fast as Reno would, given the gentler decrease.
const ALPHA: f32 = 3.0 * (1.0 - BETA) / (1.0 + BETA);
/// Far above what the send buffer allows, and still precise in an `f32`.
const MOST_SEGMENTS: f32 = 65536.0;

/// Counts in segments.
#[derive(Clone, Copy)]
pub struct Cubic {
    window: f32,
    threshold: f32,
    /// The window at the last loss, where the curve is flat.
    plateau: f32,
    seconds_to_plateau: f32,
    reno_window: f32,
    epoch: Micros,
    reach: Reach,
}

impl Cubic {
    pub fn new(reach: Reach) -> Cubic {
        let (window, threshold) = (reach.initial_segments(), MOST_SEGMENTS);
        Cubic { window, threshold, plateau: 0.0, seconds_to_plateau: 0.0, reno_window: 0.0, epoch: NEVER, reach }
    }

    pub fn bytes(&self, mss: Offset) -> Offset {
        self.window as Offset * mss
    }

    pub fn is_in_slow_start(&self) -> bool {
        self.window < self.threshold
    }

    pub fn grow(&mut self, mut segments: f32, now: Micros, round_trip: Micros) {
        if self.is_in_slow_start() {
            let step = segments.min(self.threshold - self.window);
            (self.window, segments) = (self.window + step, segments - step);
        }
        if segments <= 0.0 {
            return;
        }
        if self.epoch == NEVER {
            (self.epoch, self.reno_window, self.plateau) = (now, self.window, self.plateau.max(self.window));
            self.seconds_to_plateau = ((self.plateau - self.window) / C).cbrt();
        }
        let seconds = (now + round_trip).saturating_sub(self.epoch) as f32 / SECOND as f32 - self.seconds_to_plateau;
        let target = (C * seconds.powi(3) + self.plateau).clamp(self.window, 1.5 * self.window);
        let share = (segments / self.window).min(1.0);
        self.reno_window += share * if self.reno_window < self.plateau { ALPHA } else { 1.0 };
        self.window = (self.window + share * (target - self.window)).max(self.reno_window).min(MOST_SEGMENTS);
    }

    /// The curve does not rise while the window is not used.
    pub fn pause(&mut self) {
        self.epoch = NEVER;
    }

    pub fn reduce(&mut self) {
        // Losing ground twice means that a new flow needs room.
        self.plateau = if self.window < self.plateau { self.window * (1.0 + BETA) / 2.0 } else { self.window };
        self.threshold = self.reach.least_segments().max(self.window * BETA);
        (self.window, self.epoch) = (self.threshold, NEVER);
    }

    pub fn collapse(&mut self) {
        (self.window, self.plateau, self.epoch) = (1.0, 0.0, NEVER);
    }

    /// Halves the window for each timeout spent idle (RFC 2861).
    pub fn decay(&mut self, timeouts: u64) {
        self.threshold = self.threshold.max(0.75 * self.window);
        self.window =
            (self.window * 0.5f32.powi(timeouts.min(32) as i32)).max(self.window.min(self.reach.initial_segments()));
        self.pause();
    }

    pub fn restore(&mut self, earlier: Cubic) {
        *self = Cubic { window: self.window.max(earlier.window), ..earlier };
    }
}
