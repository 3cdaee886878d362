//! The outgoing stream. `acks` learns what arrived, `timers` acts on silence, and `transmit` sends.

mod acks;
mod cubic;
mod losses;
mod queue;
mod rack;
mod round_trip;
mod scoreboard;
mod timers;
mod transmit;

use cubic::Cubic;
use losses::Losses;
use margay_wire::tcp::Header;
pub use queue::MOST_PARTS;
use queue::Queue;
use rack::Rack;
use round_trip::RoundTrip;
use scoreboard::Scoreboard;
pub use timers::TimedOut;
pub use transmit::Segment;

use crate::pool::Pressure;
use crate::reach::Reach;
use crate::units::{Micros, NEVER, Numbering, Offset};
use crate::{DEFAULT_MSS, LARGEST_WINDOW_SCALE, LEAST_MSS, Pool};

const TIMESTAMPS_LENGTH: u16 = 12;
/// A second saves a timeout when the first, or its ACK, is lost.
const LOSS_PROBES: u8 = 2;
/// Written ahead of the windows, so that an ACK finds data to send.
const WRITE_AHEAD: Offset = 32 << 10;
const LARGEST_BUFFER: Offset = 6 << 20;
const BUFFER_UNDER_PRESSURE: Offset = 16 << 10;

pub struct Sender {
    reach: Reach,
    numbering: Numbering,
    queue: Queue,
    scoreboard: Scoreboard,
    acknowledged: Offset,
    /// The first offset never sent. A FIN takes one.
    next: Offset,
    is_shut: bool,
    pressure: Pressure,

    /// The end of the peer's window.
    edge: Offset,
    /// The sequence number of the segment that last set the window.
    edge_sequence: u32,
    largest_window: u32,
    scale: u8,
    sacks: bool,
    /// Our timestamp at time zero, if timestamps are in use.
    timestamp_offset: Option<u32>,
    /// As the handshake settled it.
    agreed_mss: u16,
    path_mss: u16,
    path_narrowed_at: Micros,

    round_trip: RoundTrip,
    congestion: Cubic,
    losses: Losses,
    /// The congestion window held data back, and may grow until this is acknowledged.
    window_used_until: Offset,
    rack: Rack,
    recovery: Option<Recovery>,
    undo: Option<Box<Undo>>,
    /// Stands in for SACK with a peer that has none.
    duplicate_acks: u16,
    /// Something arrived since losses were last looked for.
    has_news: bool,

    last_sent_at: Micros,
    /// The retransmission timer, or with nothing in flight the persist timer.
    timeout_at: Micros,
    probe_at: Micros,
    reordering_ends_at: Micros,
    doublings: u8,
    unanswered_timeouts: u8,
    probes_left: u8,
    wants_probe: bool,
    /// The end of a loss probe that repeated data, until it is known whether that was needed.
    repeated_by_probe: Option<Offset>,
    wants_ack: bool,

    pub progressed: bool,
    pub retransmissions: u32,
}

#[derive(Clone, Copy)]
struct Recovery {
    until: Offset,
    after_timeout: bool,
    /// The window was left as it was.
    is_stray: bool,
    /// The first retransmission goes whatever the window.
    has_resent: bool,
}

/// What it takes to go back on a reduction that proves needless.
struct Undo {
    congestion: Cubic,
    from: Offset,
    /// The bytes resent that no D-SACK has reported.
    resent: Offset,
    first_resent_at: Micros,
}

impl Sender {
    pub fn new(initial_sequence: u32) -> Sender {
        Sender {
            reach: Reach::Internet,
            numbering: Numbering::after_syn(initial_sequence),
            queue: Queue::default(),
            scoreboard: Scoreboard::default(),
            acknowledged: 0,
            next: 0,
            is_shut: false,
            pressure: Pressure::None,
            edge: 0,
            edge_sequence: 0,
            largest_window: 0,
            scale: 0,
            sacks: false,
            timestamp_offset: None,
            agreed_mss: DEFAULT_MSS,
            path_mss: DEFAULT_MSS,
            path_narrowed_at: NEVER,
            round_trip: RoundTrip::default(),
            congestion: Cubic::new(Reach::Internet),
            losses: Losses::default(),
            window_used_until: 0,
            rack: Rack::default(),
            recovery: None,
            undo: None,
            duplicate_acks: 0,
            has_news: false,
            last_sent_at: 0,
            timeout_at: NEVER,
            probe_at: NEVER,
            reordering_ends_at: NEVER,
            doublings: 0,
            unanswered_timeouts: 0,
            probes_left: LOSS_PROBES,
            wants_probe: false,
            repeated_by_probe: None,
            wants_ack: false,
            progressed: false,
            retransmissions: 0,
        }
    }

    pub fn set_reach(&mut self, reach: Reach) {
        (self.reach, self.congestion) = (reach, Cubic::new(reach));
    }

    pub fn reach(&self) -> Reach {
        self.reach
    }

    /// The bytes written, those sent with any FIN, and whether the stream is shut.
    pub fn counts(&self) -> (Offset, Offset, bool) {
        (self.queue.end(), self.next, self.is_shut)
    }

