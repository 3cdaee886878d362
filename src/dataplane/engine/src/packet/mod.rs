//! The packet engine's side of the wire: frames in, streams out. It knows nothing of flows.
//! `docs/packet-engine.md` says what becomes of each kind of frame.

mod attachment;
mod errors;
mod handover;
mod journal;
mod key;
mod leg;
mod link;
mod news;
mod orphan;
mod outbox;
mod passing;
mod ports;
mod recent;
mod routing;
mod segment;
mod strangers;
mod streams;
mod switch;
mod table;
#[cfg(test)]
mod tests;
mod upkeep;

use std::io;
use std::net::SocketAddr;
use std::ops::Range;
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use margay_model::{Config, Now};
use margay_port::Verdict;
use margay_port::hook::{self, Answer, Hooks, Replies};
use margay_wire::frame::Layout;
use mio::event::Event;
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};

pub use attachment::{Attachment, new_handover, new_journal};
pub use margay_tcp::{Chunk, Read};

use self::handover::{Couriers, Inbox};
use self::journal::Journal;
use self::ports::Ports;
use self::switch::Switch;
use self::table::Table;
use crate::moderation::Moderation;

/// The events that are meant for [`Bridge::note`].
pub const TOKENS: Range<usize> = 0x8000..0x8100;
const MAX_PAIRS: usize = (TOKENS.end - TOKENS.start - 1) / 2;

/// From each port, before the flows have their turn.
const FRAMES_PER_BATCH: usize = 128;
const PARCELS_PER_BATCH: usize = 32;
const TIMERS_PER_FLUSH: usize = 1024;
/// No event announces that a port has room again.
const FULL_PORT_WAIT: Duration = Duration::from_millis(1);
/// Between two orphans' probes, so that the answers do not overflow a port.
const ORPHAN_SPACING: Duration = Duration::from_micros(20);

const _: () = assert!(margay_tcp::HEADROOM >= margay_flow::HEADROOM);

pub struct Bridge {
    ports: Ports,
    /// Whether frames may be waiting, in the order of [`Ports::doors`].
    readable: Vec<bool>,
    inbox: Inbox,
    replies: Replies,
    switch: Switch,
    registry: Registry,
    /// Whether the ports may have counted something.
    was_busy: bool,
    attending: Vec<u32>,
    moderation: Moderation,
}

/// Stands for one terminated connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkId {
    index: u32,
    serial: u32,
}

/// A client whose SYN is held, or whose cookie has come back.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub link: LinkId,
    pub client: SocketAddr,
    pub destination: SocketAddr,
    pub vlan: Option<u16>,
    pub from_outside: bool,
}

impl Bridge {
    pub fn new(attachment: Attachment, config: &Config, registry: &Registry) -> io::Result<Bridge> {
        let Attachment { pairs, worker, inbox, outboxes, journal, adopt_until, hook_key } = attachment;
        if !(1..=MAX_PAIRS).contains(&pairs.len()) || worker >= outboxes.len() {
            let problem = format!("no bridge has {} pairs, or worker {worker} of {}", pairs.len(), outboxes.len());
            return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
        }
        let now = Instant::now();
        let mut table = Table::new(Journal::open(journal)?, now);
        for (nth, orphan) in (0..).zip(table.recover(pairs.len() as u8, now)) {
            table.wake_by(orphan, now + ORPHAN_SPACING * nth);
        }
        let mut bridge = Bridge {
            readable: vec![true; 2 * pairs.len()],
            ports: Ports { pairs, hooks: Hooks::new(config, hook_key), now: Now::read() },
            inbox: Inbox::new(inbox),
            replies: Replies::default(),
            switch: Switch::new(worker, table, Couriers::new(outboxes), adopt_until, now),
            registry: registry.try_clone()?,
            was_busy: false,
            attending: Vec::new(),
            moderation: Moderation::new(now),
        };
        bridge.switch.configure(config);
        bridge.measure_ports();
        for (token, descriptor) in TOKENS.zip(bridge.descriptors()) {
            registry.register(&mut SourceFd(&descriptor), Token(token), Interest::READABLE)?;
        }
        Ok(bridge)
    }

