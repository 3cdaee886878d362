//! The inline loop: plaintext crosses an IPS as a real TCP connection, both ends of which are here.
//! There is no I/O and no clock. `docs/inline-loop.md` describes the behaviour.
//!
//! A turn of the caller: [`Loop::receive`] each frame; take the [`Loop::news`]; [`Loop::read`] and [`Loop::write`]
//! for the flows; then [`Loop::flush`]. Everywhere, `from` is the side whose bytes they are.

mod conversation;
mod crossing;
mod heartbeat;
mod progress;
mod table;
mod terms;
mod wire;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use margay_model::Side;
pub use margay_port::{Abilities, Offload};
pub use margay_tcp::Chunk;
use margay_tcp::Pool;
use margay_wire::frame::{Layout, checksum_holds};
use margay_wire::tcp::flag::RST;
pub use terms::{News, Passage, Refusal, Returned, Settings, Transmit, Verdict};

use conversation::Conversation;
use crossing::Crossing;
use heartbeat::Heartbeat;
use table::Table;
use wire::{Tuple, Wire};

/// Of one direction: written and not yet read. It is 4 Gbit/s through an IPS that takes a millisecond.
const MOST_OUTSTANDING: u64 = 512 << 10;
/// With this much in buffers, each direction may hold only one write.
const MOST_BUFFERED: usize = 64 << 20;

/// One worker's share of one loop.
pub struct Loop {
    settings: Settings,
    wire: Wire,
    heartbeat: Heartbeat,
    table: Table,
    pool: Pool,
    random: fastrand::Rng,
    /// What the caller was last told of the IPS.
    told_alive: Option<bool>,
}

