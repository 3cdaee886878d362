use std::collections::BTreeSet;

use margay_model::config::{Backend, BackendState, Transport};
use margay_model::counters::Counter;
use margay_wire::frame::{Addresses, PROTOCOL_TCP, PROTOCOL_UDP, Path, Tag, Tags, icmp};
use margay_wire::tcp::Header;
use margay_wire::tcp::flag::{ACK, FIN, RST, SYN};

use super::rig::{CLIENT, FAMILIES, Rig, header_of, mac, packet, segment, written};

const PORTS: std::ops::Range<u16> = 1000..1060;

fn connect(rig: &mut Rig, port: u16) -> u8 {
    let backend = rig.tcp(port, SYN);
    assert_eq!(rig.tcp(port, ACK), backend);
    backend.unwrap()
}

fn backends_of_new_flows(rig: &mut Rig, first_port: u16) -> Vec<u8> {
    let backends: BTreeSet<_> = (first_port..first_port + 60).map(|port| connect(rig, port)).collect();
    backends.into_iter().collect()
}

fn transport_header(source: u16, destination: u16) -> Vec<u8> {
    [source, destination, 8, 0].map(u16::to_be_bytes).concat()
}

fn udp(rig: &mut Rig, port: u16) -> Option<u8> {
    rig.deliver(&packet(&rig.path(CLIENT), PROTOCOL_UDP, &transport_header(port, 80)))
}

/// A router's complaint about a reply, with eight bytes of its transport header.
fn too_big(rig: &Rig, protocol: u8, port: u16) -> Vec<u8> {
    let reply = packet(&rig.path(CLIENT).reversed(), protocol, &transport_header(80, port));
    let kind = if rig.family.host(1).is_ipv4() { [3, 4] } else { [2, 0] };
    written(|out| icmp::emit(&rig.path(250), [kind[0], kind[1], 0, 0, 0, 0, 5, 0], &reply[14..], out))
}

fn fragment(path: &Path, identity: u16, offset: u16, more: bool, payload: &[u8]) -> Vec<u8> {
    if let Addresses::V6(..) = path.addresses {
        let header = [u16::from(PROTOCOL_UDP) << 8, offset | u16::from(more), 0, identity].map(u16::to_be_bytes);
        return packet(path, 44, &[header.as_flattened(), payload].concat());
    }
    let mut frame = packet(path, PROTOCOL_UDP, payload);
    frame[18..22]
        .copy_from_slice([identity, (offset / 8) | (u16::from(more) << 13)].map(u16::to_be_bytes).as_flattened());
    frame
}

#[test]
fn no_change_of_backends_or_workers_moves_a_connection_or_its_errors() {
    for family in FAMILIES {
        let mut rig = Rig::new(family);
        let owners: Vec<_> = PORTS.map(|port| (port, Some(connect(&mut rig, port)))).collect();
        let expect = |rig: &mut Rig, first_port, open: &[u8]| {
            for &(port, owner) in &owners {
                let error = too_big(rig, PROTOCOL_TCP, port);
                assert_eq!([rig.tcp(port, ACK), rig.deliver(&error), rig.tcp(port, ACK)], [owner; 3]);
            }
            assert_eq!(backends_of_new_flows(rig, first_port), open);
        };
        rig.change(|_, pool| pool.backends.insert(0, family.backend(4)));
        expect(&mut rig, 2000, &[1, 2, 3, 4]);
        rig.change(|_, pool| pool.backends[1].state = BackendState::Drain);
        expect(&mut rig, 3000, &[2, 3, 4]);
        rig.set_down(&[2]);
        expect(&mut rig, 4000, &[3, 4]);
        rig.change(|_, pool| _ = pool.backends.pop());
        rig.restart_workers();
        rig.skip(7000);
        expect(&mut rig, 5000, &[4]);
        rig.set_down(&[]);
        expect(&mut rig, 6000, &[2, 4]);
    }
}

