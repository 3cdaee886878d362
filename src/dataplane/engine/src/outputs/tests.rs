//! The outputs against a port that takes only as many frames as it is told to.

use std::cell::RefCell;
use std::os::fd::RawFd;
use std::rc::Rc;
use std::time::Duration;

use margay_model::config::Output;
use margay_model::event::{FlowId, FlowRecord, Ingress, OutputUse};
use margay_model::{Config, Now, Side};
use margay_port::{Abilities, Offload, Port, Statistics};
use margay_wire::packet::payload;

use super::{MonitorPorts, Opening, Outputs, Tapped};

#[derive(Default)]
struct Wire {
    room: usize,
    frames: Vec<Vec<u8>>,
}

struct Narrow(Rc<RefCell<Wire>>);

impl Port for Narrow {
    fn descriptor(&self) -> RawFd {
        -1
    }

    fn abilities(&self) -> Abilities {
        Abilities { mtu: 1000, segments: false, checksums: false }
    }

    fn receive(&mut self, _: usize, _: &mut dyn FnMut(&mut [u8], Offload)) -> usize {
        0
    }

    fn send(&mut self, parts: &[&[u8]], _: Offload) -> bool {
        let mut wire = self.0.borrow_mut();
        let has_room = wire.frames.len() < wire.room;
        wire.frames.extend(has_room.then(|| parts.concat()));
        has_room
    }

    fn flush(&mut self) {}

    fn take_statistics(&mut self) -> Statistics {
        Statistics::default()
    }
}

struct Rig {
    outputs: Outputs,
    wire: Rc<RefCell<Wire>>,
    flow: Tapped,
    now: Now,
}

impl Rig {
    fn new(room: usize) -> Rig {
        let (mut outputs, now) = (Outputs::new(0), Now::read());
        let wire = Rc::new(RefCell::new(Wire { room, frames: Vec::new() }));
        outputs.attach(MonitorPorts {
            mirrors: vec![("ids".into(), Box::new(Narrow(wire.clone())))],
            ..Default::default()
        });
        outputs.configure(&Config {
            outputs: vec![Output { name: "ids".into(), ..Output::default() }],
            ..Config::default()
        });
        let (client, origin) = (([10, 0, 0, 1], 50_000).into(), ([192, 0, 2, 9], 443).into());
        let opening = Opening { client, origin, is_origin_known: true, name: None, chosen: None, seed: 1 };
        Rig { flow: outputs.open(&opening, now), outputs, wire, now }
    }

    fn download(&mut self, bytes: &[u8]) {
        bytes.chunks(16_384).for_each(|record| self.outputs.data(&mut self.flow, Side::Origin, record, self.now));
    }

    /// Whether more is due.
    fn flush_after(&mut self, millis: u64) -> bool {
        self.now.instant += Duration::from_millis(millis);
        self.outputs.flush(self.now.instant).is_some()
    }

    fn received(&self) -> Vec<u8> {
        self.wire.borrow().frames.iter().flat_map(|frame| payload(frame).unwrap()).copied().collect()
    }

    fn used(&self) -> OutputUse {
        let mut record = FlowRecord::new(FlowId(1), 0, Ingress::Bridge, ([10, 0, 0, 1], 50_000).into(), 0);
        self.flow.add_to(&mut record);
        record.outputs.remove(0)
    }
}

#[test]
fn a_burst_waits_for_a_slow_port_and_arrives_whole() {
    let mut rig = Rig::new(5);
    let body: Vec<u8> = (0..2_000_000u32).map(|at| (at % 251) as u8).collect();
    rig.download(&body);
    while rig.flush_after(500) {
        assert_eq!(rig.outputs.outlets[0].down(&mut rig.outputs.feeds), None);
        rig.wire.borrow_mut().room += 100;
    }
    assert!(rig.received() == body);
    assert_eq!(rig.wire.borrow().frames.iter().map(Vec::len).max(), Some(1014));
    assert_eq!((rig.used().mirrored, rig.used().lost), (2_000_000, 0));
}

#[test]
fn a_stuck_port_loses_what_is_counted_goes_down_and_comes_back() {
    let mut rig = Rig::new(0);
    rig.download(&vec![7; 20 << 20]);
    let OutputUse { mirrored, lost, .. } = rig.used();
    assert!(lost > 4 << 20 && mirrored + lost == 20 << 20);
    assert!(rig.flush_after(0) && rig.flush_after(1000));
    let report = rig.outputs.take_reports().remove(0);
    assert_eq!((report.down.as_deref(), report.bytes, report.lost_bytes), (Some("it takes no frames"), mirrored, lost));
    assert!(!rig.outputs.has_news());

    rig.wire.borrow_mut().room = usize::MAX;
    assert!(!rig.flush_after(200));
    assert_eq!(rig.outputs.take_reports()[0].down, None);
    assert_eq!(rig.wire.borrow().frames.iter().map(|it| payload(it).unwrap().len() as u64).sum::<u64>(), mirrored);
}

#[test]
fn switching_off_drops_what_waits() {
    let mut rig = Rig::new(0);
    rig.download(b"secret");
    rig.outputs.configure(&Config::default());
    rig.wire.borrow_mut().room = usize::MAX;
    rig.download(b"later");
    assert!(!rig.flush_after(1) && rig.wire.borrow().frames.is_empty());
    assert_eq!(rig.outputs.take_reports()[0].lost_bytes, 6);
}
