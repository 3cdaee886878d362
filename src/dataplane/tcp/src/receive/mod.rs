//! The incoming stream: what is taken, and when and how it is acknowledged.

mod reassembly;
mod unread;
mod window;

use margay_wire::packet::flag::FIN;
use margay_wire::tcp::{Header, Options};
use reassembly::Reassembly;
use unread::Unread;
use window::Tuner;

use crate::pool::Pressure;
use crate::reach::Reach;
use crate::units::{MILLISECOND, Micros, NEVER, Numbering, Offset, SECOND, is_before};
use crate::{Chunk, DEFAULT_MSS, LEAST_MSS, Pool};

pub const SYN_WINDOW: u16 = u16::MAX;
pub const WINDOW_SCALE: u8 = 7;

/// How long a lone segment's ACK waits for an answer to ride on.
const ACK_DELAY: Micros = MILLISECOND;
/// After an ACK has waited in vain, this many do not wait: the peer may be holding data back for them (Nagle).
const PROMPT_ACKS: u8 = 16;
/// A sender without SACK counts duplicate ACKs, so a batch's are not folded into one.
const MOST_DUPLICATE_ACKS: u8 = 8;
/// If the news that a shut window is open gets lost, the peer waits for its persist timer: 200 ms or more.
const REOPENING_ACKS: u8 = 2;
/// Each socket has its own budget, as a shared one would leak sequence numbers (CVE-2016-5696).
const CHALLENGE_INTERVAL: Micros = 100 * MILLISECOND;
/// After this, the peer's timestamps may have wrapped (RFC 7323, 5.5).
const TIMESTAMP_LIFE: Micros = 24 * 24 * 3600 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Inside,
    /// Before the window, or with an old timestamp.
    Old,
    Beyond,
}

#[derive(Default)]
pub struct Receiver {
    numbering: Numbering,
    /// The first offset that is missing. A FIN takes one.
    next: Offset,
    acknowledged: Offset,
    /// The furthest that the peer was ever allowed to send.
    edge: Offset,
    /// What the next segment will move the edge to.
    offered_edge: Offset,
    fin: Option<Offset>,
    unread: Unread,
    out_of_order: Option<Box<Reassembly>>,
    /// What came twice, for a D-SACK (RFC 2883).
    duplicate: Option<(u32, u32)>,
    tuner: Tuner,
    mss: u16,
    scale: u8,
    sacks: bool,
    recent_timestamp: Option<u32>,
    recent_timestamp_at: Micros,
    ack_due: Micros,
    prompt_acks: u8,
    duplicate_acks: u8,
    next_challenge: Micros,
}

impl Receiver {
    pub fn new(syn: &Header, local_mss: u16, reach: Reach, now: Micros) -> Receiver {
        Receiver {
            numbering: Numbering::after_syn(syn.sequence),
            edge: SYN_WINDOW.into(),
            offered_edge: SYN_WINDOW.into(),
            mss: syn.options.mss.unwrap_or(DEFAULT_MSS).min(local_mss).max(LEAST_MSS),
            scale: if syn.options.window_scale.is_some() { WINDOW_SCALE } else { 0 },
            sacks: syn.options.sack_permitted,
            recent_timestamp: syn.options.timestamps.map(|(theirs, _)| theirs),
            recent_timestamp_at: now,
            ack_due: NEVER,
            tuner: Tuner::new(reach),
            ..Receiver::default()
        }
    }

    pub fn scales(&self) -> bool {
        self.scale > 0
    }

    pub fn sacks(&self) -> bool {
        self.sacks
    }

    pub fn timestamp_to_echo(&self) -> Option<u32> {
        self.recent_timestamp
    }

    pub fn next_sequence(&self) -> u32 {
        self.numbering.sequence(self.next)
    }

    /// The bytes that came in order with any FIN, and those that are unread.
    pub fn counts(&self) -> (Offset, usize) {
        (self.next, self.unread.len())
    }

    pub fn has_data(&self) -> bool {
        self.unread.len() > 0
    }

    pub fn has_ended(&self) -> bool {
        self.fin.is_some_and(|fin| fin < self.next)
    }

    pub fn read(&mut self, pool: &mut Pool) -> Option<Chunk> {
        self.unread.pop(pool).inspect(|chunk| self.tuner.note_read(chunk.len()))
    }

    pub fn drop_unread(&mut self) {
        self.unread = Unread::default();
    }

    pub fn drop_out_of_order(&mut self) {
        self.out_of_order = None;
    }

    pub fn note_round_trip(&mut self, sample: Micros) {
        self.tuner.note_round_trip(sample);
    }

