//! What became of the events that one worker process owes, kept in memory that outlives it and the recorder.

use std::iter::Sum;
use std::ops::{Add, Deref, Sub};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use serde::{Deserialize, Serialize};

use crate::Reason;
use crate::event::FlowRecord;

/// A number of events, and how many of them end a flow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    pub events: u64,
    pub flows: u64,
}

/// Each has one writer: the worker the first four, and the recorder the rest.
#[derive(Clone, Copy)]
pub enum Column {
    /// A flow's last event is owed from the moment that the flow begins.
    Owed,
    Dropped,
    Sent,
    /// Sent to a recorder that died before it dealt with them.
    Stranded,
    Written,
    Unwritable,
}

/// The worker, the recorder and the supervisor each hold a view of it. Whatever is in it, nothing panics.
pub struct Account {
    words: Box<dyn Deref<Target = [AtomicU64]>>,
}

const IS_BEING_READ: usize = 2 * (Column::Unwritable as usize + 1);

impl Count {
    pub const FLOW: Count = Count { events: 1, flows: 1 };

    pub fn of(records: &[FlowRecord]) -> Count {
        let flows = records.iter().filter(|record| record.outcome.reason != Reason::Open).count();
        Count { events: records.len() as u64, flows: flows as u64 }
    }
}

impl Account {
    pub const WORDS: usize = IS_BEING_READ + 1;

    /// None if there are too few words.
    pub fn new(words: impl Deref<Target = [AtomicU64]> + 'static) -> Option<Account> {
        (words.len() >= Account::WORDS).then(|| Account { words: Box::new(words) })
    }

    pub fn add(&self, column: Column, count: Count) {
        self.set(column, self.get(column) + count);
    }

    /// For the worker, when the recorder has a successor. Returns what the last one took with it.
    pub fn write_off_sent(&self) -> Count {
        let stranded = self.get(Column::Sent) - self.get(Column::Written) - self.get(Column::Unwritable);
        let fresh = stranded - self.get(Column::Stranded);
        self.add(Column::Stranded, fresh);
        fresh
    }

    /// What is known to be lost while the worker lives.
    pub fn lost(&self) -> Count {
        [Column::Dropped, Column::Stranded, Column::Unwritable].into_iter().map(|column| self.get(column)).sum()
    }

    /// What is lost besides, once the worker is gone and no recorder reads its link.
    pub fn outstanding(&self) -> Count {
        self.get(Column::Owed) - self.get(Column::Written) - self.lost()
    }

    pub fn is_being_read(&self) -> bool {
        self.words[IS_BEING_READ].load(SeqCst) != 0
    }

    pub fn set_being_read(&self, is_being_read: bool) {
        self.words[IS_BEING_READ].store(is_being_read.into(), SeqCst);
    }

    fn get(&self, column: Column) -> Count {
        let at = 2 * column as usize;
        Count { events: self.words[at].load(SeqCst), flows: self.words[at + 1].load(SeqCst) }
    }

    fn set(&self, column: Column, count: Count) {
        let at = 2 * column as usize;
        self.words[at].store(count.events, SeqCst);
        self.words[at + 1].store(count.flows, SeqCst);
    }
}

impl Default for Account {
    /// One that no other process sees.
    fn default() -> Account {
        Account { words: Box::new(Vec::from_iter((0..Account::WORDS).map(|_| AtomicU64::new(0)))) }
    }
}

impl Add for Count {
    type Output = Count;

    fn add(self, other: Count) -> Count {
        Count { events: self.events.saturating_add(other.events), flows: self.flows.saturating_add(other.flows) }
    }
}

impl Sub for Count {
    type Output = Count;

    fn sub(self, other: Count) -> Count {
        Count { events: self.events.saturating_sub(other.events), flows: self.flows.saturating_sub(other.flows) }
    }
}

impl Sum for Count {
    fn sum<I: Iterator<Item = Count>>(counts: I) -> Count {
        counts.fold(Count::default(), Count::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flows(count: u64) -> Count {
        Count { events: count, flows: count }
    }

    #[test]
    fn each_loss_is_counted_once() {
        let account = Account::default();
        account.add(Column::Owed, flows(100));
        account.add(Column::Dropped, flows(1));
        account.add(Column::Sent, flows(50));
        account.add(Column::Written, flows(40));
        account.add(Column::Unwritable, flows(2));
        assert_eq!((account.write_off_sent(), account.write_off_sent()), (flows(8), flows(0)));
        account.add(Column::Sent, flows(4));
        assert_eq!(account.write_off_sent(), flows(4));
        assert_eq!((account.lost(), account.outstanding()), (flows(15), flows(45)));
    }
}
