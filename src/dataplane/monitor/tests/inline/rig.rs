//! A loop, its wire, and flows that write and read as the engine's do.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use margay_model::{Side, Sides};
use margay_monitor::inline::{Abilities, Loop, News, Offload, Passage, Returned, Settings, Verdict};
use margay_port::software::Finisher;
use margay_wire::frame::{Checksum, Layout, MAX_HEADERS, Path};
use margay_wire::tcp::Header;

pub const CLIENT: &str = "10.1.0.2:40000";
pub const ORIGIN: &str = "203.0.113.9:443";
pub const PLAIN: Abilities = Abilities { mtu: 1500, segments: false, checksums: false };
pub const OFFLOADING: Abilities = Abilities { mtu: 1500, segments: true, checksums: true };
const RECORD: usize = 16 << 10;

pub fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn settings() -> Settings {
    Settings {
        macs: Sides { client: [2, 0x4d, 0x52, 0, 0, 1], origin: [2, 0x4d, 0x52, 0, 0, 2] },
        abilities: Sides { client: PLAIN, origin: PLAIN },
        vlan: None,
        port_map: Vec::new(),
        fails_open: false,
        hold: ms(3000),
        heartbeat: ms(200),
        seed: 1,
    }
}

pub fn noise(length: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// A TCP frame, taken apart.
#[derive(Clone, Debug)]
pub struct Seen {
    pub from: Side,
    pub path: Path,
    pub header: Header,
    pub payload: Vec<u8>,
}

impl Seen {
    fn parse(from: Side, frame: &[u8]) -> Option<Seen> {
        let layout = Layout::parse(frame);
        let (header, payload) = layout.tcp(frame)?;
        Some(Seen { from, path: layout.path()?, header, payload: payload.to_vec() })
    }

    pub fn frame(&self) -> Vec<u8> {
        let mut headers = [0; MAX_HEADERS];
        let end = self.path.emit_tcp(&self.header, &[&self.payload], Checksum::Full, &mut headers);
        [&headers[..end], &self.payload].concat()
    }

    pub fn holds(&self, text: &[u8]) -> bool {
        self.payload.windows(text.len()).any(|window| window == text)
    }
}

/// The chances are for each frame.
#[derive(Clone, Copy, Default)]
pub struct Faults {
    pub loss: f32,
    pub duplication: f32,
    pub reordering: f32,
    pub corruption: f32,
    pub full_port: f32,
    pub delay: Duration,
    /// Longer frames are lost.
    pub longest: Option<usize>,
    pub is_dead: bool,
}

#[derive(Default)]
pub struct Stream {
    pub input: Vec<u8>,
    pub written: usize,
    pub ends: bool,
    pub is_stalled: bool,
    pub output: Vec<u8>,
    pub has_ended: bool,
}

pub struct Flow {
    pub passage: Passage,
    pub streams: Sides<Stream>,
    pub verdict: Option<Verdict>,
    pub is_released: bool,
    has_news: bool,
}

/// Turns a TCP frame into those that the IPS sends. Each arrives at the end across from its `from`.
type Ips = Box<dyn FnMut(Seen) -> Vec<Seen>>;

pub struct Rig {
    pub inline: Loop,
    pub now: Instant,
    pub faults: Faults,
    pub ips: Option<Ips>,
    pub flows: Vec<Flow>,
    /// Every TCP frame that was sent, and every frame's bytes.
    pub seen: Vec<Seen>,
    pub frames: Vec<Vec<u8>>,
    pub changes: Vec<News>,
    random: fastrand::Rng,
    in_flight: BTreeMap<(Instant, u64), (Side, Vec<u8>)>,
    count: u64,
}

impl Rig {
    pub fn new(settings: Settings) -> Rig {
        let (now, random) = (Instant::now(), fastrand::Rng::with_seed(!settings.seed));
        let (flows, seen, frames, changes, in_flight, faults) = Default::default();
        let inline = Loop::new(settings, now);
        Rig { inline, now, faults, ips: None, flows, seen, frames, changes, random, in_flight, count: 0 }
    }

    pub fn open(&mut self, client: &str, origin: &str) -> usize {
        let index = self.flows.len();
        let passage = self.inline.open(client.parse().unwrap(), origin.parse().unwrap(), index as u64, self.now);
        let (streams, verdict, is_released, has_news) = Default::default();
        self.flows.push(Flow { passage: passage.unwrap(), streams, verdict, is_released, has_news });
        index
    }

    pub fn say(&mut self, flow: usize, from: Side, bytes: &[u8]) {
        self.flows[flow].streams[from].input.extend(bytes);
    }

    pub fn heard(&self, flow: usize, from: Side) -> &[u8] {
        &self.flows[flow].streams[from].output
    }

    pub fn resume(&mut self, flow: usize, from: Side) {
        (self.flows[flow].streams[from].is_stalled, self.flows[flow].has_news) = (false, true);
    }

    /// Sends both streams and their ends, and returns how long that took.
    pub fn exchange(&mut self, flow: usize, request: &[u8], reply: &[u8]) -> Duration {
        for (from, bytes) in [(Side::Client, request), (Side::Origin, reply)] {
            self.say(flow, from, bytes);
            self.flows[flow].streams[from].ends = true;
        }
        let took = self.until(|rig| {
            rig.flows[flow].verdict.is_some() || Side::BOTH.iter().all(|&from| rig.flows[flow].streams[from].has_ended)
        });
        assert_eq!(self.flows[flow].verdict, None);
        for stream in Side::BOTH.map(|from| &self.flows[flow].streams[from]) {
            assert!(stream.output == stream.input, "the stream changed");
        }
        took
    }

    pub fn until(&mut self, is_done: impl Fn(&Rig) -> bool) -> Duration {
        let start = self.now;
        loop {
            let next = self.turn();
            if is_done(self) {
                return self.now - start;
            }
            self.now = next;
            assert!(self.now - start < ms(60_000), "it never happened");
        }
    }

    pub fn wait(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            self.now = self.turn().min(end);
        }
    }

    /// Returns when the next is due.
    fn turn(&mut self) -> Instant {
        while let Some(entry) = self.in_flight.first_entry().filter(|entry| entry.key().0 <= self.now) {
            let (port, frame) = entry.remove();
            self.inline.receive(port, &frame, Offload::default(), self.now);
        }
        while let Some(news) = self.inline.news() {
            match news {
                News::Ready(owner) | News::Released(owner) => {
                    let flow = &mut self.flows[owner as usize];
                    (flow.has_news, flow.is_released) = (true, flow.is_released || news == News::Released(owner));
                }
                News::Down | News::Up => self.changes.push(news),
            }
        }
        self.flows.iter_mut().for_each(|flow| flow.run(&mut self.inline));
        let mut sent = Vec::new();
        let due = self.inline.flush(self.now, &mut |port, parts, offload| {
            self.random.f32() >= self.faults.full_port
                && Finisher::default().finish(parts, offload, &mut |parts| sent.push((port, parts.concat())))
        });
        for (from, frame) in sent {
            self.frames.push(frame.clone());
            let seen = Seen::parse(from, &frame);
            self.seen.extend(seen.clone());
            match seen.zip(self.ips.as_mut()).map(|(seen, ips)| ips(seen)) {
                Some(passed) => passed.iter().for_each(|seen| self.carry(seen.from, seen.frame())),
                None => self.carry(from, frame),
            }
        }
        self.in_flight.keys().next().map_or(due, |first| due.min(first.0)).max(self.now + Duration::from_micros(20))
    }

    fn carry(&mut self, from: Side, mut frame: Vec<u8>) {
        let faults = self.faults;
        if faults.is_dead || self.random.f32() < faults.loss || faults.longest.is_some_and(|most| frame.len() > most) {
            return;
        }
        if self.random.f32() < faults.corruption {
            let at = self.random.usize(..frame.len());
            frame[at] ^= self.random.u8(1..);
        }
        for _ in 0..1 + u8::from(self.random.f32() < faults.duplication) {
            let late = if self.random.f32() < faults.reordering { self.random.u64(..3000) } else { 0 };
            self.count += 1;
            let at = self.now + faults.delay + Duration::from_micros(50 + late);
            self.in_flight.insert((at, self.count), (from.other(), frame.clone()));
        }
    }
}

impl Flow {
    /// Reads only when told to, so that missing news is a stall.
    fn run(&mut self, inline: &mut Loop) {
        let has_news = std::mem::take(&mut self.has_news);
        for from in Side::BOTH {
            let stream = &mut self.streams[from];
            while has_news && !stream.is_stalled && self.verdict.is_none() {
                match inline.read(self.passage, from) {
                    Returned::Data(chunk) => stream.output.extend(chunk.bytes()),
                    Returned::End => assert!(!std::mem::replace(&mut stream.has_ended, true)),
                    Returned::Stopped(verdict) => self.verdict = Some(verdict),
                    Returned::Nothing => break,
                }
            }
            while stream.written < stream.input.len() && inline.has_room(self.passage, from) {
                let end = stream.input.len().min(stream.written + RECORD);
                inline.write(self.passage, from, &stream.input[stream.written..end]);
                stream.written = end;
            }
            if stream.written == stream.input.len() && std::mem::take(&mut stream.ends) {
                inline.end(self.passage, from);
            }
        }
    }
}
