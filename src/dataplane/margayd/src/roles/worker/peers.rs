//! A worker's links to the signer, the fetcher and the recorder. While one is away, its work waits within bounds.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use margay_engine::Services;
use margay_engine::socket::Engine;
use margay_model::account::{Column, Count};
use margay_model::counters::Counter;
use margay_model::message::fetcher::{FromFetcher, ToFetcher};
use margay_model::message::recorder::ToRecorder;
use margay_model::message::signer::{FromSigner, LeafRequest};
use margay_model::message::supervisor::Role;
use margay_model::{AlarmKind, Now};
use margay_os::{Link, SendError};
use mio::event::Event;
use mio::{Interest, Registry, Token};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::schedule::Batching;

const SIGNER: Token = Token(1);
const FETCHER: Token = Token(2);
const RECORDER: Token = Token(3);

const REQUEST_QUEUE_BYTES: usize = 4 << 20;
const TAP_QUEUE_BYTES: usize = 64 << 20;
/// Events have room of their own, which a flood of packets cannot take.
const RECORDER_QUEUE_BYTES: usize = TAP_QUEUE_BYTES + (16 << 20);
/// Even the largest events fit one message at this many.
const EVENTS_PER_MESSAGE: usize = 128;
const RECORD_DELAY: Duration = Duration::from_millis(100);

pub struct Peers {
    signer: Option<Link<LeafRequest, FromSigner>>,
    fetcher: Option<Link<ToFetcher, FromFetcher>>,
    recorder: Option<Link<ToRecorder, ()>>,
    /// Whether the recorder's socket may take more; otherwise each turn would try a write in vain.
    recorder_writable: bool,
    records: Batching,
}

impl Default for Peers {
    fn default() -> Peers {
        Peers {
            signer: None,
            fetcher: None,
            recorder: None,
            recorder_writable: true,
            records: Batching::new(RECORD_DELAY),
        }
    }
}

impl Peers {
    pub fn owns(token: Token) -> bool {
        matches!(token, SIGNER | FETCHER | RECORDER)
    }

    pub fn attach(&mut self, role: Role, fd: OwnedFd, registry: &Registry, engine: &mut Engine) -> io::Result<()> {
        match role {
            Role::Signer => {
                self.signer = Some(link(fd, REQUEST_QUEUE_BYTES, registry, SIGNER)?);
                engine.services.leaves.requests.send_all_again();
            }
            Role::Fetcher => {
                self.fetcher = Some(link(fd, REQUEST_QUEUE_BYTES, registry, FETCHER)?);
                engine.services.names.requests.send_all_again();
                engine.services.lookups.send_all_again();
            }
            Role::Recorder => {
                self.recorder = Some(link(fd, RECORDER_QUEUE_BYTES, registry, RECORDER)?);
                engine.services.outputs.feeds.hand_all_over_again();
                let reports = &mut engine.services.reports;
                if reports.account.write_off_sent().events > 0 {
                    reports.raise(AlarmKind::EventsLost, "the recorder ended before it had written them");
                }
            }
            Role::Control | Role::Worker => return Err(io::Error::other("a link to a role that a worker never asks")),
        }
        Ok(())
    }

    pub fn receive(&mut self, event: &Event, engine: &mut Engine) {
        match event.token() {
            RECORDER => {
                self.recorder_writable = true;
                // The event may be about a link that was replaced earlier in this turn.
                self.recorder.take_if(|recorder| event.is_read_closed() && recorder.receive().is_err());
            }
            _ if !event.is_readable() && !event.is_read_closed() => {}
            SIGNER => receive_all(&mut self.signer, |message| match message {
                FromSigner::Leaf { id, result } => engine.leaf_signed(id, result, Now::read()),
                FromSigner::Issuers(issuers) => {
                    if engine.services.set_issuers(&issuers).is_err() {
                        engine.services.reports.raise(AlarmKind::SignerUnavailable, "the signer's keys cannot be read");
                    }
                }
            }),
            _ => receive_all(&mut self.fetcher, |message| match message {
                FromFetcher::Resolved { id, result } => engine.name_resolved(id, &result, Now::read()),
                FromFetcher::Found { id, finding } => engine.looked_up(id, finding, Now::read()),
            }),
        }
    }

