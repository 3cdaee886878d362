//! One flow's way through the stages. The client's bytes cross them in order, and the origin's in reverse.

use margay_model::counters::Counter;
use margay_model::event::{FlowRecord, Note};
use margay_model::{Failure, Side};
use margay_monitor::inline::{Chunk, Passage, Returned, Verdict};

use super::Loops;

/// It must be closed.
#[derive(Default)]
pub struct Chain {
    legs: Vec<Leg>,
    names: Vec<String>,
    /// A stage failed open, before the flow began or since.
    has_skipped: bool,
}

#[derive(Clone, Copy)]
struct Leg {
    member: usize,
    passage: Passage,
}

/// What has crossed every stage.
pub enum Back {
    Data(Chunk),
    End,
}

impl Chain {
    /// False if every stage was skipped from the start, and once it is closed.
    pub fn diverts(&self) -> bool {
        !self.legs.is_empty()
    }

    /// Whether more should be written. Reading makes room.
    pub fn has_room(&self, loops: &Loops, from: Side) -> bool {
        self.leg(from, 0).is_some_and(|leg| loops.members[leg.member].inline.has_room(leg.passage, from))
    }

    /// Takes all of `bytes`.
    pub fn write(&self, loops: &mut Loops, from: Side, bytes: &[u8]) {
        if let Some(leg) = self.leg(from, 0) {
            loops.members[leg.member].inline.write(leg.passage, from, bytes);
        }
    }

    pub fn end(&self, loops: &mut Loops, from: Side) {
        if let Some(leg) = self.leg(from, 0) {
            loops.members[leg.member].inline.end(leg.passage, from);
        }
    }

    /// Moves bytes on from stage to stage, and gives what has left the last. What is not read holds the sender back.
    pub fn read(&self, loops: &mut Loops, from: Side) -> Option<Back> {
        let mut leg = self.leg(from, 0)?;
        for next in (1..).map_while(|step| self.leg(from, step)) {
            while loops.members[next.member].inline.has_room(next.passage, from)
                && let Some(back) = leg.read(loops, from)
            {
                let inline = &mut loops.members[next.member].inline;
                match back {
                    Back::Data(chunk) => inline.write(next.passage, from, chunk.bytes()),
                    Back::End => inline.end(next.passage, from),
                }
            }
            leg = next;
        }
        leg.read(loops, from)
    }

    /// An error is a stage's verdict, and the caller must then close the chain.
    pub fn check(&mut self, loops: &mut Loops) -> Result<(), Failure> {
        if self.legs.iter().any(|leg| loops.members[leg.member].inline.is_released(leg.passage)) {
            self.skip(loops);
        }
        for leg in &self.legs {
            let member = &mut loops.members[leg.member];
            let Some(verdict) = member.inline.verdict(leg.passage) else { continue };
            if verdict != Verdict::Down {
                member.count().dropped_flows += 1;
                loops.counters.add(Counter::LoopDrops, 1);
            }
            return Err(member.failure(verdict));
        }
        Ok(())
    }

    /// Unless both ends have come back, each IPS sees resets.
    pub fn close(&mut self, loops: &mut Loops) {
        for leg in self.legs.drain(..) {
            let member = &mut loops.members[leg.member];
            member.inline.close(leg.passage);
            member.users -= 1;
        }
    }

    pub fn describe(&self, record: &mut FlowRecord) {
        record.loops.clone_from(&self.names);
        if self.has_skipped {
            record.note(Note::IpsSkipped);
        }
    }

    pub(super) fn push(&mut self, loops: &mut Loops, key: usize, passage: Passage) {
        let member = &mut loops.members[key];
        member.users += 1;
        member.count().flows += 1;
        self.legs.push(Leg { member: key, passage });
        self.names.push(member.config.name.clone());
    }

    pub(super) fn skip(&mut self, loops: &mut Loops) {
        if !std::mem::replace(&mut self.has_skipped, true) {
            loops.counters.add(Counter::LoopSkipped, 1);
        }
    }

    /// The leg that the bytes from a side cross after `step` others.
    fn leg(&self, from: Side, step: usize) -> Option<Leg> {
        match from {
            Side::Client => self.legs.get(step).copied(),
            Side::Origin => self.legs.iter().nth_back(step).copied(),
        }
    }
}

impl Leg {
    fn read(self, loops: &mut Loops, from: Side) -> Option<Back> {
        let member = &mut loops.members[self.member];
        match member.inline.read(self.passage, from) {
            Returned::Data(chunk) => {
                if !member.inline.is_released(self.passage) {
                    member.count().bytes += chunk.len() as u64;
                    loops.counters.add(Counter::LoopBytes, chunk.len() as u64);
                }
                Some(Back::Data(chunk))
            }
            Returned::End => Some(Back::End),
            Returned::Nothing | Returned::Stopped(_) => None,
        }
    }
}
