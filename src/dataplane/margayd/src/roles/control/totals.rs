//! The daemon's counters. The supervisor holds a copy, from which a restarted `control` goes on.

use std::time::{Duration, Instant};

use margay_model::account::Count;
use margay_model::counters::{Counter, Counters};
use margay_model::message::supervisor::{FromControl, FromRole};

use crate::roles::parent::Parent;

const SAVE_DELAY: Duration = Duration::from_secs(1);
/// Rules that were renamed or removed leave their names behind. This many still fit a message.
const MAX_RULE_NAMES: usize = 25_000;

#[derive(Default)]
pub struct Totals {
    counters: Counters,
    /// Set while the supervisor's copy is out of date.
    save_at: Option<Instant>,
}

impl Totals {
    pub fn get(&self) -> &Counters {
        &self.counters
    }

    pub fn merge(&mut self, counters: &Counters) {
        self.counters.merge(counters);
        if self.counters.rules.len() > MAX_RULE_NAMES {
            self.counters.rules.clear();
        }
        self.save_at.get_or_insert_with(|| Instant::now() + SAVE_DELAY);
    }

    /// The supervisor's count, which is a total already.
    pub fn set_lost(&mut self, lost: Count) {
        let counts = [(Counter::EventsLost, lost.events), (Counter::FlowsLost, lost.flows)];
        self.counters.counts.extend(counts.into_iter().filter(|&(_, count)| count > 0));
        self.save_at.get_or_insert_with(|| Instant::now() + SAVE_DELAY);
    }

    pub fn save_if_due(&mut self, parent: &mut Parent, now: Instant) {
        if self.save_at.is_some_and(|at| at <= now) {
            self.save(parent);
        }
    }

    /// Call it before showing them, so that no reader sees a counter fall.
    pub fn save(&mut self, parent: &mut Parent) {
        if self.save_at.take().is_some() {
            parent.send(&FromRole::Control(FromControl::Totals(self.counters.clone())));
        }
    }
}
