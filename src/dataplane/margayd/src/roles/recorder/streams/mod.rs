//! PCAP-over-IP. `control` says which streams there are, and the supervisor makes their sockets.

mod reader;
mod stream;
mod tls;

use std::io;
use std::os::fd::OwnedFd;
use std::time::Instant;

use margay_model::config::Output;
use margay_model::message::recorder::{Endpoint, StreamSetup};
use mio::Registry;

use super::feeds::Feeds;
use super::tally::Tally;
use stream::Stream;

pub struct Streams {
    registry: Registry,
    streams: Vec<Stream>,
    /// One batch as classic pcap.
    records: Vec<u8>,
}

impl Streams {
    pub fn new(registry: &Registry) -> io::Result<Streams> {
        Ok(Streams { registry: registry.try_clone()?, streams: Vec::new(), records: Vec::new() })
    }

    /// Readers stay connected unless the terms on which they were admitted have changed.
    pub fn configure(&mut self, setups: Vec<StreamSetup>, now: Instant) {
        let mut old = std::mem::take(&mut self.streams);
        for setup in setups {
            let kept = old.iter().position(|stream| have_same_terms(&stream.setup, &setup));
            self.streams.push(kept.map_or_else(|| Stream::new(setup, now), |at| old.swap_remove(at)));
        }
    }

    pub fn give_socket(&mut self, endpoint: &Endpoint, socket: Result<OwnedFd, String>, now: Instant) {
        let mut streams = self.streams.iter_mut();
        if let Some(stream) = streams.find(|stream| Endpoint::of(&stream.setup.output).as_ref() == Some(endpoint)) {
            stream.give_socket(socket, &self.registry, now);
        }
    }

    /// Looks at every socket. `ask` passes a request for a new one to the supervisor.
    pub fn tend(&mut self, now: Instant, mut ask: impl FnMut(Endpoint)) {
        for stream in &mut self.streams {
            stream.tend(&self.registry, now);
            if stream.take_socket_request(now) {
                Endpoint::of(&stream.setup.output).into_iter().for_each(&mut ask);
            }
        }
    }

    /// True if any stream took anything.
    pub fn read(&mut self, feeds: &mut Feeds, now: Instant, tally: &mut Tally) -> bool {
        let mut took = false;
        for stream in &mut self.streams {
            let name = stream.name().to_owned();
            took |= match stream.is_up() {
                true if stream.owes() => false,
                true => feeds.read(&name, tally, |blocks, _| stream.send(blocks, &mut self.records, now)),
                false => feeds.discard(&name, "its reader has gone", tally),
            };
            feeds.set_wanted(&name, stream.is_up());
        }
        took
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.streams.iter().map(Stream::name)
    }

    /// Whether waiting could get more written.
    pub fn is_holding(&self) -> bool {
        self.streams.iter().any(Stream::owes)
    }

    /// Why streams have no reader, by name.
    pub fn faults(&self) -> Vec<(String, String)> {
        let down = self.streams.iter().filter(|stream| !stream.is_up());
        down.filter_map(|stream| Some((stream.name().to_owned(), stream.fault.clone()?))).collect()
    }
}

fn have_same_terms(old: &StreamSetup, new: &StreamSetup) -> bool {
    let terms = |it: &Output| (Endpoint::of(it), it.clients.clone(), it.tls, it.tls_name.clone());
    terms(&old.output) == terms(&new.output) && old.keys == new.keys
}
