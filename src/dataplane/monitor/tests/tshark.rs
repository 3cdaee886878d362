//! tshark reads what the mirror writes, with every check on.
#![cfg(test)]

use std::net::SocketAddr;
use std::process::Command;

use margay_model::Side::{Client, Origin};
use margay_monitor::{Framing, MirrorFlow};
use margay_wire::community_id::CommunityId;
use margay_wire::packet::Segment;
use margay_wire::pcapng;

const V4: [&str; 2] = ["10.1.2.3:50000", "192.0.2.9:443"];
const V6: [&str; 2] = ["[2001:db8::7]:50000", "[2001:db8:1::9]:443"];
const MIXED: [&str; 2] = ["10.1.2.3:50001", "[2001:db8:1::9]:443"];
/// Plaintext on port 443 draws a warning that is no fault of the packets.
const COMPLAINTS: &str = "tcp.analysis.flags || tcp.checksum.status != 1 || ip.checksum.status != 1 || _ws.malformed \
    || (_ws.expert.severity > note && !http.tls_port)";

struct Capture {
    framing: Framing,
    bytes: Vec<u8>,
    clock: i64,
}

impl Capture {
    fn new(mtu: u16) -> Capture {
        Capture { framing: Framing::new(mtu), bytes: pcapng::FILE_HEADER.to_vec(), clock: 1_800_000_000_000_000 }
    }

    fn open(&mut self, ends: [&str; 2], seed: u64) -> MirrorFlow {
        self.clock += 1000;
        let mut flow = MirrorFlow::new(address(ends[0]), address(ends[1]), seed);
        flow.handshake(&self.framing, blocks(self.clock, &mut self.bytes));
        flow
    }

    /// A whole HTTP exchange, the body in one piece.
    fn fetch(&mut self, ends: [&str; 2], seed: u64, body: &[u8]) {
        let mut flow = self.open(ends, seed);
        let (framing, now, out) = (&self.framing, self.clock, &mut self.bytes);
        flow.data(framing, Client, b"GET /body HTTP/1.1\r\nHost: origin.test\r\n\r\n", blocks(now, out));
        let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.len());
        flow.data(framing, Origin, head.as_bytes(), blocks(now, out));
        flow.data(framing, Origin, body, blocks(now, out));
        flow.fin(framing, Origin, blocks(now, out));
        flow.fin(framing, Client, blocks(now, out));
    }

    fn tshark(&self, arguments: &[&str]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("capture"), &self.bytes).unwrap();
        let output = Command::new("tshark")
            .current_dir(&folder)
            .env("WIRESHARK_CONFIG_DIR", folder.path())
            .args(["-n", "-r", "capture", "-o", "ip.check_checksum:TRUE", "-o", "tcp.check_checksum:TRUE"])
            .args(arguments)
            .output()
            .expect("tshark is installed");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
    }

    fn field(&self, filter: &str, name: &str) -> Vec<String> {
        self.tshark(&["-Y", filter, "-T", "fields", "-e", name])
    }

    fn complaints(&self) -> Vec<String> {
        self.field(COMPLAINTS, "_ws.expert.message")
    }

    fn bodies(&self) -> Vec<Vec<u8>> {
        let folder = tempfile::tempdir().unwrap();
        self.tshark(&["-q", "--export-objects", &format!("http,{}", folder.path().display())]);
        std::fs::read_dir(&folder).unwrap().map(|entry| std::fs::read(entry.unwrap().path()).unwrap()).collect()
    }
}

fn blocks(unix_micros: i64, out: &mut Vec<u8>) -> impl FnMut(&Segment) {
    move |segment| pcapng::emit_packet(out, unix_micros, segment.frame_len(), |out| segment.emit(out))
}