    pub fn written_since(&self, offset: Offset, visit: impl FnMut(&[u8])) {
        self.queue.since(offset).for_each(visit);
    }

    pub fn synchronize(&mut self, syn: &Header, local_mss: u16, timestamp_offset: u32) {
        self.agreed_mss = syn.options.mss.unwrap_or(DEFAULT_MSS).min(local_mss).max(LEAST_MSS);
        self.path_mss = self.agreed_mss;
        self.scale = syn.options.window_scale.unwrap_or(0).min(LARGEST_WINDOW_SCALE);
        self.sacks = syn.options.sack_permitted;
        self.timestamp_offset = syn.options.timestamps.map(|_| timestamp_offset);
        (self.edge, self.edge_sequence, self.largest_window) = (syn.window.into(), syn.sequence, syn.window.into());
    }

    pub fn initial_sequence(&self) -> u32 {
        self.numbering.sequence(-1)
    }

    pub fn next_sequence(&self) -> u32 {
        self.numbering.sequence(self.next)
    }

    /// A bare ACK must lie in the peer's window, even if that has shrunk.
    pub fn sequence_for_ack(&self) -> u32 {
        self.numbering.sequence(self.next.min(self.edge.max(self.acknowledged)))
    }

    pub fn is_in_flight(&self, sequence: u32) -> bool {
        (self.acknowledged..self.next).contains(&self.offset(sequence))
    }

    /// The most payload in one segment.
    pub fn segment_size(&self) -> u16 {
        self.path_mss - if self.timestamp_offset.is_some() { TIMESTAMPS_LENGTH } else { 0 }
    }

    /// Zero while unknown.
    pub fn round_trip(&self) -> Micros {
        self.round_trip.smoothed()
    }

    pub fn note_round_trip(&mut self, sample: Micros, now: Micros) {
        self.round_trip.note(sample, now);
    }

    pub fn write(&mut self, bytes: &[u8], pool: &mut Pool) {
        if !self.is_shut {
            self.queue.push(bytes, pool);
            self.pressure = pool.pressure();
        }
    }

    pub fn queued(&self) -> usize {
        (self.queue.end() - self.acknowledged).max(0) as usize
    }

    pub fn has_room(&self) -> bool {
        let sendable = self.congestion.bytes(self.mss()) + self.scoreboard.sacked();
        let buffer = match self.pressure {
            Pressure::None => LARGEST_BUFFER.min(sendable.min(self.edge - self.acknowledged).max(0) + WRITE_AHEAD),
            Pressure::High => BUFFER_UNDER_PRESSURE,
            Pressure::Exhausted => 1,
        };
        (self.queued() as Offset) < buffer
    }

    pub fn shut(&mut self) {
        self.is_shut = true;
    }

    pub fn has_sent_fin(&self) -> bool {
        self.next > self.queue.end()
    }

    pub fn is_finished(&self) -> bool {
        self.acknowledged > self.queue.end()
    }

    pub fn discard(&mut self) {
        self.acknowledged = self.acknowledged.max(self.queue.end());
        self.queue.drop_before(self.acknowledged);
        (self.scoreboard, self.undo) = (Scoreboard::default(), None);
    }

    pub fn ask_for_ack(&mut self) {
        self.wants_ack = true;
    }

    /// What was too big is sent again at once. That is no sign of congestion (RFC 1191).
    pub fn narrow_path(&mut self, mss: u16) {
        if mss.max(LEAST_MSS) < self.path_mss {
            (self.path_mss, self.path_narrowed_at) = (mss.max(LEAST_MSS), self.last_sent_at);
            self.scoreboard.mark_all_lost();
            self.recovery.get_or_insert(Recovery {
                until: self.next,
                after_timeout: true,
                is_stray: false,
                has_resent: false,
            });
        }
    }

    fn mss(&self) -> Offset {
        self.segment_size().into()
    }

    fn offset(&self, sequence: u32) -> Offset {
        self.numbering.offset(sequence, self.acknowledged)
    }

    /// The bytes thought to be in the network (RFC 6675).
    fn pipe(&self) -> Offset {
        let left = self.scoreboard.sacked() + self.scoreboard.lost() + Offset::from(self.duplicate_acks) * self.mss();
        (self.next - self.acknowledged - left).max(0)
    }

    /// Whether the loss that was just found is a reason to slow down.
    fn is_congested(&self) -> bool {
        self.congestion.is_in_slow_start() || !self.losses.are_stray(self.scoreboard.lost(), &self.round_trip)
    }

    fn enter_recovery(&mut self, after_timeout: bool) {
        let is_stray = !after_timeout && !self.is_congested();
        if self.recovery.is_none() {
            let (congestion, from) = (self.congestion, self.acknowledged);
            self.undo = Some(Box::new(Undo { congestion, from, resent: 0, first_resent_at: NEVER }));
            if !is_stray {
                self.congestion.reduce();
            }
        }
        self.recovery = Some(Recovery { until: self.next, after_timeout, is_stray, has_resent: false });
        self.repeated_by_probe = None;
    }
}
