//! Takes what workers send to the spool, the event file and the capture.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Instant;

use margay_model::account::{Account, Column, Count};
use margay_model::config::PCAP_OUTPUT;
use margay_model::counters::Counter;
use margay_model::event::FlowRecord;
use margay_model::event::ecs::Event;
use margay_model::message::recorder::{OutputKind, Outputs, Reopen, ToRecorder};
use margay_model::{AlarmKind, Config};
use margay_os::Folder;

use super::feeds::Feeds;
use super::framing::{Framing, MAX_LINE};
use super::output::Output;
use super::spool::Spool;
use super::tally::Tally;

/// A larger batch of events is written in several parts, so that it fits the smallest spool.
const BATCH_BYTES: usize = 128 << 10;

pub struct Stores {
    node: String,
    spool: Spool,
    events: Output,
    capture: Output,
    tap: Output,
    lines: Vec<u8>,
    pub feeds: Feeds,
    pub tally: Tally,
}

impl Stores {
    pub fn new(folder: Folder, config: &Config) -> Stores {
        let mut stores = Stores {
            node: config.node.clone().unwrap_or_default(),
            spool: Spool::new(folder, u64::from(config.events.spool_mib) << 20),
            events: Output::new(OutputKind::Events),
            capture: Output::new(OutputKind::Capture),
            tap: Output::new(OutputKind::Tap),
            lines: Vec::new(),
            feeds: Feeds::default(),
            tally: Tally::default(),
        };
        // Repairs the spool now. If that fails, each batch tries again.
        if let Err(error) = stores.spool.next_sequence() {
            stores.spool_failed(&error);
        }
        stores
    }

    pub fn configure(&mut self, outputs: Outputs, fds: Vec<OwnedFd>) {
        // The last packets belong to the file that was in force when they were made.
        self.read_feeds();
        self.node = outputs.node;
        self.spool.cap_bytes = outputs.spool_bytes;
        let mut fds = fds.into_iter();
        for (kind, change) in outputs.changes {
            let output = match kind {
                OutputKind::Events => &mut self.events,
                OutputKind::Capture => &mut self.capture,
                OutputKind::Tap => &mut self.tap,
            };
            output.change(change, &mut fds, &mut self.tally);
        }
    }

    pub fn record(&mut self, message: ToRecorder, account: &Account) {
        match message {
            ToRecorder::Events(records) => {
                let mut rest = records.as_slice();
                while !rest.is_empty() {
                    rest = &rest[self.record_events(rest, account)..];
                }
            }
            ToRecorder::Feed { .. } | ToRecorder::Fed => {}
            ToRecorder::Frames(blocks) => record_blocks(blocks, &mut self.tap, &mut self.tally),
        }
    }

    /// Moves one batch from each worker to the capture. True if there was any that it could take.
    pub fn read_feeds(&mut self) -> bool {
        self.feeds.read(PCAP_OUTPUT, &mut self.tally, |blocks, tally| self.capture.take(blocks, tally))
    }

    /// Forgets the rings that are done with. `is_read` answers for the outputs that are not files.
    pub fn sweep(&mut self, is_read: impl Fn(&str) -> bool) {
        self.feeds.sweep(|output| if output == PCAP_OUTPUT { self.capture.is_on() } else { is_read(output) });
    }

    /// At the exit: counts what is left for an output as lost, unless a worker can still give it to our successor.
    pub fn abandon(&mut self, output: &str) {
        while !self.feeds.is_open(output) && self.feeds.discard(output, "it was closed first", &mut self.tally) {}
    }

    pub fn acknowledge(&mut self, spool_id: &str, sequence: u64) {
        self.spool.acknowledge(spool_id, sequence);
    }

    pub fn flush(&mut self, now: Instant, ask: impl FnMut(Reopen)) {
        let outputs = [&mut self.events, &mut self.capture, &mut self.tap];
        outputs.into_iter().filter_map(|output| output.flush(now, &mut self.tally)).for_each(ask);
    }

    pub fn is_holding(&self) -> bool {
        self.events.is_holding()
            || (self.capture.is_reopening() && self.feeds.has_unread(PCAP_OUTPUT))
            || self.capture.is_holding()
            || self.tap.is_holding()
    }

    pub fn needs_pause(&self, now: Instant) -> bool {
        self.events.needs_pause(now) || self.capture.needs_pause(now) || self.tap.needs_pause(now)
    }

    pub fn close(mut self) -> Tally {
        self.abandon(PCAP_OUTPUT);
        self.events.close(&mut self.tally);
        self.capture.close(&mut self.tally);
        self.tap.close(&mut self.tally);
        if let Err(error) = self.spool.close() {
            self.spool_failed(&error);
        }
        self.tally
    }

    /// Deals with the first few records, and returns how many.
    fn record_events(&mut self, records: &[FlowRecord], account: &Account) -> usize {
        let first = self.spool.next_sequence();
        let mut count = self.write_lines(records, first.as_ref().ok().copied());
        if count == 0 {
            account.add(Column::Unwritable, Count::of(&records[..1]));
            self.tally.raise(AlarmKind::EventsLost, "a worker sent an oversized event");
            return 1;
        }
        match first.and_then(|_| self.spool.append(&mut self.lines, count as u64, &mut self.tally)) {
            Ok(stored) => {
                count = stored as usize;
                account.add(Column::Written, Count::of(&records[..count]));
                self.tally.counters.add(Counter::EventsWritten, stored);
            }
            Err(error) => {
                // Their numbers go to later events. The event file may be on another disk, and gets them without.
                count = self.write_lines(&records[..count], None);
                account.add(Column::Unwritable, Count::of(&records[..count]));
                self.tally.raise(AlarmKind::EventsLost, "the spool cannot be written");
                self.spool_failed(&error);
            }
        }
        if self.events.is_on() {
            self.events.push(self.lines.clone(), &mut self.tally);
        }
        count
    }

    /// Fills `lines` with one batch, which stops short of an oversized event, and returns how many it holds.
    fn write_lines(&mut self, records: &[FlowRecord], first: Option<u64>) -> usize {
        self.lines.clear();
        for (count, record) in records.iter().enumerate() {
            let start = self.lines.len();
            Event::new(record, &self.node, first.map(|first| first + count as u64)).write_line(&mut self.lines);
            if self.lines.len() - start > MAX_LINE {
                self.lines.truncate(start);
                return count;
            }
            if self.lines.len() >= BATCH_BYTES {
                return count + 1;
            }
        }
        records.len()
    }

    fn spool_failed(&mut self, error: &io::Error) {
        self.tally.raise(AlarmKind::DiskWriteFailed, format_args!("the event spool: {}", crate::describe(error)));
    }
}

fn record_blocks(mut blocks: Vec<u8>, output: &mut Output, tally: &mut Tally) {
    let sound = Framing::Blocks.whole(&blocks);
    if sound < blocks.len() {
        output.lose((blocks.len() - sound) as u64, "a worker sent a malformed block", tally);
        blocks.truncate(sound);
    }
    output.push(blocks, tally);
}
