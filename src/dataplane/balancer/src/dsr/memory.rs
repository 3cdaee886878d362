//! What the workers of one port share. Any of them may die between two writes, so nothing here is locked.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use siphasher::sip::SipHasher13;

use super::directory::{self, Directory};
use super::mailbox::{self, Mailbox};
use super::table::{Key, Table};

/// Clients choose their addresses and ports, and must not be able to choose their bucket.
const SECRET: usize = 0;
const CLOCK: usize = 2;
/// Keeps the tables' buckets on cache lines.
const HEADER: usize = 8;

const FLOWS: usize = HEADER;
const CLIENTS: usize = FLOWS + (1 << 20);
const FRAGMENTS: usize = CLIENTS + (1 << 18);
const DIRECTORY: usize = FRAGMENTS + (1 << 14);
const MAILBOX: usize = DIRECTORY + directory::WORDS;
/// The length of the shared memory. It starts as zeros.
pub const WORDS: usize = MAILBOX + mailbox::WORDS;

pub type SharedWords = Box<dyn Deref<Target = [AtomicU64]>>;

pub struct Memory {
    words: SharedWords,
    hasher: SipHasher13,
}

impl Memory {
    /// The first worker's `random` becomes the secret of all.
    pub fn new(words: SharedWords, random: [u8; 16]) -> Option<Memory> {
        let shared = words.get(..WORDS)?;
        let agree = |at: usize, own: u64| shared[at].compare_exchange(0, own, Relaxed, Relaxed).err().unwrap_or(own);
        let random = u128::from_ne_bytes(random);
        let (first, second) = (agree(SECRET, random as u64 | 1), agree(SECRET + 1, (random >> 64) as u64 | 1));
        Some(Memory { hasher: SipHasher13::new_with_keys(first, second), words })
    }

    #[inline]
    pub fn key(&self, of: impl Hash) -> Key {
        let mut hasher = self.hasher;
        of.hash(&mut hasher);
        Key(hasher.finish())
    }

    /// Seconds as the leader counts them, so that setting the date expires nothing.
    #[inline]
    pub fn clock(&self) -> u64 {
        self.words[CLOCK].load(Relaxed)
    }

    pub fn advance_clock(&self) {
        self.words[CLOCK].fetch_add(1, Relaxed);
    }

    #[inline]
    pub fn flows(&self) -> Table<'_> {
        Table::new(&self.words[FLOWS..CLIENTS], self.clock())
    }

    pub fn clients(&self) -> Table<'_> {
        Table::new(&self.words[CLIENTS..FRAGMENTS], self.clock())
    }

    pub fn fragments(&self) -> Table<'_> {
        Table::new(&self.words[FRAGMENTS..DIRECTORY], self.clock())
    }

    #[inline]
    pub fn directory(&self) -> Directory<'_> {
        Directory::new(&self.words[DIRECTORY..MAILBOX], self.clock())
    }

    pub fn mailbox(&self) -> Mailbox<'_> {
        Mailbox::new(&self.words[MAILBOX..WORDS], self.clock())
    }
}
