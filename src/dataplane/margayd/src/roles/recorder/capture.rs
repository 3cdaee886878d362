//! The on-demand capture: one pcapng file, up to its limits.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use margay_model::config::CAPTURE_OUTPUT;
use margay_model::message::recorder::{CaptureEnd, CaptureOrder, CaptureProgress};
use margay_os::ring::Unread;
use margay_wire::pcapng;

use super::feeds::{self, Feeds};
use super::tally::Tally;

/// After a request to stop, for the workers to close their rings.
const LAST_PACKETS: Duration = Duration::from_secs(1);

pub struct Capture {
    file: File,
    max_bytes: u64,
    deadline: Instant,
    is_stopping: bool,
    pub progress: CaptureProgress,
}

impl Capture {
    pub fn start(order: CaptureOrder, file: OwnedFd, now: Instant) -> Capture {
        let mut capture = Capture {
            file: file.into(),
            max_bytes: order.max_bytes,
            deadline: now + Duration::from_secs(order.seconds.into()),
            is_stopping: false,
            progress: CaptureProgress { id: order.id, bytes: 0, end: None },
        };
        capture.append(pcapng::FILE_HEADER.len(), |mut file| file.write_all(pcapng::FILE_HEADER));
        capture
    }

    pub fn stop(&mut self, now: Instant) {
        self.is_stopping = true;
        self.deadline = self.deadline.min(now + LAST_PACKETS);
    }

    /// True if it took anything.
    pub fn read(&mut self, feeds: &mut Feeds, now: Instant, tally: &mut Tally) -> bool {
        if self.progress.end.is_some() {
            return false;
        }
        let is_over = now >= self.deadline || (self.is_stopping && !feeds.is_open(CAPTURE_OUTPUT));
        let took = feeds.read(CAPTURE_OUTPUT, tally, |blocks, _| self.write(blocks));
        if (is_over && !took) || now >= self.deadline + LAST_PACKETS {
            self.progress.end.get_or_insert(if self.is_stopping { CaptureEnd::Request } else { CaptureEnd::Time });
        }
        if self.progress.end.is_some() {
            feeds.remove(CAPTURE_OUTPUT);
        }
        took
    }

    fn write(&mut self, blocks: Unread) -> usize {
        if self.progress.end.is_some() {
            return 0;
        }
        let room = usize::try_from(self.max_bytes.saturating_sub(self.progress.bytes)).unwrap_or(usize::MAX);
        let fitting = if blocks.len() <= room { blocks } else { blocks.first(feeds::whole_blocks(blocks.first(room))) };
        self.append(fitting.len(), |file| fitting.write_to(file));
        if fitting.len() < blocks.len() {
            self.progress.end.get_or_insert(CaptureEnd::Bytes);
        }
        fitting.len()
    }

    /// All or nothing.
    fn append(&mut self, length: usize, write: impl FnOnce(&File) -> io::Result<()>) {
        match write(&self.file) {
            Ok(()) => self.progress.bytes += length as u64,
            Err(error) => {
                let _ = self.file.set_len(self.progress.bytes);
                self.progress.end = Some(CaptureEnd::Failed(crate::describe(&error)));
            }
        }
    }
}
