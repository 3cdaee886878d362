//! Tells a dead IPS from one that drops a flow: a datagram goes out, and its answer comes back, through the loop.
//!
//! It is UDP, which needs no state in an IPS that has just restarted. It fills the MTU, so that a path too narrow for
//! our segments counts as dead, and not as dropping every flow.

use std::io::Write;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use margay_model::{Side, Sides};
use margay_port::{Checksum, Offload};
use margay_wire::checksum::Sum;
use margay_wire::frame::{Addresses, Fragment, Kind, Layout, PROTOCOL_UDP, UDP_HEADER, complete_checksum};

use super::Transmit;
use super::wire::Wire;

/// From the range for testing network devices (RFC 2544).
const ADDRESSES: Addresses = Addresses::V4(Ipv4Addr::new(198, 18, 0, 1), Ipv4Addr::new(198, 18, 0, 2));
const PORT: u16 = 19794;
const FIRST_SOURCE_PORT: u16 = 49152;
const UDP_CHECKSUM_AT: usize = 6;
/// An unanswered heartbeat is repeated within its interval, so that a lossy wire does not pass for a dead one.
const TRIES_PER_INTERVAL: u32 = 4;
/// Five intervals. Tries are counted, not time, so that a pause of our own is not held against the IPS.
const MOST_TRIES: u64 = 5 * TRIES_PER_INTERVAL as u64;
const SHORTEST_GAP: Duration = Duration::from_millis(10);
const DIGITS: usize = 16;

pub struct Died;

/// Tries are numbered from 1.
pub struct Heartbeat {
    interval: Duration,
    /// What each end's datagrams begin with. The number follows.
    greetings: Sides<String>,
    source_port: u16,
    latest: u64,
    /// The latest that reached the origin's end, and whether its answer has yet to leave.
    heard: (u64, bool),
    answered: u64,
    answered_was_sent_at: Instant,
    sent_at: [Instant; MOST_TRIES as usize],
    due: Instant,
    is_alive: Option<bool>,
    round_trip: Duration,
    lived: Duration,
    frame: Vec<u8>,
}

impl Heartbeat {
    pub fn new(interval: Duration, mark: u64, now: Instant) -> Heartbeat {
        let greeting = |word| format!("margay heartbeat {word} {mark:016x} ");
        Heartbeat {
            interval,
            greetings: Sides { client: greeting("call"), origin: greeting("answer") },
            source_port: FIRST_SOURCE_PORT | mark as u16,
            latest: 0,
            heard: (0, false),
            answered: 0,
            answered_was_sent_at: now,
            sent_at: [now; MOST_TRIES as usize],
            due: now,
            is_alive: None,
            round_trip: Duration::ZERO,
            lived: Duration::ZERO,
            frame: Vec::new(),
        }
    }

    pub fn set_interval(&mut self, interval: Duration) {
        self.interval = interval;
        self.due = self.due.min(self.sent_at[slot(self.latest)] + interval);
    }

    /// Unknown at first.
    pub fn is_alive(&self) -> Option<bool> {
        self.is_alive
    }

    pub fn round_trip(&self) -> Option<Duration> {
        (self.is_alive == Some(true)).then_some(self.round_trip)
    }

    pub fn latest(&self) -> u64 {
        self.latest
    }

    pub fn answered(&self) -> u64 {
        self.answered
    }

    pub fn due(&self) -> Instant {
        self.due
    }

    /// A clock that runs only while the IPS is known to be alive. It moves with each answer.
    pub fn lived(&self) -> Duration {
        self.lived
    }

    /// What [`Heartbeat::lived`] will show for `now`.
    pub fn lived_at(&self, now: Instant) -> Duration {
        self.lived + now.saturating_duration_since(self.answered_was_sent_at).min(self.interval)
    }

