//! The way from a worker to the recorder: for each output that the recorder writes, a ring of pcapng blocks.
//!
//! The rings are the worker's, so what is in them outlasts a restart of the recorder.

use std::io;
use std::os::fd::OwnedFd;

use margay_model::Config;
use margay_model::config::{CAPTURE_OUTPUT, OutputType, PCAP_OUTPUT};
use margay_os::ring::Writer;
use margay_wire::pcapng;

/// What a packet takes of the room besides its frame, at most.
pub const PACKET_OVERHEAD: usize = pcapng::block_len(1) - 1;
/// Bridges a rotation or a stall of the disk at full rate.
const FILE_RING: usize = 64 << 20;
const STREAM_RING: usize = 16 << 20;
/// With this much, the recorder is woken at once.
const FULL_BATCH: usize = 1 << 20;

#[derive(Default)]
pub struct Feeds {
    feeds: Vec<Feed>,
    /// Why a ring could not be made, until it has been reported.
    pub failure: Option<String>,
}

pub struct Feed {
    name: String,
    ring: Writer,
    /// Bytes that the recorder has not been woken for.
    fresh: usize,
    is_handed_over: bool,
    is_stream: bool,
}

impl Feeds {
    /// Keeps a feed for the file and for each PCAP-over-IP output that is switched on.
    pub fn configure(&mut self, config: &Config) {
        let streams = config.outputs.iter().filter(|output| output.enabled && output.kind == OutputType::PcapOverIp);
        let file = config.mirror.pcap.as_ref().map(|_| PCAP_OUTPUT);
        let names: Vec<&str> = streams.map(|output| output.name.as_str()).chain(file).collect();
        self.feeds.retain(|feed| feed.name == CAPTURE_OUTPUT || names.contains(&feed.name.as_str()));
        for name in names {
            if self.writer(name).is_none() {
                self.add(name);
            }
        }
    }

    /// Each capture gets a new feed, so that it holds nothing of the one before.
    pub fn set_capturing(&mut self, is_capturing: bool) {
        self.feeds.retain(|feed| feed.name != CAPTURE_OUTPUT);
        if is_capturing {
            self.add(CAPTURE_OUTPUT);
        }
    }

    /// "pcap", "capture", or the name of a PCAP-over-IP output.
    #[inline]
    pub fn writer(&mut self, name: &str) -> Option<&mut Feed> {
        self.feeds.iter_mut().find(|feed| feed.name == name)
    }

    /// Lets the recorder see every packet so far. The worker calls it after each turn.
    pub fn flush(&mut self) {
        self.feeds.iter_mut().filter(|feed| feed.fresh > 0).for_each(|feed| feed.ring.publish());
    }

    /// Whether there is anything that the recorder has not been woken for.
    pub fn have_news(&self) -> bool {
        self.feeds.iter().any(|feed| feed.fresh > 0)
    }

    pub fn have_full_batch(&self) -> bool {
        self.feeds.iter().any(|feed| feed.fresh >= FULL_BATCH)
    }

    /// Says that the recorder is being woken.
    pub fn announce(&mut self) {
        self.flush();
        self.feeds.iter_mut().for_each(|feed| feed.fresh = 0);
    }

    /// Offers the rings that the recorder does not have yet. `send` says whether it took one.
    pub fn hand_over(&mut self, mut send: impl FnMut(&str, OwnedFd) -> bool) {
        for feed in self.feeds.iter_mut().filter(|feed| !feed.is_handed_over) {
            feed.is_handed_over = feed.ring.share().is_ok_and(|ring| send(&feed.name, ring));
        }
    }

    /// For a new recorder.
    pub fn hand_all_over_again(&mut self) {
        self.feeds.iter_mut().for_each(|feed| feed.is_handed_over = false);
    }

    fn add(&mut self, name: &str) {
        match Feed::new(name) {
            Ok(feed) => self.feeds.push(feed),
            Err(error) => self.failure = Some(format!("no memory for the output {name}: {error}")),
        }
    }
}

impl Feed {
    fn new(name: &str) -> io::Result<Feed> {
        let is_stream = ![PCAP_OUTPUT, CAPTURE_OUTPUT].contains(&name);
        let ring = Writer::new(if is_stream { STREAM_RING } else { FILE_RING })?;
        Ok(Feed { name: name.to_owned(), ring, fresh: 0, is_handed_over: false, is_stream })
    }

    /// Whether packets fit that take `bytes` in all: their frames, and [`PACKET_OVERHEAD`] for each.
    #[inline]
    pub fn has_room(&self, bytes: usize) -> bool {
        bytes <= self.ring.room()
    }

    /// `fill` must write every byte of the frame, which is not zeroed. Without room, the packet is left out.
    #[inline]
    pub fn packet(&mut self, unix_micros: i64, frame_len: usize, fill: impl FnOnce(&mut [u8])) {
        if let Some(block) = self.ring.append(pcapng::block_len(frame_len)) {
            self.fresh += block.len();
            fill(pcapng::frame_in(block, unix_micros, frame_len));
        }
    }

    /// Whether a PCAP-over-IP output has a reader. Files are always up.
    #[inline]
    pub fn is_up(&self) -> bool {
        !self.is_stream || self.ring.is_wanted()
    }
}