    fn offset(&self, sequence: u32) -> Offset {
        self.numbering.offset(sequence, self.next)
    }

    /// Where a true reset may lie: at the next byte, at our last ACK, or on the FIN, as some stacks put it.
    pub fn is_expected(&self, sequence: u32) -> bool {
        let offset = self.offset(sequence);
        offset == self.next || offset == self.acknowledged || (self.has_ended() && Some(offset) == self.fin)
    }

    pub fn is_in_window(&self, sequence: u32) -> bool {
        (self.next..=self.edge).contains(&self.offset(sequence))
    }

    pub fn is_older_than(&self, syn: &Header) -> bool {
        match (self.recent_timestamp, syn.options.timestamps) {
            (Some(recent), Some((theirs, _))) if is_before(recent, theirs) => true,
            _ => self.offset(syn.sequence) >= self.next,
        }
    }

    pub fn place(&self, header: &Header, length: usize, now: Micros) -> Place {
        let start = self.offset(header.sequence);
        let is_stale = matches!((header.options.timestamps, self.recent_timestamp), (Some((theirs, _)), Some(recent))
            if is_before(theirs, recent) && now < self.recent_timestamp_at + TIMESTAMP_LIFE);
        if is_stale || start + length as Offset + Offset::from(header.has(FIN)) < self.next {
            Place::Old
        } else if start > self.edge.max(self.next) + 1 {
            // The byte of grace is for a bare ACK behind a window probe or a FIN.
            Place::Beyond
        } else {
            Place::Inside
        }
    }

    /// Answers a segment that is not [`Place::Inside`].
    pub fn reject(&mut self, header: &Header, length: usize, now: Micros) {
        if length == 0 && !header.has(FIN) {
            return self.challenge(now);
        }
        let start = self.offset(header.sequence);
        self.note_duplicate(start, self.next.min(start + length as Offset));
        self.ack_at_once();
    }

    pub fn challenge(&mut self, now: Micros) {
        if now >= self.next_challenge {
            self.next_challenge = now + CHALLENGE_INTERVAL;
            self.ack_at_once();
        }
    }

    /// Whether the timestamp to echo changed.
    pub fn note_timestamp(&mut self, header: &Header, now: Micros) -> bool {
        match (header.options.timestamps, self.recent_timestamp) {
            (Some((theirs, _)), Some(recent)) if self.offset(header.sequence) <= self.acknowledged => {
                (self.recent_timestamp, self.recent_timestamp_at) = (Some(theirs), now);
                theirs != recent
            }
            _ => false,
        }
    }

    pub fn take(&mut self, sequence: u32, payload: &[u8], fin: bool, now: Micros, pool: &mut Pool) {
        let (start, expected) = (self.offset(sequence), self.next);
        let end = start + payload.len() as Offset;
        let had_hole = self.out_of_order.is_some();
        self.note_duplicate(start, end.min(expected));
        if !self.has_ended() {
            let (from, to) = (start.max(expected), end.min(self.edge).min(self.fin.unwrap_or(Offset::MAX)));
            if from < to {
                let bytes = &payload[(from - start) as usize..(to - start) as usize];
                if from == expected { self.take_in_order(bytes, pool) } else { self.take_early(from, bytes, pool) }
            }
            let furthest = self.out_of_order.as_ref().and_then(|early| early.last_offset()).unwrap_or(self.next);
            if fin && self.fin.is_none() && (furthest..=self.edge).contains(&end) {
                self.fin = Some(end);
            }
            self.next += Offset::from(self.fin == Some(self.next));
        }
        if start > expected && !self.sacks {
            self.duplicate_acks = MOST_DUPLICATE_ACKS.min(self.duplicate_acks + 1);
        }
        let is_ordinary = start == expected && self.next == end + Offset::from(fin) && !had_hole;
        if is_ordinary && self.prompt_acks == 0 && self.next - self.acknowledged <= self.mss.into() {
            self.ack_due = self.ack_due.min(now + ACK_DELAY);
        } else {
            self.ack_at_once();
        }
    }

