//! Direct server return, without I/O: frames for a virtual address get a backend's hardware address and leave by the
//! port they came in by. `docs/dsr.md` describes it.
//!
//! Any worker may get any frame, because what they must agree on lies in shared memory. One of them, the
//! leader, also does all that takes a timer.

mod census;
mod checks;
mod directory;
mod forwarding;
mod fragments;
mod local;
mod mailbox;
mod memory;
mod neighbours;
mod plan;
mod table;
mod tarpit;
#[cfg(test)]
mod tests;

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use margay_model::counters::{Counter, Counters};
use margay_model::{Config, Now};
use margay_port::hook::Replies;
use margay_port::{Offload, Verdict};
use margay_wire::frame::{Layout, Mac};

use self::census::Census;
pub use self::checks::Checked;
use self::checks::Checks;
use self::fragments::Strays;
use self::memory::Memory;
pub use self::memory::{SharedWords, WORDS};
use self::neighbours::Neighbours;
use self::plan::Plan;

const BEATS_PER_SECOND: u32 = 4;
const BEAT: Duration = Duration::from_millis(1000 / BEATS_PER_SECOND as u64);

pub struct Setup {
    /// The interface's name, as virtual servers give it.
    pub port: String,
    pub mac: Mac,
    pub mtu: usize,
    /// True in exactly one worker.
    pub leads: bool,
    /// [`WORDS`] words, the same in every worker of the port.
    pub memory: SharedWords,
    pub random: [u8; 16],
}

/// Another station says that it has one of our addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub virtual_server: String,
    pub address: IpAddr,
    pub mac: Mac,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Load {
    pub pool: String,
    pub backend: SocketAddr,
    /// The leader gives those of all workers, and the others none.
    pub connections: u64,
    /// Begun in this worker.
    pub total: u64,
}

/// One worker's handler for all the virtual servers of one port.
pub struct Dsr {
    port: String,
    mac: Mac,
    memory: Memory,
    plan: Plan,
    strays: Strays,
    replies: Replies,
    tally: Tally,
    /// Flows begun, by slot.
    totals: Vec<u64>,
    /// The second, and how many rival claims were passed to the leader in it.
    claims_posted: (u64, u32),
    leader: Option<Box<Leader>>,
}

struct Leader {
    beats: u32,
    next_beat: Instant,
    census: Census,
    neighbours: Neighbours,
    checks: Checks,
}

#[derive(Default)]
struct Tally {
    packets: u64,
    bytes: u64,
    flows: u64,
    evicted: u64,
    untracked: u64,
    denied: u64,
    tarpitted: u64,
    no_backend: u64,
    icmp_errors: u64,
    dropped: u64,
}

impl Dsr {
    /// None if the memory is too short.
    pub fn new(setup: Setup, now: Now) -> Option<Dsr> {
        let leader = setup.leads.then(|| Leader {
            beats: 0,
            next_beat: now.instant,
            census: Census::new(),
            neighbours: Neighbours::default(),
            checks: Checks::new(setup.mac, setup.mtu, setup.random),
        });
        Some(Dsr {
            port: setup.port,
            mac: setup.mac,
            memory: Memory::new(setup.memory, setup.random)?,
            plan: Plan::default(),
            strays: Strays::default(),
            replies: Replies::default(),
            tally: Tally::default(),
            totals: vec![0; directory::SLOTS],
            claims_posted: (0, 0),
            leader: leader.map(Box::new),
        })
    }

    /// Follows each reload, and each change in a backend's health. It moves no TCP connection.
    pub fn configure(&mut self, config: &Config, is_healthy: &dyn Fn(&str, SocketAddr) -> bool, now: Now) {
        let old = std::mem::take(&mut self.plan);
        self.plan = Plan::new(config, &self.port, self.mac, is_healthy, &self.memory, old);
        if let Some(leader) = &mut self.leader {
            leader.neighbours.configure(&self.plan, self.mac, now.instant);
            leader.neighbours.speak(self.mac, &self.memory, now.instant, &mut self.replies);
            leader.checks.configure(&self.plan, now.instant);
        }
    }

