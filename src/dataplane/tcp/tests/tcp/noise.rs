//! No sequence of segments and calls makes a socket panic, loop, spin its timer or keep a buffer.

use std::time::Duration;

use margay_tcp::Socket;
use margay_wire::packet::flag::{ACK, FIN, SYN};
use margay_wire::tcp::{Header, MAX_HEADER, Options};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use proptest::{collection, option};

use crate::network::stream;
use crate::script::{Script, syn};

#[derive(Clone, Debug)]
enum Step {
    /// Its numbers are relative to the socket's last segment, so that most fall in the window.
    Segment(Header, usize),
    Write(u32),
    Read,
    Shut,
    Wait(u64),
    TooBig(u16, u32),
    Limit(usize),
    Transmit {
        room: usize,
        largest_payload: usize,
    },
}

fn distance() -> impl Strategy<Value = u32> {
    let near = prop_oneof![4 => Just(0), 2 => -3..3, 3 => (-12..12).prop_map(|n| n * 1000), 2 => -70_000..70_000];
    prop_oneof![20 => near.prop_map(i32::cast_unsigned), 1 => any::<u32>()]
}

fn header() -> impl Strategy<Value = Header> {
    let size = || prop_oneof![Just(0), 0..300u16, any::<u16>()];
    let timestamps = option::of((prop_oneof![20 => Just(100), 1 => any::<u32>()], distance()));
    let sacks = (proptest::array::uniform4((distance(), distance())), 0..=4u8);
    let options = (option::of(size()), any::<Option<u8>>(), prop::bool::weighted(0.8), timestamps, sacks).prop_map(
        |(mss, window_scale, sack_permitted, timestamps, (sacks, sack_count))| Options {
            mss,
            window_scale,
            sack_permitted,
            timestamps,
            sacks,
            sack_count,
        },
    );
    let flags = prop_oneof![60 => Just(ACK), 2 => Just(ACK | FIN), 1 => any::<u8>()];
    (distance(), distance(), flags, size(), options).prop_map(|(sequence, acknowledgement, flags, window, options)| {
        Header { sequence, acknowledgement, flags, window, options, ..syn() }
    })
}

fn step() -> impl Strategy<Value = Step> {
    let length = prop_oneof![Just(0), 0..3000usize, 0..70_000usize];
    prop_oneof![
        40 => (header(), length).prop_map(|(header, length)| Step::Segment(header, length)),
        8 => (0..70_000u32).prop_map(Step::Write),
        5 => Just(Step::Read),
        1 => Just(Step::Shut),
        8 => (0..18u32).prop_map(|bits| Step::Wait(1 << bits)),
        1 => (0..2000u16, distance()).prop_map(|(mss, at)| Step::TooBig(mss, at)),
        1 => (0..400_000usize).prop_map(Step::Limit),
        25 => (0..40usize, 0..100_000usize).prop_map(|(room, largest_payload)| Step::Transmit { room, largest_payload }),
    ]
}

fn start(greeting: Header, connects: bool) -> Script {
    let greeting = Header { sequence: u32::MAX, acknowledgement: 0, flags: SYN | ACK, ..greeting };
    let mut script =
        Script::new(|setup| if connects { Socket::connect(setup) } else { Socket::accept(setup, &greeting) });
    script.socket.release();
    script.socket.keep_alive(Duration::from_secs(60));
    script.one();
    script.inject(greeting);
    script
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, failure_persistence: None, ..Default::default() })]

    #[test]
    fn arbitrary_segments_are_survived(greeting in header(), connects: bool, steps in collection::vec(step(), ..150)) {
        let mut script = start(greeting, connects);
        let mut last = Header::default();
        for step in steps {
            let Script { socket, pool, now, .. } = &mut script;
            match step {
                Step::Segment(mut header, length) => {
                    let ours = |distance: u32| last.sequence.wrapping_add(distance);
                    header.sequence = header.sequence.wrapping_add(last.acknowledgement);
                    header.acknowledgement = ours(header.acknowledgement);
                    header.options.sacks = header.options.sacks.map(|(start, end)| (ours(start), ours(end)));
                    socket.receive(&header, stream(0, length), *now, pool);
                }
                Step::Write(length) => script.write(length),
                Step::Read => drop(socket.read(pool)),
                Step::Shut => socket.shut(),
                Step::Wait(milliseconds) => script.wait(milliseconds),
                Step::TooBig(mss, at) => socket.path_mss(mss, last.sequence.wrapping_add(at)),
                Step::Limit(bytes) => pool.set_limit(bytes),
                Step::Transmit { mut room, largest_payload } => {
                    socket.transmit(*now, pool, largest_payload, &mut |header, parts, mss| {
                        let payload = parts.concat();
                        assert!(header.len() <= MAX_HEADER && payload.len() <= largest_payload.max(mss.into()));
                        assert!(payload == stream(header.sequence as usize, payload.len()));
                        last = if header.flags & (SYN | ACK) == ACK { *header } else { last };
                        room.checked_sub(1).map(|left| room = left).is_some()
                    });
                    prop_assert!(socket.deadline().is_none_or(|due| due > *now));
                }
            }
        }
        script.socket.abort();
        prop_assert_eq!(script.pool.used(), 0);
    }
}