impl Loop {
    /// Until its first heartbeats go unanswered, it counts as up.
    pub fn new(settings: Settings, now: Instant) -> Loop {
        let mut random = fastrand::Rng::with_seed(settings.seed);
        Loop {
            wire: Wire::new(&settings),
            heartbeat: Heartbeat::new(settings.heartbeat, random.u64(..), now),
            table: Table::new(now),
            // Writers are held back instead: a socket short of memory drops bytes, which would look like a verdict.
            pool: Pool::new(usize::MAX),
            random,
            told_alive: None,
            settings,
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Open passages go on, with the MACs, VLAN and ports that they began with.
    pub fn configure(&mut self, settings: Settings) {
        self.wire = Wire::new(&settings);
        self.heartbeat.set_interval(settings.heartbeat);
        self.settings = settings;
    }

    pub fn is_up(&self) -> bool {
        self.heartbeat.is_alive() != Some(false)
    }

    /// Of the last heartbeat, there and back. None while the IPS is not known to be alive.
    pub fn round_trip(&self) -> Option<Duration> {
        self.heartbeat.round_trip()
    }

    /// The bytes of buffer in use, counting chunks that the caller still holds.
    pub fn buffered(&self) -> usize {
        self.pool.used()
    }

    /// Those that are open, and those whose last frames are still crossing.
    pub fn passages(&self) -> usize {
        self.table.len()
    }

    /// Starts a connection through the IPS. It may be written to at once. `owner` comes back in the [`News`].
    pub fn open(
        &mut self,
        client: SocketAddr,
        origin: SocketAddr,
        owner: u64,
        now: Instant,
    ) -> Result<Passage, Refusal> {
        if !self.is_up() {
            return Err(Refusal::Down);
        }
        let wanted = Tuple::new(client, origin, &self.settings.port_map);
        let tuple = self.table.free_tuple(wanted, &mut self.random, now).ok_or(Refusal::Full)?;
        let conversation = Conversation::new(tuple, &self.wire, &mut self.random, now);
        Ok(self.table.insert(tuple, owner, Crossing::new(conversation)))
    }

    /// The client and the origin as the IPS sees them.
    pub fn seen_as(&self, passage: Passage) -> Option<(SocketAddr, SocketAddr)> {
        self.table.get(passage).map(|entry| entry.tuple.ends())
    }

    /// Whether more should be written. Only [`Loop::read`] of the same direction is sure to make room, so ask again
    /// after that. A direction with nothing outstanding always has room, unless the passage has stopped.
    pub fn has_room(&self, passage: Passage, from: Side) -> bool {
        let limit = if self.pool.used() < MOST_BUFFERED { MOST_OUTSTANDING } else { 1 };
        self.table.get(passage).is_some_and(|it| !it.crossing.is_stopped() && it.crossing.outstanding(from) < limit)
    }

    /// The bytes that were written and not yet read.
    pub fn outstanding(&self, passage: Passage, from: Side) -> u64 {
        self.table.get(passage).map_or(0, |entry| entry.crossing.outstanding(from))
    }

    /// What [`Loop::read`] would say with [`Returned::Stopped`], for a caller that cannot read now.
    pub fn verdict(&self, passage: Passage) -> Option<Verdict> {
        self.table.get(passage)?.crossing.verdict()
    }

    /// Whether it has failed open; see [`News::Released`].
    pub fn is_released(&self, passage: Passage) -> bool {
        self.table.get(passage).is_some_and(|entry| entry.crossing.is_released())
    }

    /// Takes all of `bytes`, with room or without.
    pub fn write(&mut self, passage: Passage, from: Side, bytes: &[u8]) {
        self.table.change(passage, |crossing| crossing.write(from, bytes, &mut self.pool));
    }

    /// Ends one direction, behind what was written.
    pub fn end(&mut self, passage: Passage, from: Side) {
        self.table.change(passage, |crossing| crossing.end(from));
    }

    /// What has come back, in order. A caller that cannot pass it on yet just does not read: that is no verdict.
    /// [`News::Ready`] is not repeated for what was left unread.
    pub fn read(&mut self, passage: Passage, from: Side) -> Returned {
        self.table.read(passage, from, &mut self.pool)
    }

    /// Every passage must be closed, however it ended. Unless both its ends came back, the IPS sees resets.
    pub fn close(&mut self, passage: Passage) {
        self.table.change(passage, Crossing::close);
    }

    /// Takes a frame that arrived on the inside ([`Side::Client`]) or outside port. What is not ours is ignored.
    pub fn receive(&mut self, port: Side, frame: &[u8], offload: Offload, now: Instant) {
        let layout = Layout::parse(frame);
        // Suricata sends the resets for both ends from one port, so a reset goes by its address alone.
        let is_reset = || layout.tcp(frame).is_some_and(|(header, _)| header.has(RST));
        let Some(path) = layout.path() else { return };
        let port = match path.link.destination {
            mac if mac == self.settings.macs[port] => port,
            mac if mac == self.settings.macs[port.other()] && is_reset() => port.other(),
            _ => return,
        };
        if offload.needs_verifying() && !checksum_holds(frame, &layout) {
            return;
        }
        let Some((header, payload)) = layout.tcp(frame) else {
            return self.heartbeat.receive(port, frame, &layout, now);
        };
        let tuple = Tuple::arriving(port, path.addresses, &header);
        self.table.change_at(tuple, |crossing| crossing.receive(port, &header, payload, now, &mut self.pool));
    }

    /// Does not wait for the heartbeat, as when the ports are gone. An answered heartbeat brings the loop up again.
    pub fn declare_dead(&mut self) {
        self.heartbeat.give_up();
        let (fails_open, answered) = (self.settings.fails_open, self.heartbeat.answered());
        self.table.change_all(|crossing| crossing.lose_ips(fails_open, answered, &mut self.pool));
    }

    /// Runs the timers and sends all that is due. Returns when to call it again: `now`, if news is waiting.
    /// It is cheap when there is nothing to do.
    pub fn flush(&mut self, now: Instant, transmit: &mut Transmit<'_>) -> Instant {
        // First, so that a full port delays it least, and so that this turn's bytes count as sent after it.
        if self.heartbeat.run(now, &self.wire, transmit).is_err() {
            self.declare_dead();
        }
        let Loop { wire, heartbeat, pool, .. } = self;
        let hold = self.settings.hold.max(2 * self.settings.heartbeat);
        let mut turn = conversation::Turn { now, hold, wire, heartbeat, pool, transmit };
        let due = self.table.attend(&mut turn);
        if self.table.has_news() || self.told_alive != self.heartbeat.is_alive() {
            return now;
        }
        due.map_or(self.heartbeat.due(), |due| due.min(self.heartbeat.due()))
    }

    /// Takes the next piece of news.
    pub fn news(&mut self) -> Option<News> {
        if self.told_alive != self.heartbeat.is_alive() {
            self.told_alive = self.heartbeat.is_alive();
            return Some(if self.is_up() { News::Up } else { News::Down });
        }
        self.table.news()
    }
}
