//! One end of a connection, as its user sees it.

mod input;
mod local;
mod output;

use std::time::{Duration, Instant};

use margay_wire::tcp::Header;

pub use local::Counts;
pub use output::{Emit, reset_for};

use crate::receive::Receiver;
use crate::send::Sender;
use crate::units::{MILLISECOND, Micros, NEVER, SECOND};
use crate::{Chunk, Cookie, Pool};

/// Long enough to answer a repeated FIN. Timestamps and rising initial sequences keep old segments out.
const TIME_WAIT: Micros = 5 * SECOND;
/// A little longer than the other leg's SYN is repeated.
const LONGEST_HOLD: Micros = 130 * SECOND;

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub local_port: u16,
    pub remote_port: u16,
    pub initial_sequence: u32,
    /// The timestamp at `now`.
    pub timestamp_offset: u32,
    /// The link's MTU, less the IP and TCP headers without options.
    pub mss: u16,
    pub now: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Connecting,
    /// A SYN came, and its answer waits for [`Socket::release`].
    Held,
    Accepting,
    /// Until both directions have ended.
    Open,
    TimeWait,
    Closed(Option<Error>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    Refused,
    /// By the peer, or by [`Socket::abort`].
    Reset,
    TimedOut,
}

pub enum Read {
    Data(Chunk),
    End,
    /// Any [`Error`]. What arrived before it is read first.
    Reset,
    Nothing,
}

/// After any call that changes it, a socket wants [`Socket::transmit`], and again at its [`Socket::deadline`].
pub struct Socket {
    state: State,
    local_port: u16,
    remote_port: u16,
    local_mss: u16,
    epoch: Instant,
    timestamp_offset: u32,
    sender: Sender,
    receiver: Receiver,
    /// When the handshake is repeated, or the state has lasted long enough.
    state_due: Micros,
    syn_wanted: bool,
    syns_sent: u8,
    syn_timeouts: u8,
    syn_sent_at: Micros,
    reset_wanted: Option<Reset>,
    /// The peer's FIN came before ours left, so TIME-WAIT is the peer's.
    closes_second: bool,
    end_read: bool,
    heard_at: Micros,
    keep_alive_after: Micros,
    keep_alives_sent: u8,
    /// When to try again, after the port was full.
    retry_at: Micros,
}

#[derive(Clone, Copy)]
struct Reset {
    sequence: u32,
    acknowledgement: Option<u32>,
}

impl Socket {
    pub fn connect(setup: Setup) -> Socket {
        Socket { syn_wanted: true, ..Socket::new(setup, State::Connecting) }
    }

    /// Data on the SYN is not acknowledged, so the peer sends it again.
    pub fn accept(setup: Setup, syn: &Header) -> Socket {
        let mut socket = Socket { state_due: LONGEST_HOLD, ..Socket::new(setup, State::Held) };
        socket.synchronize(syn, 0);
        socket
    }

    /// An open socket, which should now [`Socket::receive`] the segment that bore the cookie.
    /// The cookie overrides the setup's initial sequence and timestamp offset.
    pub fn from_cookie(setup: Setup, cookie: Cookie) -> Socket {
        let setup = Setup { initial_sequence: cookie.initial_sequence, timestamp_offset: cookie.timestamp, ..setup };
        let mut socket = Socket::new(setup, State::Open);
        socket.synchronize(&cookie.syn, 0);
        socket
    }

    fn new(setup: Setup, state: State) -> Socket {
        Socket {
            state,
            local_port: setup.local_port,
            remote_port: setup.remote_port,
            local_mss: setup.mss,
            epoch: setup.now,
            timestamp_offset: setup.timestamp_offset,
            sender: Sender::new(setup.initial_sequence),
            receiver: Receiver::default(),
            state_due: NEVER,
            syn_wanted: false,
            syns_sent: 0,
            syn_timeouts: 0,
            syn_sent_at: 0,
            reset_wanted: None,
            closes_second: false,
            end_read: false,
            heard_at: 0,
            keep_alive_after: NEVER,
            keep_alives_sent: 0,
            retry_at: NEVER,
        }
    }

