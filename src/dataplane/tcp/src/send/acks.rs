//! What an acknowledgement teaches the sender.

use margay_wire::tcp::Header;

use super::scoreboard::Span;
use super::{LOSS_PROBES, Sender};
use crate::units::{MILLISECOND, Micros, NEVER, Offset, is_before};

/// Segments that must overtake one before it counts as lost without waiting.
const OVERTAKERS: u16 = 3;

/// What one ACK newly reports.
#[derive(Default)]
struct Delivery {
    bytes: Offset,
    /// When the latest of it that was sent only once was sent (Karn's rule).
    timed: Option<Micros>,
    /// It acknowledges resent data, but echoes the timestamp of the original (RFC 3522).
    original_arrived: bool,
}

impl Sender {
    /// RFC 5961, 5.2.
    pub fn is_plausible_ack(&self, number: u32) -> bool {
        let oldest = (self.acknowledged - Offset::from(self.largest_window)).max(0);
        (oldest..=self.next).contains(&self.offset(number))
    }

    pub fn acknowledge(&mut self, header: &Header, is_bare: bool, now: Micros) {
        let offset = self.offset(header.acknowledgement);
        let advance = offset - self.acknowledged;
        let window_moved = advance >= 0 && self.note_window(header, offset);
        if advance <= 0 && header.options.sack_count == 0 {
            if !self.sacks && advance == 0 && is_bare && !window_moved && self.next > offset {
                self.note_duplicate_ack();
            }
            return;
        }
        let sacks = header.options.sacks.get(..header.options.sack_count.into()).filter(|_| self.sacks).unwrap_or(&[]);
        let delivery = self.deliver(header, offset, sacks, now);
        self.losses.note_delivered(delivery.bytes, self.mss());
        if let Some(sent_at) = delivery.timed {
            self.round_trip.note(now.saturating_sub(sent_at), now);
        }
        if let Some((start, end)) = self.duplicate_in(sacks, offset) {
            self.note_needless(start, end);
        }
        if delivery.original_arrived {
            self.undo_reduction();
        }
        if advance > 0 {
            self.advance(offset, now);
        }
        if delivery.bytes > 0 || advance > 0 {
            (self.has_news, self.unanswered_timeouts) = (true, 0);
            (self.probes_left, self.wants_probe) = (LOSS_PROBES, false);
            self.grow_window(delivery.bytes, offset - advance, now);
            self.arm_probe(now);
        }
    }

    fn note_window(&mut self, header: &Header, offset: Offset) -> bool {
        let (window, edge) = (u32::from(header.window) << self.scale, self.edge);
        let offered = offset + Offset::from(window);
        let is_newer = offset > self.acknowledged || is_before(self.edge_sequence, header.sequence);
        if is_newer || (header.sequence == self.edge_sequence && (offered > edge || window == 0)) {
            (self.edge, self.edge_sequence) = (offered, header.sequence);
            self.largest_window = self.largest_window.max(window);
        }
        // A peer that answers may keep its window shut for as long as it likes (RFC 6429).
        if self.edge <= offset {
            self.unanswered_timeouts = 0;
        } else if edge <= self.acknowledged {
            (self.doublings, self.unanswered_timeouts) = (0, 0);
            self.timeout_at = NEVER;
        }
        self.edge != edge
    }

    fn deliver(&mut self, header: &Header, offset: Offset, sacks: &[(u32, u32)], now: Micros) -> Delivery {
        let (timestamp_offset, echo) = (self.timestamp_offset, header.options.timestamps.map(|(_, echo)| echo));
        let echo_precedes = |time: Micros| match (timestamp_offset, echo) {
            (Some(offset), Some(echo)) => is_before(echo, offset.wrapping_add((time / MILLISECOND) as u32)),
            _ => false,
        };
        let first_resent_at = self.undo.as_ref().map_or(NEVER, |undo| undo.first_resent_at);
        let (mut delivery, furthest, quickest) = (Delivery::default(), self.rack.furthest(), self.round_trip.minimum());
        let mut delivered = |span: &Span, is_cumulative: bool| {
            delivery.bytes += span.end - span.start;
            if !span.resent {
                delivery.timed = delivery.timed.max(Some(span.sent_at));
            } else if is_cumulative && echo_precedes(span.sent_at) {
                delivery.original_arrived |= span.sent_at == first_resent_at;
                return;
            } else if now < span.sent_at + quickest / 2 {
                // Too soon to be the retransmission's doing.
                return;
            }
            self.rack.delivered(span, furthest, now);
        };
        self.scoreboard.acknowledge(offset, |span| delivered(span, true));
        for &(start, end) in sacks {
            let (start, end) = (self.numbering.offset(start, offset), self.numbering.offset(end, offset));
            if offset < start && start < end && end <= self.next {
                self.scoreboard.sack(start, end, |span| delivered(span, false));
            }
        }
        delivery
    }