    /// Asks early, as bytes have gone missing. If the IPS answers, failing open will not release them.
    pub fn hurry(&mut self) {
        if self.answered == self.latest {
            self.due = self.due.min(self.answered_was_sent_at + SHORTEST_GAP);
        }
    }

    pub fn give_up(&mut self) {
        self.is_alive = Some(false);
    }

    pub fn run(&mut self, now: Instant, wire: &Wire, transmit: &mut Transmit<'_>) -> Result<(), Died> {
        if let (number, true) = self.heard {
            self.heard.1 = !self.send(Side::Origin, number, wire, transmit);
        }
        if now < self.due {
            return Ok(());
        }
        let unanswered = self.latest - self.answered;
        if unanswered > 0 && unanswered.is_multiple_of(MOST_TRIES) {
            // An IPS that once dropped this flow may go on dropping it for as long as it lasts.
            self.source_port = FIRST_SOURCE_PORT | self.source_port.wrapping_add(1);
        }
        self.latest += 1;
        (self.sent_at[slot(self.latest)], self.due) = (now, now + self.interval / TRIES_PER_INTERVAL);
        self.send(Side::Client, self.latest, wire, transmit);
        if unanswered >= MOST_TRIES && self.is_alive != Some(false) { Err(Died) } else { Ok(()) }
    }

    pub fn receive(&mut self, port: Side, frame: &[u8], layout: &Layout, now: Instant) {
        let is_recent = |number: &u64| *number <= self.latest && self.latest - number < MOST_TRIES;
        let Some(number) = self.number_in(port.other(), frame, layout).filter(is_recent) else { return };
        if port == Side::Origin && number > self.heard.0 {
            self.heard = (number, true);
        } else if port == Side::Client && number > self.answered && number <= self.heard.0 {
            let sent_at = self.sent_at[slot(number)];
            (self.lived, self.round_trip) = (self.lived_at(sent_at), now.saturating_duration_since(sent_at));
            (self.answered, self.answered_was_sent_at, self.is_alive) = (number, sent_at, Some(true));
            if number == self.latest {
                self.due = sent_at + self.interval;
            }
        }
    }

    fn number_in(&self, from: Side, frame: &[u8], layout: &Layout) -> Option<u64> {
        let Kind::Ip { protocol: PROTOCOL_UDP, fragment: Fragment::Whole, .. } = layout.kind else { return None };
        let text = layout.segment(frame).get(UDP_HEADER..)?.strip_prefix(self.greetings[from].as_bytes())?;
        u64::from_str_radix(str::from_utf8(text.get(..DIGITS)?).ok()?, 16).ok()
    }

    fn send(&mut self, from: Side, number: u64, wire: &Wire, transmit: &mut Transmit<'_>) -> bool {
        let path = wire.paths(ADDRESSES)[from];
        let length = wire.mtu - ADDRESSES.header_len();
        let ports = if from == Side::Client { [self.source_port, PORT] } else { [PORT, self.source_port] };
        let frame = &mut self.frame;
        frame.resize(path.header_len(), 0);
        let start = path.emit_ip(PROTOCOL_UDP, length, number as u16, frame);
        frame.extend([ports[0], ports[1], length as u16].map(u16::to_be_bytes).as_flattened());
        frame.extend(Sum::pseudo_header(path.addresses, PROTOCOL_UDP, length).partial());
        // Writing to a vector cannot fail.
        let _ = write!(frame, "{}{number:0DIGITS$x}", self.greetings[from]);
        frame.resize(start + length, b'.');
        // Left to the port just as a segment's is: a wire that spoils those must spoil this too.
        let checksum = if wire.abilities[from].checksums {
            Checksum::Partial { start: start as u16, offset: UDP_CHECKSUM_AT as u16 }
        } else {
            complete_checksum(frame, start, UDP_CHECKSUM_AT);
            Checksum::Unverified
        };
        transmit(from, &[frame], Offload { checksum, segment: None })
    }
}

fn slot(number: u64) -> usize {
    (number % MOST_TRIES) as usize
}
