//! What an arriving segment does to a socket (RFC 9293, with the checks of RFC 5961 and RFC 7323).

use std::time::Instant;

use margay_wire::packet::flag::{ACK, FIN, RST, SYN};
use margay_wire::tcp::Header;

use super::{Error, Reset, Socket, State, TIME_WAIT};
use crate::Pool;
use crate::receive::{Place, Receiver};
use crate::units::{MILLISECOND, Micros, NEVER, SECOND};

/// An older echo tells of a pause, not of the path.
const LONGEST_ECHO: Micros = 2 * SECOND;

impl Socket {
    /// The caller has checked the checksum. `payload` may be many segments joined by receive offload.
    pub fn receive(&mut self, header: &Header, payload: &[u8], now: Instant, pool: &mut Pool) {
        let now = self.clock(now);
        match self.state {
            State::Open | State::TimeWait => self.receive_synchronized(header, payload, now, pool),
            State::Connecting => self.receive_answer(header, payload, now, pool),
            State::Held | State::Accepting => self.receive_half_open(header, payload, now, pool),
            State::Closed(_) => self.refuse(header, payload),
        }
    }

    pub(super) fn synchronize(&mut self, syn: &Header, now: Micros) {
        self.receiver = Receiver::new(syn, self.local_mss, self.sender.reach(), now);
        self.sender.synchronize(syn, self.local_mss, self.timestamp_offset);
    }

    fn refuse(&mut self, header: &Header, payload: &[u8]) {
        self.reset_wanted = self.reset_wanted.or(Reset::answering(header, payload.len()));
    }

    fn acknowledges_syn(&self, header: &Header) -> bool {
        header.has(ACK) && self.syns_sent > 0 && header.acknowledgement == self.sender.next_sequence()
    }

    fn receive_answer(&mut self, header: &Header, payload: &[u8], now: Micros, pool: &mut Pool) {
        if !self.acknowledges_syn(header) {
            // An earlier connection on this tuple lingers at the peer. The reset clears it for the next SYN.
            if header.has(ACK) {
                self.refuse(header, payload);
            }
        } else if header.has(RST) {
            self.close(Some(Error::Refused));
        } else if header.has(SYN) {
            self.synchronize(header, now);
            self.open(now);
            self.receiver.take(header.sequence.wrapping_add(1), payload, header.has(FIN), now, pool);
            // The peer cannot speak first until it has this.
            self.receiver.ack_at_once();
        }
    }

    fn receive_half_open(&mut self, header: &Header, payload: &[u8], now: Micros, pool: &mut Pool) {
        let next = self.receiver.next_sequence();
        if header.has(RST) {
            if header.sequence == next {
                self.close(Some(Error::Reset));
            }
        } else if header.has(SYN) {
            // If this SYN is another connection's, its sender resets ours on seeing the answer.
            self.syn_wanted |= self.state == State::Accepting;
        } else if self.acknowledges_syn(header) {
            if self.receiver.place(header, payload.len(), now) == Place::Inside {
                self.open(now);
                self.receive_synchronized(header, payload, now, pool);
            }
        } else if header.has(ACK) {
            self.refuse(header, payload);
        }
    }

    fn open(&mut self, now: Micros) {
        (self.state, self.state_due, self.syn_wanted, self.heard_at) = (State::Open, NEVER, false, now);
        if self.syns_sent == 1 {
            self.sender.note_round_trip(now.saturating_sub(self.syn_sent_at), now);
        }
    }

    fn receive_synchronized(&mut self, header: &Header, payload: &[u8], now: Micros, pool: &mut Pool) {
        if header.has(RST) {
            return self.receive_reset(header, now);
        }
        if header.has(SYN) {
            return self.receiver.challenge(now);
        }
        if !header.has(ACK) {
            return;
        }
        if self.receiver.place(header, payload.len(), now) != Place::Inside {
            return self.receiver.reject(header, payload.len(), now);
        }
        if !self.sender.is_plausible_ack(header.acknowledgement) {
            return self.receiver.challenge(now);
        }
        (self.heard_at, self.keep_alives_sent) = (now, 0);
        let is_fresh = self.receiver.note_timestamp(header, now);
        let is_bare = payload.is_empty() && !header.has(FIN);
        self.sender.acknowledge(header, is_bare, now);
        if !is_bare {
            if is_fresh && payload.len() >= self.sender.segment_size().into() {
                self.measure_echo(header, now);
            }
            let had_ended = self.receiver.has_ended();
            self.receiver.take(header.sequence, payload, header.has(FIN), now, pool);
            self.closes_second |= !had_ended && self.receiver.has_ended() && !self.sender.has_sent_fin();
        }
        if self.state == State::Open && self.receiver.has_ended() && self.sender.is_finished() {
            if self.closes_second {
                self.close(None);
            } else {
                (self.state, self.state_due) = (State::TimeWait, now + TIME_WAIT);
                self.receiver.ack_at_once();
            }
        }
    }

    fn receive_reset(&mut self, header: &Header, now: Micros) {
        // RFC 1337: nothing cuts TIME-WAIT short.
        if self.state == State::TimeWait {
            return;
        }
        if self.receiver.is_expected(header.sequence) {
            self.close(Some(Error::Reset));
        } else if self.receiver.is_in_window(header.sequence) {
            self.receiver.challenge(now);
        }
    }

    /// A socket that only receives has no other measure of the round trip.
    fn measure_echo(&mut self, header: &Header, now: Micros) {
        if let Some((_, echo)) = header.options.timestamps {
            let age = Micros::from(self.timestamp(now).wrapping_sub(echo)) * MILLISECOND;
            if age <= LONGEST_ECHO {
                self.receiver.note_round_trip(age);
            }
        }
    }
}
