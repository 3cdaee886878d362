//! pcapng, little-endian: one section, one Ethernet interface, times in microseconds.

const ENHANCED_PACKET: u32 = 6;
/// Type, length, interface, time (two words), captured length and original length.
pub const BEFORE_FRAME: usize = 28;
/// The length again.
const AFTER_FRAME: usize = 4;
/// An Ethernet header and the largest IP packet.
pub const MAX_FRAME: usize = 14 + 65_535;
pub const MAX_BLOCK: usize = block_len(MAX_FRAME);

/// What every file starts with.
#[rustfmt::skip]
pub const FILE_HEADER: &[u8] = &[
    // Section Header Block: byte-order magic, version 1.0, unknown length, the application's name.
    0x0a, 0x0d, 0x0d, 0x0a,  44, 0, 0, 0,  0x4d, 0x3c, 0x2b, 0x1a,  1, 0, 0, 0,
    0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff,
    4, 0, 6, 0,  b'M', b'a', b'r', b'g', b'a', b'y', 0, 0,  0, 0, 0, 0,  44, 0, 0, 0,
    // Interface Description Block: Ethernet, snapshot length 262,144.
    1, 0, 0, 0,  20, 0, 0, 0,  1, 0, 0, 0,  0, 0, 4, 0,  20, 0, 0, 0,
];

/// Appends an Enhanced Packet Block around the `frame_len` bytes that `emit_frame` appends.
pub fn emit_packet(out: &mut Vec<u8>, unix_micros: i64, frame_len: usize, emit_frame: impl FnOnce(&mut Vec<u8>)) {
    emit_block(out, unix_micros, [frame_len; 2], emit_frame);
}

/// Appends a block that has only the start of a frame of `frame_len` bytes.
pub fn emit_snapshot(out: &mut Vec<u8>, unix_micros: i64, start: &[u8], frame_len: usize) {
    emit_block(out, unix_micros, [start.len(), frame_len], |out| out.extend_from_slice(start));
}

/// Makes a block of the [`block_len`] bytes of `block`, and returns the place for its frame.
#[inline]
pub fn frame_in(block: &mut [u8], unix_micros: i64, frame_len: usize) -> &mut [u8] {
    let length = block.len();
    block[..BEFORE_FRAME].copy_from_slice(head(unix_micros, [frame_len; 2]).as_flattened());
    // The padding lies within the last word before the length.
    if frame_len > 0 {
        block[length - AFTER_FRAME - 4..][..4].fill(0);
    }
    block[length - AFTER_FRAME..].copy_from_slice(&(length as u32).to_le_bytes());
    &mut block[BEFORE_FRAME..][..frame_len]
}

#[inline]
fn head(unix_micros: i64, lengths: [usize; 2]) -> [[u8; 4]; 7] {
    let (length, time) = (block_len(lengths[0]) as u32, unix_micros.max(0));
    let [captured, original] = lengths.map(|length| length as u32);
    [ENHANCED_PACKET, length, 0, (time >> 32) as u32, time as u32, captured, original].map(u32::to_le_bytes)
}

fn emit_block(out: &mut Vec<u8>, unix_micros: i64, lengths: [usize; 2], emit_frame: impl FnOnce(&mut Vec<u8>)) {
    let (start, length) = (out.len(), block_len(lengths[0]));
    out.reserve(length);
    out.extend_from_slice(head(unix_micros, lengths).as_flattened());
    emit_frame(out);
    out.resize(start + length - AFTER_FRAME, 0);
    out.extend_from_slice(&(length as u32).to_le_bytes());
}

/// What stands before a block's frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub block_len: usize,
    pub unix_micros: u64,
    pub captured: usize,
    pub original: usize,
}

