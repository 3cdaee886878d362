use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use margay_model::account::Account;
use margay_model::config::PCAP_OUTPUT;
use margay_model::counters::Counter;
use margay_model::event::{FlowId, FlowRecord, HelloSummary, Ingress};
use margay_model::message::recorder::{OutputKind, Reopen, ToRecorder};
use margay_model::{AlarmKind, Config};
use margay_os::ring::Writer;
use margay_wire::pcapng::FILE_HEADER;
use tempfile::TempDir;

use super::framing::tests::block;
use super::*;

/// The stores on a clock that the test moves, with the test as supervisor.
struct Bench {
    spool: TempDir,
    stores: Stores,
    now: Instant,
    ring: Writer,
}

impl Bench {
    fn new() -> Bench {
        Bench::on(tempfile::tempdir().unwrap())
    }

    fn on(spool: TempDir) -> Bench {
        let mut stores = Stores::new(Folder::open(&spool).unwrap(), &Config::default());
        let ring = Writer::new(64 << 20).unwrap();
        stores.feeds.add(1, PCAP_OUTPUT.into(), ring.share().ok(), &mut stores.tally);
        Bench { spool, stores, now: Instant::now(), ring }
    }

    fn give(&mut self, kind: OutputKind, medium: Medium, fd: impl Into<OwnedFd>) {
        let changes = vec![(kind, OutputState::Open(medium))];
        self.stores.configure(Outputs { node: "node".into(), spool_bytes: 1 << 20, changes }, vec![fd.into()]);
    }

    fn give_file(&mut self, kind: OutputKind, name: &str, limit_bytes: u64) -> PathBuf {
        let path = self.spool.path().join(name);
        let file = File::options().read(true).append(true).create(true).open(&path).unwrap();
        self.give(kind, Medium::File { limit_bytes }, file);
        path
    }

    fn flush(&mut self) -> Vec<Reopen> {
        let mut requests = Vec::new();
        self.now += Duration::from_secs(1);
        let mut is_busy = true;
        while is_busy {
            self.stores.flush(self.now, |request| requests.push(request));
            is_busy = self.stores.read_feeds();
        }
        requests
    }

    fn events(&mut self, count: usize) {
        self.stores.record(ToRecorder::Events(vec![record(); count]), &Account::default());
        self.flush();
    }

    fn packets(&mut self, blocks: &[u8]) -> Vec<Reopen> {
        self.ring.append(blocks.len()).unwrap().copy_from_slice(blocks);
        self.ring.publish();
        self.flush()
    }

    fn segments(&self) -> Vec<PathBuf> {
        let names = Folder::open(&self.spool).unwrap().list().unwrap().into_iter().map(|entry| entry.name);
        names.filter(|name| name.ends_with(".v1.jsonl")).map(|name| self.spool.path().join(name)).collect()
    }

    fn spooled(&self) -> Vec<u8> {
        self.segments().iter().flat_map(|path| fs::read(path).unwrap()).collect()
    }

    fn count(&self, counter: Counter) -> u64 {
        self.stores.tally.counters.get(counter)
    }

    fn raised(&self, kind: AlarmKind) -> bool {
        self.stores.tally.alarms.iter().any(|alarm| alarm.kind == kind)
    }
}

fn record() -> FlowRecord {
    FlowRecord::new(FlowId(1), 0, Ingress::Connect, "127.0.0.1:1".parse().unwrap(), 0)
}

#[track_caller]
fn assert_numbered(lines: &[u8], expected: Range<u64>) {
    let events = str::from_utf8(lines).unwrap().lines().map(|line| line.parse::<serde_json::Value>().unwrap());
    let numbers: Vec<_> = events.map(|event| event["event"]["sequence"].as_u64().unwrap()).collect();
    assert_eq!(numbers, Vec::from_iter(expected));
}

#[test]
fn numbering_goes_on_after_a_kill_in_mid_line() {
    let mut bench = Bench::new();
    bench.events(3);
    let segment = File::options().write(true).open(&bench.segments()[0]).unwrap();
    segment.set_len(segment.metadata().unwrap().len() - 1).unwrap();
    let mut bench = Bench::on(bench.spool);
    bench.events(2);
    assert_numbered(&bench.spooled(), 1..5);
}

#[test]
fn numbering_goes_on_from_an_empty_or_deleted_segment() {
    let spool = tempfile::tempdir().unwrap();
    fs::write(spool.path().join("00000000000000000041.v1.jsonl"), "").unwrap();
    let mut bench = Bench::on(spool);
    bench.events(2);
    fs::remove_file(&bench.segments()[0]).unwrap();
    bench.events(2);
    let mut bench = Bench::on(bench.spool);
    bench.events(1);
    assert_numbered(&bench.spooled(), 43..46);
}

#[test]
fn the_spool_evicts_its_oldest_and_counts_them() {
    let mut bench = Bench::new();
    let file = bench.give_file(OutputKind::Events, "events", 1 << 30);
    for count in [1, 3000, 7, 992] {
        bench.events(count);
        assert!(bench.spooled().len() <= 1 << 20);
    }
    assert!(bench.raised(AlarmKind::SpoolFull) && bench.spooled().len() > 3 << 18);
    assert_numbered(&bench.spooled(), bench.count(Counter::EventsEvicted) + 1..4001);
    assert_numbered(&fs::read(file).unwrap(), 1..4001);
}

