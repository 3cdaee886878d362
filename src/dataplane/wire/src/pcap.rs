//! Classic pcap, little-endian: Ethernet, times in microseconds. It is what readers of PCAP-over-IP expect.

use crate::pcapng::Head;

/// Magic number, version 2.4, two unused words, snapshot length 262,144, Ethernet.
#[rustfmt::skip]
pub const FILE_HEADER: &[u8] = &[
    0xd4, 0xc3, 0xb2, 0xa1,  2, 0, 4, 0,  0, 0, 0, 0,  0, 0, 0, 0,  0, 0, 4, 0,  1, 0, 0, 0,
];

/// Appends what stands before the frame of the packet that `head` describes.
pub fn emit_record_header(out: &mut Vec<u8>, head: &Head) {
    let (seconds, micros) = (head.unix_micros / 1_000_000, head.unix_micros % 1_000_000);
    let words = [seconds as u32, micros as u32, head.captured as u32, head.original as u32];
    out.extend_from_slice(words.map(u32::to_le_bytes).as_flattened());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pcapng;

    #[test]
    fn a_record_has_the_time_and_lengths_of_its_block() {
        let (mut block, mut record) = (Vec::new(), Vec::new());
        pcapng::emit_snapshot(&mut block, 0x6000_0001 * 1_000_000 + 7, b"frame", 300);
        emit_record_header(&mut record, &Head::parse(block.first_chunk().unwrap()).unwrap());
        assert_eq!(record, [1, 0, 0, 0x60, 7, 0, 0, 0, 5, 0, 0, 0, 44, 1, 0, 0]);
    }
}