    pub fn configure(&mut self, config: &Config) {
        self.switch.configure(config);
        self.ports.hooks.configure(config);
    }

    pub fn note(&mut self, event: &Event) {
        let index = event.token().0.wrapping_sub(TOKENS.start);
        *self.readable.get_mut(index).unwrap_or(&mut self.inbox.is_ready) = true;
    }

    /// Takes one batch from each port that has frames, and from the other workers.
    pub fn receive(&mut self, now: Now) {
        self.ports.now = now;
        let Bridge { ports, readable, inbox, replies, switch, moderation, .. } = self;
        let mut frames = 0;
        for (door, readable) in ports.doors().zip(readable).filter(|(_, readable)| **readable) {
            let Ports { pairs, hooks, .. } = ports;
            let taken = pairs[usize::from(door.pair)].receive(door.port, FRAMES_PER_BATCH, &mut |frame, offload| {
                let layout = Layout::parse(frame);
                match hooks.frame(&hook::Arrival { frame, layout: &layout, from: door.port, offload, now }, replies) {
                    Answer::Pass => switch.judge(frame, &layout, door, offload, now.instant),
                    Answer::Drop | Answer::Respond => Verdict::Consume,
                }
            });
            *readable = taken >= FRAMES_PER_BATCH;
            frames += taken;
            hooks.end_of_batch(replies);
            let port = ports.at(door);
            replies.drain(|frame, offload| switch.tally.dropped += u64::from(!port.send(&[frame], offload)));
        }
        self.was_busy |= frames > 0;
        moderation.note(frames, now.instant);
        if inbox.is_ready {
            inbox.receive(PARCELS_PER_BATCH, |door, frame, offload| {
                let layout = Layout::parse(frame);
                if door.pair < ports.pair_count()
                    && switch.judge(frame, &layout, door, offload, now.instant) == Verdict::Forward
                {
                    switch.tally.dropped += u64::from(!ports.at(door.across()).send(&[frame], offload));
                }
            });
        }
        switch.couriers.flush();
    }

    /// Runs the timers and sends all that is due. Returns when there will be more to do, which may be at once.
    pub fn flush(&mut self, now: Now) -> Option<Instant> {
        self.ports.now = now;
        let now = now.instant;
        let Bridge { ports, switch, attending, .. } = self;
        // The reset of one connection must leave before the SYN of the next on its tuple.
        switch.outbox.send(ports);
        switch.table.take_touched(attending, TIMERS_PER_FLUSH, now);
        self.was_busy |= !attending.is_empty();
        attending.drain(..).for_each(|index| switch.attend(index as usize, ports, now));
        switch.outbox.send(ports);
        let mut is_full = !switch.outbox.is_empty();
        for port in ports.each() {
            port.flush();
            is_full |= port.has_backlog();
        }
        let has_flows = !(switch.ready.is_empty() && switch.bereft.is_empty() && switch.arrivals.is_empty());
        if has_flows || self.inbox.is_ready || self.readable.contains(&true) {
            return Some(now);
        }
        switch.table.next_due(now).into_iter().chain(is_full.then(|| now + FULL_PORT_WAIT)).min()
    }

    /// How long to let frames gather before waiting for them.
    pub fn pause(&self) -> Option<Duration> {
        self.moderation.pause()
    }

    fn measure_ports(&mut self) {
        self.switch.mtu = self.ports.each().map(|port| port.abilities().mtu).min().unwrap_or_default();
    }

    /// In the order of their tokens.
    fn descriptors(&mut self) -> Vec<RawFd> {
        self.ports.each().map(|port| port.descriptor()).chain([self.inbox.descriptor()]).collect()
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        self.flush(Now::read());
        // The supervisor holds these descriptors too, so closing ours would not end their events.
        for descriptor in self.descriptors() {
            // It fails only for one that was never registered.
            let _ = self.registry.deregister(&mut SourceFd(&descriptor));
        }
    }
}