    /// Lets a held SYN-ACK go.
    pub fn release(&mut self) {
        if self.state == State::Held {
            (self.state, self.syn_wanted, self.state_due) = (State::Accepting, true, NEVER);
        }
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn read(&mut self, pool: &mut Pool) -> Read {
        if let Some(chunk) = self.receiver.read(pool) {
            Read::Data(chunk)
        } else if self.is_broken() {
            Read::Reset
        } else if self.receiver.has_ended() && !std::mem::replace(&mut self.end_read, true) {
            Read::End
        } else {
            Read::Nothing
        }
    }

    /// Whether [`Socket::read`] has anything to say. It always has, once the socket is broken.
    pub fn has_input(&self) -> bool {
        self.receiver.has_data() || self.is_broken() || (self.receiver.has_ended() && !self.end_read)
    }

    /// Takes all of `bytes`, even before the handshake is over. After [`Socket::shut`] or an error they are dropped.
    pub fn write(&mut self, bytes: &[u8], pool: &mut Pool) {
        if !matches!(self.state, State::Closed(_)) {
            self.sender.write(bytes, pool);
        }
    }

    /// Whether more should be written. Only [`Socket::receive`] makes room.
    pub fn has_room(&self) -> bool {
        !self.is_broken() && self.sender.has_room()
    }

    pub fn is_broken(&self) -> bool {
        matches!(self.state, State::Closed(Some(_)))
    }

    /// Whether every byte written has been acknowledged, or never will be. The FIN does not count.
    pub fn is_delivered(&self) -> bool {
        self.unacknowledged() == 0
    }

    /// The bytes written that the peer has yet to acknowledge.
    pub fn unacknowledged(&self) -> usize {
        self.sender.queued()
    }

    /// Whether the peer acknowledged anything since the last call.
    pub fn take_progress(&mut self) -> bool {
        std::mem::take(&mut self.sender.progressed)
    }

    /// How many segments were sent again since the last call.
    pub fn take_retransmissions(&mut self) -> u32 {
        std::mem::take(&mut self.sender.retransmissions)
    }

    /// Ends the stream, behind what was written.
    pub fn shut(&mut self) {
        self.sender.shut();
    }

    /// Drops all data; the next [`Socket::transmit`] resets the peer. A held SYN is refused, as by a closed port.
    pub fn abort(&mut self) {
        let acknowledgement = Some(self.receiver.next_sequence());
        match self.state {
            State::Held => self.reset_wanted = Some(Reset { sequence: 0, acknowledgement }),
            State::Accepting | State::Open => {
                self.reset_wanted = Some(Reset { sequence: self.sender.next_sequence(), acknowledgement });
            }
            State::Connecting | State::TimeWait | State::Closed(_) => {}
        }
        self.receiver.drop_unread();
        self.close(Some(Error::Reset));
    }

    /// Probes the peer once it has been silent for this long.
    pub fn keep_alive(&mut self, after: Duration) {
        self.keep_alive_after = Micros::try_from(after.as_micros()).unwrap_or(NEVER).max(MILLISECOND);
    }

    /// Whether an ICMP error that quotes this sequence number can be about a segment in flight (RFC 5927).
    pub fn is_in_flight(&self, quoted_sequence: u32) -> bool {
        match self.state {
            State::Connecting | State::Accepting => quoted_sequence == self.sender.initial_sequence(),
            State::Open => self.sender.is_in_flight(quoted_sequence),
            State::Held | State::TimeWait | State::Closed(_) => false,
        }
    }

    /// Heeds an ICMP "too big". `mss` is the path's MTU, less the IP and TCP headers without options.
    pub fn path_mss(&mut self, mss: u16, quoted_sequence: u32) {
        if self.state == State::Open && self.is_in_flight(quoted_sequence) {
            self.sender.narrow_path(mss);
        }
    }

    /// Whether `syn` starts a new connection on the tuple of this finished one (RFC 6191).
    pub fn yields_to(&self, syn: &Header) -> bool {
        match self.state {
            State::Closed(_) => true,
            State::TimeWait => self.receiver.is_older_than(syn),
            _ => false,
        }
    }

    /// As of the last [`Socket::transmit`].
    pub fn deadline(&self) -> Option<Instant> {
        let due = match self.state {
            // Whatever else is due needs the port too.
            _ if self.retry_at != NEVER => self.retry_at,
            State::Open => self.sender.due().min(self.receiver.ack_due()).min(self.keep_alive_due()),
            _ => self.state_due,
        };
        (due != NEVER).then(|| self.epoch.checked_add(Duration::from_micros(due))).flatten()
    }

    fn close(&mut self, error: Option<Error>) {
        (self.state, self.state_due, self.syn_wanted) = (State::Closed(error), NEVER, false);
        self.sender.discard();
        self.receiver.drop_out_of_order();
    }

    fn clock(&self, now: Instant) -> Micros {
        let age = now.saturating_duration_since(self.epoch);
        age.as_secs() * SECOND + Micros::from(age.subsec_micros())
    }

    fn timestamp(&self, now: Micros) -> u32 {
        self.timestamp_offset.wrapping_add((now / MILLISECOND) as u32)
    }
}
