//! The input is frames for a balancer's port, with `SEPARATOR` between them. Forwarding changes only the hardware
//! addresses, and what the box makes itself is sound.
#![no_main]

use std::rc::Rc;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use margay_balancer::dsr::{Dsr, Setup, WORDS};
use margay_model::{Config, Now};
use margay_port::{Checksum, Offload, Verdict};
use margay_wire::frame::{self, Fragment, Kind, Layout};

const MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];
const SEPARATOR: u8 = 0xa5;

static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let server = |name: &str, listen: &str, vlan: Option<u16>| {
        serde_json::json!({
            "name": name, "kind": "dsr", "listen": listen, "port": "lan", "vlan": vlan, "pool": "a",
            "protocols": ["tcp", "udp"], "sources": ["10.0.0.9", "fd00::9"], "deny": ["10.0.0.3"], "tarpit": true,
            "affinity_seconds": vlan.unwrap_or(0),
        })
    };
    let backends =
        serde_json::json!([{"address": "10.0.0.1:80"}, {"address": "10.0.0.5:80", "mac": "02:00:00:00:00:05"}]);
    let settings = serde_json::json!({
        "virtual_servers": [server("a", "10.0.0.2:80", None), server("b", "10.0.0.2:80", Some(7)), server("c", "[fd00::2]:80", None)],
        "pools": [{"name": "a", "backends": backends, "health": {"kind": "http"}}],
    });
    serde_json::from_value(settings).expect("valid settings")
});

thread_local! {
    /// Kept between inputs, since clearing it would take most of the time.
    static MEMORY: Rc<[AtomicU64]> = (0..WORDS).map(|_| AtomicU64::new(0)).collect();
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let now = Now::read();
    let mut workers = [true, false].map(|leads| {
        let (port, memory) = ("lan".into(), Box::new(MEMORY.with(Rc::clone)));
        // A first beat in the future spares each input a sweep.
        let first_beat = now + Duration::from_secs(1);
        let mut worker = Dsr::new(Setup { port, mac: MAC, mtu: 1500, leads, memory, random: [1; 16] }, first_beat)
            .expect("enough memory");
        worker.configure(&CONFIG, &|_, _| true, now);
        worker
    });
    workers[0].tick(now);
    for frame in bytes.split(|&byte| byte == SEPARATOR) {
        for worker in &mut workers {
            let mut copy = frame.to_vec();
            match worker.frame(&mut copy, Offload { checksum: Checksum::Verified, segment: None }, now) {
                Verdict::Forward => assert_eq!(copy[6..], [&MAC, &frame[12..]].concat()),
                Verdict::Consume => assert_eq!(copy, frame),
            }
            worker.tick(now);
            worker.drain(|sent, _| {
                let layout = Layout::parse(sent);
                let is_unsummed = matches!(layout.kind, Kind::NotIp | Kind::Ip { fragment: Fragment::Later, .. });
                assert!(layout.link.source == MAC && (is_unsummed || frame::checksum_holds(sent, &layout)));
            });
        }
    }
    workers[0].tick(now);
});
