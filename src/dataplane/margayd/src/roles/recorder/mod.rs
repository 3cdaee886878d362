//! The recorder: the one role that waits for the disk and for readers, so that no worker has to.

mod capture;
mod feeds;
mod framing;
mod numbering;
mod output;
mod sink;
mod spool;
mod stores;
mod streams;
mod tally;
#[cfg(test)]
mod tests;
mod workers;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use margay_model::config::CAPTURE_OUTPUT;
use margay_model::message::control::{FromService, ToService};
use margay_model::message::recorder::{Medium, OutputState, Outputs};
use margay_os::Folder;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};

use super::runtime::{Order, Outcome, Runtime};
use capture::Capture;
use stores::Stores;
use streams::Streams;
use workers::Workers;

const RUNTIME: Token = Token(0);
/// A pipe that was full has room again, or a stream's socket has news. Higher tokens are the workers'.
const STREAMS: Token = Token(1);
const REPORT_INTERVAL: Duration = Duration::from_millis(250);
/// How long a slow reader may delay the exit.
const LINGER: Duration = Duration::from_secs(2);

struct Recorder<'a> {
    runtime: &'a mut Runtime,
    poll: Poll,
    workers: Workers,
    stores: Stores,
    streams: Streams,
    capture: Option<Capture>,
    /// What `control` last heard about the streams, and over which link.
    told_faults: (u64, Vec<(String, String)>),
    is_ready: bool,
    stop_by: Option<Instant>,
}

pub fn run(runtime: &mut Runtime) -> Outcome {
    let folder = Folder::from_fd(runtime.take_handle().ok_or("no descriptor for the spool")?);
    let poll = Poll::new()?;
    runtime.register(poll.registry(), RUNTIME)?;
    let mut recorder = Recorder {
        stores: Stores::new(folder, &runtime.config),
        streams: Streams::new(poll.registry())?,
        runtime,
        poll,
        workers: Workers::default(),
        capture: None,
        told_faults: Default::default(),
        is_ready: false,
        stop_by: None,
    };
    recorder.serve()?;
    let Recorder { runtime, mut stores, streams, .. } = recorder;
    streams.names().for_each(|name| stores.abandon(name));
    let mut tally = stores.close();
    runtime.report(&mut tally.counters, &mut tally.alarms);
    Ok(())
}

impl Recorder<'_> {
    fn serve(&mut self) -> Outcome {
        let mut events = Events::with_capacity(64);
        let (mut has_orders, mut sockets_have_news) = (true, false);
        let mut next_report = Instant::now();
        loop {
            let has_outputs = has_orders && self.follow_orders()?;
            let now = Instant::now();
            self.workers.read_into(&mut self.stores, now);
            self.stores.flush(now, |request| self.runtime.request_reopen(request));
            if has_orders || sockets_have_news || now >= next_report {
                self.streams.tend(now, |endpoint| self.runtime.request_stream_socket(endpoint));
            }
            let took_packets = self.read_feeds(now);
            if has_outputs && !std::mem::replace(&mut self.is_ready, true) {
                self.runtime.ready();
            }

            let is_holding = self.workers.have_more() || self.stores.is_holding() || self.streams.is_holding();
            if self.stop_by.is_some_and(|deadline| now >= deadline || !(took_packets || is_holding)) {
                return Ok(());
            }
            if now >= next_report || self.capture.as_ref().is_some_and(|capture| capture.progress.end.is_some()) {
                self.report();
                next_report = now + REPORT_INTERVAL;
            }
            let longest = self.runtime.tick(now)?.min(next_report - now);
            let is_busy = took_packets || (self.workers.have_more() && !self.stores.needs_pause(now));
            crate::wait(&mut self.poll, &mut events, if is_busy { Duration::ZERO } else { longest })?;
            let has_event = |token| events.iter().any(|event| event.token() == token);
            (has_orders, sockets_have_news) = (has_event(RUNTIME), has_event(STREAMS));
            events.iter().for_each(|event| self.workers.wake(event.token()));
        }
    }

    /// True if the supervisor has named the outputs.
    fn follow_orders(&mut self) -> io::Result<bool> {
        let mut has_outputs = false;
        while let Some(order) = self.runtime.next_order()? {
            let now = Instant::now();
            match order {
                Order::Account(account) => self.workers.next_account = account,
                Order::Link { fd, .. } => self.workers.add(fd, self.poll.registry())?,
                Order::Outputs(outputs, fds) => {
                    watch_streams(&outputs, &fds, self.poll.registry());
                    self.stores.configure(outputs, fds);
                    has_outputs = true;
                }
                Order::StreamSocket(endpoint, socket) => self.streams.give_socket(&endpoint, socket, now),
                Order::Control(message, fds) => self.obey_control(message, fds, now),
                Order::Stop => {
                    self.stop_by.get_or_insert(now + LINGER);
                    self.workers.wake_all();
                }
                _ => {}
            }
        }
        Ok(has_outputs)
    }

    fn obey_control(&mut self, message: ToService, mut fds: Vec<OwnedFd>, now: Instant) {
        match message {
            ToService::Acknowledge { spool_id, sequence } => self.stores.acknowledge(&spool_id, sequence),
            ToService::Streams(setups) => self.streams.configure(setups, now),
            ToService::StartCapture(order) => {
                self.stores.feeds.sweep(|output| output != CAPTURE_OUTPUT);
                self.capture = fds.pop().map(|file| Capture::start(order, file, now));
            }
            ToService::StopCapture => self.capture.iter_mut().for_each(|capture| capture.stop(now)),
            _ => {}
        }
    }

    /// One batch from each ring. True if there may be more that can be taken at once.
    fn read_feeds(&mut self, now: Instant) -> bool {
        let mut took = self.stores.read_feeds();
        let Stores { feeds, tally, .. } = &mut self.stores;
        took |= self.streams.read(feeds, now, tally);
        took |= self.capture.as_mut().is_some_and(|capture| capture.read(feeds, now, tally));
        let is_capturing = self.capture.is_some();
        self.stores.sweep(|output| {
            (is_capturing && output == CAPTURE_OUTPUT) || self.streams.names().any(|name| name == output)
        });
        took
    }

    fn report(&mut self) {
        self.runtime.report(&mut self.stores.tally.counters, &mut self.stores.tally.alarms);
        let faults = (self.runtime.control_links, self.streams.faults());
        if faults != self.told_faults && self.runtime.tell_control(&FromService::StreamFaults(faults.1.clone())) {
            self.told_faults = faults;
        }
        if let Some(capture) = &self.capture {
            self.runtime.tell_control(&FromService::Capture(capture.progress.clone()));
        }
        self.capture.take_if(|capture| capture.progress.end.is_some());
    }
}

fn watch_streams(outputs: &Outputs, fds: &[OwnedFd], registry: &Registry) {
    let open = outputs.changes.iter().filter(|(_, state)| matches!(state, OutputState::Open(_)));
    for ((_, state), fd) in open.zip(fds) {
        if !matches!(state, OutputState::Open(Medium::File { .. })) {
            // What cannot be polled, such as a file on standard output, is never full either.
            let _ = registry.register(&mut SourceFd(&fd.as_raw_fd()), STREAMS, Interest::WRITABLE);
        }
    }
}