#[test]
fn a_syn_moves_only_a_finished_tuple_or_one_whose_backend_is_gone() {
    let mut rig = Rig::new(FAMILIES[0]);
    rig.set_down(&[2, 3]);
    (1..=4).for_each(|port| assert_eq!(connect(&mut rig, port), 1));
    rig.down = vec![3];
    rig.change(|_, pool| pool.backends[0].state = BackendState::Drain);
    assert_eq!([SYN, ACK].map(|flags| rig.tcp(1, flags)), [Some(1); 2]);
    assert_eq!([FIN | ACK, ACK, SYN, ACK].map(|flags| rig.tcp(2, flags)), [1, 1, 2, 2].map(Some));
    assert_eq!([RST, SYN].map(|flags| rig.tcp(3, flags)), [1, 2].map(Some));
    rig.change(|_, pool| _ = pool.backends.remove(0));
    assert_eq!([ACK, SYN, ACK].map(|flags| rig.tcp(4, flags)), [1, 2, 2].map(Some));
}

#[test]
fn a_box_that_has_lost_its_table_chooses_as_before() {
    let (mut rig, mut successor) = (Rig::new(FAMILIES[0]), Rig::new(FAMILIES[0]));
    successor.change(|_, pool| pool.backends.reverse());
    for port in PORTS {
        let (owner, error) = (Some(connect(&mut rig, port)), too_big(&rig, PROTOCOL_TCP, port));
        assert_eq!([successor.deliver(&error), successor.tcp(port, ACK)], [owner; 2]);
    }
}

#[test]
fn weights_share_out_the_flows_and_the_leader_counts_those_that_are_open() {
    let mut rig = Rig::new(FAMILIES[0]);
    rig.change(|_, pool| pool.backends[2].weight = 6);
    let heavy = (1..=2000).filter(|&port| connect(&mut rig, port) == 3).count() as u64;
    assert!((1400..1600).contains(&heavy), "{heavy}");
    let closed = (1..=500).filter(|&port| rig.tcp(port, FIN | ACK) == Some(3)).count() as u64;
    rig.run(2);
    let loads = rig.workers.iter().map(|worker| worker.loads().remove(2));
    assert_eq!(loads.fold((0, 0), |sum, load| (sum.0 + load.connections, sum.1 + load.total)), (heavy - closed, heavy));
}

#[test]
fn the_emergency_server_serves_only_while_no_other_can() {
    let mut rig = Rig::new(FAMILIES[0]);
    rig.change(|_, pool| pool.backends.push(Backend { emergency: true, ..FAMILIES[0].backend(9) }));
    assert_eq!(backends_of_new_flows(&mut rig, 1000), [1, 2, 3]);
    rig.set_down(&[1, 2, 3]);
    assert_eq!(backends_of_new_flows(&mut rig, 2000), [9]);
    rig.set_down(&[1, 2]);
    assert_eq!((backends_of_new_flows(&mut rig, 3000), rig.tcp(2000, ACK)), (vec![3], Some(9)));
    rig.set_down(&[1, 2, 3, 9]);
    assert_eq!((rig.tcp(4000, SYN), rig.count(Counter::DsrNoBackend)), (None, 1));
}

#[test]
fn a_client_stays_with_its_backend_until_it_has_been_away_or_the_backend_drains() {
    let mut rig = Rig::new(FAMILIES[1]);
    rig.change(|server, _| server.affinity_seconds = 60);
    let [home] = backends_of_new_flows(&mut rig, 1000)[..] else { panic!("the client was spread") };
    rig.set_down(&[home]);
    let refuge = connect(&mut rig, 2000);
    rig.set_down(&[]);
    for _ in 0..3 {
        rig.skip(50);
        assert_eq!((rig.tcp(2000, ACK), rig.tcp(1000, ACK)), (Some(refuge), Some(home)));
    }
    assert_eq!(connect(&mut rig, 2001), refuge);
    rig.skip(61);
    assert_eq!(connect(&mut rig, 2002), home);
    rig.change(|_, pool| pool.backends[usize::from(home) - 1].state = BackendState::Drain);
    assert_eq!(connect(&mut rig, 2003), refuge);
}

#[test]
fn a_udp_flow_and_its_errors_stay_on_a_draining_backend_and_leave_a_dead_one() {
    for family in FAMILIES {
        let mut rig = Rig::new(family);
        let [owner, _] = [7, 8].map(|port| udp(&mut rig, port).unwrap());
        rig.change(|_, pool| pool.backends[usize::from(owner) - 1].state = BackendState::Drain);
        assert_eq!([udp(&mut rig, 7), rig.deliver(&too_big(&rig, PROTOCOL_UDP, 7))], [Some(owner); 2]);
        rig.set_down(&[owner]);
        assert!(udp(&mut rig, 7).is_some_and(|backend| backend != owner));
        rig.change(|server, _| server.protocols = vec![Transport::Tcp]);
        assert_eq!(udp(&mut rig, 7), None);
    }
}

