//! Flows that the IPS lets through.

use std::collections::HashSet;

use margay_model::Side::{Client, Origin};
use margay_model::Sides;
use margay_monitor::inline::{News, Offload, Returned, Settings};
use margay_wire::frame::{Layout, checksum_holds};
use margay_wire::tcp::flag::{ACK, FIN, RST, SYN};

use crate::rig::{CLIENT, Faults, OFFLOADING, ORIGIN, PLAIN, Rig, ms, noise, settings};

#[test]
fn the_ips_sees_a_whole_connection_with_the_real_addresses() {
    let (v6_client, v6_origin) = ("[2001:db8::1]:40000", "[2001:db8::2]:443");
    for (client, origin, seen_client, vlan, abilities) in [
        (CLIENT, ORIGIN, CLIENT, None, PLAIN),
        (v6_client, v6_origin, v6_client, Some(7), OFFLOADING),
        (CLIENT, v6_origin, "[::ffff:10.1.0.2]:40000", None, OFFLOADING),
        ("[::ffff:10.1.0.2]:40000", ORIGIN, CLIENT, Some(4094), PLAIN),
    ] {
        let abilities = Sides { client: abilities, origin: abilities };
        let mut rig = Rig::new(Settings { vlan, abilities, ..settings() });
        let flow = rig.open(client, origin);
        let took = rig.exchange(flow, b"GET / HTTP/1.1\r\n\r\n", &noise(150_000, 1));
        assert!(took < ms(1), "{took:?}: it waited for a timer or for slow start");
        rig.inline.close(rig.flows[flow].passage);
        rig.wait(ms(5));
        assert_eq!((rig.inline.passages(), rig.inline.buffered()), (0, 0));

        let first = &rig.seen[0];
        let addresses = first.path.addresses;
        assert_eq!(
            Ok((addresses.source(), first.header.source_port).into()),
            seen_client.parse::<std::net::SocketAddr>()
        );
        assert_eq!(
            Ok((addresses.destination(), first.header.destination_port).into()),
            origin.parse::<std::net::SocketAddr>()
        );
        assert_eq!([first.header.flags, rig.seen[1].header.flags], [SYN, SYN | ACK]);
        let count = |flags| rig.seen.iter().filter(|seen| seen.header.has(flags)).count();
        assert_eq!([count(SYN), count(FIN), count(RST)], [2, 2, 0]);
        assert_eq!(rig.seen.iter().map(|seen| seen.payload.len()).sum::<usize>(), 150_018);
        assert!(rig.seen.iter().filter(|seen| seen.payload.is_empty()).count() < 12);
        for frame in &rig.frames {
            let layout = Layout::parse(frame);
            assert!(checksum_holds(frame, &layout) && layout.end - layout.network <= 1500);
            assert_eq!(layout.link.tags.vlan(), vlan);
        }
    }
}

#[test]
fn every_byte_crosses_a_faulty_wire() {
    for seed in 0..150 {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let abilities = if random.bool() { PLAIN } else { OFFLOADING };
        let mut rig = Rig::new(Settings { seed, abilities: Sides { client: abilities, origin: PLAIN }, ..settings() });
        let [loss, duplication, reordering, corruption, full_port] =
            [0.1, 0.1, 0.3, 0.02, 0.1].map(|most| if random.bool() { most * random.f32() } else { 0.0 });
        rig.faults = Faults { loss, duplication, reordering, corruption, full_port, ..Faults::default() };
        for _ in 0..3 {
            let flow = rig.open(CLIENT, ORIGIN);
            let [request, reply] =
                [(); 2].map(|()| random.u32(..18)).map(|bits| noise(random.usize(..1 << bits), seed));
            rig.exchange(flow, &request, &reply);
            rig.inline.close(rig.flows[flow].passage);
        }
        rig.wait(ms(1100));
        assert_eq!((rig.inline.passages(), rig.inline.buffered(), &rig.changes[..]), (0, 0, &[News::Up][..]));
    }
}

#[test]
fn two_percent_loss_hardly_slows_a_download() {
    let mut rig = Rig::new(settings());
    rig.faults.loss = 0.02;
    let flow = rig.open(CLIENT, ORIGIN);
    let took = rig.exchange(flow, b"GET", &noise(10 << 20, 2));
    assert!(took < ms(250), "{took:?}");
    assert!(rig.seen.iter().map(|seen| seen.payload.len()).sum::<usize>() < 11 << 20);
}

#[test]
fn a_slow_ips_is_not_flooded_with_repeats() {
    let mut rig = Rig::new(settings());
    let flow = rig.open(CLIENT, ORIGIN);
    rig.wait(ms(10));
    rig.faults.delay = ms(150);
    let took = rig.exchange(flow, b"GET", &noise(2 << 20, 3));
    assert!(took < ms(10_000), "{took:?}");
    assert!(rig.seen.iter().map(|seen| seen.payload.len()).sum::<usize>() < 3 << 20);
    assert_eq!(rig.changes, [News::Up]);
}