    /// A forwarded frame has been rewritten. It goes out of the same port, with the same `offload`.
    #[inline]
    pub fn frame(&mut self, frame: &mut [u8], offload: Offload, now: Now) -> Verdict {
        let layout = Layout::parse(frame);
        // A frame with our own source has come round a loop.
        if layout.link.source == self.mac {
            return Verdict::Consume;
        }
        match self.balance(frame, &layout, offload) {
            Some(verdict) => verdict,
            None => {
                self.answer(frame, &layout, offload, now.instant);
                Verdict::Consume
            }
        }
    }

    /// When [`Dsr::tick`] is next due.
    pub fn deadline(&self) -> Option<Instant> {
        let leader = self.leader.as_ref()?;
        Some(leader.checks.deadline().map_or(leader.next_beat, |due| due.min(leader.next_beat)))
    }

    pub fn tick(&mut self, now: Now) {
        let Some(leader) = &mut self.leader else { return };
        let (plan, memory, replies) = (&self.plan, &self.memory, &mut self.replies);
        for frame in memory.mailbox().collect() {
            leader.receive(&frame, plan, memory, now.instant, replies);
        }
        if now.instant >= leader.next_beat {
            // After a stall, the beats that were missed are not made up.
            leader.next_beat = (leader.next_beat + BEAT).max(now.instant + BEAT / 2);
            leader.beats = (leader.beats + 1) % BEATS_PER_SECOND;
            if leader.beats == 0 {
                memory.advance_clock();
            }
            leader.census.step(plan, memory);
            leader.neighbours.speak(self.mac, memory, now.instant, replies);
        }
        leader.checks.run(memory, now.instant, replies);
    }

    /// The frames that start here.
    pub fn drain(&mut self, send: impl FnMut(&[u8], Offload)) {
        self.replies.drain(send);
    }

    pub fn take_checks(&mut self) -> Vec<Checked> {
        self.leader.as_mut().map(|leader| leader.checks.take_results()).unwrap_or_default()
    }

    /// Those that last. Only the leader knows them.
    pub fn conflicts(&self, now: Now) -> Vec<Conflict> {
        self.leader.as_ref().map(|leader| leader.neighbours.conflicts(&self.plan, now.instant)).unwrap_or_default()
    }

    pub fn loads(&self) -> Vec<Load> {
        let members = self.plan.groups.iter().flat_map(|group| group.members.iter().map(move |member| (group, member)));
        members
            .map(|(group, member)| Load {
                pool: group.pool.name.clone(),
                backend: member.address,
                connections: self.leader.as_ref().map_or(0, |leader| leader.census.connections(member.slot)),
                total: self.totals[member.slot.index()],
            })
            .collect()
    }

    /// Adds what was counted since the last call.
    pub fn take_counters(&mut self, counters: &mut Counters) {
        let tally = std::mem::take(&mut self.tally);
        let counts = [
            (Counter::DsrPackets, tally.packets),
            (Counter::DsrBytes, tally.bytes),
            (Counter::DsrFlows, tally.flows),
            (Counter::DsrFlowsEvicted, tally.evicted),
            (Counter::DsrFlowsUntracked, tally.untracked),
            (Counter::DsrDenied, tally.denied),
            (Counter::DsrTarpitted, tally.tarpitted),
            (Counter::DsrNoBackend, tally.no_backend),
            (Counter::DsrIcmpErrors, tally.icmp_errors),
            (Counter::DsrDropped, tally.dropped),
        ];
        counts.into_iter().filter(|&(_, count)| count > 0).for_each(|(counter, count)| counters.add(counter, count));
    }
}

impl Leader {
    /// Takes a rival's claim or a reply to a check, whose checksum has been verified.
    fn receive(&mut self, frame: &[u8], plan: &Plan, memory: &Memory, now: Instant, replies: &mut Replies) {
        let layout = Layout::parse(frame);
        self.neighbours.note_rival(frame, &layout, plan, now);
        self.checks.receive(frame, &layout, memory, now, replies);
    }
}