    fn take_in_order(&mut self, mut bytes: &[u8], pool: &mut Pool) {
        let pressure = pool.pressure();
        if pressure == Pressure::Exhausted {
            // Promises are broken now, but a socket that is being read still moves by a segment.
            bytes = &bytes[..bytes.len().min(usize::from(self.mss).saturating_sub(self.unread.len()))];
        }
        let (start, end) = (self.next, self.next + bytes.len() as Offset);
        while self.next < end {
            let hole_end = self.out_of_order.as_ref().and_then(|early| early.first_offset()).unwrap_or(end).min(end);
            let piece = &bytes[(self.next - start) as usize..(hole_end - start) as usize];
            self.unread.append(piece, pressure != Pressure::None, pool);
            self.next = hole_end;
            while let Some(run) = self.out_of_order.as_mut().and_then(|early| early.pop(self.next)) {
                self.next += run.len() as Offset;
                self.unread.append_buffer(run, pool);
            }
        }
        self.out_of_order.take_if(|early| early.is_empty());
    }

    fn take_early(&mut self, start: Offset, bytes: &[u8], pool: &mut Pool) {
        let end = start + bytes.len() as Offset;
        if self.out_of_order.as_ref().is_some_and(|early| early.holds(start, end)) {
            self.note_duplicate(start, end);
        }
        if pool.pressure() != Pressure::Exhausted {
            self.out_of_order.get_or_insert_default().insert(start, bytes, pool);
        }
    }

    fn note_duplicate(&mut self, start: Offset, end: Offset) {
        if self.sacks && start < end {
            let (start, end) = (self.numbering.sequence(start), self.numbering.sequence(end));
            let adjoining = self.duplicate.filter(|earlier| earlier.1 == start);
            self.duplicate = Some((adjoining.map_or(start, |earlier| earlier.0), end));
        }
    }

    pub fn ack_at_once(&mut self) {
        self.ack_due = 0;
    }

    pub fn ack_due(&self) -> Micros {
        self.ack_due
    }

    /// Settles the window that the next segments offer, and whether it is worth a segment of its own.
    pub fn prepare_ack(&mut self, now: Micros, round_trip: Micros, pressure: Pressure) {
        let (mss, unit) = (Offset::from(self.mss), 1 << self.scale);
        let buffer = self.tuner.buffer(now, round_trip, pressure, mss).min(Offset::from(u16::MAX) << self.scale);
        let (free, promised) = (buffer - self.unread.len() as Offset, (self.edge - self.next).max(0));
        // Against silly windows, the edge moves by a segment or not at all.
        let window = if free >= promised + mss || (free >= mss && promised < mss) { free + unit - 1 } else { promised };
        self.offered_edge = self.next + (window >> self.scale << self.scale);
        let peer_may_be_waiting = promised < Offset::from(SYN_WINDOW) / 2 || self.edge > Offset::from(SYN_WINDOW);
        if window > promised && window >= 2 * promised && peer_may_be_waiting && !self.has_ended() {
            self.ack_at_once();
            if promised < mss {
                self.duplicate_acks = self.duplicate_acks.max(REOPENING_ACKS);
            }
        }
        if (1..=now).contains(&self.ack_due) {
            self.prompt_acks = PROMPT_ACKS;
        }
    }

    pub fn window_field(&self) -> u16 {
        ((self.offered_edge - self.next) >> self.scale).clamp(0, u16::MAX.into()) as u16
    }

    /// Whether an ACK with SACK blocks, or a duplicate ACK, is owed.
    pub fn has_report(&self) -> bool {
        match &self.out_of_order {
            _ if self.duplicate.is_some() || self.duplicate_acks > 0 => true,
            Some(early) => self.sacks && (early.has_news() || self.ack_due == 0),
            None => false,
        }
    }

    pub fn write_report(&self, options: &mut Options) {
        let room =
            options.sacks.len() - usize::from(options.timestamps.is_some()) - usize::from(self.duplicate.is_some());
        let blocks = self.out_of_order.iter().filter(|_| self.sacks).flat_map(|early| early.report(room));
        let blocks = blocks.map(|(start, end)| (self.numbering.sequence(start), self.numbering.sequence(end)));
        for (slot, block) in options.sacks.iter_mut().zip(self.duplicate.into_iter().chain(blocks)) {
            *slot = block;
            options.sack_count += 1;
        }
    }

    pub fn report_sent(&mut self, options: &Options) {
        let blocks = usize::from(options.sack_count) - usize::from(self.duplicate.take().is_some());
        if let Some(early) = &mut self.out_of_order {
            early.reported(blocks);
        }
        self.duplicate_acks = self.duplicate_acks.saturating_sub(1);
        self.ack_sent();
    }

    pub fn ack_sent(&mut self) {
        if self.next > self.acknowledged {
            self.prompt_acks = self.prompt_acks.saturating_sub(1);
        }
        self.edge = self.edge.max(self.next + (Offset::from(self.window_field()) << self.scale));
        (self.acknowledged, self.ack_due) = (self.next, NEVER);
    }
}
