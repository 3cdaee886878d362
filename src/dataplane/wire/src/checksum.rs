//! The Internet checksum (RFC 1071).

use std::ops::Add;

use crate::packet::Addresses;

/// A sum that is not yet folded. It is the same in either byte order, so words are added as they lie in memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum(u64);

impl Sum {
    /// Of bytes that begin at an even offset. Wide words need no carry, so this loop vectorises.
    #[inline]
    pub fn of(bytes: &[u8]) -> Sum {
        let (words, rest) = bytes.as_chunks::<4>();
        let last = std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
        let wide = |word: &[u8; 4]| u64::from(u32::from_ne_bytes(*word));
        Sum(words.iter().map(wide).sum::<u64>() + wide(&last))
    }

    /// As [`Sum::of`], while copying `bytes` to `out`, which is as long: they are read only once.
    #[inline]
    pub fn copying(bytes: &[u8], out: &mut [u8]) -> Sum {
        let (words, rest) = bytes.as_chunks::<8>();
        let (places, last) = out.as_chunks_mut::<8>();
        // The sum of the lower halves follows from these two, which saves the loop a step.
        let (mut whole, mut upper) = (0u64, 0u64);
        for (word, place) in words.iter().zip(places) {
            let value = u64::from_ne_bytes(*word);
            *place = value.to_ne_bytes();
            whole = whole.wrapping_add(value);
            upper += value >> 32;
        }
        last.copy_from_slice(rest);
        Sum(whole.wrapping_sub(upper << 32) + upper) + Sum::of(rest)
    }

    /// Of parts that follow each other, of any lengths.
    #[inline]
    pub fn of_parts(parts: &[&[u8]]) -> Sum {
        let (mut total, mut is_odd) = (0, false);
        for part in parts {
            let sum = Sum::of(part).folded();
            total += u64::from(if is_odd { sum.swap_bytes() } else { sum });
            is_odd ^= part.len() & 1 == 1;
        }
        Sum(total)
    }

    #[inline]
    pub fn pseudo_header(addresses: Addresses, protocol: u8, length: usize) -> Sum {
        let both = match addresses {
            Addresses::V4(source, destination) => Sum::of(&source.octets()) + Sum::of(&destination.octets()),
            Addresses::V6(source, destination) => Sum::of(&source.octets()) + Sum::of(&destination.octets()),
        };
        both + Sum((length as u32 + u32::from(protocol)).to_be().into())
    }

    /// The checksum field for bytes that were summed with a zero in its place.
    #[inline]
    pub fn checksum(self) -> [u8; 2] {
        (!self.folded()).to_ne_bytes()
    }

    /// The checksum field for a NIC to continue from.
    #[inline]
    pub fn partial(self) -> [u8; 2] {
        self.folded().to_ne_bytes()
    }

    /// Whether bytes that were summed with their checksum are intact.
    #[inline]
    pub fn holds(self) -> bool {
        self.folded() == 0xffff
    }

    /// Adding a number to its own rotation leaves the end-around sum of its halves in the upper half.
    #[inline]
    fn folded(self) -> u16 {
        let half = (self.0.wrapping_add(self.0.rotate_left(32)) >> 32) as u32;
        (half.wrapping_add(half.rotate_left(16)) >> 16) as u16
    }
}

impl Add for Sum {
    type Output = Sum;

    #[inline]
    fn add(self, other: Sum) -> Sum {
        Sum(self.0 + other.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checksum_of_rfc_1071() {
        assert_eq!(Sum::of(&[0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7]).checksum(), (!0xddf2u16).to_be_bytes());
    }

    #[test]
    fn wide_words_sum_like_narrow_ones_at_every_length_and_in_parts() {
        let bytes: Vec<u8> = (0..300u32).map(|at| 255 - (at * 7 % 13) as u8).collect();
        for length in 0..bytes.len() {
            let narrow = bytes[..length].chunks(2).fold(0u16, |total, pair| {
                let (total, carry) = total.overflowing_add(u16::from_be_bytes([pair[0], *pair.get(1).unwrap_or(&0)]));
                total + u16::from(carry)
            });
            assert_eq!(Sum::of(&bytes[..length]).checksum(), (!narrow).to_be_bytes(), "{length} bytes");
            let mut copy = vec![0; length];
            assert_eq!(Sum::copying(&bytes[..length], &mut copy).checksum(), (!narrow).to_be_bytes());
            assert_eq!(copy, bytes[..length]);
            let parts = [&bytes[..length / 3], &bytes[length / 3..length / 2], &bytes[length / 2..length]];
            assert_eq!(Sum::of_parts(&parts).checksum(), (!narrow).to_be_bytes(), "{length} bytes in parts");
        }
    }
}
