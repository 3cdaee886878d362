//! Gives each backend a small number that all workers agree on, and keeps its hardware address. A backend that has
//! left the configuration stays here for as long as flows lead to it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use margay_wire::frame::Mac;

use super::table::Key;

pub const SLOT_BITS: u32 = 14;
/// Twice the backends that a configuration may have.
pub const SLOTS: usize = 1 << SLOT_BITS;
pub const WORDS: usize = 2 * SLOTS;

/// A slot's first word is 40 bits of its backend's key, above the minute in which it was last wanted.
const MINUTE_MASK: u64 = (1 << 24) - 1;
const KEPT_MINUTES: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot(u16);

impl Slot {
    #[inline]
    pub fn wrapping(number: u64) -> Slot {
        Slot((number % SLOTS as u64) as u16)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

pub struct Directory<'a> {
    slots: &'a [[AtomicU64; 2]],
    clock: u64,
}

impl<'a> Directory<'a> {
    #[inline]
    pub fn new(words: &'a [AtomicU64], clock: u64) -> Directory<'a> {
        Directory { slots: words.as_chunks().0, clock }
    }

    /// Workers that ask at once try the same slots in the same order, and so get the same one.
    pub fn enrol(&self, backend: Key) -> Option<Slot> {
        let name = backend.0 & !MINUTE_MASK | 1 << 63;
        let order = (0..SLOTS as u64).map(|step| Slot::wrapping(backend.0.wrapping_add(step)));
        let owner = |slot: Slot| self.slots[slot.index()][0].load(Relaxed);
        let mut used = order.clone().take_while(|&slot| owner(slot) != 0);
        if let Some(slot) = used.find(|&slot| owner(slot) & !MINUTE_MASK == name) {
            self.keep(slot);
            return Some(slot);
        }
        order.into_iter().find(|slot| {
            let [owner, mac] = &self.slots[slot.index()];
            let is_free = |word: u64| word == 0 || (word & MINUTE_MASK) + KEPT_MINUTES < self.minute();
            match owner.fetch_update(Relaxed, Relaxed, |word| is_free(word).then(|| name | self.minute())) {
                Ok(0) => true,
                Ok(_) => {
                    mac.store(0, Relaxed);
                    true
                }
                Err(word) => word & !MINUTE_MASK == name,
            }
        })
    }

    pub fn keep(&self, slot: Slot) {
        let renewed = |word: u64| (word & MINUTE_MASK != self.minute()).then(|| word & !MINUTE_MASK | self.minute());
        let _ = self.slots[slot.index()][0].fetch_update(Relaxed, Relaxed, renewed);
    }

    #[inline]
    pub fn mac(&self, slot: Slot) -> Option<Mac> {
        let word = self.slots[slot.index()][1].load(Relaxed);
        let [mac @ .., _, _] = word.to_le_bytes();
        (word != 0).then_some(mac)
    }

    pub fn set_mac(&self, slot: Slot, [a, b, c, d, e, f]: Mac) {
        self.slots[slot.index()][1].store(u64::from_le_bytes([a, b, c, d, e, f, 0, 0]), Relaxed);
    }

    fn minute(&self) -> u64 {
        (self.clock / 60) & MINUTE_MASK
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_passes_to_another_backend_only_once_it_has_long_been_unwanted() {
        let words: Vec<AtomicU64> = (0..WORDS).map(|_| AtomicU64::new(0)).collect();
        let at = |minute: u64| Directory::new(&words, 60 * minute);
        let colliding = |number: u64| Key(number << 32);
        let [kept, forgotten] = [1, 2].map(|number| at(0).enrol(colliding(number)).unwrap());
        assert_ne!(kept, forgotten);
        assert_eq!(at(0).enrol(colliding(2)), Some(forgotten));
        at(0).set_mac(forgotten, [2; 6]);

        at(9).keep(kept);
        assert_eq!(at(11).enrol(colliding(3)), Some(forgotten));
        assert_eq!(at(11).mac(forgotten), None);
        assert_eq!(at(11).enrol(colliding(1)), Some(kept));
    }
}
