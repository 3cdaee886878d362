//! What a live IPS does to a flow.

use margay_model::Side::{self, Client, Origin};
use margay_monitor::inline::{News, Settings, Verdict};
use margay_wire::tcp::Header;
use margay_wire::tcp::flag::{ACK, FIN, RST, SYN};

use crate::rig::{CLIENT, ORIGIN, Rig, Seen, ms, settings};

/// Drops the flow, both ways, from the first frame that holds "evil".
pub fn drop_evil(rig: &mut Rig) {
    let mut condemned = None;
    rig.ips = Some(Box::new(move |seen| {
        let port = if seen.from == Client { seen.header.source_port } else { seen.header.destination_port };
        if seen.holds(b"evil") {
            condemned = Some(port);
        }
        if condemned == Some(port) { vec![] } else { vec![seen] }
    }));
}

/// In the name of the frame's receiver.
fn answer(seen: &Seen, flags: u8) -> Seen {
    let header = Header {
        source_port: seen.header.destination_port,
        destination_port: seen.header.source_port,
        sequence: seen.header.acknowledgement,
        acknowledgement: seen.header.sequence.wrapping_add(seen.payload.len() as u32 + u32::from(seen.header.has(SYN))),
        flags,
        window: 1000,
        ..Header::default()
    };
    Seen { from: seen.from.other(), path: seen.path.reversed(), header, payload: Vec::new() }
}

fn resets(rig: &Rig) -> Vec<Side> {
    rig.seen.iter().filter(|seen| seen.header.has(RST)).map(|seen| seen.from).collect()
}

#[test]
fn a_dropped_flow_is_stopped_after_the_hold_and_alone() {
    for from in Side::BOTH {
        let mut rig = Rig::new(Settings { fails_open: true, ..settings() });
        drop_evil(&mut rig);
        let (flow, bystander) = (rig.open(CLIENT, ORIGIN), rig.open("10.1.0.2:40001", ORIGIN));
        rig.say(flow, from, b"good");
        rig.wait(ms(130));
        rig.say(flow, from, b"evil");
        let took = rig.until(|rig| rig.flows[flow].verdict.is_some());
        assert!((ms(3000)..ms(3300)).contains(&took), "{took:?}");
        assert_eq!((rig.flows[flow].verdict, rig.heard(flow, from)), (Some(Verdict::Drop), &b"good"[..]));
        assert_eq!((resets(&rig), rig.inline.buffered()), (vec![Client, Origin], 0));
        assert!(rig.seen.len() < 60, "{} frames", rig.seen.len());
        rig.exchange(bystander, b"request", b"reply");

        // The IPS still holds the tuple against us.
        rig.inline.close(rig.flows[flow].passage);
        rig.wait(ms(10));
        let next = rig.open(CLIENT, ORIGIN);
        rig.exchange(next, b"request", b"reply");
        assert_eq!(rig.changes, [News::Up]);
    }
}

#[test]
fn a_dropped_handshake_or_fin_is_a_verdict() {
    for flags in [SYN, SYN | ACK, FIN | ACK] {
        let mut rig = Rig::new(Settings { hold: ms(500), ..settings() });
        rig.ips = Some(Box::new(move |seen| if seen.header.flags == flags { vec![] } else { vec![seen] }));
        let flow = rig.open(CLIENT, ORIGIN);
        rig.flows[flow].streams.client.ends = true;
        assert!(rig.until(|rig| rig.flows[flow].verdict.is_some()) < ms(800));
        assert_eq!((rig.flows[flow].verdict, rig.flows[flow].streams.client.has_ended), (Some(Verdict::Drop), false));
    }
}

#[test]
fn a_reset_to_either_end_stops_the_flow_at_once() {
    let forgeries: [fn(&Seen) -> Option<Seen>; 3] = [
        |seen| seen.holds(b"evil").then(|| answer(seen, RST | ACK)),
        |seen| seen.header.has(SYN).then(|| answer(seen, RST | ACK)),
        |seen| {
            let header = Header { flags: RST, sequence: seen.header.sequence.wrapping_add(4), ..seen.header };
            seen.holds(b"evil").then(|| Seen { header, payload: Vec::new(), ..seen.clone() })
        },
    ];
    for forge in forgeries {
        let mut rig = Rig::new(settings());
        rig.ips = Some(Box::new(move |seen| vec![forge(&seen).unwrap_or(seen)]));
        let flow = rig.open(CLIENT, ORIGIN);
        rig.say(flow, Client, b"evil");
        assert!(rig.until(|rig| rig.flows[flow].verdict.is_some()) < ms(1));
        assert_eq!((rig.flows[flow].verdict, rig.heard(flow, Client)), (Some(Verdict::Reset), &b""[..]));
        assert_eq!(resets(&rig), [Client, Origin]);
    }
}

#[test]
fn what_goes_on_is_what_came_back() {
    let mut rig = Rig::new(settings());
    rig.ips = Some(Box::new(|seen| vec![Seen { payload: seen.payload.to_ascii_uppercase(), ..seen }]));
    let flow = rig.open(CLIENT, ORIGIN);
    rig.say(flow, Client, b"edited");
    rig.wait(ms(5));
    assert_eq!(rig.heard(flow, Client), b"EDITED");
}

#[test]
fn added_bytes_and_early_ends_are_not_believed() {
    let forgeries: [fn(Seen) -> Seen; 3] = [
        |seen| Seen { payload: b"longer than it was".to_vec(), ..seen },
        |seen| Seen { header: Header { flags: FIN | ACK, ..seen.header }, payload: Vec::new(), ..seen },
        |seen| Seen { payload: b"403".to_vec(), ..answer(&seen, ACK) },
    ];
    for forge in forgeries {
        let mut rig = Rig::new(settings());
        rig.ips = Some(Box::new(move |seen| vec![if seen.holds(b"evil") { forge(seen) } else { seen }]));
        let flow = rig.open(CLIENT, ORIGIN);
        rig.say(flow, Client, b"evil");
        rig.until(|rig| rig.flows[flow].verdict == Some(Verdict::Drop));
        for stream in Side::BOTH.map(|from| &rig.flows[flow].streams[from]) {
            assert!(stream.output.is_empty() && !stream.has_ended);
        }
    }
}

#[test]
fn a_forged_ack_loses_no_bytes() {
    let (mut rig, mut is_first) = (Rig::new(settings()), true);
    rig.ips = Some(Box::new(move |seen| {
        vec![if seen.holds(b"request") && std::mem::take(&mut is_first) { answer(&seen, ACK) } else { seen }]
    }));
    let flow = rig.open(CLIENT, ORIGIN);
    rig.exchange(flow, b"request", b"");
}
