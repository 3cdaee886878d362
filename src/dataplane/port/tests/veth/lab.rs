//! Namespaces, cables and frames.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use margay_os::process;
use margay_port::{Driver, Offload, Opened, Port};
use margay_wire::packet::{Addresses, Segment, flag};

pub const SCENARIO: &str = "MARGAY_SCENARIO";
pub const PATIENCE: Duration = Duration::from_secs(60);

pub type Scenario = (&'static str, fn(Driver));

#[macro_export]
macro_rules! scenarios {
    ($($run:ident),* $(,)?) => {
        pub const SCENARIOS: &[$crate::lab::Scenario] = &[$((stringify!($run), $run)),*];
    };
}

/// A veth pair: `near` has the driver under test, and `far` has AF_PACKET.
pub struct Cable {
    pub near: Opened,
    pub far: Box<dyn Port>,
    _far: Opened,
}

impl Cable {
    pub fn new(driver: Driver, workers: usize) -> Self {
        Self::with_queues(driver, workers, 1)
    }

    pub fn with_queues(driver: Driver, workers: usize, queues: usize) -> Self {
        let queues = format!("numtxqueues {queues} numrxqueues {queues}");
        shell(&format!("ip link add near {queues} type veth peer name far {queues}"));
        let far = margay_port::open("far", Driver::AfPacket, 1).unwrap();
        let near = margay_port::open("near", driver, workers).unwrap();
        wait_for_links(&["near", "far"]);
        Self { near, far: attach(&far, 0), _far: far }
    }

    pub fn ports(&self) -> Vec<Box<dyn Port>> {
        (0..self.near.queues.len()).map(|worker| attach(&self.near, worker)).collect()
    }
}

pub fn isolated(scenario: &str) -> Command {
    let mut command = Command::new("unshare");
    command.arg("--net").args((!process::is_root()).then_some("--map-root-user"));
    command.arg(std::env::current_exe().unwrap()).env(SCENARIO, scenario).env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
    command
}

pub fn shell(script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn wait_for_links(names: &[&str]) {
    until(|| names.iter().all(|name| shell(&format!("ip link show {name}")).contains("state UP")));
}

#[track_caller]
pub fn until(mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !is_done() {
        assert!(Instant::now() < deadline, "it never happened");
        thread::sleep(Duration::from_millis(1));
    }
}

pub fn attach(opened: &Opened, worker: usize) -> Box<dyn Port> {
    margay_port::attach(opened.queues[worker].try_clone().unwrap()).unwrap()
}

pub fn send(port: &mut dyn Port, frames: &[Vec<u8>]) {
    for frame in frames {
        until(|| port.send(&[&frame[..7], &frame[7..]], Offload::default()));
    }
    until(|| {
        port.flush();
        !port.has_backlog()
    });
}

#[track_caller]
pub fn receive(port: &mut dyn Port, count: usize) -> Vec<(Vec<u8>, Offload)> {
    let mut frames = Vec::new();
    until(|| {
        port.receive(count - frames.len(), &mut |frame, offload| frames.push((frame.to_vec(), offload)));
        frames.len() == count
    });
    frames
}

/// These frames, and nothing before or among them, get from one port to the other unchanged.
#[track_caller]
pub fn assert_cross(from: &mut dyn Port, to: &mut dyn Port, frames: &[Vec<u8>]) {
    send(from, frames);
    for (number, (frame, _)) in receive(to, frames.len()).iter().enumerate() {
        assert_eq!(frame, &frames[number], "frame {number}");
    }
}

pub fn addresses(ipv6: bool, host: u16) -> Addresses {
    let [high, low] = host.to_be_bytes();
    match ipv6 {
        false => Addresses::V4([10, 1, high, low].into(), [198, 51, 100, 7].into()),
        true => Addresses::V6([0x2001, 0xdb8, 1, 2, host, 4, 5, !host / 3].into(), "2001:db8::7".parse().unwrap()),
    }
}

pub fn tcp(addresses: Addresses, source_port: u16, payload: &[u8]) -> Vec<u8> {
    let mut frame = Vec::new();
    Segment {
        vlan: None,
        source_mac: [2; 6],
        destination_mac: [6; 6],
        addresses,
        identification: 1,
        source_port,
        destination_port: 443,
        sequence: u32::MAX - 2000,
        acknowledgement: 1,
        flags: flag::ACK | flag::PSH,
        window: 1000,
        options: &[],
        payload,
    }
    .emit(&mut frame);
    frame
}

pub fn numbered(numbers: std::ops::Range<u32>) -> Vec<Vec<u8>> {
    numbers.map(|number| tcp(addresses(false, 1), 1000, &number.to_be_bytes())).collect()
}

/// With none, one and two VLAN tags.
pub fn under_tags(frame: &[u8]) -> [Vec<u8>; 3] {
    [&[][..], &[0x81, 0, 0xa0, 7], &[0x88, 0xa8, 0, 0, 0x81, 0, 0, 9]]
        .map(|tags| [&frame[..12], tags, &frame[12..]].concat())
}

pub fn noise(length: usize) -> Vec<u8> {
    (0..length as u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
}
