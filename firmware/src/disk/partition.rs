//! Reading and writing one partition, past the page cache.

use std::fs::{File, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::{FileExt, FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use crate::error::{Context, Result};
use crate::files;

/// The most that is read or written at once.
pub const CHUNK: usize = 1 << 20;
/// Direct I/O wants memory, offsets and lengths to be multiples of the sector size, which is at most this.
const ALIGNMENT: usize = 4096;

pub struct Partition {
    path: PathBuf,
    file: File,
    start: u64,
    size: u64,
    /// A chunk, and room to align it.
    memory: Vec<u8>,
}

impl Partition {
    /// Opens the `size` bytes at `start` of a device or a file.
    pub fn open(path: &Path, start: u64, size: u64) -> Result<Self> {
        let mut flags = OFlags::empty();
        // With this, Linux refuses a device that is mounted or mapped: the running slot, for one.
        flags.set(OFlags::EXCL, path.metadata().cannot("open", path)?.file_type().is_block_device());
        flags.set(OFlags::DIRECT, (start | size).is_multiple_of(ALIGNMENT as u64));
        let open = |flags: OFlags| OpenOptions::new().read(true).write(true).custom_flags(flags.bits() as _).open(path);
        let file = match open(flags) {
            Err(error) if error.kind() == ErrorKind::InvalidInput => open(flags - OFlags::DIRECT),
            opened => opened,
        };
        let file = file.cannot("open", path)?;
        Ok(Self { path: path.into(), file, start, size, memory: vec![0; CHUNK + ALIGNMENT] })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Writes up to a chunk at a multiple of `CHUNK`, and zeros to the end of its last sector.
    pub fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let padded = self.padded(offset, bytes.len());
        let buffer = &mut aligned(&mut self.memory)[..padded];
        buffer[..bytes.len()].copy_from_slice(bytes);
        buffer[bytes.len()..].fill(0);
        self.file.write_all_at(buffer, self.start + offset).cannot("write", &self.path)
    }

    /// After this, what was written is on the disk, and is read from there even without direct I/O.
    pub fn flush(&self) -> Result<()> {
        self.file.sync_all().cannot("flush", &self.path)?;
        #[cfg(target_os = "freebsd")]
        margay_os::drive::flush_cache(&self.file).cannot("flush", &self.path)?;
        files::drop_cache(&self.file);
        Ok(())
    }

    /// Passes the bytes from `from` to `to`, which lie within the partition, to `take` in chunks.
    pub fn read(&mut self, mut from: u64, to: u64, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        while from < to {
            let skipped = from % ALIGNMENT as u64;
            let offset = from - skipped;
            let length = (to - offset).min(CHUNK as u64) as usize;
            let padded = self.padded(offset, length);
            let buffer = &mut aligned(&mut self.memory)[..padded];
            self.file.read_exact_at(buffer, self.start + offset).cannot("read", &self.path)?;
            take(&buffer[skipped as usize..length])?;
            from = offset + length as u64;
        }
        Ok(())
    }

    pub fn read_to_vec(&mut self, from: u64, to: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read(from, to, |chunk| {
            bytes.extend_from_slice(chunk);
            Ok(())
        })?;
        Ok(bytes)
    }

    fn padded(&self, offset: u64, length: usize) -> usize {
        (length.next_multiple_of(ALIGNMENT) as u64).min(self.size - offset) as usize
    }
}

fn aligned(memory: &mut [u8]) -> &mut [u8] {
    let address = memory.as_ptr().addr();
    &mut memory[address.next_multiple_of(ALIGNMENT) - address..]
}
