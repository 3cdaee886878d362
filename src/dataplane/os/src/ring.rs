//! A queue of bytes in memory that two processes share: one writes, the other reads, and neither waits.
//!
//! Both positions are in the shared file, so a new reader goes on where a dead one stopped, and what a dead writer
//! published can still be read. Whatever one side stores there, the other stays within the mapping.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, fstat, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

/// Before the bytes. A multiple of every page size.
const HEADER: usize = 64 << 10;
pub const MAX_CAPACITY: usize = 256 << 20;
/// A file that shrank would fault whoever has it mapped.
const FIXED_SIZE: SealFlags = SealFlags::SHRINK.union(SealFlags::GROW);

/// Offsets in the header. Each side's words have a cache line of their own.
#[derive(Clone, Copy)]
enum Word {
    Written = 0,
    Closed = 8,
    Read = 128,
    Wanted = 256,
}

pub struct Writer {
    file: OwnedFd,
    memory: Memory,
    written: u64,
}

pub struct Reader {
    memory: Memory,
    read: u64,
}

/// Published bytes. A hostile writer may still change them, so they are copied or given to the kernel, never borrowed.
#[derive(Clone, Copy)]
pub struct Unread<'a> {
    memory: &'a Memory,
    position: u64,
    length: usize,
}

/// The header, and then the bytes twice in a row, so that nothing wraps around.
struct Memory {
    start: NonNull<u8>,
    capacity: usize,
}

impl Writer {
    /// `capacity` is a power of two, from 64 KiB to [`MAX_CAPACITY`].
    pub fn new(capacity: usize) -> io::Result<Writer> {
        let file = File::from(memfd_create(c"margay-ring", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        grow(&file, (HEADER + capacity) as u64)?;
        fcntl_add_seals(&file, FIXED_SIZE | SealFlags::SEAL)?;
        let memory = Memory::map(file.as_fd(), ProtFlags::READ | ProtFlags::WRITE)?;
        Ok(Writer { file: file.into(), memory, written: 0 })
    }

    /// For [`Reader::open`].
    pub fn share(&self) -> io::Result<OwnedFd> {
        self.file.try_clone()
    }

    #[inline]
    pub fn room(&self) -> usize {
        let used = self.written.wrapping_sub(self.memory.word(Word::Read).load(Acquire));
        (self.memory.capacity as u64).saturating_sub(used) as usize
    }

    /// The next `length` bytes, to be filled in. They hold whatever was there before.
    #[inline]
    pub fn append(&mut self, length: usize) -> Option<&mut [u8]> {
        if length > self.room() {
            return None;
        }
        let start = self.memory.at(self.written);
        self.written += length as u64;
        // SAFETY: `length` is at most the capacity, so the range is mapped. The reader has it mapped read-only.
        Some(unsafe { std::slice::from_raw_parts_mut(start, length) })
    }

    /// Lets the reader see all that was appended.
    pub fn publish(&mut self) {
        self.memory.word(Word::Written).store(self.written, Release);
    }

    /// What the reader last said with [`Reader::set_wanted`].
    pub fn is_wanted(&self) -> bool {
        self.memory.word(Word::Wanted).load(Acquire) != 0
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.publish();
        self.memory.word(Word::Closed).store(1, Release);
    }
}

impl Reader {
    pub fn open(file: impl AsFd) -> io::Result<Reader> {
        let memory = Memory::map(file.as_fd(), ProtFlags::READ)?;
        let read = memory.word(Word::Read).load(Acquire);
        Ok(Reader { memory, read })
    }

    /// None if the writer claims more than the ring holds.
    pub fn unread(&self) -> Option<Unread<'_>> {
        let length = self.memory.word(Word::Written).load(Acquire).wrapping_sub(self.read);
        let unread = Unread { memory: &self.memory, position: self.read, length: length as usize };
        (length <= self.memory.capacity as u64).then_some(unread)
    }

    /// Gives the room of the first `length` unread bytes back to the writer.
    pub fn release(&mut self, length: usize) {
        self.read = self.read.wrapping_add(length as u64);
        self.memory.word(Word::Read).store(self.read, Release);
    }

    /// Whether the writer has published its last byte. One that was killed never says so.
    pub fn is_closed(&self) -> bool {
        self.memory.word(Word::Closed).load(Acquire) != 0
    }

    pub fn set_wanted(&self, is_wanted: bool) {
        self.memory.word(Word::Wanted).store(is_wanted.into(), Release);
    }
}

impl<'a> Unread<'a> {
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// At most `length` bytes from the start.
    pub fn first(self, length: usize) -> Unread<'a> {
        Unread { length: self.length.min(length), ..self }
    }

