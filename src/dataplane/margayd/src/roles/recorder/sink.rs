//! One open output. A reader never finds half a unit in the middle of it.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;

use margay_model::message::recorder::Medium;
use margay_os::ring::Unread;
use rustix::event::{PollFd, PollFlags, Timespec};

use super::framing::Framing;

/// A pipe that polls as writable takes this much without blocking (`PIPE_BUF`).
const SAFE_WRITE: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };

pub struct Sink {
    file: File,
    medium: Medium,
    framing: Framing,
    /// Device and inode.
    identity: (u64, u64),
    /// Of a file, as we left it.
    size: Option<u64>,
    /// What a stream must get before anything else: its header, or the rest of a unit.
    owed: Vec<u8>,
}

/// Why a sink takes no more.
#[derive(Debug)]
pub enum Halt {
    /// Until the reader catches up.
    Blocked,
    /// The file with this inode must be rotated.
    Full(u64),
    /// The file was deleted, or the reader left.
    Gone,
    Failed(io::Error),
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Halt {
        match error.kind() {
            ErrorKind::WouldBlock => Halt::Blocked,
            ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Halt::Gone,
            _ => Halt::Failed(error),
        }
    }
}

impl Sink {
    pub fn new(file: File, medium: Medium, framing: Framing) -> io::Result<Sink> {
        let metadata = file.metadata()?;
        let owed = if matches!(medium, Medium::File { .. }) { Vec::new() } else { framing.header().to_vec() };
        Ok(Sink { file, medium, framing, identity: (metadata.dev(), metadata.ino()), size: None, owed })
    }

    pub fn is_file(&self) -> bool {
        matches!(self.medium, Medium::File { .. })
    }

    pub fn is_same_stream(&self, other: &Sink) -> bool {
        self.identity == other.identity && !other.is_file()
    }

    /// A file that has not been looked at yet.
    pub fn is_new(&self) -> bool {
        self.is_file() && self.size.is_none()
    }

    pub fn owes(&self) -> bool {
        !self.owed.is_empty()
    }

    /// Moves `units` past the whole units that were taken. With none, it still checks the file and writes its header.
    pub fn write(&mut self, units: &mut &[u8]) -> Result<(), Halt> {
        match self.medium {
            Medium::File { limit_bytes } => self.write_file(units, limit_bytes),
            Medium::Stream | Medium::BlockingStream => self.write_stream(units),
        }
    }

    /// The usual case, with no copy: a file that has room for all of it. Otherwise it writes nothing.
    pub fn write_straight(&mut self, blocks: Unread) -> bool {
        let Medium::File { limit_bytes } = self.medium else { return false };
        self.prepare_file().is_ok_and(|size| size + blocks.len() as u64 <= limit_bytes)
            && self.append_with(blocks.len(), |file| blocks.write_to(file)).is_ok()
    }

    fn write_file(&mut self, units: &mut &[u8], limit_bytes: u64) -> Result<(), Halt> {
        let room = usize::try_from(limit_bytes.saturating_sub(self.prepare_file()?)).unwrap_or(usize::MAX);
        let fitting = if units.len() <= room { units.len() } else { self.framing.whole(&units[..room]) };
        self.append(&units[..fitting])?;
        *units = &units[fitting..];
        if units.is_empty() { Ok(()) } else { Err(Halt::Full(self.identity.1)) }
    }

    /// Returns the size. An operator may have deleted or emptied the file since the last write.
    fn prepare_file(&mut self) -> Result<u64, Halt> {
        let metadata = self.file.metadata()?;
        if metadata.nlink() == 0 {
            return Err(Halt::Gone);
        }
        if self.size != Some(metadata.len()) {
            self.size = self.framing.repair(&self.file, metadata.len())?;
        }
        if self.size == Some(0) {
            self.append(self.framing.header())?;
        }
        self.size.ok_or(Halt::Full(self.identity.1))
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.append_with(bytes.len(), |mut file| file.write_all(bytes))
    }

    /// All or nothing.
    fn append_with(&mut self, length: usize, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        let size = self.size.unwrap_or(0);
        // If the cut fails too, the size is off at the next write, which repairs the file.
        write(&self.file).inspect_err(|_| drop(self.file.set_len(size)))?;
        self.size = Some(size + length as u64);
        Ok(())
    }

    fn write_stream(&mut self, units: &mut &[u8]) -> Result<(), Halt> {
        let (sent, result) = self.send(&self.owed);
        self.owed.drain(..sent);
        result?;
        let (sent, result) = self.send(units);
        let mut taken = if result.is_ok() { sent } else { self.framing.whole(&units[..sent]) };
        if taken < sent {
            taken += self.framing.first(&units[taken..]);
            self.owed = units[sent..taken].to_vec();
        }
        *units = &units[taken..];
        Ok(result?)
    }

    /// How much was sent, and why no more.
    fn send(&self, bytes: &[u8]) -> (usize, io::Result<()>) {
        let mut sent = 0;
        while sent < bytes.len() {
            match self.write_without_waiting(&bytes[sent..]) {
                Ok(0) => return (sent, Err(ErrorKind::WriteZero.into())),
                Ok(length) => sent += length,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return (sent, Err(error)),
            }
        }
        (sent, Ok(()))
    }

    fn write_without_waiting(&self, mut bytes: &[u8]) -> io::Result<usize> {
        if self.medium == Medium::BlockingStream {
            let at_once = Timespec { tv_sec: 0, tv_nsec: 0 };
            if rustix::event::poll(&mut [PollFd::new(&self.file, PollFlags::OUT)], Some(&at_once))? == 0 {
                return Err(ErrorKind::WouldBlock.into());
            }
            bytes = &bytes[..bytes.len().min(SAFE_WRITE)];
        }
        (&self.file).write(bytes)
    }
}
