use margay_model::Side;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::sealer::RECORDS_PER_KEY;
use super::*;

/// Content types with their content.
type Records<'a> = &'a [(u8, &'a [u8])];

fn pair(sequence: u64) -> (Sealer, Opener) {
    let secret = || vec![7; 32].into();
    let sealer = Sealer::new(Suite::Aes128Gcm, secret(), sequence).unwrap();
    (sealer, Opener::new(Suite::Aes128Gcm, secret(), Side::Origin).unwrap().at_sequence(sequence))
}

/// Opens each record behind a gap, as the relay does after a record that it did not pass on.
fn open_all(opener: &mut Opener, mut stream: &[u8]) -> Result<(Vec<Content>, Vec<u8>), RecordError> {
    let (mut contents, mut plaintext) = (Vec::new(), Vec::new());
    while let Some(length) = whole(stream)? {
        let mut buffer = [&[0; 9], &stream[..length]].concat();
        let content = opener.open(&mut buffer, 9)?;
        if let Content::Data(length) = content {
            plaintext.extend_from_slice(&buffer[HEADER..HEADER + length]);
        }
        contents.push(content);
        stream = &stream[length..];
    }
    Ok((contents, plaintext))
}

fn read_back(records: Records) -> Result<(Vec<Content>, Vec<u8>), RecordError> {
    let (mut sealer, mut opener) = pair(0);
    let mut stream = Vec::new();
    records.iter().for_each(|&(content_type, content)| sealer.append(content_type, content, &mut stream).unwrap());
    open_all(&mut opener, &stream)
}

#[test]
fn padding_is_removed_and_zeros_in_the_data_are_not() {
    let (_, plaintext) = read_back(&[(0, &[b'a', 0, 0, APPLICATION_DATA, 0, 0, 0])]).unwrap();
    assert_eq!(plaintext, b"a\0\0");
}

#[test]
fn tickets_may_be_split_and_joined_anywhere() {
    let tickets = [NEW_SESSION_TICKET, 0, 0, 2, 9, 9, NEW_SESSION_TICKET, 0, 0, 1, 9];
    for split in 1..tickets.len() {
        let (first, second) = tickets.split_at(split);
        let (contents, _) = read_back(&[(HANDSHAKE, first), (HANDSHAKE, second), (APPLICATION_DATA, b"x")]).unwrap();
        assert_eq!(contents, [Content::Ticket, Content::Ticket, Content::Data(1)]);
    }
}

#[test]
fn misplaced_records_are_refused_with_the_right_alert() {
    let cases: [(Records, Alert); 8] = [
        (&[(0, &[0, 0])], Alert::UNEXPECTED_MESSAGE),
        (&[(HANDSHAKE, &[])], Alert::UNEXPECTED_MESSAGE),
        (&[(HANDSHAKE, &[NEW_SESSION_TICKET, 0]), (APPLICATION_DATA, b"x")], Alert::UNEXPECTED_MESSAGE),
        (&[(HANDSHAKE, &[13, 0, 0, 1, 0])], Alert::UNEXPECTED_MESSAGE),
        (&[(HANDSHAKE, &[KEY_UPDATE, 0, 0, 1, 0, NEW_SESSION_TICKET])], Alert::UNEXPECTED_MESSAGE),
        (&[(HANDSHAKE, &[KEY_UPDATE, 0, 0, 1, 2])], Alert::ILLEGAL_PARAMETER),
        (&[(ALERT, &[1, 0, 1, 0])], Alert::DECODE_ERROR),
        (&[(APPLICATION_DATA, &[1; MAX_PLAINTEXT + 1])], Alert::RECORD_OVERFLOW),
    ];
    for (index, (records, expected)) in cases.into_iter().enumerate() {
        assert!(matches!(read_back(records), Err(RecordError::Bad(alert, _)) if alert == expected), "case {index}");
    }
}

#[test]
fn keys_are_updated_before_their_limit() {
    let (mut sealer, mut opener) = pair(RECORDS_PER_KEY - 1);
    let mut stream = Vec::new();
    sealer.seal(&[1; MAX_PLAINTEXT + 1], &mut stream).unwrap();
    let (contents, _) = open_all(&mut opener, &stream).unwrap();
    assert_eq!(contents, [Content::Data(MAX_PLAINTEXT), Content::Nothing, Content::Data(1)]);
    assert!(!sealer.owes_update() && !opener.take_update_request());
}

#[test]
fn a_key_in_the_kernel_is_spent_at_the_same_limit() {
    let (mut sealer, _) = pair(RECORDS_PER_KEY - 2);
    assert_eq!(sealer.export().unwrap().sequence, RECORDS_PER_KEY - 2);
    let (mut successor, mut stream) = (sealer.successor(), Vec::new());
    (0..100).for_each(|_| successor.seal(b"small", &mut stream));
    successor.seal(&[1; MAX_PLAINTEXT], &mut stream);
    assert_eq!(successor.why_spent(), None);
    successor.seal(&[1; MAX_PLAINTEXT], &mut stream);
    assert!(successor.why_spent().is_some());
    sealer.request_update();
    assert!(sealer.export().is_none());
}

#[test]
fn a_message_may_span_the_hand_over_to_the_kernel_but_no_key_update_follows_it() {
    let (mut sealer, mut opener) = pair(0);
    let mut stream = Vec::new();
    sealer.append(HANDSHAKE, &[NEW_SESSION_TICKET, 0, 0], &mut stream).unwrap();
    open_all(&mut opener, &stream).unwrap();
    assert_eq!(opener.export().unwrap().sequence, 1);
    opener.forget_keys();
    assert_eq!(opener.interpret(HANDSHAKE, &[1, 9]), Ok(Content::Ticket));
    assert!(matches!(opener.interpret(HANDSHAKE, &[KEY_UPDATE, 0, 0, 1, 0]), Err(RecordError::KeyUpdate(_))));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_changed_bit_goes_unnoticed(plaintext in prop::collection::vec(any::<u8>(), 1..200), bit: prop::sample::Index) {
        let (mut sealer, mut opener) = pair(0);
        let mut stream = Vec::new();
        sealer.seal(&plaintext, &mut stream).unwrap();
        let bit = bit.index(stream.len() * 8);
        stream[bit / 8] ^= 1 << (bit % 8);
        prop_assert!(open_all(&mut opener, &stream).map_or(true, |(contents, _)| contents.is_empty()));
    }

    #[test]
    fn no_authentic_record_panics(records in prop::collection::vec((20..25u8, prop::collection::vec(0..26u8, 0..9)), 1..6)) {
        let records: Vec<_> = records.iter().map(|(content_type, content)| (*content_type, &content[..])).collect();
        if let Ok((contents, _)) = read_back(&records) {
            prop_assert_eq!(contents.len(), records.len());
        }
    }
}
