//! Carries the few frames that are for the leader, from whichever worker the interface gave them to.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const PLACES: usize = 128;
/// Holds a first flight of ten segments that the interface has merged.
const PLACE_WORDS: usize = 2048;
const WORD: usize = size_of::<u64>();
/// The count of frames posted, each place's state, and each place's bytes.
pub const WORDS: usize = 1 + PLACES + PLACES * PLACE_WORDS;

/// A state is this, a frame's length, or [`FILLING`] and the time.
const EMPTY: u64 = 0;
const FILLING: u64 = 1 << 63;
/// By then its writer has died.
const ABANDONED_SECONDS: u64 = 60;

pub struct Mailbox<'a> {
    posted: &'a AtomicU64,
    states: &'a [AtomicU64],
    places: &'a [[AtomicU64; PLACE_WORDS]],
    clock: u64,
}

impl<'a> Mailbox<'a> {
    pub fn new(words: &'a [AtomicU64], clock: u64) -> Mailbox<'a> {
        let (states, places) = words[1..].split_at(PLACES);
        Mailbox { posted: &words[0], states, places: places.as_chunks().0, clock }
    }

    /// False if the frame is lost, as it could be on a full link.
    pub fn post(&self, frame: &[u8]) -> bool {
        let at = self.posted.fetch_add(1, Relaxed) as usize % PLACES;
        if frame.len() > PLACE_WORDS * WORD
            || self.states[at].compare_exchange(EMPTY, FILLING | self.clock, Acquire, Relaxed).is_err()
        {
            return false;
        }
        for (word, bytes) in self.places[at].iter().zip(frame.chunks(WORD)) {
            let mut padded = [0; WORD];
            padded[..bytes.len()].copy_from_slice(bytes);
            word.store(u64::from_ne_bytes(padded), Relaxed);
        }
        self.states[at].store(frame.len() as u64, Release);
        true
    }

    /// The oldest first.
    pub fn collect(&self) -> Vec<Vec<u8>> {
        let oldest = self.posted.load(Relaxed) as usize % PLACES;
        (oldest..PLACES).chain(0..oldest).filter_map(|at| self.take(at)).collect()
    }

    fn take(&self, at: usize) -> Option<Vec<u8>> {
        let state = self.states[at].load(Acquire);
        if state & FILLING != 0 && self.clock > (state & !FILLING) + ABANDONED_SECONDS {
            let _ = self.states[at].compare_exchange(state, EMPTY, Relaxed, Relaxed);
        }
        if state == EMPTY || state & FILLING != 0 {
            return None;
        }
        let frame = self.places[at].iter().flat_map(|word| word.load(Relaxed).to_ne_bytes()).take(state as usize);
        let frame = frame.collect();
        self.states[at].store(EMPTY, Release);
        Some(frame)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_keep_their_order_and_a_full_mailbox_loses_the_newest() {
        let words: Vec<AtomicU64> = (0..WORDS).map(|_| AtomicU64::new(0)).collect();
        let mailbox = Mailbox::new(&words, 0);
        let frames = |count: usize| (1..=count).map(|length| vec![length as u8; length]).collect::<Vec<_>>();
        for _ in 0..2 {
            assert!(frames(100).iter().all(|frame| mailbox.post(frame)));
            assert_eq!(mailbox.collect(), frames(100));
        }
        assert_eq!(frames(2 * PLACES).iter().filter(|frame| mailbox.post(frame)).count(), PLACES);
        assert_eq!(mailbox.collect(), frames(PLACES));
        assert!(!mailbox.post(&[0; PLACE_WORDS * WORD + 1]));
    }
}
