//! The leader's walk through the tables, which clears what has expired and counts each backend's connections.

use super::directory::{SLOTS, Slot};
use super::memory::Memory;
use super::plan::Plan;
use super::table::Stage;

/// One part for each beat, so that a walk takes two seconds and holds up no frame for long.
const PARTS: usize = 8;

pub struct Census {
    part: usize,
    /// By slot, as of the last whole walk.
    counted: Vec<u32>,
    counting: Vec<u32>,
}

impl Census {
    pub fn new() -> Census {
        Census { part: 0, counted: vec![0; SLOTS], counting: vec![0; SLOTS] }
    }

    pub fn step(&mut self, plan: &Plan, memory: &Memory) {
        let directory = memory.directory();
        memory.flows().sweep(self.part, PARTS, |entry| {
            directory.keep(entry.backend);
            self.counting[entry.backend.index()] += u32::from(entry.stage != Stage::Closing);
        });
        memory.clients().sweep(self.part, PARTS, |_| {});
        memory.fragments().sweep(self.part, PARTS, |_| {});
        self.part = (self.part + 1) % PARTS;
        if self.part == 0 {
            plan.groups.iter().flat_map(|group| &group.members).for_each(|member| directory.keep(member.slot));
            std::mem::swap(&mut self.counted, &mut self.counting);
            self.counting.fill(0);
        }
    }

    pub fn connections(&self, backend: Slot) -> u64 {
        self.counted[backend.index()].into()
    }
}
