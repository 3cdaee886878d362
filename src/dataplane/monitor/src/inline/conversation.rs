//! The two ends of one TCP connection across the IPS.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use margay_model::{Side, Sides};
use margay_tcp::{Chunk, Pool, Setup, Socket, State};
use margay_wire::frame::Path;
use margay_wire::tcp::flag::{ACK, FIN, RST, SYN};
use margay_wire::tcp::{Header, MIN_HEADER};

use super::heartbeat::Heartbeat;
use super::progress::{Places, Progress};
use super::wire::{Tuple, Wire};
use super::{MOST_OUTSTANDING, Transmit, Verdict};

/// An IPS numbers its reset after some frame that it saw, which may be a window away from where the stream is now.
const RESET_REACH: i64 = 4 * MOST_OUTSTANDING as i64;
/// How often a flow whose hold is up looks for the answer that confirms it.
const VERDICT_POLL: Duration = Duration::from_millis(20);

/// What one call of `flush` works with.
pub struct Turn<'a, 'b> {
    pub now: Instant,
    pub hold: Duration,
    pub wire: &'a Wire,
    pub heartbeat: &'a mut Heartbeat,
    pub pool: &'a mut Pool,
    pub transmit: &'a mut Transmit<'b>,
}

pub struct Conversation {
    pub sockets: Sides<Socket>,
    paths: Sides<Path>,
    tuple: Tuple,
    initial_sequences: Sides<u32>,
    progress: Sides<Progress>,
}

impl Conversation {
    pub fn new(tuple: Tuple, wire: &Wire, random: &mut fastrand::Rng, now: Instant) -> Conversation {
        let initial_sequences = Sides { client: random.u32(..), origin: random.u32(..) };
        let mss = (wire.mtu - tuple.addresses.header_len() - MIN_HEADER) as u16;
        let setup = |local_port, remote_port, initial_sequence| Setup {
            local_port,
            remote_port,
            initial_sequence,
            timestamp_offset: 0,
            mss,
            now,
        };
        let client = Socket::connect(setup(tuple.client_port, tuple.origin_port, initial_sequences.client));
        let origin = Socket::listen(setup(tuple.origin_port, tuple.client_port, initial_sequences.origin));
        Conversation {
            sockets: Sides { client: client.on_local_wire(), origin: origin.on_local_wire() },
            paths: wire.paths(tuple.addresses),
            tuple,
            initial_sequences,
            progress: Sides::default(),
        }
    }

    /// Takes a segment for the end on `port`.
    pub fn receive(
        &mut self,
        port: Side,
        header: &Header,
        payload: &[u8],
        now: Instant,
        pool: &mut Pool,
    ) -> Result<(), Verdict> {
        if header.has(RST) {
            return if self.is_reset_by(port, header) { Err(Verdict::Reset) } else { Ok(()) };
        }
        if self.could_have_sent(port.other(), header, payload.len()) {
            let socket = &mut self.sockets[port];
            match socket.state() {
                State::Held if header.flags & (SYN | ACK) == SYN => socket.answer(header, now),
                // A late duplicate must not draw a reset.
                State::Held | State::Closed(_) => {}
                _ => socket.receive(header, payload, now, pool),
            }
        }
        Ok(())
    }

    /// Sends what is due, and says when to come again.
    pub fn attend(&mut self, turn: &mut Turn<'_, '_>) -> Result<Option<Instant>, Verdict> {
        let mut due = None;
        for side in Side::BOTH {
            let (socket, way) = (&mut self.sockets[side], (side, &self.paths[side]));
            let largest = if turn.wire.abilities[side].segments { usize::MAX } else { 0 };
            socket.transmit(turn.now, turn.pool, largest, &mut |header, payload, mss| {
                turn.wire.send_tcp(way, header, payload, mss, turn.transmit)
            });
            if socket.take_retransmissions() > 0 {
                turn.heartbeat.hurry();
                socket.hint_round_trip(turn.heartbeat.round_trip().unwrap_or_default(), turn.now);
            }
            let socket_due = socket.deadline();
            // With less unread than this, the window is open.
            let is_excused = self.sockets[side.other()].counts().unread >= MOST_OUTSTANDING;
            let places = self.places(side);
            self.progress[side].note(places, is_excused, turn.heartbeat, turn.now);
            let verdict_due = match self.progress[side].waited(turn.heartbeat) {
                Some(waited) if waited >= turn.hold => return Err(Verdict::Drop),
                waited => waited.map(|waited| turn.now + ((turn.hold - waited) / 2).max(VERDICT_POLL)),
            };
            due = [due, socket_due, verdict_due].into_iter().flatten().min();
        }
        Ok(due)
    }

