use margay_tcp::{Error, State};
use margay_wire::tcp::{Header, Options};

use crate::script::{MSS, ROUND_TRIP, Script, syn};

/// Ten segments are in flight and were sent a round trip ago. `more` wait.
fn in_flight(mut script: Script, more: u32) -> Script {
    script.write((10 + more) * MSS);
    assert_eq!(script.sent().len(), 10);
    script.wait(ROUND_TRIP);
    script
}

#[test]
fn small_writes_do_not_wait() {
    let mut script = Script::open();
    script.write(1);
    assert_eq!(script.one().range, 0..1);
    script.write(1);
    script.write(1);
    assert_eq!(script.one().range, 1..3);
    assert!(!script.socket.is_delivered());
    script.ack(3, &[]);
    assert!(script.socket.is_delivered() && script.socket.take_progress());
    assert_eq!((script.pool.used(), script.socket.deadline()), (0, None));
}

#[test]
fn slow_start_doubles_in_bursts_of_half_a_window() {
    let mut script = Script::open();
    script.largest_payload = 65_000;
    script.write(60 * MSS);
    assert_eq!(script.starts(), [0, 5000]);
    assert!(!script.socket.has_room());
    script.ack(10_000, &[]);
    assert_eq!(script.starts(), [10_000, 20_000]);
    assert!(script.socket.has_room());
}

#[test]
fn an_idle_window_decays() {
    let mut script = in_flight(Script::open(), 0);
    script.ack(10_000, &[]);
    script.wait(1000);
    script.write(30 * MSS);
    assert_eq!(script.sent().len(), 10);
}

#[test]
fn only_the_holes_are_resent_and_the_window_falls_to_seven_tenths() {
    let mut script = in_flight(Script::open(), 0);
    script.ack(0, &[(5000, 10_000), (1000, 4000)]);
    assert_eq!(script.starts(), [0, 4000]);
    script.wait(ROUND_TRIP);
    script.ack(10_000, &[]);
    script.write(30 * MSS);
    assert_eq!((script.sent().len(), script.socket.take_retransmissions()), (7, 2));
}

/// The segments that go at once after `lost` of one flight were lost and repaired, on a path that has carried
/// hundreds without a fault and whose round trip has become `round_trip`; and how many went before.
fn flights_around_a_loss(lost: u32, round_trip: u64) -> (usize, usize) {
    let mut script = in_flight(Script::open(), 1000);
    script.ack(0, &[(1000, 10_000)]);
    let mut sent = script.sent();
    let mut before = 0;
    for round in 0..32 {
        let (start, end) = (sent[0].range.start, sent[sent.len() - 1].range.end);
        script.wait(round_trip);
        if round == 31 {
            before = sent.len();
            script.ack(start, &[(start + lost * MSS, end)]);
            let furthest = script.sent().iter().map(|it| it.range.end).fold(end, u32::max);
            script.wait(round_trip);
            script.ack(furthest, &[]);
        } else {
            script.ack(end, &[]);
        }
        sent = script.sent();
    }
    (before, sent.len())
}

#[test]
fn a_stray_loss_leaves_the_window_but_heavy_loss_or_a_queue_cuts_it() {
    let (before, after) = flights_around_a_loss(1, ROUND_TRIP);
    assert!(after >= before, "{before} then {after}");
    for (lost, round_trip) in [(15, ROUND_TRIP), (1, ROUND_TRIP + 6)] {
        let (before, after) = flights_around_a_loss(lost, round_trip);
        assert!(after * 10 <= before * 8, "{before} then {after}");
    }
}

#[test]
fn the_window_grows_while_every_flight_has_a_stray_loss() {
    let mut script = in_flight(Script::open(), 1000);
    script.ack(0, &[(1000, 10_000)]);
    let mut sent = script.sent();
    let mut flights = Vec::new();
    for round in 0..64 {
        let end = sent.iter().map(|it| it.range.end).max().unwrap();
        let is_new = |start: u32| start >= flights.last().map_or(0, |&(_, end)| end);
        let start = sent.iter().map(|it| it.range.start).find(|&start| is_new(start)).unwrap();
        flights.push((sent.len(), end));
        script.wait(ROUND_TRIP);
        script.write(sent.len() as u32 * MSS);
        if round < 56 {
            script.ack(end, &[])
        } else {
            script.ack(start, &[(start + MSS, end)])
        };
        sent = script.sent();
    }
    let (before, after) = (flights[57].0, flights[63].0);
    assert!(after >= before + 4, "{before} then {after}");
}

#[test]
fn slight_reordering_is_waited_out() {
    let mut script = in_flight(Script::open(), 0);
    script.ack(0, &[(1000, 2000)]);
    script.none();
    assert_eq!(script.wait_for_timer(), u128::from(ROUND_TRIP) / 4);
    assert_eq!(script.one().range, 0..1000);
}

