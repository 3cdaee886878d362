//! Sending. Short frames are gathered for one `sendmmsg`; a long one goes straight from its sender's buffers.

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use super::OffloadHeader;
use crate::sys::check;

const OFFLOAD: usize = size_of::<OffloadHeader>();
const BATCH: usize = 64;
/// Beyond this, a copy costs more than a system call.
const LONGEST_GATHERED: usize = 4096;
/// A frame in more parts than this is gathered whatever its length.
const MOST_PARTS: usize = 32;

pub struct Sender {
    socket: OwnedFd,
    /// Up to `BATCH` frames, each after its offload header.
    gathered: Vec<u8>,
    lengths: Vec<usize>,
    sent: Sent,
    /// Whether a frame that the interface's queue refuses is kept for later, or dropped as a router would.
    pub waits_for_queue: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sent {
    pub frames: u64,
    pub bytes: u64,
    pub dropped: u64,
}

impl Sender {
    pub fn new(socket: OwnedFd) -> Self {
        let gathered = Vec::with_capacity(BATCH * (OFFLOAD + LONGEST_GATHERED));
        Self { socket, gathered, lengths: Vec::with_capacity(BATCH), sent: Sent::default(), waits_for_queue: false }
    }

    /// `false` if there is no room for it now.
    pub fn send(&mut self, offload: &OffloadHeader, parts: &[&[u8]]) -> bool {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        if length > LONGEST_GATHERED && parts.len() < MOST_PARTS {
            self.flush();
            return !self.has_backlog() && self.send_now(offload, parts, length);
        }
        if self.lengths.len() == BATCH {
            self.flush();
            if self.lengths.len() == BATCH {
                return false;
            }
        }
        self.gathered.extend_from_slice(offload);
        parts.iter().for_each(|part| self.gathered.extend_from_slice(part));
        self.lengths.push(OFFLOAD + length);
        true
    }

    pub fn flush(&mut self) {
        while self.has_backlog() {
            let (count, were_sent) = match past_old_outage(|| self.send_gathered()) {
                Ok(count) => (count, true),
                Err(error) if self.is_full(&error) => return,
                Err(_) => (1, false),
            };
            let bytes: usize = self.lengths.drain(..count).sum();
            self.gathered.drain(..bytes);
            self.count(were_sent, count, bytes - count * OFFLOAD);
        }
    }

    pub fn has_backlog(&self) -> bool {
        !self.lengths.is_empty()
    }

    pub fn take_sent(&mut self) -> Sent {
        std::mem::take(&mut self.sent)
    }

    fn send_now(&mut self, offload: &OffloadHeader, parts: &[&[u8]], length: usize) -> bool {
        let mut slices = [IoSlice::new(offload); MOST_PARTS];
        slices[1..].iter_mut().zip(parts).for_each(|(slice, part)| *slice = IoSlice::new(part));
        match past_old_outage(|| socket2::SockRef::from(&self.socket).send_vectored(&slices[..=parts.len()])) {
            Err(error) if self.is_full(&error) => return false,
            outcome => self.count(outcome.is_ok(), 1, length),
        }
        true
    }

    /// How many were sent, or why the first was not.
    fn send_gathered(&self) -> io::Result<usize> {
        // SAFETY: all zeroes are valid for both.
        let (mut messages, mut buffers): ([libc::mmsghdr; BATCH], [libc::iovec; BATCH]) = unsafe { std::mem::zeroed() };
        let mut rest = &self.gathered[..];
        for ((message, buffer), &length) in messages.iter_mut().zip(&mut buffers).zip(&self.lengths) {
            *buffer = libc::iovec { iov_base: rest.as_ptr().cast_mut().cast(), iov_len: length };
            (message.msg_hdr.msg_iov, message.msg_hdr.msg_iovlen) = (buffer, 1);
            rest = &rest[length..];
        }
        let count = self.lengths.len() as u32;
        // SAFETY: the first `count` messages each point at a part of `gathered`, which the kernel only reads.
        check(unsafe { libc::sendmmsg(self.socket.as_raw_fd(), messages.as_mut_ptr(), count, 0) })
            .map(|sent| sent as usize)
    }

    fn is_full(&self, error: &io::Error) -> bool {
        error.kind() == io::ErrorKind::WouldBlock
            || (self.waits_for_queue && error.raw_os_error() == Some(libc::ENOBUFS))
    }

    fn count(&mut self, were_sent: bool, frames: usize, bytes: usize) {
        if were_sent {
            self.sent.frames += frames as u64;
            self.sent.bytes += bytes as u64;
        } else {
            self.sent.dropped += frames as u64;
        }
    }
}

impl AsFd for Sender {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// A socket reports once that its link went down, even if it is up again.
fn past_old_outage(mut send: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    match send() {
        Err(error) if error.raw_os_error() == Some(libc::ENETDOWN) => send(),
        outcome => outcome,
    }
}