    /// Without the first `length` bytes.
    pub fn after(self, length: usize) -> Unread<'a> {
        let length = self.length.min(length);
        Unread { position: self.position.wrapping_add(length as u64), length: self.length - length, ..self }
    }

    /// A copy of the first bytes.
    #[inline]
    pub fn array<const N: usize>(&self) -> Option<[u8; N]> {
        // SAFETY: the range is mapped, and any bytes are a valid array. Volatile, so that they are fetched only once.
        (N <= self.length).then(|| unsafe { self.memory.at(self.position).cast::<[u8; N]>().read_volatile() })
    }

    pub fn copy_to(&self, out: &mut Vec<u8>) {
        out.reserve(self.length);
        // SAFETY: the source is mapped, the room has been reserved, and the copy initialises all that is added.
        unsafe {
            ptr::copy_nonoverlapping(self.memory.at(self.position), out.as_mut_ptr().add(out.len()), self.length);
            out.set_len(out.len() + self.length);
        }
    }

    /// Writes all of it to a descriptor that blocks, with no copy on the way.
    pub fn write_to(mut self, file: impl AsFd) -> io::Result<()> {
        while !self.is_empty() {
            // SAFETY: the range is mapped, and the kernel only reads it.
            let written =
                unsafe { libc::write(file.as_fd().as_raw_fd(), self.memory.at(self.position).cast(), self.length) };
            match usize::try_from(written).map_err(|_| io::Error::last_os_error()) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(written) => self = self.after(written),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Memory {
    fn map(file: BorrowedFd, access: ProtFlags) -> io::Result<Memory> {
        let is_fixed = fcntl_get_seals(file).is_ok_and(|seals| seals.contains(FIXED_SIZE));
        let capacity = usize::try_from(fstat(file)?.st_size).unwrap_or(0).saturating_sub(HEADER);
        if !is_fixed || !capacity.is_power_of_two() || !(HEADER..=MAX_CAPACITY).contains(&capacity) {
            return Err(io::Error::new(ErrorKind::InvalidData, "the shared file is not a ring"));
        }
        let whole = HEADER + 2 * capacity;
        // SAFETY: the kernel picks the address, so no existing memory is replaced.
        let start = unsafe { mmap_anonymous(ptr::null_mut(), whole, ProtFlags::empty(), MapFlags::PRIVATE) }?;
        let memory = Memory { start: NonNull::new(start.cast()).ok_or(ErrorKind::OutOfMemory)?, capacity };
        for (at, length, access, offset) in [
            (0, HEADER, ProtFlags::READ | ProtFlags::WRITE, 0),
            (HEADER, capacity, access, HEADER),
            (HEADER + capacity, capacity, access, HEADER),
        ] {
            let flags = MapFlags::SHARED | MapFlags::FIXED;
            // SAFETY: this replaces only a part of the range that was reserved above.
            unsafe { mmap(start.byte_add(at), length, access, flags, file, offset as u64) }?;
        }
        Ok(memory)
    }

    #[inline]
    fn word(&self, word: Word) -> &AtomicU64 {
        // SAFETY: the word is aligned, is mapped as long as `self` lives, and is only ever used atomically.
        unsafe { AtomicU64::from_ptr(self.start.as_ptr().add(word as usize).cast()) }
    }

    /// A whole capacity is mapped from here on.
    #[inline]
    fn at(&self, position: u64) -> *mut u8 {
        self.start.as_ptr().wrapping_add(HEADER + (position as usize & (self.capacity - 1)))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: this is the range that `map` reserved, and no borrow of it outlives `self`.
        let _ = unsafe { munmap(self.start.as_ptr().cast(), HEADER + 2 * self.capacity) };
    }
}

/// By a write, so that a worker's sandbox need not allow `ftruncate`.
#[cfg(target_os = "linux")]
fn grow(mut file: &File, size: u64) -> io::Result<()> {
    use std::io::{Seek, SeekFrom, Write};
    file.seek(SeekFrom::Start(size - 1))?;
    file.write_all(&[0])
}

#[cfg(not(target_os = "linux"))]
fn grow(file: &File, size: u64) -> io::Result<()> {
    file.set_len(size)
}
