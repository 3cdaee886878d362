//! Timers, and the segments that a socket sends.

use std::time::Instant;

use margay_wire::packet::flag::{ACK, FIN, PSH, RST, SYN};
use margay_wire::tcp::{Header, Options};

use super::{Error, Reset, Socket, State};
use crate::Pool;
use crate::reach::Reach;
use crate::receive::{SYN_WINDOW, WINDOW_SCALE};
use crate::send::{Segment, TimedOut};
use crate::units::{MILLISECOND, Micros, NEVER, SECOND};

/// Repeats of a SYN and of a SYN-ACK, a second apart at first and doubling: 127 and 63 seconds in all.
const SYN_REPEATS: u8 = 6;
const SYN_ACK_REPEATS: u8 = 5;
const LOCAL_SYN_DOUBLINGS: u8 = 2;
const KEEP_ALIVE_PROBES: u8 = 4;
const LONGEST_KEEP_ALIVE_INTERVAL: Micros = 15 * SECOND;
const FULL_PORT_WAIT: Micros = MILLISECOND;

/// Takes a header, the parts of its payload, and the size at which a longer payload is to be cut into segments.
/// False: the port is full.
pub type Emit<'a> = dyn FnMut(&Header, &[&[u8]], u16) -> bool + 'a;

/// The answer to a segment that belongs to no connection. A reset gets none.
pub fn reset_for(header: &Header, payload_len: usize) -> Option<Header> {
    Reset::answering(header, payload_len).map(|reset| reset.header(header.destination_port, header.source_port))
}

impl Reset {
    pub(super) fn answering(header: &Header, payload_len: usize) -> Option<Reset> {
        let length = payload_len as u32 + (header.flags & (SYN | FIN)).count_ones();
        match header.flags & (RST | ACK) {
            0 => Some(Reset { sequence: 0, acknowledgement: Some(header.sequence.wrapping_add(length)) }),
            ACK => Some(Reset { sequence: header.acknowledgement, acknowledgement: None }),
            _ => None,
        }
    }

    fn header(self, source_port: u16, destination_port: u16) -> Header {
        let (acknowledgement, flags) = self.acknowledgement.map_or((0, RST), |number| (number, RST | ACK));
        Header { source_port, destination_port, sequence: self.sequence, acknowledgement, flags, ..Header::default() }
    }
}

impl Socket {
    /// Runs the timers that are due, and emits all that may be sent. A payload is at most one segment or
    /// `largest_payload`, whichever is more: pass 0 for a port without segmentation offload.
    /// If the port fills, nothing is lost, and [`Socket::deadline`] asks for another call soon.
    pub fn transmit(&mut self, now: Instant, pool: &mut Pool, largest_payload: usize, emit: &mut Emit<'_>) {
        let now = self.clock(now);
        if now >= self.state_due {
            self.state_expired();
        }
        if self.state == State::Open && (self.sender.run_timers(now).is_err() || self.run_keep_alive(now).is_err()) {
            self.reset_wanted = Some(Reset { sequence: self.sender.next_sequence(), acknowledgement: None });
            self.close(Some(Error::TimedOut));
        }
        let all_sent = self.send_reset(emit)
            && match self.state {
                State::Connecting | State::Accepting => self.send_syn(now, emit),
                State::Open | State::TimeWait => self.send_stream(now, pool, largest_payload, emit),
                State::Held | State::Closed(_) => true,
            };
        self.retry_at = if all_sent { NEVER } else { now + FULL_PORT_WAIT };
    }

    fn state_expired(&mut self) {
        match (self.state, self.syn_timeouts) {
            (State::Connecting | State::Accepting, _) if self.sender.reach() == Reach::Local => {
                (self.syn_wanted, self.state_due) = (true, NEVER);
                self.syn_timeouts = (self.syn_timeouts + 1).min(LOCAL_SYN_DOUBLINGS);
            }
            (State::Connecting, ..SYN_REPEATS) | (State::Accepting, ..SYN_ACK_REPEATS) => {
                (self.syn_wanted, self.state_due) = (true, NEVER);
                self.syn_timeouts += 1;
            }
            (State::TimeWait, _) => self.close(None),
            _ => self.close(Some(Error::TimedOut)),
        }
    }