fn address(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

fn body() -> Vec<u8> {
    (0..200_001u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
}

#[test]
fn bodies_on_port_443_are_rebuilt_in_every_family_and_at_every_mtu() {
    for mtu in [576, 1501, u16::MAX] {
        let mut capture = Capture::new(mtu);
        for ends in [V4, V6, MIXED] {
            capture.fetch(ends, 1, &body());
        }
        assert_eq!(capture.complaints(), [""; 0], "MTU {mtu}");
        assert!(capture.bodies() == vec![body(); 3], "MTU {mtu}");
        let largest = pcapng::packets(&capture.bytes[pcapng::FILE_HEADER.len()..]).map(|it| it.frame.len()).max();
        assert_eq!(largest, Some(14 + usize::from(mtu).min(60 + 32 * 1024)));
    }
}

#[test]
fn http2_on_port_443_is_read_with_decode_as() {
    let mut capture = Capture::new(1500);
    let mut flow = capture.open(V4, 1);
    let (framing, now, out) = (&capture.framing, capture.clock, &mut capture.bytes);
    let settings = b"\0\0\0\x04\0\0\0\0\0";
    flow.data(framing, Client, &[&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], settings].concat(), blocks(now, out));
    flow.data(framing, Origin, settings, blocks(now, out));
    let decoded = capture.tshark(&["-d", "tcp.port==443,http2", "-Y", "http2", "-T", "fields", "-e", "http2.type"]);
    assert_eq!(decoded, ["4", "4"]);
}

#[test]
fn a_reused_tuple_is_a_new_stream() {
    let mut capture = Capture::new(1500);
    capture.fetch(V4, 1, &body());
    capture.fetch(V4, 2, &body());
    assert!(capture.bodies() == vec![body(); 2]);
    // Real traffic earns the same note.
    let complaints = capture.complaints();
    assert!(complaints.len() == 1 && complaints[0].contains("same ports as an earlier session"), "{complaints:?}");
}

#[test]
fn sequence_numbers_wrap() {
    let origins_first = |seed| {
        let mut numbers = Vec::new();
        MirrorFlow::new(address(V4[0]), address(V4[1]), seed)
            .handshake(&Framing::new(1500), |segment| numbers.push(segment.sequence));
        numbers[1]
    };
    let mut capture = Capture::new(1500);
    capture.fetch(V4, (0..).find(|&seed| origins_first(seed) > u32::MAX - 150_000).unwrap(), &body());
    assert_eq!(capture.complaints(), [""; 0]);
    assert!(capture.bodies() == [body()]);
}

#[test]
fn a_gap_shows_and_nothing_follows_a_close() {
    let mut capture = Capture::new(1500);
    let mut flow = capture.open([V6[0], "[::1]:7777"], 1);
    let (framing, now, out) = (&capture.framing, capture.clock, &mut capture.bytes);
    flow.fin(framing, Client, blocks(now, out));
    flow.data(framing, Client, b"after its FIN", blocks(now, out));
    flow.skip(Origin, 5000);
    flow.data(framing, Origin, b"after the gap", blocks(now, out));
    flow.reset(framing, Origin, blocks(now, out));
    flow.reset(framing, Client, blocks(now, out));
    flow.fin(framing, Origin, blocks(now, out));
    let flags = ["0x0002", "0x0012", "0x0010", "0x0011", "0x0010", "0x0018", "0x0010", "0x0014"];
    assert_eq!(capture.field("tcp", "tcp.flags"), flags);
    assert_eq!(capture.field("tcp.analysis.lost_segment", "tcp.seq"), ["5001"]);
}

#[test]
fn the_handshake_is_marked_and_has_our_community_id() {
    let mut capture = Capture::new(1500);
    let expected = [(V4, 1460), (V6, 1440), (MIXED, 1440)].map(|(ends, segment_size)| {
        capture.open(ends, 1);
        let id = CommunityId::of_tcp(address(ends[0]), address(ends[1]));
        format!("02:4d:52:47:59:01\t{segment_size}\t7\t{id}")
    });
    let mut arguments = vec!["--enable-protocol", "communityid", "-Y", "tcp.flags == 2", "-T", "fields"];
    for name in ["eth.src", "tcp.options.mss_val", "tcp.options.wscale.shift", "communityid"] {
        arguments.extend(["-e", name]);
    }
    assert_eq!(capture.tshark(&arguments), expected);
}

#[test]
fn a_late_handshake_leaves_a_gap_for_what_came_before_it() {
    let mut capture = Capture::new(1500);
    let mut flow = MirrorFlow::new(address(V4[0]), address(V4[1]), 1);
    flow.skip(Client, 300);
    flow.handshake(&capture.framing, blocks(1, &mut capture.bytes));
    flow.data(&capture.framing, Client, b"late", blocks(2, &mut capture.bytes));
    assert_eq!(capture.field("tcp.analysis.lost_segment", "tcp.seq"), ["301"]);
}
