//! Flow ids, and the events and alarms that wait to be sent.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::slice;
use std::sync::Arc;

use margay_model::account::{Account, Column, Count};
use margay_model::counters::{Counter, Counters};
use margay_model::event::{Action, FlowId, FlowRecord, Ingress};
use margay_model::{Alarm, AlarmKind, Now, Reason};

/// Events are held while the recorder restarts. Beyond this many, new ones are lost and counted.
const MAX_EVENTS: usize = 32_768;
/// Flow ids count up from a random number of this many bits, so they fit a signed integer. Neither clock nor index
/// would do: nodes share both, and a clock can step back.
const FIRST_ID_BITS: u32 = 62;

pub struct Reports {
    worker: u16,
    pub stack: Option<Arc<str>>,
    last_id: u64,
    pub events: Vec<FlowRecord>,
    pub account: Account,
    alarms: BTreeMap<AlarmKind, Alarm>,
}

impl Reports {
    pub fn new(worker: u16) -> Reports {
        // The standard library draws this hasher's key from the system.
        let last_id = RandomState::new().hash_one(worker) >> (u64::BITS - FIRST_ID_BITS);
        Reports {
            worker,
            stack: None,
            last_id,
            events: Vec::new(),
            account: Account::default(),
            alarms: BTreeMap::new(),
        }
    }

    /// Only the first of each kind since the last [`Reports::take_alarms`] is kept.
    pub fn raise(&mut self, kind: AlarmKind, detail: &str) {
        self.alarms.entry(kind).or_insert_with(|| kind.because(format!("worker {}: {detail}", self.worker)));
    }

    pub fn has_alarms(&self) -> bool {
        !self.alarms.is_empty()
    }

    pub fn take_alarms(&mut self) -> Vec<Alarm> {
        std::mem::take(&mut self.alarms).into_values().collect()
    }

    pub(crate) fn new_record(&mut self, ingress: Ingress, client: SocketAddr, now: Now) -> FlowRecord {
        self.last_id += 1;
        self.account.add(Column::Owed, Count::FLOW);
        let record = FlowRecord::new(FlowId(self.last_id), self.worker, ingress, client, now.unix_micros);
        FlowRecord { stack: self.stack.clone(), ..record }
    }

    pub(crate) fn event(&mut self, record: FlowRecord, counters: &mut Counters) {
        let count = Count::of(slice::from_ref(&record));
        if record.outcome.reason == Reason::Open {
            self.account.add(Column::Owed, count);
        } else {
            counters.add_reason(record.outcome.reason);
            if record.action == Action::Block {
                counters.add(Counter::FlowsBlocked, 1);
            }
        }
        record.bypassed_for.into_iter().chain([record.outcome.reason]).for_each(|reason| self.alarm_for(reason));
        if self.events.len() < MAX_EVENTS {
            self.events.push(record);
        } else {
            self.account.add(Column::Dropped, count);
            self.raise(AlarmKind::EventsLost, "the recorder does not keep up");
        }
    }

    pub(crate) fn alarm_for(&mut self, reason: Reason) {
        if let Some(kind) = AlarmKind::for_reason(reason) {
            self.raise(kind, reason.advice());
        }
    }
}
