//! The recorder's end of the workers' rings. Nothing in them is trusted: a worker can spoil only its own packets.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;

use margay_model::AlarmKind;
use margay_model::config::MAX_OUTPUTS;
use margay_model::counters::Counter;
use margay_os::ring::{Reader, Unread};
use margay_wire::pcapng::{self, Head};

use super::framing::Framing;
use super::tally::Tally;

/// Every output with the file and the capture, and as many that have just been replaced.
const FEEDS_PER_WORKER: usize = 2 * (MAX_OUTPUTS + 2);
/// From one ring, before the others get their turn.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Feeds(VecDeque<Feed>);

struct Feed {
    output: String,
    /// None once that worker has gone.
    worker: Option<usize>,
    ring: Reader,
}

impl Feeds {
    pub fn add(&mut self, worker: usize, output: String, ring: Option<OwnedFd>, tally: &mut Tally) {
        let count = self.0.iter().filter(|feed| feed.worker == Some(worker) && !feed.is_finished()).count();
        let opened = match ring {
            Some(_) if count >= FEEDS_PER_WORKER || self.0.len() >= 512 * FEEDS_PER_WORKER => Err("too many".into()),
            Some(ring) => Reader::open(ring).map_err(|error| crate::describe(&error)),
            None => Err("out of descriptors".into()),
        };
        match opened {
            Ok(ring) => {
                // A dead recorder may have left it set.
                ring.set_wanted(false);
                self.0.push_back(Feed { output, worker: Some(worker), ring });
            }
            Err(why) => tally.raise(AlarmKind::MirrorLoss, format_args!("a worker's ring was refused: {why}")),
        }
    }

    /// What it had published is still read.
    pub fn worker_left(&mut self, worker: usize) {
        self.0.iter_mut().filter(|feed| feed.worker == Some(worker)).for_each(|feed| feed.worker = None);
    }

    /// Offers `take` one batch of whole blocks from each ring of `output`; it says how many bytes it has dealt with.
    /// True if there were any.
    pub fn read(&mut self, output: &str, tally: &mut Tally, mut take: impl FnMut(Unread, &mut Tally) -> usize) -> bool {
        let mut served = None;
        for (at, feed) in self.0.iter_mut().enumerate().filter(|(_, feed)| feed.output == output) {
            let Some(unread) = feed.ring.unread().filter(|unread| !unread.is_empty()) else { continue };
            let taken = match whole_blocks(unread.first(BATCH_BYTES)) {
                0 => {
                    lose(output, unread.len() as u64, "a worker sent a malformed block", tally);
                    unread.len()
                }
                length => take(unread.first(length), tally),
            };
            feed.ring.release(taken);
            served = served.or((taken > 0).then_some(at));
        }
        // It goes last next time, or a slow output would starve the other workers.
        let first = served.and_then(|at| self.0.remove(at));
        self.0.extend(first);
        served.is_some()
    }

    /// Empties the rings of `output` by one batch each, and counts the plaintext as lost. True if there was any.
    pub fn discard(&mut self, output: &str, why: &str, tally: &mut Tally) -> bool {
        self.read(output, tally, |blocks, tally| {
            let mut copy = Vec::new();
            blocks.copy_to(&mut copy);
            lose(output, Framing::Blocks.worth(&copy), why, tally);
            blocks.len()
        })
    }

    /// Tells the workers whether `output` has a reader.
    pub fn set_wanted(&self, output: &str, is_wanted: bool) {
        self.0.iter().filter(|feed| feed.output == output).for_each(|feed| feed.ring.set_wanted(is_wanted));
    }

    pub fn has_unread(&self, output: &str) -> bool {
        self.0.iter().any(|feed| feed.output == output && feed.has_unread())
    }

    /// Whether a worker may still write to `output`.
    pub fn is_open(&self, output: &str) -> bool {
        self.0.iter().any(|feed| feed.output == output && !feed.is_finished())
    }

    pub fn remove(&mut self, output: &str) {
        self.0.retain(|feed| feed.output != output);
    }

    /// Unmaps the rings that will get no more, once they are empty or `is_read` denies that their output is.
    pub fn sweep(&mut self, is_read: impl Fn(&str) -> bool) {
        self.0.retain(|feed| !feed.is_finished() || (feed.has_unread() && is_read(&feed.output)));
    }
}

impl Feed {
    fn is_finished(&self) -> bool {
        self.worker.is_none() || self.ring.is_closed()
    }

    fn has_unread(&self) -> bool {
        self.ring.unread().is_some_and(|unread| !unread.is_empty())
    }
}

/// The blocks that `bytes` start with, up to the first that is cut or unsound, each with its frame.
pub fn packets(mut bytes: Unread<'_>) -> impl Iterator<Item = (Head, Unread<'_>)> {
    std::iter::from_fn(move || {
        let head = Head::parse(&bytes.array()?)?;
        let trailing_length = u32::from_le_bytes(bytes.after(head.block_len - size_of::<u32>()).array()?);
        let frame = bytes.after(pcapng::BEFORE_FRAME).first(head.captured);
        bytes = bytes.after(head.block_len);
        (trailing_length as usize == head.block_len).then_some((head, frame))
    })
    .fuse()
}

/// The length of the sound blocks that `bytes` start with.
pub fn whole_blocks(bytes: Unread) -> usize {
    packets(bytes).map(|(head, _)| head.block_len).sum()
}

fn lose(output: &str, bytes: u64, why: &str, tally: &mut Tally) {
    if bytes > 0 {
        tally.counters.add(Counter::MirrorBytesLost, bytes);
        tally.raise(AlarmKind::MirrorLoss, format_args!("the output {output} missed packets: {why}"));
    }
}
