//! The recorder's links to the workers.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::time::Instant;

use margay_model::AlarmKind;
use margay_model::account::Account;
use margay_model::message::recorder::ToRecorder;
use margay_os::Link;
use mio::{Interest, Registry, Token};

use super::STREAMS;
use super::stores::Stores;

/// From each worker, before the others and the heartbeat get their turn.
const MESSAGES_PER_TURN: usize = 4;

/// A link is read to its end even when a newer one replaces it: a dead worker's last events are still in it.
#[derive(Default)]
pub struct Workers {
    /// That of the worker whose link comes next.
    pub next_account: Account,
    links: VecDeque<Worker>,
    ever_added: usize,
}

struct Worker {
    token: Token,
    link: Link<(), ToRecorder>,
    account: Account,
    has_more: bool,
}

impl Workers {
    pub fn add(&mut self, fd: OwnedFd, registry: &Registry) -> io::Result<()> {
        self.ever_added += 1;
        let token = Token(STREAMS.0 + self.ever_added);
        let mut link = Link::new(fd, 0)?;
        registry.register(&mut link, token, Interest::READABLE)?;
        let account = std::mem::take(&mut self.next_account);
        self.links.push_back(Worker { token, link, account, has_more: true });
        Ok(())
    }

    /// Call it with the token of every event.
    pub fn wake(&mut self, token: Token) {
        self.links.iter_mut().filter(|worker| worker.token == token).for_each(|worker| worker.has_more = true);
    }

    pub fn wake_all(&mut self) {
        self.links.iter_mut().for_each(|worker| worker.has_more = true);
    }

    pub fn have_more(&self) -> bool {
        self.links.iter().any(|worker| worker.has_more)
    }

    pub fn read_into(&mut self, stores: &mut Stores, now: Instant) {
        // Each goes first in turn, or pauses would starve the last.
        self.links.rotate_left(self.links.len().min(1));
        self.links.retain_mut(|worker| {
            let Err(error) = worker.read_into(stores, now) else { return true };
            if error.kind() == ErrorKind::InvalidData {
                stores.tally.raise(AlarmKind::EventsLost, format_args!("a worker's link was closed: {error}"));
            }
            stores.feeds.worker_left(worker.token.0);
            worker.account.set_being_read(false);
            false
        });
    }
}

impl Worker {
    fn read_into(&mut self, stores: &mut Stores, now: Instant) -> io::Result<()> {
        for _ in 0..MESSAGES_PER_TURN {
            if !self.has_more || stores.needs_pause(now) {
                break;
            }
            match self.link.receive()? {
                Some((ToRecorder::Feed { output }, mut fds)) => {
                    stores.feeds.add(self.token.0, output, fds.pop(), &mut stores.tally);
                }
                Some((message, _)) => stores.record(message, &self.account),
                None => self.has_more = false,
            }
        }
        Ok(())
    }
}
