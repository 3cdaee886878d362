//! The heartbeat, and what becomes of flows when the IPS dies.

use margay_model::Side::{self, Client, Origin};
use margay_monitor::inline::{News, Offload, Refusal, Settings, Verdict};

use crate::rig::{CLIENT, ORIGIN, Rig, ms, noise, settings};
use crate::verdicts::drop_evil;

#[test]
fn a_dead_ips_fails_closed_and_recovers() {
    for phase in [1, 100, 199] {
        let mut rig = Rig::new(Settings { hold: ms(400), ..settings() });
        let (busy, idle) = (rig.open(CLIENT, ORIGIN), rig.open("10.1.0.2:40001", ORIGIN));
        rig.wait(ms(1000 + phase));
        assert_eq!(rig.inline.round_trip().map(|time| time.as_micros()), Some(100));
        rig.faults.is_dead = true;
        rig.say(busy, Client, b"request");
        let took = rig.until(|rig| rig.changes.len() == 2);
        assert!((ms(800)..=ms(1210)).contains(&took), "{took:?}");
        assert_eq!([rig.flows[busy].verdict, rig.flows[idle].verdict], [Some(Verdict::Down); 2]);
        let refusal = rig.inline.open(CLIENT.parse().unwrap(), ORIGIN.parse().unwrap(), 9, rig.now);
        assert_eq!((refusal, rig.inline.round_trip(), rig.heard(busy, Client)), (Err(Refusal::Down), None, &b""[..]));

        rig.wait(ms(5000 + phase));
        rig.faults.is_dead = false;
        assert!(rig.until(|rig| rig.inline.is_up()) < ms(60));
        let next = rig.open(CLIENT, ORIGIN);
        rig.exchange(next, b"request", b"reply");
        assert_eq!(rig.changes, [News::Up, News::Down, News::Up]);
    }
}

#[test]
fn failing_open_loses_and_repeats_nothing_and_lasts() {
    for moment in (0..1500).step_by(50) {
        let mut rig = Rig::new(Settings { fails_open: true, ..settings() });
        rig.wait(ms(10));
        let flow = rig.open(CLIENT, ORIGIN);
        rig.say(flow, Client, &noise(70_000, 1));
        rig.say(flow, Origin, &noise(700_000, 2));
        rig.flows[flow].streams.client.ends = true;
        rig.flows[flow].streams.origin.is_stalled = moment % 100 == 0;
        rig.wait(std::time::Duration::from_micros(moment / 4));
        rig.faults.is_dead = true;
        assert!(rig.until(|rig| rig.flows[flow].is_released) < ms(1210));

        rig.faults.is_dead = false;
        rig.wait(ms(100));
        let frames = rig.seen.len();
        rig.resume(flow, Origin);
        rig.exchange(flow, b"", b"and more");
        assert_eq!((rig.seen.len(), rig.inline.buffered(), rig.inline.is_up()), (frames, 0, true));
    }
}

#[test]
fn failing_open_never_releases_what_a_live_ips_withheld() {
    // The first is well within a heartbeat's interval: missing bytes hurry the next one.
    for (alive_for, from) in [20, 250, 2500].into_iter().flat_map(|time| Side::BOTH.map(|from| (time, from))) {
        let mut rig = Rig::new(Settings { fails_open: true, ..settings() });
        drop_evil(&mut rig);
        let (flow, bystander) = (rig.open(CLIENT, ORIGIN), rig.open("10.1.0.2:40001", ORIGIN));
        rig.wait(ms(30));
        rig.say(flow, from, b"evil");
        rig.wait(ms(alive_for));
        rig.faults.is_dead = true;
        rig.say(flow, from, b", and what follows it");
        rig.exchange(bystander, b"request", b"reply");
        assert!(rig.flows[bystander].is_released && !rig.flows[flow].is_released);
        assert_eq!((rig.flows[flow].verdict, rig.heard(flow, from)), (Some(Verdict::Drop), &b""[..]));
    }
}

#[test]
fn a_short_outage_is_neither_death_nor_verdict() {
    let mut rig = Rig::new(Settings { hold: ms(100), ..settings() });
    let flow = rig.open(CLIENT, ORIGIN);
    for _ in 0..10 {
        rig.wait(ms(330));
        rig.faults.is_dead = true;
        rig.say(flow, Client, b"request");
        rig.wait(ms(800));
        rig.faults.is_dead = false;
    }
    // Nor is a pause of our own.
    rig.now += ms(20_000);
    assert!(rig.exchange(flow, b"", b"reply") < ms(150));
    assert_eq!(rig.changes, [News::Up]);
}

#[test]
fn a_lossy_wire_stays_up() {
    let mut rig = Rig::new(settings());
    rig.faults.loss = 0.2;
    (0..10).for_each(|_| rig.wait(ms(60_000)));
    assert_eq!(rig.changes, [News::Up]);
}

#[test]
fn a_path_too_narrow_for_segments_is_dead() {
    let mut rig = Rig::new(settings());
    rig.faults.longest = Some(1400);
    rig.wait(ms(1100));
    assert_eq!(rig.changes, [News::Down]);
}

#[test]
fn old_and_foreign_heartbeats_prove_nothing() {
    let (mut rig, mut other) = (Rig::new(settings()), Rig::new(Settings { seed: 2, ..settings() }));
    rig.wait(ms(500));
    other.wait(ms(20_000));
    let frames = [rig.frames.clone(), other.frames].concat();
    rig.faults.is_dead = true;
    for _ in 0..30 {
        for (frame, port) in frames.iter().flat_map(|frame| Side::BOTH.map(|port| (frame, port))) {
            rig.inline.receive(port, frame, Offload::default(), rig.now);
        }
        rig.wait(ms(50));
    }
    assert_eq!(rig.changes, [News::Up, News::Down]);
}

#[test]
fn lost_ports_apply_the_latest_failure_mode_at_once() {
    let mut rig = Rig::new(settings());
    let flow = rig.open(CLIENT, ORIGIN);
    rig.wait(ms(10));
    rig.inline.configure(Settings { fails_open: true, ..settings() });
    rig.faults.is_dead = true;
    rig.inline.declare_dead();
    assert!(rig.exchange(flow, b"request", b"reply") < ms(1));
    assert!(rig.flows[flow].is_released && !rig.inline.is_up());
}