    /// A first block that is already acknowledged, or lies within the second, is a D-SACK (RFC 2883).
    fn duplicate_in(&self, sacks: &[(u32, u32)], offset: Offset) -> Option<(Offset, Offset)> {
        let mut blocks = sacks.iter().map(|&(start, end)| (self.offset(start), self.offset(end)));
        let (start, end) = blocks.next().filter(|&(start, end)| 0 <= start && start < end && end <= self.next)?;
        (end <= offset || blocks.next().is_some_and(|second| second.0 <= start && end <= second.1))
            .then_some((start, end))
    }

    fn note_needless(&mut self, start: Offset, end: Offset) {
        if self.repeated_by_probe.take_if(|probe_end| start < *probe_end && *probe_end <= end + 1).is_some() {
            return;
        }
        if let Some(undo) = self.undo.as_mut().filter(|undo| start >= undo.from && undo.resent > 0) {
            undo.resent -= end - start;
            if undo.resent <= 0 {
                self.undo_reduction();
            }
        }
        self.rack.widen(self.acknowledged, self.next);
    }

    fn undo_reduction(&mut self) {
        if let Some(undo) = self.undo.take() {
            self.congestion.restore(undo.congestion);
            self.scoreboard.unmark_lost();
            (self.recovery, self.has_news) = (None, true);
        }
    }

    fn advance(&mut self, offset: Offset, now: Micros) {
        self.queue.drop_before(offset);
        (self.acknowledged, self.progressed) = (offset, true);
        (self.doublings, self.unanswered_timeouts, self.duplicate_acks) = (0, 0, 0);
        self.timeout_at = if offset < self.next { now + self.timeout(0) } else { NEVER };
        // No D-SACK came for the probe, so it repaired a loss.
        if self.repeated_by_probe.take_if(|probe_end| offset > *probe_end).is_some() {
            if self.is_congested() {
                self.congestion.reduce();
            }
            self.undo = None;
        }
        match self.recovery {
            Some(recovery) if offset >= recovery.until => {
                self.recovery = None;
                self.rack.recovered();
            }
            // A partial ACK shows the next hole (RFC 6582).
            Some(recovery) if !self.sacks && !recovery.after_timeout => self.lose_first_segment(),
            _ => {}
        }
    }

    fn grow_window(&mut self, delivered: Offset, acknowledged_before: Offset, now: Micros) {
        let suspects_loss = self.scoreboard.sacked() > 0 && !self.rack.has_seen_reordering();
        // Where stray losses are common a recovery is always under way, so they must not stop the growth.
        let waits = match self.recovery {
            Some(recovery) => !recovery.after_timeout && (!recovery.is_stray || self.is_congested()),
            None => suspects_loss && self.is_congested(),
        };
        if waits {
            return;
        }
        if acknowledged_before < self.window_used_until {
            self.congestion.grow(delivered as f32 / self.mss() as f32, now, self.round_trip.smoothed());
        } else {
            self.congestion.pause();
        }
    }

    fn note_duplicate_ack(&mut self) {
        self.duplicate_acks = self.duplicate_acks.saturating_add(1);
        if self.duplicate_acks == OVERTAKERS && self.recovery.is_none() {
            self.enter_recovery(false);
            self.lose_first_segment();
        }
    }

    fn lose_first_segment(&mut self) {
        self.scoreboard.mark_first_lost(self.mss());
        if let Some(recovery) = &mut self.recovery {
            recovery.has_resent = false;
        }
    }

    /// Once for a whole batch of ACKs.
    pub(super) fn detect_losses(&mut self, now: Micros) {
        (self.has_news, self.reordering_ends_at) = (false, NEVER);
        if !self.sacks || (self.scoreboard.sacked() == 0 && self.recovery.is_none()) {
            return;
        }
        let is_likely = self.recovery.is_some() || self.scoreboard.sacked() >= Offset::from(OVERTAKERS) * self.mss();
        let patience = self.rack.patience(&self.round_trip, is_likely);
        self.reordering_ends_at = self.scoreboard.mark_overtaken(self.rack.newest(), patience, now);
        if self.scoreboard.lost() > 0 && self.recovery.is_none() {
            self.enter_recovery(false);
        }
    }
}
