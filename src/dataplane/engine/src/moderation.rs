//! Interrupt moderation in software. Waking for a frame or two costs more than handling them.

use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_micros(200);
const PERIOD: Duration = Duration::from_millis(2);
/// 32,000 frames a second. A few clients that wait for each answer stay below it, and are never delayed.
const BUSY_FRAMES: usize = 64;
/// 8,000 a second, for frames that are only forwarded: there the waking is nearly all of the cost.
const BUSY_FORWARDED_FRAMES: usize = 16;
/// A gigabit a second. A splice costs nearly the same whatever its length, so longer ones are cheaper.
const BUSY_SPLICED_BYTES: usize = 250_000;

/// Counts frames or bytes, as its maker chose.
pub struct Moderation {
    threshold: usize,
    since: Instant,
    amount: usize,
    is_busy: bool,
}

impl Moderation {
    pub fn new(now: Instant) -> Moderation {
        Moderation { threshold: BUSY_FRAMES, since: now, amount: 0, is_busy: false }
    }

    pub fn for_forwarding(now: Instant) -> Moderation {
        Moderation { threshold: BUSY_FORWARDED_FRAMES, ..Moderation::new(now) }
    }

    pub fn for_splicing(now: Instant) -> Moderation {
        Moderation { threshold: BUSY_SPLICED_BYTES, ..Moderation::new(now) }
    }

    pub fn note(&mut self, amount: usize, now: Instant) {
        let elapsed = now - self.since;
        if elapsed >= PERIOD {
            self.is_busy = self.amount >= self.threshold && elapsed < 2 * PERIOD;
            (self.since, self.amount) = (now, 0);
        }
        self.amount += amount;
    }

    /// How long to let traffic gather before waiting for it.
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