impl Head {
    #[inline]
    pub fn parse(bytes: &[u8; BEFORE_FRAME]) -> Option<Head> {
        let (words, _) = bytes.as_chunks::<4>();
        let [kind, length, interface, high, low, captured, original] =
            std::array::from_fn(|at| u32::from_le_bytes(words[at]) as usize);
        let sound = kind == ENHANCED_PACKET as usize
            && interface == 0
            && captured <= original
            && captured <= MAX_FRAME
            && length == block_len(captured);
        sound.then_some(Head { block_len: length, unix_micros: (high as u64) << 32 | low as u64, captured, original })
    }
}

/// A block that is whole, and just as [`emit_packet`] or [`emit_snapshot`] writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet<'a> {
    pub block_len: usize,
    pub frame: &'a [u8],
}

impl<'a> Packet<'a> {
    /// The block that `bytes` start with.
    pub fn first(bytes: &'a [u8]) -> Option<Packet<'a>> {
        let Head { block_len, captured, .. } = Head::parse(bytes.first_chunk()?)?;
        let is_whole = trailing_len(bytes.get(..block_len)?)? == block_len;
        is_whole.then(|| Packet { block_len, frame: &bytes[BEFORE_FRAME..][..captured] })
    }

    /// The block that `bytes` end with.
    pub fn last(bytes: &'a [u8]) -> Option<Packet<'a>> {
        let length = trailing_len(bytes)?;
        Packet::first(&bytes[bytes.len().checked_sub(length)?..]).filter(|packet| packet.block_len == length)
    }
}

/// The blocks that `bytes` start with, up to the first that is cut or unsound.
pub fn packets(mut bytes: &[u8]) -> impl Iterator<Item = Packet<'_>> {
    std::iter::from_fn(move || {
        let packet = Packet::first(bytes)?;
        bytes = &bytes[packet.block_len..];
        Some(packet)
    })
}

pub const fn block_len(frame_len: usize) -> usize {
    BEFORE_FRAME + frame_len.next_multiple_of(4) + AFTER_FRAME
}

fn trailing_len(block: &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(*block.last_chunk()?) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rustfmt::skip]
    const BLOCK: [u8; 40] = [
        6, 0, 0, 0,  40, 0, 0, 0,  0, 0, 0, 0,  1, 0, 0, 0,  2, 0, 0, 0,  5, 0, 0, 0,  5, 0, 0, 0,
        b'f', b'r', b'a', b'm', b'e', 0, 0, 0,  40, 0, 0, 0,
    ];

    #[test]
    fn one_block_is_emitted_and_parsed() {
        let mut out = Vec::new();
        emit_packet(&mut out, (1 << 32) + 2, 5, |out| out.extend_from_slice(b"frame"));
        assert_eq!(out, BLOCK);
        out.fill(0xff);
        frame_in(&mut out, (1 << 32) + 2, 5).copy_from_slice(b"frame");
        assert_eq!(out, BLOCK);
        let packet = Some(Packet { block_len: 40, frame: b"frame" });
        assert_eq!((Packet::first(&BLOCK), Packet::last(&BLOCK)), (packet, packet));
    }

    #[test]
    fn a_cut_block_is_not_a_block() {
        let two = [BLOCK, BLOCK].concat();
        for cut in 0..=two.len() {
            assert_eq!(packets(&two[..cut]).count(), cut / 40);
            assert_eq!(Packet::last(&two[..cut]).is_some(), cut == 40 || cut == 80);
        }
    }

    #[test]
    fn a_frame_may_be_longer_than_its_snapshot_but_not_shorter() {
        for (frame_len, is_sound) in [(4, false), (5, true), (1514, true)] {
            let mut block = Vec::new();
            emit_snapshot(&mut block, 0, b"frame", frame_len);
            assert_eq!(Packet::first(&block), is_sound.then_some(Packet { block_len: 40, frame: b"frame" }));
        }
    }

    #[test]
    fn any_change_to_the_type_the_interface_or_a_length_is_refused() {
        for at in (0..12).chain(20..24).chain(36..40) {
            for bit in 0..8 {
                let mut block = BLOCK;
                block[at] ^= 1 << bit;
                assert_eq!(Packet::first(&block), None, "byte {at}, bit {bit}");
            }
        }
    }
}
