//! What the sender does when no acknowledgement comes.

use super::{LOSS_PROBES, Sender};
use crate::DEFAULT_MSS;
use crate::reach::Reach;
use crate::units::{MILLISECOND, Micros, NEVER, Offset, SECOND};

/// About five minutes.
const MOST_TIMEOUTS: u8 = 11;
/// After so many timeouts of a large segment, try this size: the path may drop it without a word (RFC 2923).
const BLACK_HOLE_STEPS: [(u8, u16); 2] = [(3, 1200), (5, DEFAULT_MSS)];
/// RFC 1191, 6.3.
const NARROW_PATH_LIFE: Micros = 600 * SECOND;
/// Allows for the peer's scheduling, which a short round trip does not cover.
const PROBE_MARGIN: Micros = 2 * MILLISECOND;

pub struct TimedOut;

impl Sender {
    pub fn due(&self) -> Micros {
        self.timeout_at.min(self.probe_at).min(self.reordering_ends_at)
    }

    pub(super) fn timeout(&self, doublings: u8) -> Micros {
        self.round_trip.timeout(doublings, self.reach)
    }

    pub fn run_timers(&mut self, now: Micros) -> Result<(), TimedOut> {
        if self.has_news || now >= self.reordering_ends_at {
            self.detect_losses(now);
        }
        if now >= self.probe_at {
            (self.probe_at, self.wants_probe, self.probes_left) = (NEVER, true, self.probes_left.saturating_sub(1));
            self.timeout_at = now + self.timeout(self.doublings);
        } else if now >= self.timeout_at {
            self.time_out(now)?;
        }
        if now >= self.path_narrowed_at.saturating_add(NARROW_PATH_LIFE) && self.unanswered_timeouts == 0 {
            (self.path_mss, self.path_narrowed_at) = (self.agreed_mss, NEVER);
        }
        Ok(())
    }

    fn time_out(&mut self, now: Micros) -> Result<(), TimedOut> {
        if self.unanswered_timeouts == MOST_TIMEOUTS {
            return Err(TimedOut);
        }
        // On a local wire, the owner decides when to give up, and the MTU is known.
        self.unanswered_timeouts += u8::from(self.reach == Reach::Internet);
        self.doublings = self.doublings.saturating_add(1);
        self.timeout_at = now + self.timeout(self.doublings);
        if self.next == self.acknowledged {
            self.ask_for_ack();
            return Ok(());
        }
        for (timeouts, mss) in BLACK_HOLE_STEPS {
            let is_large = self.next - self.acknowledged > Offset::from(mss - (self.path_mss - self.segment_size()));
            if self.unanswered_timeouts == timeouts && is_large && mss < self.path_mss {
                (self.path_mss, self.path_narrowed_at) = (mss, now);
            }
        }
        self.enter_recovery(true);
        self.congestion.collapse();
        self.scoreboard.mark_all_lost();
        (self.duplicate_acks, self.probes_left, self.wants_probe, self.reordering_ends_at) = (0, 0, false, NEVER);
        Ok(())
    }

    /// Unlike RFC 8985, this also probes during recovery, where a lost retransmission would cost a timeout.
    pub(super) fn arm_probe(&mut self, now: Micros) {
        let margin = if self.next - self.acknowledged <= self.mss() { self.reach.ack_delay() } else { PROBE_MARGIN };
        let wait = match self.round_trip.smoothed() {
            0 => SECOND,
            smoothed => 2 * smoothed + margin,
        };
        self.probe_at = match self.probes_left {
            _ if !self.sacks || self.next == self.acknowledged => NEVER,
            LOSS_PROBES => self.timeout_at.min(now + wait),
            1.. if now + 2 * wait < self.timeout_at => now + 2 * wait,
            _ => NEVER,
        };
    }
}