#[test]
fn a_stalled_reader_holds_the_writer_back_and_is_no_verdict() {
    let mut rig = Rig::new(settings());
    let (flow, gulp) = (rig.open(CLIENT, ORIGIN), rig.open("10.1.0.3:1", ORIGIN));
    let bytes = noise(3 << 20, 4);
    rig.say(flow, Origin, &bytes);
    // One write that is larger than the window shuts it.
    rig.inline.write(rig.flows[gulp].passage, Origin, &bytes);
    (rig.flows[gulp].streams.origin.input, rig.flows[gulp].streams.origin.written) = (bytes.clone(), bytes.len());
    rig.flows.iter_mut().for_each(|flow| flow.streams.origin.is_stalled = true);
    rig.wait(ms(30_000));
    assert_eq!(rig.flows[flow].streams.origin.written, 512 << 10);
    assert!(rig.seen.iter().any(|seen| seen.header.window == 0));
    for flow in [flow, gulp] {
        rig.resume(flow, Origin);
        assert!(rig.exchange(flow, b"", b"") < ms(50));
    }
}

#[test]
fn stalled_readers_share_a_bound_and_block_nobody() {
    let mut rig = Rig::new(settings());
    let record = noise(16 << 10, 5);
    for port in 1..=200 {
        let flow = rig.open(&format!("10.1.0.4:{port}"), ORIGIN);
        while rig.inline.has_room(rig.flows[flow].passage, Origin) {
            rig.inline.write(rig.flows[flow].passage, Origin, &record);
        }
    }
    assert!((64 << 20..67 << 20).contains(&rig.inline.buffered()));
    let late = rig.open(CLIENT, ORIGIN);
    assert!(rig.inline.has_room(rig.flows[late].passage, Client));
    rig.flows.iter().for_each(|flow| rig.inline.close(flow.passage));
    assert_eq!(rig.inline.buffered(), 0);
}

#[test]
fn an_origin_may_speak_first_and_go_on_after_the_client_has_ended() {
    let mut rig = Rig::new(settings());
    let flow = rig.open(CLIENT, ORIGIN);
    rig.say(flow, Origin, b"220 ready");
    rig.until(|rig| rig.heard(flow, Origin) == b"220 ready");
    rig.flows[flow].streams.client.ends = true;
    rig.wait(ms(400_000));
    assert!(rig.flows[flow].streams.client.has_ended && !rig.flows[flow].streams.origin.has_ended);
    assert_eq!(rig.inline.buffered(), 0);
    assert!(rig.seen.len() < 10, "an idle passage is silent");
    rig.exchange(flow, b"", b", and more");
}

#[test]
fn live_flows_never_share_a_tuple() {
    let mut rig = Rig::new(Settings { port_map: vec![(443, 80)], ..settings() });
    let plain = "203.0.113.9:80";
    let flows = [(CLIENT, ORIGIN), (CLIENT, plain), (CLIENT, ORIGIN), (plain, CLIENT), (plain, plain)];
    let flows = flows.map(|(client, origin)| rig.open(client, origin));
    let ends = flows.map(|flow| rig.inline.seen_as(rig.flows[flow].passage).unwrap());
    assert_eq!(ends[0], (CLIENT.parse().unwrap(), plain.parse().unwrap()));
    assert_eq!(ends.iter().flat_map(|&(one, other)| [(one, other), (other, one)]).collect::<HashSet<_>>().len(), 10);
    for flow in flows {
        rig.exchange(flow, &noise(5000, flow as u64), &noise(5000, !flow as u64));
        rig.inline.close(rig.flows[flow].passage);
    }
    rig.wait(ms(5));
    let again = rig.open(CLIENT, ORIGIN);
    assert_eq!(rig.inline.seen_as(rig.flows[again].passage), Some(ends[0]));
    for closed in flows.map(|flow| rig.flows[flow].passage) {
        rig.inline.write(closed, Client, b"stale");
        rig.inline.close(closed);
        assert!(matches!(rig.inline.read(closed, Client), Returned::Nothing));
    }
    rig.exchange(again, b"fresh", b"");
}

#[test]
fn replayed_misdirected_and_mangled_frames_change_nothing() {
    let mut rig = Rig::new(settings());
    let earlier = rig.open(CLIENT, ORIGIN);
    rig.say(earlier, Client, &noise(5000, 6));
    rig.wait(ms(5));
    rig.inline.close(rig.flows[earlier].passage);
    rig.wait(ms(5));
    assert_eq!(rig.seen.iter().filter(|seen| seen.header.has(RST)).count(), 2);
    let flow = rig.open(CLIENT, ORIGIN);
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..20 {
        for frame in rig.frames.clone().iter().take(60) {
            let mut mangled = frame[..random.usize(1..=frame.len())].to_vec();
            let at = random.usize(..mangled.len().min(60));
            mangled[at] ^= random.u8(1..);
            for (port, frame) in [(Client, frame), (Origin, frame), (Client, &mangled), (Origin, &mangled)] {
                rig.inline.receive(port, frame, Offload::default(), rig.now);
            }
        }
        rig.say(flow, Client, &noise(2000, round));
        rig.wait(ms(1));
    }
    rig.exchange(flow, b"", b"reply");
}
