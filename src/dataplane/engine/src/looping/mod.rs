//! A worker's inline loops: their ports, their stages, and each flow's way through them.
//! Nothing here knows what a flow is, so whatever holds plaintext can open a [`Chain`].

mod cable;
mod chain;
mod member;
mod stages;
mod trial;

use std::io;
use std::ops::Range;
use std::time::Instant;

use margay_model::config::MAX_LOOPS;
use margay_model::counters::Counters;
use margay_model::message::monitor::OutputReport;
use margay_monitor::inline::News;
use mio::{Registry, Token};
use slab::Slab;

use self::cable::Cable;
pub(crate) use self::chain::{Back, Chain};
use self::member::Member;
use self::trial::Trials;
use crate::Handle;
use crate::outputs::LoopPorts;

/// The events that are meant for [`Loops::note`].
pub const TOKENS: Range<usize> = 0x8100..0x8100 + 2 * MAX_LOOPS;
/// With this much in one loop's buffers, flows should write to it in small pieces.
const CROWDED_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Loops {
    /// A member that is no longer configured stays until its last flow ends.
    members: Slab<Member>,
    /// The configured members of each stage, in the order of the client's bytes.
    stages: Vec<Vec<usize>>,
    /// Ports and configuration come from different roles, in either order.
    cables: Vec<Cable>,
    /// The loops that could not be opened, with why.
    faults: Vec<(String, String)>,
    worker: usize,
    trials: Trials,
    pub(crate) counters: Counters,
}

impl Loops {
    pub(crate) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(crate) fn is_crowded(&self) -> bool {
        self.members.iter().any(|(_, member)| member.inline.buffered() >= CROWDED_BYTES)
    }

    /// Call [`Loops::detach`] first.
    pub(crate) fn attach(&mut self, ports: LoopPorts, registry: &Registry) -> io::Result<()> {
        (self.worker, self.faults) = (ports.worker, ports.down);
        for (token, (name, ports)) in TOKENS.step_by(2).zip(ports.loops) {
            self.cables.push(Cable::new(name, ports, token, registry)?);
        }
        self.plug_in();
        Ok(())
    }

    /// Flows stay in their loops, and bear the gap as they would a loss.
    pub(crate) fn detach(&mut self) {
        self.cables.clear();
        self.members.iter_mut().for_each(|(_, member)| member.cable = None);
    }

    pub(crate) fn note(&mut self, Token(token): Token) {
        let index = token - TOKENS.start;
        if let Some(cable) = self.cables.get_mut(index / 2) {
            cable.readable[index % 2] = true;
        }
    }

    /// Takes one batch from each port that has frames.
    pub(crate) fn receive(&mut self, now: Instant) {
        for (_, member) in &mut self.members {
            if let Some(cable) = member.cable {
                self.cables[cable].receive(&mut member.inline, now);
            }
        }
    }

    /// A flow whose chain may have something to read.
    pub(crate) fn next_ready(&mut self) -> Option<Handle> {
        for (_, member) in &mut self.members {
            while let Some(news) = member.inline.news() {
                match news {
                    News::Down | News::Up => member.has_news = true,
                    News::Ready(owner) | News::Released(owner) if owner != trial::OWNER => return Some(owner.into()),
                    News::Ready(_) | News::Released(_) => {}
                }
            }
        }
        None
    }

    /// Runs the timers and sends all that is due. Returns when there will be more to do, which may be at once.
    pub(crate) fn flush(&mut self, now: Instant) -> Option<Instant> {
        self.trials.advance(&mut self.members);
        self.members.retain(|_, member| member.is_configured || member.users > 0);
        let Loops { members, cables, .. } = self;
        members.iter_mut().map(|(_, member)| member.flush(member.cable.map(|cable| &mut cables[cable]), now)).min()
    }

    pub(crate) fn has_news(&self) -> bool {
        self.members.iter().any(|(_, member)| member.is_configured && member.has_news)
            || (!self.is_empty() && self.counters != Counters::default())
    }

    /// Of the loops that have counted something, or gone down or up.
    pub fn take_reports(&mut self) -> Vec<OutputReport> {
        let members = self.members.iter_mut().map(|(_, member)| member);
        members.filter(|member| member.is_configured && member.has_news).map(Member::take_report).collect()
    }

    /// Gives each configured member the ports of its name.
    fn plug_in(&mut self) {
        for (_, member) in self.members.iter_mut().filter(|(_, member)| member.is_configured) {
            let name = &member.config.name;
            member.cable = self.cables.iter().position(|cable| cable.name == *name);
            let fault = self.faults.iter().find(|(faulty, _)| faulty == name).map(|(_, why)| why.clone());
            member.refit(self.worker, member.cable.map(|cable| self.cables[cable].abilities()), fault);
        }
    }
}

impl From<Handle> for u64 {
    fn from(handle: Handle) -> u64 {
        u64::from(handle.serial) << u32::BITS | handle.place as u64
    }
}

impl From<u64> for Handle {
    fn from(owner: u64) -> Handle {
        Handle { place: owner as u32 as usize, serial: (owner >> u32::BITS) as u32 }
    }
}