    /// While data waits, the sender's own timers watch the peer.
    pub(super) fn keep_alive_due(&self) -> Micros {
        if self.keep_alive_after == NEVER || self.sender.due() != NEVER {
            return NEVER;
        }
        let probing = self.keep_alive_after.min(LONGEST_KEEP_ALIVE_INTERVAL) * Micros::from(self.keep_alives_sent);
        self.keep_alive_after.saturating_add(self.heard_at + probing)
    }

    fn run_keep_alive(&mut self, now: Micros) -> Result<(), TimedOut> {
        if now < self.keep_alive_due() {
            return Ok(());
        }
        if self.keep_alives_sent == KEEP_ALIVE_PROBES {
            return Err(TimedOut);
        }
        // However late this call is, the peer gets its full time to answer.
        self.heard_at += now - self.keep_alive_due();
        self.keep_alives_sent += 1;
        self.sender.ask_for_ack();
        Ok(())
    }

    fn send_reset(&mut self, emit: &mut Emit<'_>) -> bool {
        let (from, to, mss) = (self.local_port, self.remote_port, self.local_mss);
        self.reset_wanted.take_if(|reset| emit(&reset.header(from, to), &[], mss));
        self.reset_wanted.is_none()
    }

    fn send_syn(&mut self, now: Micros, emit: &mut Emit<'_>) -> bool {
        if !self.syn_wanted {
            return true;
        }
        let mut header = Header { sequence: self.sender.initial_sequence(), window: SYN_WINDOW, ..self.header(now) };
        let opens = self.state == State::Connecting;
        if opens {
            (header.flags, header.acknowledgement) = (0, 0);
            header.options.timestamps = (self.sender.reach() == Reach::Internet).then(|| (self.timestamp(now), 0));
        }
        header.flags |= SYN;
        header.options.mss = Some(self.local_mss);
        header.options.window_scale = (opens || self.receiver.scales()).then_some(WINDOW_SCALE);
        header.options.sack_permitted = opens || self.receiver.sacks();
        if !emit(&header, &[], self.local_mss) {
            return false;
        }
        self.sender.retransmissions += u32::from(self.syns_sent > 0);
        (self.syn_wanted, self.syn_sent_at, self.syns_sent) = (false, now, self.syns_sent.saturating_add(1));
        self.state_due = self.state_due.min(now + (self.sender.reach().initial_timeout() << self.syn_timeouts));
        true
    }

    fn send_stream(&mut self, now: Micros, pool: &Pool, largest_payload: usize, emit: &mut Emit<'_>) -> bool {
        self.receiver.prepare_ack(now, self.sender.round_trip(), pool.pressure());
        let (plain, mss) = (self.header(now), self.sender.segment_size());
        // Reports travel alone, so that data segments keep one size.
        while self.receiver.has_report() {
            let mut report = plain;
            self.receiver.write_report(&mut report.options);
            if !emit(&report, &[], mss) {
                return false;
            }
            self.receiver.report_sent(&report.options);
        }
        let receiver = &mut self.receiver;
        let all_sent = self.sender.transmit(now, largest_payload, &mut |segment: Segment<'_>| {
            let flags = ACK | if segment.pushes { PSH } else { 0 } | if segment.ends { FIN } else { 0 };
            let sent = emit(&Header { sequence: segment.sequence, flags, ..plain }, segment.parts, mss);
            if sent {
                receiver.ack_sent();
            }
            sent
        });
        if now >= self.receiver.ack_due() {
            if !emit(&Header { sequence: self.sender.sequence_for_ack(), ..plain }, &[], mss) {
                return false;
            }
            self.receiver.ack_sent();
        }
        all_sent
    }

    fn header(&self, now: Micros) -> Header {
        let timestamps = self.receiver.timestamp_to_echo().map(|echo| (self.timestamp(now), echo));
        Header {
            source_port: self.local_port,
            destination_port: self.remote_port,
            sequence: self.sender.sequence_for_ack(),
            acknowledgement: self.receiver.next_sequence(),
            flags: ACK,
            window: self.receiver.window_field(),
            options: Options { timestamps, ..Options::default() },
        }
    }
}