    /// Sends what is due, and returns when more will be.
    pub fn send(&mut self, services: &mut Services, now: Instant) -> Option<Instant> {
        if let Some(signer) = &mut self.signer {
            services.leaves.requests.send(|request| signer.send(request) != Err(SendError::Full));
        }
        if let Some(fetcher) = &mut self.fetcher {
            services.names.requests.send(|request| fetcher.send(request) != Err(SendError::Full));
            services.lookups.send(|request| fetcher.send(request) != Err(SendError::Full));
        }
        self.signer.take_if(|signer| signer.flush().is_err());
        self.fetcher.take_if(|fetcher| fetcher.flush().is_err());

        self.share_feeds(services);
        let feeds = &services.outputs.feeds;
        let news = !services.reports.events.is_empty() || feeds.have_news();
        if self.records.is_due(news, now) || feeds.have_full_batch() {
            self.queue_records(services);
        }
        self.queue_captured(services);
        if self.recorder_writable {
            self.write_records();
        }
        self.records.due()
    }

    /// True once nothing is left that the recorder could take.
    pub fn flush_records(&mut self, services: &mut Services) -> bool {
        self.share_feeds(services);
        self.queue_records(services);
        self.queue_captured(services);
        self.write_records();
        self.recorder.as_ref().is_none_or(|recorder| recorder.queued() == 0 && services.reports.events.is_empty())
    }

    fn share_feeds(&mut self, services: &mut Services) {
        let feeds = &mut services.outputs.feeds;
        feeds.flush();
        if let Some(recorder) = &mut self.recorder {
            feeds.hand_over(|name, ring| {
                recorder.send_with(&ToRecorder::Feed { output: name.into() }, vec![ring]).is_ok()
            });
        }
        if let Some(failure) = feeds.failure.take() {
            services.reports.raise(AlarmKind::MirrorLoss, &failure);
        }
    }

    fn queue_records(&mut self, services: &mut Services) {
        let is_fed = services.outputs.feeds.have_news();
        services.outputs.feeds.announce();
        let Some(recorder) = &mut self.recorder else { return };
        // Any message wakes it.
        if is_fed && recorder.queued() == 0 {
            let _ = recorder.send(&ToRecorder::Fed);
        }
        let mut events = std::mem::take(&mut services.reports.events).into_iter();
        while events.len() > 0 && recorder.queued() < RECORDER_QUEUE_BYTES - margay_os::MAX_MESSAGE {
            let message: Vec<_> = events.by_ref().take(EVENTS_PER_MESSAGE).collect();
            let count = Count::of(&message);
            let is_sent = recorder.send(&ToRecorder::Events(message)).is_ok();
            services.reports.account.add(if is_sent { Column::Sent } else { Column::Dropped }, count);
        }
        services.reports.events.extend(events);
    }

    /// The bridge's tap never waits.
    fn queue_captured(&mut self, services: &mut Services) {
        for blocks in services.captured.drain(..) {
            let length = blocks.len();
            let recorder = self.recorder.as_mut().filter(|recorder| recorder.queued() + length <= TAP_QUEUE_BYTES);
            if recorder.is_none_or(|recorder| recorder.send(&ToRecorder::Frames(blocks)).is_err()) {
                services.counters.add(Counter::TapBytesLost, length as u64);
                services.reports.raise(AlarmKind::MirrorLoss, "the recorder does not keep up with the bridge's tap");
            }
        }
    }

    fn write_records(&mut self) {
        self.recorder.take_if(|recorder| recorder.flush().is_err());
        self.recorder_writable = self.recorder.as_ref().is_none_or(|recorder| recorder.queued() == 0);
    }
}

fn link<Out: Serialize, In: DeserializeOwned>(
    fd: OwnedFd,
    queue_bytes: usize,
    registry: &Registry,
    token: Token,
) -> io::Result<Link<Out, In>> {
    let mut link = Link::new(fd, queue_bytes)?;
    registry.register(&mut link, token, Interest::READABLE | Interest::WRITABLE)?;
    Ok(link)
}

/// Drops a link that has failed. The supervisor brings another.
fn receive_all<Out: Serialize, In: DeserializeOwned>(link: &mut Option<Link<Out, In>>, mut handle: impl FnMut(In)) {
    while let Some(open) = link {
        match open.receive() {
            Ok(Some((message, _))) => handle(message),
            Ok(None) => return,
            Err(_) => *link = None,
        }
    }
}