#[test]
fn a_lost_retransmission_is_found_without_a_timeout() {
    let mut script = in_flight(Script::open(), 0);
    script.ack(0, &[(1000, 10_000)]);
    script.write(MSS);
    assert_eq!(script.starts(), [0, 10_000]);
    script.wait(ROUND_TRIP);
    script.ack(0, &[(1000, 11_000)]);
    assert_eq!(script.one().range, 0..1000);
}

#[test]
fn a_lost_tail_is_probed_for() {
    let mut script = in_flight(Script::open(), 0);
    script.ack(7000, &[]);
    script.none();
    assert_eq!(script.wait_for_timer(), 22);
    assert_eq!(script.one().range, 9000..10_000);
    assert_eq!(script.wait_for_timer(), 44);
    assert_eq!(script.one().range, 9000..10_000);
    script.wait(ROUND_TRIP);
    script.ack(7000, &[(9000, 10_000)]);
    assert_eq!(script.starts(), [7000, 8000]);
}

#[test]
fn a_needless_reduction_is_undone() {
    for by_timestamp in [false, true] {
        let mut script = in_flight(Script::open(), 0);
        let original = script.peer.options.timestamps;
        script.ack(0, &[(1000, 10_000)]);
        assert_eq!(script.one().range, 0..1000);
        script.wait(1);
        if by_timestamp {
            script.peer.options.timestamps = original;
            script.ack(10_000, &[]);
        } else {
            script.ack(10_000, &[(0, 1000)]);
        }
        script.write(30 * MSS);
        assert_eq!(script.sent().len(), 11);
    }
}

#[test]
fn without_sack_three_duplicates_and_partial_acks_show_the_holes() {
    let syn = Header { options: Options { sack_permitted: false, ..syn().options }, ..syn() };
    let mut script = in_flight(Script::open_with(syn), 0);
    (0..2).for_each(|_| script.ack(0, &[]));
    script.none();
    script.ack(0, &[]);
    assert_eq!(script.one().range, 0..1000);
    script.ack(4000, &[]);
    assert_eq!(script.one().range, 4000..5000);
}

#[test]
fn data_that_the_peer_sacked_and_dropped_is_resent() {
    let mut script = in_flight(Script::open(), 0);
    script.ack(0, &[(1000, 10_000)]);
    script.one();
    script.ack(1000, &[]);
    for _ in 0..2 {
        script.none();
        script.wait_for_timer();
    }
    assert_eq!(script.one().range, 1000..2000);
}

#[test]
fn timeouts_double_and_end_the_connection() {
    let mut script = Script::open();
    script.write(100);
    let mut waits = Vec::new();
    while script.one().range == (0..100) {
        waits.push(script.wait_for_timer());
    }
    assert_eq!(waits, [210, 210, 420, 840, 1680, 3360, 6720, 13_440, 26_880, 53_760, 60_000, 60_000, 60_000]);
    assert_eq!((script.socket.state(), script.pool.used()), (State::Closed(Some(Error::TimedOut)), 0));
}

#[test]
fn a_zero_window_is_probed_for_as_long_as_the_peer_answers() {
    let mut script = Script::open();
    script.peer.window = 0;
    script.ack(0, &[]);
    script.write(100);
    script.none();
    for _ in 0..50 {
        script.wait_for_timer();
        assert_eq!(script.one().header.sequence, u32::MAX);
        script.ack(0, &[]);
    }
    script.peer.window = 100;
    script.ack(0, &[]);
    assert_eq!(script.one().range, 0..100);
    assert_eq!(script.wait_for_timer(), 210);
}

#[test]
fn too_big_is_heeded_only_for_data_in_flight_and_not_for_ever() {
    let mut script = Script::open();
    script.write(MSS);
    script.one();
    script.socket.path_mss(612, MSS);
    script.none();
    script.socket.path_mss(612, 0);
    assert_eq!(script.starts(), [0, 600]);
    script.socket.path_mss(1, 0);
    assert_eq!(script.starts(), [0, 204, 408, 612, 816]);
    script.ack(MSS, &[]);
    script.wait(601_000);
    script.write(MSS);
    assert_eq!(script.one().range, 1000..2000);
}

#[test]
fn a_full_port_loses_nothing() {
    let mut script = Script::open();
    script.write(100);
    script.socket.transmit(script.now, &mut script.pool, 0, &mut |_, _, _| false);
    assert_eq!(script.wait_for_timer(), 1);
    assert_eq!((script.one().range, script.socket.take_retransmissions()), (0..100, 0));
}