#[test]
fn fragments_follow_the_first_in_any_order() {
    for family in FAMILIES {
        let mut rig = Rig::new(family);
        let path = rig.path(CLIENT);
        PORTS.for_each(|port| assert_eq!(rig.deliver_to(1, &fragment(&path, port, 16, false, b"last")), None));
        for port in PORTS {
            let owner = udp(&mut rig, port);
            assert_eq!(rig.deliver_to(1, &fragment(&path, port, 0, true, &transport_header(port, 80))), owner);
            let [released] = &rig.sent()[..] else { panic!("one fragment was waiting") };
            assert_eq!(released[..6], mac(owner.unwrap()));
            assert_eq!(released[12..], fragment(&path, port, 16, false, b"last")[12..]);
            assert_eq!(rig.deliver_to(0, &fragment(&path, port, 8, true, b"a middle")), owner);
        }
    }
}

#[test]
fn only_frames_for_our_station_vlan_and_port_are_forwarded() {
    let mut rig = Rig::new(FAMILIES[0]);
    rig.change(|server, _| server.vlan = Some(7));
    assert_eq!(rig.tcp(1, SYN), None);
    rig.tags = Tags::default().with(Tag { tpid: 0x8100, tci: 0xa007 }).unwrap();
    let (owner, mut path) = (connect(&mut rig, 1), rig.path(CLIENT));
    let header = Header { source_port: 1, destination_port: 80, flags: ACK, ..Header::default() };
    assert_eq!(rig.deliver(&segment(&path, &header, &[7; 65_000])), Some(owner));
    assert_eq!(rig.deliver(&segment(&path, &Header { destination_port: 81, ..header }, &[])), None);
    path.link.destination = mac(1);
    assert_eq!(rig.deliver(&segment(&path, &header, &[])), None);
    rig.change(|server, _| server.enabled = false);
    assert_eq!((rig.tcp(1, ACK), rig.tcp(2, SYN)), (Some(owner), None));
}

#[test]
fn access_lists_judge_new_flows() {
    let mut rig = Rig::new(FAMILIES[0]);
    let before = Some(connect(&mut rig, 1));
    rig.change(|server, _| {
        server.allow = vec!["192.0.2.128/25".parse().unwrap()];
        server.deny = vec!["192.0.2.200/32".parse().unwrap()];
    });
    assert_eq!([127, 200, 201].map(|host| rig.tcp_from(host, 2, SYN).is_some()), [false, false, true]);
    assert_eq!([rig.tcp(1, ACK), rig.tcp(3, ACK), rig.deliver(&too_big(&rig, PROTOCOL_TCP, 3))], [before, None, None]);
    assert_eq!((rig.count(Counter::DsrDenied), rig.sent().len()), (3, 0));
}

#[test]
fn the_tarpit_answers_a_syn_and_window_probes_with_a_closed_window() {
    let mut rig = Rig::new(FAMILIES[0]);
    rig.change(|server, _| (server.deny, server.tarpit) = (vec!["0.0.0.0/0".parse().unwrap()], true));
    let mut reply = |flags, sequence, acknowledgement, payload: &[u8]| {
        let header =
            Header { source_port: 1, destination_port: 80, flags, sequence, acknowledgement, ..Header::default() };
        assert_eq!(rig.deliver(&segment(&rig.path(CLIENT), &header, payload)), None);
        rig.sent().pop().and_then(|frame| header_of(&frame))
    };
    let accepted = reply(SYN, 500, 0, b"").unwrap();
    assert_eq!((accepted.flags, accepted.acknowledgement, accepted.window), (SYN | ACK, 501, 0));
    let next = accepted.sequence.wrapping_add(1);
    let closed = Some(Header { flags: ACK, sequence: next, ..accepted });
    assert_eq!([reply(ACK, 500, next, b""), reply(ACK, 501, next, b"G")], [closed; 2]);
    assert_eq!([reply(ACK, 501, next, b""), reply(ACK, 500, !next, b""), reply(RST, 501, next, b"")], [None; 3]);
}