#[test]
fn an_oversized_event_costs_only_itself() {
    let mut bench = Bench::new();
    let hello = HelloSummary { server_name: None, protocols: Vec::new(), ja3: [0; 16], ja4: "x".repeat(1 << 20) };
    let oversized = FlowRecord { hello: Some(hello), ..record() };
    let account = Account::default();
    bench.stores.record(ToRecorder::Events(vec![record(), oversized, record()]), &account);
    assert_numbered(&bench.spooled(), 1..3);
    assert_eq!(account.lost().events, 1);
}

#[test]
fn a_stalled_reader_holds_up_nothing_and_later_gets_whole_lines() {
    const TOTAL: u64 = 40_000;
    let mut bench = Bench::new();
    let (mut reader, writer) = io::pipe().unwrap();
    bench.give(OutputKind::Events, Medium::BlockingStream, writer.try_clone().unwrap());
    bench.events(TOTAL as usize);
    assert_eq!(bench.count(Counter::EventsWritten), TOTAL);
    // A reload hands over the same pipe in mid-line.
    bench.give(OutputKind::Events, Medium::BlockingStream, writer);

    let reading = std::thread::spawn(move || {
        let mut lines = Vec::new();
        reader.read_to_end(&mut lines).map(|_| lines).unwrap()
    });
    while bench.stores.is_holding() {
        bench.flush();
    }
    let lost = bench.stores.close().counters.get(Counter::EventFileLost);
    let lines = String::from_utf8(reading.join().unwrap()).unwrap();
    assert!(lost > 0 && lines.lines().all(|line| line.parse::<serde_json::Value>().is_ok()));
    assert_eq!(lines.lines().count() as u64, TOTAL - lost);
}

#[test]
fn the_next_reader_of_a_capture_gets_a_header() {
    let mut bench = Bench::new();
    let (reader, writer) = io::pipe().unwrap();
    bench.give(OutputKind::Capture, Medium::Stream, writer);
    bench.packets(&block(b"first"));
    drop(reader);
    // A child that another test forks may hold the reading end for a moment.
    while bench.packets(&block(b"second")).is_empty() {
        std::thread::sleep(Duration::from_millis(10));
    }
    let (mut reader, writer) = io::pipe().unwrap();
    bench.give(OutputKind::Capture, Medium::Stream, writer);
    bench.flush();
    let expected = [FILE_HEADER, &block(b"second")].concat();
    let mut read = vec![0; expected.len()];
    drop(bench);
    reader.read_exact(&mut read).unwrap();
    assert_eq!(read, expected);
}

#[test]
fn a_full_capture_is_cut_between_blocks_and_nothing_is_lost() {
    let mut bench = Bench::new();
    let one = block(&[7; 100]);
    let first = bench.give_file(OutputKind::Capture, "first", (FILE_HEADER.len() + 3 * one.len() - 1) as u64);
    let full = Some(fs::metadata(&first).unwrap().ino());
    assert_eq!(bench.packets(&one.repeat(5)), [Reopen { output: OutputKind::Capture, full }]);
    assert_eq!(bench.packets(&one), []);
    let second = bench.give_file(OutputKind::Capture, "second", 1 << 20);
    bench.flush();
    assert_eq!(fs::read(first).unwrap(), [FILE_HEADER, &one.repeat(2)].concat());
    assert_eq!(fs::read(second).unwrap(), [FILE_HEADER, &one.repeat(4)].concat());
}

#[test]
fn a_backlog_that_needs_many_rotations_is_not_lost() {
    let mut bench = Bench::new();
    let batch = block(&[7; 60_000]).repeat(16);
    bench.packets(&batch.repeat(40));
    let mut files = Vec::new();
    while files.is_empty() || bench.stores.is_holding() {
        files.push(bench.give_file(OutputKind::Capture, &files.len().to_string(), 1 << 20));
        bench.flush();
    }
    let written: u64 = files.iter().map(|path| fs::metadata(path).unwrap().len() - FILE_HEADER.len() as u64).sum();
    assert_eq!(written, 40 * batch.len() as u64);
}

#[test]
fn what_a_dead_worker_published_is_written_and_its_ring_is_then_let_go() {
    let mut bench = Bench::new();
    let path = bench.give_file(OutputKind::Capture, "capture", 1 << 20);
    let last = block(b"last words");
    bench.ring.append(last.len()).unwrap().copy_from_slice(&last);
    bench.ring.publish();
    bench.ring.append(16).unwrap().fill(6);
    bench.stores.feeds.worker_left(1);
    bench.stores.sweep(|_| false);
    bench.flush();
    bench.stores.sweep(|_| false);
    bench.packets(&last);
    assert_eq!(fs::read(path).unwrap(), [FILE_HEADER, &last].concat());
    assert!(!bench.raised(AlarmKind::MirrorLoss));
}

#[test]
fn a_malformed_block_is_not_written() {
    let mut bench = Bench::new();
    let path = bench.give_file(OutputKind::Capture, "capture", 1 << 20);
    bench.packets(&[&block(b"good"), FILE_HEADER, &block(b"after")].concat());
    assert_eq!(fs::read(path).unwrap(), [FILE_HEADER, &block(b"good")].concat());
    assert!(bench.raised(AlarmKind::MirrorLoss));
}

#[test]
fn an_emptied_capture_starts_again_and_a_deleted_one_is_asked_for() {
    let mut bench = Bench::new();
    let path = bench.give_file(OutputKind::Capture, "capture", 1 << 20);
    bench.packets(&block(b"before"));
    fs::write(&path, "").unwrap();
    bench.packets(&block(b"after"));
    assert_eq!(fs::read(&path).unwrap(), [FILE_HEADER, &block(b"after")].concat());
    fs::remove_file(path).unwrap();
    assert_eq!([bench.flush(), bench.flush()].concat(), [Reopen { output: OutputKind::Capture, full: None }]);
}
