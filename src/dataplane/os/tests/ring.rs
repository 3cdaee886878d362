//! Both ends of a shared ring, in one process.
#![allow(clippy::unwrap_used)]

use std::fs::File;
use std::io::{ErrorKind, Read, Seek};
use std::os::unix::fs::FileExt;

use margay_os::ring::{Reader, Writer};

const CAPACITY: usize = 64 << 10;

fn ring() -> (Writer, Reader) {
    let writer = Writer::new(CAPACITY).unwrap();
    let reader = Reader::open(writer.share().unwrap()).unwrap();
    (writer, reader)
}

fn unread(reader: &Reader) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.unread().unwrap().copy_to(&mut bytes);
    bytes
}

#[test]
fn bytes_cross_the_end_of_the_ring_in_one_piece() {
    let (mut writer, mut reader) = ring();
    for round in 0..10 {
        let bytes: Vec<u8> = (round..round + 40_001).map(|at| (at % 251) as u8).collect();
        writer.append(bytes.len()).unwrap().copy_from_slice(&bytes);
        assert!(unread(&reader).is_empty() && writer.append(bytes.len()).is_none());
        writer.publish();
        let (mut file, mut written) = (tempfile::tempfile().unwrap(), Vec::new());
        reader.unread().unwrap().write_to(&file).unwrap();
        file.rewind().and_then(|()| file.read_to_end(&mut written)).unwrap();
        assert!(unread(&reader) == bytes && written == bytes);
        reader.release(bytes.len());
        assert_eq!(writer.room(), CAPACITY);
    }
}

#[test]
fn a_new_reader_goes_on_where_the_last_stopped_even_after_the_writer_has_gone() {
    let (mut writer, mut reader) = ring();
    writer.append(6).unwrap().copy_from_slice(b"onetwo");
    writer.publish();
    reader.release(3);
    assert!(!reader.is_closed());
    let file = writer.share().unwrap();
    drop((writer, reader));
    let reader = Reader::open(file).unwrap();
    assert!(reader.is_closed());
    assert_eq!(unread(&reader), b"two");
}

#[test]
fn impossible_positions_stop_both_sides() {
    let (mut writer, reader) = ring();
    File::from(writer.share().unwrap()).write_all_at(&[0x7f; 512], 0).unwrap();
    assert!(reader.unread().is_none() && writer.append(1).is_none());
}

#[test]
fn a_file_that_could_shrink_or_has_another_size_is_refused() {
    let unsealed = tempfile::tempfile().unwrap();
    unsealed.set_len(2 * CAPACITY as u64).unwrap();
    for file in [unsealed.into(), margay_os::shared::seal(&vec![0; 4 * CAPACITY]).unwrap()] {
        assert_eq!(Reader::open(file).err().map(|error| error.kind()), Some(ErrorKind::InvalidData));
    }
    assert!(File::from(ring().0.share().unwrap()).set_len(0).is_err());
}
