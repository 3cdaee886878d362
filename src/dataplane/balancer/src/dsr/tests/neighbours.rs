use std::net::IpAddr;

use margay_wire::frame::neighbour::{self, Claim, Question};
use margay_wire::frame::{Addresses, Layout, Mac, Tags, checksum_holds, icmp};
use margay_wire::tcp::flag::SYN;

use super::rig::{BOX, CLIENT, FAMILIES, ROUTER, Rig, SOURCE, VIRTUAL, mac, written};
use crate::dsr::Conflict;

fn claims(frames: &[Vec<u8>]) -> Vec<Claim> {
    frames.iter().filter_map(|frame| Claim::parse(frame, &Layout::parse(frame))).collect()
}

/// As a station at `mac` that has `address`. The answers go to the worker that does not lead.
fn answer(rig: &mut Rig, address: IpAddr, mac: Mac) {
    let questions = rig.sent().into_iter().filter_map(|frame| Question::parse(&frame, &Layout::parse(&frame)));
    for question in questions.filter(|question| question.target() == address) {
        rig.deliver_to(1, &written(|out| question.answer(mac, out)));
    }
}

#[test]
fn every_worker_answers_for_our_addresses_and_no_others() {
    for family in FAMILIES {
        let mut rig = Rig::new(family);
        for (host, is_ours) in [(VIRTUAL, true), (VIRTUAL, true), (SOURCE, true), (1, false)] {
            let (address, asker) = (family.host(host), family.host(CLIENT));
            rig.deliver(&written(|out| neighbour::ask(ROUTER, Tags::default(), Addresses::new(asker, address), out)));
            assert_eq!(claims(&rig.sent()), Vec::from_iter(is_ours.then_some(Claim { address, mac: BOX })));
        }
        let echo = if family.host(1).is_ipv4() { 8 } else { 128 };
        rig.deliver(&written(|out| icmp::emit(&rig.path(CLIENT), [echo, 0, 0, 0, 0, 1, 0, 1], b"ping", out)));
        let [pong] = &rig.sent()[..] else { panic!("a ping has one answer") };
        assert!(pong.ends_with(b"ping") && checksum_holds(pong, &Layout::parse(pong)));
    }
}

#[test]
fn a_new_address_is_announced_three_times_whatever_is_reloaded() {
    for family in FAMILIES {
        let (mut rig, address) = (Rig::new(family), family.host(101));
        rig.change(|server, _| server.listen.set_ip(address));
        rig.run(4);
        rig.change(|_, _| {});
        assert_eq!(claims(&rig.sent()).iter().filter(|&&claim| claim == Claim { address, mac: BOX }).count(), 3);
    }
}

#[test]
fn a_backend_takes_flows_once_found_and_is_followed_to_a_new_card() {
    for family in FAMILIES {
        let mut rig = Rig::new(family);
        rig.change(|_, pool| {
            pool.backends = vec![family.backend(4), family.backend(5)];
            pool.backends.iter_mut().for_each(|backend| backend.mac = None);
        });
        assert_eq!(rig.tcp(1, SYN), None);
        answer(&mut rig, family.host(4), mac(4));
        assert!((1..30).all(|port| rig.tcp(port, SYN) == Some(4)));
        rig.run(6);
        answer(&mut rig, family.host(4), mac(44));
        assert_eq!(rig.tcp(1, SYN), Some(44));
    }
}

#[test]
fn a_station_that_answers_for_the_virtual_address_is_named_until_it_stops() {
    for family in FAMILIES {
        let (mut rig, address) = (Rig::new(family), family.host(VIRTUAL));
        rig.run(6);
        assert_eq!(rig.workers[0].conflicts(rig.now), []);
        answer(&mut rig, address, mac(2));
        rig.tick();
        let conflict = Conflict { virtual_server: "web".into(), address, mac: mac(2) };
        assert_eq!(rig.workers[0].conflicts(rig.now), [conflict]);
        rig.run(15);
        assert_eq!(rig.workers[0].conflicts(rig.now), []);
    }
}
