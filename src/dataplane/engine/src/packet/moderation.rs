//! Interrupt moderation in software. Waking for a frame or two costs more than handling them.

use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_micros(200);
const PERIOD: Duration = Duration::from_millis(2);
/// 32,000 frames a second. A few clients that wait for each answer stay below it, and are never delayed.
const BUSY_FRAMES: usize = 64;

pub struct Moderation {
    since: Instant,
    frames: usize,
    is_busy: bool,
}

impl Moderation {
    pub fn new(now: Instant) -> Moderation {
        Moderation { since: now, frames: 0, is_busy: false }
    }

    pub fn note(&mut self, frames: usize, now: Instant) {
        let elapsed = now - self.since;
        if elapsed >= PERIOD {
            *self = Moderation { since: now, frames: 0, is_busy: self.frames >= BUSY_FRAMES && elapsed < 2 * PERIOD };
        }
        self.frames += frames;
    }

    /// How long to let frames gather before waiting for them.
    pub fn pause(&self) -> Option<Duration> {
        self.is_busy.then_some(PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sustained_rate_pauses() {
        let start = Instant::now();
        let mut moderation = Moderation::new(start);
        let mut after = |milliseconds, frames| {
            moderation.note(frames, start + Duration::from_millis(milliseconds));
            moderation.pause().is_some()
        };
        let pauses = [after(0, 100), after(2, 10), after(4, 100), after(50, 0)];
        assert_eq!(pauses, [false, true, false, false]);
    }
}
