//! Counting a backend's connections.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;

use margay_model::message::balancer::BackendLoad;

/// One connection's place at a backend, until it is dropped.
pub struct Lease {
    address: SocketAddr,
    tally: Rc<Tally>,
    is_pending: Cell<bool>,
}

#[derive(Default)]
pub(super) struct Tally {
    pending: Cell<u64>,
    connected: Cell<u64>,
    /// Since the last report.
    started: Cell<u64>,
    /// None if what `control` holds is not known.
    reported: Cell<Option<u64>>,
    any_news: Rc<Cell<bool>>,
}

impl Lease {
    pub(super) fn new(address: SocketAddr, tally: Rc<Tally>) -> Lease {
        tally.pending.update(|count| count + 1);
        Lease { address, tally, is_pending: Cell::new(true) }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The backend has taken the connection, which no longer counts against `max_pending`.
    pub fn connected(&self) {
        if self.is_pending.replace(false) {
            self.tally.pending.update(|count| count - 1);
            self.tally.connected.update(|count| count + 1);
            self.tally.started.update(|count| count + 1);
            self.tally.any_news.set(true);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let count = if self.is_pending.get() { &self.tally.pending } else { &self.tally.connected };
        count.update(|count| count - 1);
        self.tally.any_news.set(true);
    }
}

impl Tally {
    pub fn new(any_news: Rc<Cell<bool>>) -> Tally {
        Tally { any_news, reported: Cell::new(Some(0)), ..Tally::default() }
    }

    pub fn pending(&self) -> u64 {
        self.pending.get()
    }

    pub fn leases(&self) -> u64 {
        self.pending.get() + self.connected.get()
    }

    pub fn has_news(&self) -> bool {
        self.started.get() > 0 || self.reported.get() != Some(self.connected.get())
    }

    pub fn load(&self, pool: &str, backend: SocketAddr) -> BackendLoad {
        BackendLoad { pool: pool.to_owned(), backend, connections: self.connected.get(), started: self.started.get() }
    }

    pub fn mark_reported(&self) {
        self.started.set(0);
        self.reported.set(Some(self.connected.get()));
    }

    pub fn forget_report(&self) {
        if self.reported.get() != Some(0) {
            self.reported.set(None);
            self.any_news.set(true);
        }
    }
}
