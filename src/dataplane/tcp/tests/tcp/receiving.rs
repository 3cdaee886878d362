use margay_tcp::{Error, LARGEST_CHUNK, Socket, State};
use margay_wire::packet::flag::{RST, SYN};
use margay_wire::tcp::{Header, Options};

use crate::script::{MSS, Script, syn};

#[test]
fn a_batch_becomes_one_chunk_and_one_ack_and_leaves_no_buffer() {
    let mut script = Script::open();
    (0..40).for_each(|index| script.data(index * MSS..(index + 1) * MSS));
    assert_eq!(script.read(), [40_000]);
    assert_eq!(script.one().header.acknowledgement, 40_000);
    assert_eq!((script.pool.used(), script.socket.deadline()), (0, None));
    assert!(size_of::<Socket>() <= 768, "{}", size_of::<Socket>());
}

#[test]
fn an_ack_rides_on_a_quick_answer_but_does_not_hold_up_a_waiting_peer() {
    let mut script = Script::open();
    script.data(0..100);
    script.none();
    script.write(50);
    assert_eq!(script.one().header.acknowledgement, 100);
    script.data(100..110);
    script.none();
    assert_eq!(script.wait_for_timer(), 1);
    assert_eq!(script.one().header.acknowledgement, 110);
    script.data(110..120);
    assert_eq!(script.one().header.acknowledgement, 120);
}

#[test]
fn holes_are_reported_newest_first_and_filled() {
    let mut script = Script::open();
    script.data(300..400);
    assert_eq!(script.one().sacks(), [(300, 400)]);
    script.data(100..200);
    assert_eq!(script.one().sacks(), [(100, 200), (300, 400)]);
    script.data(150..350);
    assert_eq!(script.one().sacks(), [(100, 400)]);
    assert!(!script.socket.has_input());
    script.data(0..450);
    let ack = script.one();
    assert_eq!((ack.header.acknowledgement, ack.sacks(), script.read()), (450, &[][..], vec![450]));
}

#[test]
fn every_hole_of_a_batch_is_reported() {
    let mut script = Script::open();
    let blocks: Vec<_> = (1..=8).map(|index| (index * 100, index * 100 + 10)).collect();
    blocks.iter().for_each(|&(start, end)| script.data(start..end));
    let sent = script.sent();
    assert_eq!(sent.len(), 3);
    assert!(blocks.iter().all(|block| sent.iter().any(|ack| ack.sacks().contains(block))));
}

#[test]
fn duplicates_are_reported() {
    let mut script = Script::open();
    script.data(0..200);
    script.data(0..100);
    assert_eq!(script.one().sacks(), [(0, 100)]);
    script.data(300..500);
    script.data(300..400);
    assert_eq!(script.one().sacks(), [(300, 400), (300, 500)]);
}

#[test]
fn a_peer_without_sack_gets_a_duplicate_ack_for_each_segment() {
    let mut script = Script::open_with(Header { options: Options { sack_permitted: false, ..syn().options }, ..syn() });
    (1..=3).for_each(|index| script.data(index * MSS..(index + 1) * MSS));
    let sent = script.sent();
    assert_eq!(sent.len(), 3);
    assert!(sent.iter().all(|ack| ack.header == sent[0].header && ack.sacks().is_empty()));
}

#[test]
fn scattered_bytes_take_bounded_memory() {
    let mut script = Script::open();
    (1..30_000).for_each(|index| script.data(2 * index..2 * index + 1));
    assert_eq!(script.pool.used(), 2 << 20);
    script.data(0..60_000);
    assert_eq!((script.read().iter().sum::<usize>(), script.pool.used()), (60_000, 0));
}

#[test]
fn the_window_closes_on_a_slow_reader_and_reopens_unasked() {
    let mut script = Script::open();
    let mut next = 0;
    loop {
        script.data(next..next + 20_000);
        let ack = script.one().header;
        next = ack.acknowledgement;
        if ack.window == 0 {
            break;
        }
    }
    assert!((255 << 10..257 << 10).contains(&next), "{next}");
    assert!(script.read().iter().all(|&length| length <= LARGEST_CHUNK));
    let windows: Vec<_> = script.sent().iter().map(|ack| u32::from(ack.header.window) << 7).collect();
    assert_eq!(windows, [256 << 10; 2], "said twice, in case one is lost");
}

#[test]
fn an_exhausted_pool_admits_one_segment_at_a_time() {
    let mut script = Script::open();
    script.pool.set_limit(0);
    script.data(50_000..51_000);
    script.data(0..40_000);
    assert_eq!((script.one().header.acknowledgement, script.pool.used()), (1012, 2048));
    script.read();
    script.data(1012..2000);
    assert_eq!(script.read(), [988]);
}

#[test]
fn an_old_timestamp_is_refused_unless_the_clock_may_have_wrapped() {
    let mut script = Script::open();
    script.peer.options.timestamps = Some((99, 0));
    script.data(0..100);
    assert_eq!((script.one().header.acknowledgement, script.read()), (0, vec![]));
    script.wait(25 * 24 * 3600 * 1000);
    script.data(0..100);
    assert_eq!(script.read(), [100]);
}

#[test]
fn a_blind_reset_syn_or_ack_draws_only_a_challenge() {
    let mut script = Script::open();
    let peer = script.peer;
    let guesses = [
        Header { flags: RST, sequence: 500, ..peer },
        Header { flags: SYN, sequence: 500, ..peer },
        Header { acknowledgement: 1, ..peer },
        Header { acknowledgement: u32::MAX - 5, ..peer },
    ];
    for guess in guesses {
        script.wait(100);
        script.socket.receive(&guess, b"forged", script.now, &mut script.pool);
        assert_eq!(script.one().header.acknowledgement, 0);
        script.inject(guess);
        script.none();
        assert!(!script.socket.has_input());
    }
    script.wait(100);
    script.inject(Header { flags: RST, sequence: 1 << 20, ..peer });
    script.none();
    script.inject(Header { flags: RST, ..peer });
    assert_eq!(script.socket.state(), State::Closed(Some(Error::Reset)));
}
