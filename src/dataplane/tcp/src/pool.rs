//! Buffers in three sizes, shared by the sockets of one worker.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

/// The room before a [`Chunk`]'s bytes: enough for the largest TLS record.
pub const HEADROOM: usize = 19 << 10;
/// The most that a [`Chunk`] holds.
pub const LARGEST_CHUNK: usize = 64 << 10;
/// The most that is kept of each size for reuse.
const SPARE_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Size {
    /// An Ethernet frame.
    Small,
    /// A full TLS record.
    Medium,
    /// The only size with headroom.
    Large,
}

impl Size {
    pub fn fitting(length: usize) -> Size {
        [Size::Small, Size::Medium].into_iter().find(|size| length <= size.capacity()).unwrap_or(Size::Large)
    }

    pub const fn capacity(self) -> usize {
        match self {
            Size::Small => 2 << 10,
            Size::Medium => 17 << 10,
            Size::Large => LARGEST_CHUNK,
        }
    }

    fn headroom(self) -> usize {
        if self == Size::Large { HEADROOM } else { 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pressure {
    None,
    /// Three quarters of the limit are in use.
    High,
    Exhausted,
}

/// A buffer finds its own way back, so a socket or a chunk may simply be dropped.
pub struct Pool(Rc<Shelves>);

struct Shelves {
    limit: Cell<usize>,
    used: Cell<usize>,
    spare: [RefCell<Vec<Box<[u8]>>>; 3],
}

impl Pool {
    pub fn new(limit_bytes: usize) -> Pool {
        Pool(Rc::new(Shelves { limit: Cell::new(limit_bytes), used: Cell::new(0), spare: Default::default() }))
    }

    pub fn set_limit(&mut self, limit_bytes: usize) {
        self.0.limit.set(limit_bytes);
    }

    /// The bytes that sockets and chunks hold.
    pub fn used(&self) -> usize {
        self.0.used.get()
    }

    pub fn recycle(&mut self, chunk: Chunk) {
        drop(chunk);
    }

    /// Adds `bytes` to the last of `chunks`, and to as many new ones as it takes.
    pub fn append(&mut self, chunks: &mut VecDeque<Chunk>, mut bytes: &[u8]) {
        if let Some(last) = chunks.back_mut() {
            bytes = last.0.fill(bytes);
        }
        while !bytes.is_empty() {
            let mut buffer = self.take(Size::Large);
            bytes = buffer.fill(bytes);
            chunks.push_back(Chunk(buffer));
        }
    }

    pub(crate) fn pressure(&self) -> Pressure {
        match (self.used(), self.0.limit.get()) {
            (used, limit) if used >= limit => Pressure::Exhausted,
            (used, limit) if used >= limit - limit / 4 => Pressure::High,
            _ => Pressure::None,
        }
    }

    pub(crate) fn take(&mut self, size: Size) -> Buffer {
        let spare = self.0.spare[size as usize].borrow_mut().pop();
        let bytes = spare.unwrap_or_else(|| vec![0; size.headroom() + size.capacity()].into());
        self.0.used.set(self.used() + bytes.len());
        Buffer { bytes, end: size.headroom(), size, home: self.0.clone() }
    }
}

pub(crate) struct Buffer {
    bytes: Box<[u8]>,
    end: usize,
    size: Size,
    home: Rc<Shelves>,
}

impl Buffer {
    pub fn size(&self) -> Size {
        self.size
    }

    pub fn len(&self) -> usize {
        self.end - self.size.headroom()
    }

    pub fn room(&self) -> usize {
        self.bytes.len() - self.end
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[self.size.headroom()..self.end]
    }

    /// Appends what fits, and returns the rest.
    pub fn fill<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let (taken, rest) = bytes.split_at(bytes.len().min(self.room()));
        self.bytes[self.end..self.end + taken.len()].copy_from_slice(taken);
        self.end += taken.len();
        rest
    }

    pub fn grow_to(&mut self, size: Size, pool: &mut Pool) {
        if size > self.size {
            let mut larger = pool.take(size);
            larger.fill(self.bytes());
            *self = larger;
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.home.used.set(self.home.used.get() - self.bytes.len());
        let mut spare = self.home.spare[self.size as usize].borrow_mut();
        if spare.len() * self.bytes.len() < SPARE_BYTES {
            spare.push(std::mem::take(&mut self.bytes));
        }
    }
}

/// A run of received bytes.
pub struct Chunk(Buffer);

impl Chunk {
    pub(crate) fn new(mut buffer: Buffer, pool: &mut Pool) -> Chunk {
        buffer.grow_to(Size::Large, pool);
        Chunk(buffer)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    /// The bytes, behind `headroom` bytes of scratch space. Panics beyond [`HEADROOM`].
    pub fn with_headroom(&mut self, headroom: usize) -> &mut [u8] {
        &mut self.0.bytes[HEADROOM - headroom..self.0.end]
    }
}
