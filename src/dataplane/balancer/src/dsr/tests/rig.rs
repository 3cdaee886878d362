use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use margay_model::config::{self, Backend, Health, HealthKind, Pool, ServerKind, Transport, VirtualServer};
use margay_model::counters::{Counter, Counters};
use margay_model::{Config, Now};
use margay_port::{Offload, Verdict};
use margay_wire::frame::{Addresses, Checksum, Layout, Link, MAX_HEADERS, Mac, Path, Tags};
use margay_wire::tcp::Header;

use crate::dsr::{Dsr, Setup, WORDS};

pub const BOX: Mac = [2, 0, 0, 0, 1, 0];
pub const ROUTER: Mac = [2, 0, 0, 0, 2, 0];
pub const FAMILIES: [Family; 2] = [Family("192.0.2."), Family("2001:db8::")];
pub const VIRTUAL: u8 = 100;
pub const SOURCE: u8 = 99;
pub const CLIENT: u8 = 200;

/// A network. Backends are its hosts from 1 up.
#[derive(Clone, Copy)]
pub struct Family(&'static str);

pub struct Rig {
    pub family: Family,
    pub config: Config,
    pub down: Vec<u8>,
    pub tags: Tags,
    pub now: Now,
    pub workers: Vec<Dsr>,
    words: Rc<[AtomicU64]>,
    turn: usize,
}

impl Family {
    pub fn host(self, number: u8) -> IpAddr {
        format!("{}{number}", self.0).parse().unwrap()
    }

    pub fn backend(self, number: u8) -> Backend {
        let address = SocketAddr::new(self.host(number), 80);
        Backend { address, mac: Some(config::Mac(mac(number))), ..Backend::default() }
    }
}

pub fn mac(backend: u8) -> Mac {
    [2, 0, 0, 0, 0, backend]
}

impl Rig {
    /// Three backends, unchecked.
    pub fn new(family: Family) -> Rig {
        let server = VirtualServer {
            name: "web".into(),
            kind: ServerKind::Dsr,
            listen: SocketAddr::new(family.host(VIRTUAL), 80),
            pool: Some("farm".into()),
            port: Some("lan".into()),
            protocols: vec![Transport::Tcp, Transport::Udp],
            sources: vec![family.host(SOURCE)],
            ..VirtualServer::default()
        };
        let (backends, health) = ([1, 2, 3].map(|it| family.backend(it)).into(), Health::default());
        let health = Health { kind: HealthKind::None, ..health };
        let pool = Pool { name: "farm".into(), backends, health, ..Pool::default() };
        let config = Config { virtual_servers: vec![server], pools: vec![pool], ..Config::default() };
        let words = (0..WORDS).map(|_| AtomicU64::new(0)).collect();
        let (down, tags, workers) = (Vec::new(), Tags::default(), Vec::new());
        let mut rig = Rig { family, config, down, tags, now: Now::read(), workers, words, turn: 0 };
        rig.restart_workers();
        rig
    }

    pub fn restart_workers(&mut self) {
        let worker = |leads: bool| {
            let (memory, random) = (Box::new(self.words.clone()), [self.turn as u8 ^ u8::from(leads); 16]);
            Dsr::new(Setup { port: "lan".into(), mac: BOX, mtu: 1500, leads, memory, random }, self.now).unwrap()
        };
        self.workers = vec![worker(true), worker(false)];
        self.change(|_, _| {});
        self.sent();
    }

    pub fn change(&mut self, edit: impl FnOnce(&mut VirtualServer, &mut Pool)) {
        edit(&mut self.config.virtual_servers[0], &mut self.config.pools[0]);
        let is_healthy =
            |_: &str, backend: SocketAddr| self.down.iter().all(|&it| self.family.host(it) != backend.ip());
        self.workers.iter_mut().for_each(|worker| worker.configure(&self.config, &is_healthy, self.now));
    }

    pub fn set_down(&mut self, backends: &[u8]) {
        self.down = backends.into();
        self.change(|_, _| {});
    }

    /// Moves to the leader's next deadline.
    pub fn tick(&mut self) {
        self.now = self.now + self.workers[0].deadline().unwrap().saturating_duration_since(self.now.instant);
        self.workers[0].tick(self.now);
    }

    pub fn run(&mut self, seconds: u64) {
        let end = self.now.instant + Duration::from_secs(seconds);
        while self.now.instant < end {
            self.tick();
        }
    }

    /// Ages the tables without the leader's beats.
    pub fn skip(&mut self, seconds: u32) {
        (0..seconds).for_each(|_| self.workers[0].memory.advance_clock());
    }

    /// Gives each frame to the other worker than the last, and says which backend it left for.
    pub fn deliver(&mut self, frame: &[u8]) -> Option<u8> {
        self.turn += 1;
        self.deliver_to(self.turn % 2, frame)
    }

    pub fn deliver_to(&mut self, worker: usize, frame: &[u8]) -> Option<u8> {
        let mut out = frame.to_vec();
        let verdict = self.workers[worker].frame(&mut out, Offload::default(), self.now);
        (verdict == Verdict::Forward).then(|| {
            assert_eq!(out, [&mac(out[5]), &BOX, &frame[12..]].concat());
            out[5]
        })
    }

    pub fn sent(&mut self) -> Vec<Vec<u8>> {
        let mut frames = Vec::new();
        self.workers.iter_mut().for_each(|worker| worker.drain(|frame, _| frames.push(frame.to_vec())));
        frames
    }

    pub fn count(&mut self, counter: Counter) -> u64 {
        let mut counters = Counters::default();
        self.workers.iter_mut().for_each(|worker| worker.take_counters(&mut counters));
        counters.get(counter)
    }

    /// From a host to the virtual address.
    pub fn path(&self, host: u8) -> Path {
        let link = Link { source: ROUTER, destination: BOX, tags: self.tags };
        let addresses = Addresses::new(self.family.host(host), self.family.host(VIRTUAL));
        Path { link, addresses, hop_limit: 60, traffic_class: 0 }
    }

    pub fn tcp(&mut self, port: u16, flags: u8) -> Option<u8> {
        self.tcp_from(CLIENT, port, flags)
    }

    pub fn tcp_from(&mut self, host: u8, source_port: u16, flags: u8) -> Option<u8> {
        let header = Header { source_port, destination_port: 80, flags, ..Header::default() };
        self.deliver(&segment(&self.path(host), &header, &[]))
    }
}

pub fn segment(path: &Path, header: &Header, payload: &[u8]) -> Vec<u8> {
    let mut headers = [0; MAX_HEADERS];
    let length = path.emit_tcp(header, &[payload], Checksum::Full, &mut headers);
    [&headers[..length], payload].concat()
}

pub fn packet(path: &Path, protocol: u8, payload: &[u8]) -> Vec<u8> {
    written(|out| path.emit_ip(protocol, payload.len(), 0, out)).into_iter().chain(payload.to_vec()).collect()
}

pub fn written(write: impl FnOnce(&mut [u8]) -> usize) -> Vec<u8> {
    let mut out = [0; 256];
    let length = write(&mut out);
    out[..length].to_vec()
}

pub fn header_of(frame: &[u8]) -> Option<Header> {
    Layout::parse(frame).tcp(frame).map(|(header, _)| header)
}
