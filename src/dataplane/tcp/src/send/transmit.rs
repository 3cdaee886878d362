//! What is sent next: lost data, then new data, as the windows allow. Nothing waits to fill a segment.

use super::Sender;
use super::queue::MOST_PARTS;
use crate::units::{Micros, NEVER, Offset};

/// An IP packet's length has 16 bits, and covers the headers.
const LARGEST_BURST: usize = u16::MAX as usize - 120;

pub struct Segment<'a> {
    pub sequence: u32,
    pub parts: &'a [&'a [u8]],
    pub pushes: bool,
    pub ends: bool,
}

type Emit<'a> = dyn FnMut(Segment<'_>) -> bool + 'a;

struct PortFull;

impl Sender {
    /// False: the port is full.
    pub fn transmit(&mut self, now: Micros, largest_payload: usize, emit: &mut Emit<'_>) -> bool {
        let is_idle = self.next == self.acknowledged && self.next == self.stream_end();
        if is_idle && !self.wants_ack {
            return true;
        }
        // RACK orders transmissions by their time, so no two calls share one.
        let now = now.max(self.last_sent_at + 1);
        let outcome = self.send_all(now, largest_payload.min(LARGEST_BURST) as Offset, emit);
        let is_waiting = self.next > self.acknowledged || (self.next < self.stream_end() && outcome.is_ok());
        if is_waiting && self.timeout_at == NEVER {
            self.timeout_at = now + self.timeout(self.doublings);
        }
        if self.last_sent_at == now {
            self.arm_probe(now);
        }
        outcome.is_ok()
    }

    fn stream_end(&self) -> Offset {
        self.queue.end() + Offset::from(self.is_shut)
    }

    fn send_all(&mut self, now: Micros, largest_payload: Offset, emit: &mut Emit<'_>) -> Result<(), PortFull> {
        let (idle, timeout) = (now - self.last_sent_at, self.timeout(0));
        if self.next == self.acknowledged && idle > timeout {
            self.congestion.decay(idle / timeout);
        }
        let (mss, window) = (self.mss(), self.congestion.bytes(self.mss()));
        // With two bursts in flight, the loss of one is shown by the other.
        let burst = self.whole_segments(largest_payload.min(window / 2));
        self.resend_lost(window, burst, now, emit)?;
        while self.scoreboard.lost() == 0 && self.pipe() < window {
            if !self.send_new(burst.min(self.whole_segments(window - self.pipe())), now, emit)? {
                break;
            }
        }
        let needed = if self.congestion.is_in_slow_start() { window / 2 } else { window - mss };
        if self.pipe() > needed || self.scoreboard.lost() > 0 {
            self.window_used_until = self.next;
        }
        if self.wants_probe {
            self.send_loss_probe(now, emit)?;
        }
        if self.wants_ack {
            // An old sequence number draws an ACK, which bears the window.
            let sequence = self.numbering.sequence(self.acknowledged - 1);
            emit(Segment { sequence, parts: &[], pushes: false, ends: false }).then_some(()).ok_or(PortFull)?;
            self.wants_ack = false;
        }
        Ok(())
    }

    /// Rounds down, but to no less than one segment.
    fn whole_segments(&self, length: Offset) -> Offset {
        let mss = self.mss();
        if length < 2 * mss { mss } else { length - Offset::from(length as u32 % mss as u32) }
    }

    fn resend_lost(&mut self, window: Offset, burst: Offset, now: Micros, emit: &mut Emit<'_>) -> Result<(), PortFull> {
        let mut offset = self.acknowledged;
        while let Some(span) = self.scoreboard.next_lost(offset) {
            let is_first = self.recovery.is_some_and(|recovery| !recovery.has_resent);
            if self.pipe() >= window && !is_first {
                break;
            }
            offset = span.end.min(span.start + burst.min(self.whole_segments(window - self.pipe())));
            self.resend(span.start, offset, now, emit)?;
            if let Some(recovery) = &mut self.recovery {
                recovery.has_resent = true;
            }
            if span.start == self.acknowledged {
                self.timeout_at = now + self.timeout(self.doublings);
            }
        }
        Ok(())
    }

    fn resend(&mut self, start: Offset, end: Offset, now: Micros, emit: &mut Emit<'_>) -> Result<(), PortFull> {
        self.emit(start, end, now, emit)?;
        self.scoreboard.resent(start, end, now);
        self.losses.note_resent(end - start);
        let segments = ((end - start) as u32).div_ceil(self.segment_size().into());
        self.retransmissions = self.retransmissions.saturating_add(segments);
        if let Some(undo) = self.undo.as_mut().filter(|_| self.recovery.is_some()) {
            (undo.resent, undo.first_resent_at) = (undo.resent + end - start, undo.first_resent_at.min(now));
        }
        Ok(())
    }

    /// Sends up to `most` bytes, and says whether there were any to send.
    fn send_new(&mut self, most: Offset, now: Micros, emit: &mut Emit<'_>) -> Result<bool, PortFull> {
        if self.next == self.stream_end() || self.scoreboard.is_full() {
            return Ok(false);
        }
        let (start, data_end) = (self.next, self.queue.end());
        let mut end = data_end.min(start + most);
        if end > self.edge.max(start) {
            // Against silly windows: a sliver is sent only if no ACK is coming that might widen it.
            let usable = self.edge - start;
            if usable <= 0 || (usable < self.mss() && start > self.acknowledged) {
                return Ok(false);
            }
            end = start + usable.min(self.whole_segments(usable));
        }
        if end == data_end {
            end = self.stream_end();
        }
        self.emit(start, end, now, emit)?;
        if start == self.acknowledged {
            self.timeout_at = NEVER;
        }
        self.scoreboard.sent(start, end, now);
        self.next = end;
        Ok(true)
    }

    fn send_loss_probe(&mut self, now: Micros, emit: &mut Emit<'_>) -> Result<(), PortFull> {
        if !self.send_new(self.mss(), now, emit)?
            && let Some(span) = self.scoreboard.last_unsacked()
        {
            self.resend(span.start.max(span.end.min(self.queue.end()) - self.mss()), span.end, now, emit)?;
            if self.recovery.is_none() {
                self.repeated_by_probe = Some(span.end);
            }
        }
        self.wants_probe = false;
        Ok(())
    }

    fn emit(&mut self, start: Offset, end: Offset, now: Micros, emit: &mut Emit<'_>) -> Result<(), PortFull> {
        let (mut parts, data_end) = ([&[][..]; MOST_PARTS], self.queue.end());
        let parts = self.queue.parts(start, end.min(data_end), &mut parts);
        let pushes = start < data_end && end >= data_end.min(self.edge);
        let segment = Segment { sequence: self.numbering.sequence(start), parts, pushes, ends: end > data_end };
        emit(segment).then(|| self.last_sent_at = now).ok_or(PortFull)
    }
}
