//! A bounded table from keys to backends. An entry is one word, so that no worker can see half of one.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::directory::{SLOT_BITS, Slot};

/// One cache line.
const BUCKET: usize = 8;

// From the lowest bit: when it expires, its stage, its backend, and 29 bits of its key.
const EXPIRY_BITS: u32 = 19;
const SLOT_AT: u32 = EXPIRY_BITS + 2;
const FINGERPRINT_AT: u32 = SLOT_AT + SLOT_BITS;
const EXPIRY_MASK: u64 = (1 << EXPIRY_BITS) - 1;
/// Three days. The other half of the circle is the past, which a sweep clears long before it comes round.
pub const LONGEST_LIFE: u32 = (1 << (EXPIRY_BITS - 1)) - 1;

/// A keyed hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub u64);

/// As far as the client's half of a conversation shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Opening,
    Established,
    /// The client has sent a FIN or a reset. It may still be acknowledging a download.
    Closing,
    /// Not TCP.
    Unconnected,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub backend: Slot,
    pub stage: Stage,
    pub seconds_left: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    Freely,
    ByEviction,
    Not,
}

#[derive(Clone, Copy)]
pub struct Table<'a> {
    buckets: &'a [[AtomicU64; BUCKET]],
    clock: u64,
}

impl<'a> Table<'a> {
    /// The length of `words` is a power of two, and at least a bucket's.
    #[inline]
    pub fn new(words: &'a [AtomicU64], clock: u64) -> Table<'a> {
        Table { buckets: words.as_chunks().0, clock }
    }

    #[inline]
    pub fn get(&self, key: Key) -> Option<Entry> {
        let mut words = self.bucket(key).iter().map(|cell| cell.load(Relaxed));
        self.unpack(words.find(|word| word >> FINGERPRINT_AT == key.fingerprint())?)
    }

    /// A full bucket gives up the entry nearest to its end, unless that has more than `evictable` seconds left.
    pub fn store(&self, key: Key, entry: Entry, evictable: u32) -> Stored {
        let expiry = self.clock.wrapping_add(entry.seconds_left.min(LONGEST_LIFE).into()) & EXPIRY_MASK;
        let new = key.fingerprint() << FINGERPRINT_AT
            | (entry.backend.index() as u64) << SLOT_AT
            | (entry.stage as u64) << EXPIRY_BITS
            | expiry;
        // Each failure is another worker's success.
        for _ in 0..BUCKET {
            let cells = self.bucket(key).iter().map(|cell| {
                let word = cell.load(Relaxed);
                let is_other = word >> FINGERPRINT_AT != key.fingerprint();
                (is_other.then(|| self.unpack(word).map_or(0, |entry| entry.seconds_left)), cell, word)
            });
            let Some((loss, cell, old)) = cells.min_by_key(|&(loss, ..)| loss) else { break };
            if loss > Some(evictable) {
                break;
            }
            if cell.compare_exchange(old, new, Relaxed, Relaxed).is_ok() {
                return if loss > Some(0) { Stored::ByEviction } else { Stored::Freely };
            }
        }
        Stored::Not
    }

    /// Clears what has expired in one of `parts` equal parts, and visits the rest.
    pub fn sweep(&self, part: usize, parts: usize, mut visit: impl FnMut(Entry)) {
        let length = self.buckets.len() / parts;
        for cell in self.buckets[part * length..][..length].as_flattened() {
            let word @ 1.. = cell.load(Relaxed) else { continue };
            match self.unpack(word) {
                Some(entry) => visit(entry),
                None => _ = cell.compare_exchange(word, 0, Relaxed, Relaxed),
            }
        }
    }

    #[inline]
    fn bucket(&self, key: Key) -> &'a [AtomicU64; BUCKET] {
        &self.buckets[key.0 as usize & (self.buckets.len() - 1)]
    }

    #[inline]
    fn unpack(&self, word: u64) -> Option<Entry> {
        let seconds_left = (word.wrapping_sub(self.clock) & EXPIRY_MASK) as u32;
        let stages = [Stage::Opening, Stage::Established, Stage::Closing, Stage::Unconnected];
        let stage = stages[(word >> EXPIRY_BITS) as usize % stages.len()];
        let entry = Entry { backend: Slot::wrapping(word >> SLOT_AT), stage, seconds_left };
        (word != 0 && (1..=LONGEST_LIFE).contains(&seconds_left)).then_some(entry)
    }
}

impl Key {
    /// Never that of an empty word.
    #[inline]
    fn fingerprint(self) -> u64 {
        (self.0 >> FINGERPRINT_AT).max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(number: u64) -> Key {
        Key((number + 1) << FINGERPRINT_AT)
    }

    fn entry(seconds_left: u32) -> Entry {
        Entry { backend: Slot::wrapping(u64::MAX), stage: Stage::Closing, seconds_left }
    }

    #[test]
    fn an_entry_expires_on_time_where_the_clock_wraps() {
        let words: [AtomicU64; BUCKET] = Default::default();
        let after = |seconds| Table::new(&words, EXPIRY_MASK - 3 + seconds);
        after(0).store(key(0), entry(10), 0);
        assert_eq!((after(9).get(key(0)), after(9).get(key(1))), (Some(entry(1)), None));
        assert_eq!((after(10).get(key(0)), after(11).get(key(0))), (None, None));
        after(11).sweep(0, 1, |_| panic!("nothing is alive"));
        assert_eq!(after(EXPIRY_MASK + 1).get(key(0)), None);
    }

    #[test]
    fn a_full_bucket_gives_up_only_what_is_near_its_end() {
        let words: [AtomicU64; BUCKET] = Default::default();
        let table = Table::new(&words, 0);
        for number in 0..8 {
            assert_eq!(table.store(key(number), entry(if number == 5 { 30 } else { 900 }), 100), Stored::Freely);
        }
        assert_eq!(table.store(key(8), entry(900), 100), Stored::ByEviction);
        assert_eq!(table.get(key(5)), None);
        assert_eq!(table.store(key(9), entry(900), 100), Stored::Not);
        assert_eq!(table.store(key(8), entry(7), 100), Stored::Freely);
        assert_eq!(table.get(key(8)), Some(entry(7)));
    }
}
