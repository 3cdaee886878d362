//! For an owner that holds both ends of a connection, as the inline loop does.

use std::time::{Duration, Instant};

use margay_wire::tcp::Header;

use super::{Setup, Socket, State};
use crate::reach::Reach;
use crate::units::{Micros, NEVER};

/// Counted from the start of each stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts {
    pub written: u64,
    pub is_shut: bool,
    /// At least once. A FIN takes one.
    pub sent: u64,
    /// In order. A FIN takes one.
    pub received: u64,
    pub unread: u64,
}

impl Socket {
    /// A held socket that may be written to before its SYN comes. Give that to [`Socket::answer`], and nothing to
    /// [`Socket::receive`] until then.
    pub fn listen(setup: Setup) -> Socket {
        Socket::new(setup, State::Held)
    }

    pub fn answer(&mut self, syn: &Header, now: Instant) {
        if self.state == State::Held {
            self.synchronize(syn, self.clock(now));
            self.release();
        }
    }

    /// For a new socket from [`Socket::connect`] or [`Socket::listen`] whose peer is another such, across a short
    /// wire: large windows, short timers and no timestamps. It never times out.
    pub fn on_local_wire(mut self) -> Socket {
        self.sender.set_reach(Reach::Local);
        self
    }

    /// A measure from elsewhere, heeded if it is longer than ours. Without timestamps, a socket whose every segment
    /// is repeated too soon never gets one of its own.
    pub fn hint_round_trip(&mut self, round_trip: Duration, now: Instant) {
        let sample = Micros::try_from(round_trip.as_micros()).unwrap_or(NEVER);
        if sample > self.sender.round_trip() {
            self.sender.note_round_trip(sample, self.clock(now));
        }
    }

    #[inline]
    pub fn counts(&self) -> Counts {
        let ((written, sent, is_shut), (received, unread)) = (self.sender.counts(), self.receiver.counts());
        Counts { written: written as u64, is_shut, sent: sent as u64, received: received as u64, unread: unread as u64 }
    }

    /// Visits what was written from `offset` on, which must not have been acknowledged.
    pub fn written_since(&self, offset: u64, visit: impl FnMut(&[u8])) {
        self.sender.written_since(offset as i64, visit);
    }
}