    /// Whether all that `from` wrote has come back, and its FIN.
    pub fn has_ended(&self, from: Side) -> bool {
        self.sockets[from.other()].counts().received > self.sockets[from].counts().written
    }

    /// Whether the last ACK has crossed too.
    pub fn is_over(&self) -> bool {
        Side::BOTH.iter().all(|&side| matches!(self.sockets[side].state(), State::TimeWait | State::Closed(_)))
    }

    pub fn awaits_anything(&self) -> bool {
        Side::BOTH.map(|from| self.places(from)).iter().any(|places| places.returned < places.sent)
    }

    pub fn is_withheld(&self, answered: u64) -> bool {
        Side::BOTH.iter().any(|&from| self.progress[from].is_withheld(self.places(from).returned, answered))
    }

    /// What `from` wrote and nobody has read: first what came back, then what did not.
    pub fn release(&mut self, from: Side, pool: &mut Pool) -> VecDeque<Chunk> {
        let (sender, receiver) = self.sockets.split(from);
        let mut chunks = VecDeque::new();
        while let margay_tcp::Read::Data(chunk) = receiver.read(pool) {
            chunks.push_back(chunk);
        }
        sender.written_since(receiver.counts().received, |bytes| pool.append(&mut chunks, bytes));
        chunks
    }

    /// The reset with which `from` would end the connection.
    pub fn reset(&self, from: Side) -> (Path, Header) {
        let counts = self.sockets[from].counts();
        let tuple = if from == Side::Client { self.tuple } else { self.tuple.reversed() };
        let has_heard_nothing = matches!(self.sockets[from].state(), State::Connecting);
        let header = Header {
            source_port: tuple.client_port,
            destination_port: tuple.origin_port,
            sequence: self.sequence(from, counts.sent),
            acknowledgement: if has_heard_nothing { 0 } else { self.sequence(from.other(), counts.received) },
            flags: if has_heard_nothing { RST } else { RST | ACK },
            ..Header::default()
        };
        (self.paths[from], header)
    }

    /// Both ends are ours, so we know. This keeps out an earlier connection's frames, bytes added on the way,
    /// an early FIN, and an ACK that would make us forget bytes that never came back.
    fn could_have_sent(&self, from: Side, header: &Header, length: usize) -> bool {
        let counts = self.sockets[from].counts();
        let end = self.offset(from, header.sequence) + length as i64;
        let fits = match header.flags & (SYN | FIN) {
            0 if length == 0 => end <= counts.sent as i64,
            0 => end <= counts.sent.min(counts.written) as i64,
            FIN => end == counts.written as i64 && counts.sent > counts.written,
            SYN => header.sequence == self.initial_sequences[from] && length == 0,
            _ => false,
        };
        let acknowledged = self.offset(from.other(), header.acknowledgement);
        let is_true_ack = (-RESET_REACH..=0).contains(&(acknowledged - counts.received as i64)) && acknowledged >= 0;
        fits && if header.has(ACK) { is_true_ack } else { header.has(SYN) && from == Side::Client }
    }

    fn is_reset_by(&self, port: Side, header: &Header) -> bool {
        let is_near = |from: Side, sequence| {
            (self.offset(from, sequence) - self.sockets[from.other()].counts().received as i64).abs() <= RESET_REACH
        };
        // One that refuses a SYN has only its acknowledgement to show.
        let refuses_syn = self.sockets[port].state() == State::Connecting
            && header.has(ACK)
            && self.offset(port, header.acknowledgement) == 0;
        (refuses_syn || is_near(port.other(), header.sequence)) && !Side::BOTH.iter().all(|&from| self.has_ended(from))
    }

    fn places(&self, from: Side) -> Places {
        let counts = self.sockets[from].counts();
        let has_shaken_hands = !matches!(self.sockets.origin.state(), State::Held | State::Accepting);
        Places {
            written: 1 + counts.written + u64::from(counts.is_shut),
            sent: 1 + counts.sent,
            returned: u64::from(has_shaken_hands) + self.sockets[from.other()].counts().received,
        }
    }

    fn sequence(&self, from: Side, offset: u64) -> u32 {
        self.initial_sequences[from].wrapping_add(1).wrapping_add(offset as u32)
    }

    /// In the stream that `from` writes: of all the offsets with this number, the closest to what has come back.
    fn offset(&self, from: Side, sequence: u32) -> i64 {
        let near = self.sockets[from.other()].counts().received;
        near as i64 + i64::from(sequence.wrapping_sub(self.sequence(from, near)) as i32)
    }
}
