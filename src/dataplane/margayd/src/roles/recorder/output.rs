//! The event file or the capture: a bounded queue before a sink that may be slow, full or away.

use std::collections::VecDeque;
use std::fmt::Display;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use margay_model::AlarmKind;
use margay_model::counters::Counter;
use margay_model::message::recorder::{OutputKind, OutputState, Reopen};
use margay_os::ring::Unread;

use super::framing::Framing;
use super::sink::{Halt, Sink};
use super::tally::Tally;

const QUEUE_BYTES: usize = 16 << 20;
/// Between attempts to open an output, and between checks of an idle one.
const RETRY: Duration = Duration::from_millis(500);
/// The longest that workers are left unread for the sake of a rotation.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub struct Output {
    kind: OutputKind,
    framing: Framing,
    state: State,
    /// Batches of whole units. The first `written` bytes of the first have been written.
    queue: VecDeque<Vec<u8>>,
    written: usize,
    /// The memory that the queue holds.
    held: usize,
    /// When the sink, or the supervisor, is next tried even with nothing to write.
    next_check: Instant,
}

enum State {
    Off,
    Open(Sink),
    Closed,
    /// The supervisor has been asked.
    Reopening {
        since: Instant,
    },
}

impl Output {
    pub fn new(kind: OutputKind) -> Output {
        let framing = match kind {
            OutputKind::Events => Framing::Lines,
            OutputKind::Capture | OutputKind::Tap => Framing::Blocks,
        };
        let queue = VecDeque::new();
        Output { kind, framing, state: State::Off, queue, written: 0, held: 0, next_check: Instant::now() }
    }

    pub fn is_on(&self) -> bool {
        !matches!(self.state, State::Off)
    }

    pub fn is_reopening(&self) -> bool {
        matches!(self.state, State::Reopening { .. })
    }

    /// Whether waiting could get more written.
    pub fn is_holding(&self) -> bool {
        match &self.state {
            State::Open(sink) => sink.owes() || !self.queue.is_empty(),
            State::Reopening { .. } => !self.queue.is_empty(),
            State::Off | State::Closed => false,
        }
    }

    /// Whether taking more might overflow the queue, although a flush or a new file is about to drain it.
    pub fn needs_pause(&self, now: Instant) -> bool {
        let will_drain = match &self.state {
            State::Open(sink) => sink.is_file(),
            State::Reopening { since } => now < *since + LONGEST_PAUSE,
            State::Off | State::Closed => false,
        };
        will_drain && self.held > QUEUE_BYTES / 2
    }

    pub fn change(&mut self, change: OutputState, fds: &mut impl Iterator<Item = OwnedFd>, tally: &mut Tally) {
        let opened = match change {
            OutputState::Off => return self.close(tally),
            OutputState::NoReader => return self.state = State::Closed,
            OutputState::Failed(why) => Err(why),
            OutputState::Open(medium) => match fds.next() {
                Some(fd) => Sink::new(fd.into(), medium, self.framing).map_err(|error| self.describe(error)),
                None => Err(self.describe("the recorder is out of descriptors")),
            },
        };
        match (opened, &self.state) {
            // The old one knows how far the stream has got.
            (Ok(new), State::Open(old)) if old.is_same_stream(&new) => {}
            (Ok(new), _) => self.state = State::Open(new),
            (Err(why), _) => {
                tally.raise(AlarmKind::DiskWriteFailed, why);
                self.state = State::Closed;
            }
        }
    }

    pub fn close(&mut self, tally: &mut Tally) {
        self.discard("it was closed first", tally);
        self.state = State::Off;
    }

    /// Queues whole units for the next flush.
    pub fn push(&mut self, units: Vec<u8>, tally: &mut Tally) {
        if !self.is_on() || units.is_empty() {
            return;
        }
        if self.held + units.capacity() > QUEUE_BYTES {
            self.write(tally);
        }
        if self.held + units.capacity() > QUEUE_BYTES {
            return self.lose(self.worth(&units), "it is not taking them", tally);
        }
        self.held += units.capacity();
        self.queue.push_back(units);
    }

    /// Takes all of these whole blocks or none, and returns how many bytes. What is left waits in its ring, so that
    /// loss happens in the worker, which knows the flow.
    pub fn take(&mut self, blocks: Unread, tally: &mut Tally) -> usize {
        let State::Open(sink) = &mut self.state else { return 0 };
        if !self.queue.is_empty() {
            return 0;
        }
        if !sink.write_straight(blocks) {
            let mut copy = Vec::new();
            blocks.copy_to(&mut copy);
            copy.truncate(self.framing.whole(&copy));
            self.push(copy, tally);
        }
        blocks.len()
    }

    /// Writes what can be written without waiting for a reader. Returns what to ask of the supervisor.
    pub fn flush(&mut self, now: Instant, tally: &mut Tally) -> Option<Reopen> {
        let is_due = now >= self.next_check;
        if is_due {
            self.next_check = now + RETRY;
        }
        let full = match &self.state {
            State::Closed if is_due => None,
            State::Open(sink) if is_due || sink.is_new() || self.is_holding() => match self.write(tally)? {
                Halt::Full(inode) => Some(inode),
                Halt::Gone => {
                    self.state = State::Closed;
                    return None;
                }
                Halt::Blocked | Halt::Failed(_) => return None,
            },
            _ => return None,
        };
        self.state = State::Reopening { since: now };
        Some(Reopen { output: self.kind, full })
    }

    /// The tap has no plaintext to count, so its loss is in bytes of the file, as in the workers.
    fn worth(&self, units: &[u8]) -> u64 {
        if self.kind == OutputKind::Tap { units.len() as u64 } else { self.framing.worth(units) }
    }

    pub fn lose(&self, worth: u64, why: impl Display, tally: &mut Tally) {
        let (counter, alarm, what) = match self.kind {
            OutputKind::Events => (Counter::EventFileLost, AlarmKind::EventsLost, "events"),
            OutputKind::Capture => (Counter::MirrorBytesLost, AlarmKind::MirrorLoss, "packets"),
            OutputKind::Tap => (Counter::TapBytesLost, AlarmKind::MirrorLoss, "frames"),
        };
        tally.counters.add(counter, worth);
        tally.raise(alarm, format_args!("{} missed {what}: {why}", self.kind.setting()));
    }

    fn write(&mut self, tally: &mut Tally) -> Option<Halt> {
        let State::Open(sink) = &mut self.state else { return None };
        let halt = loop {
            let batch = self.queue.front().map_or(&[][..], Vec::as_slice);
            let mut rest = &batch[self.written..];
            let result = sink.write(&mut rest);
            self.written = batch.len() - rest.len();
            if rest.is_empty() {
                self.held -= self.queue.pop_front().map_or(0, |batch| batch.capacity());
                self.written = 0;
            }
            match result {
                Err(halt) => break halt,
                Ok(()) if self.queue.is_empty() => return None,
                Ok(()) => {}
            }
        };
        if let Halt::Failed(error) = &halt {
            let why = crate::describe(error);
            tally.raise(AlarmKind::DiskWriteFailed, self.describe(&why));
            self.discard(why, tally);
        }
        Some(halt)
    }

    fn discard(&mut self, why: impl Display, tally: &mut Tally) {
        while let Some(batch) = self.queue.pop_front() {
            let written = std::mem::take(&mut self.written);
            self.lose(self.worth(&batch[written..]), &why, tally);
        }
        self.held = 0;
    }

    fn describe(&self, problem: impl Display) -> String {
        format!("{}: {problem}", self.kind.setting())
    }
}
