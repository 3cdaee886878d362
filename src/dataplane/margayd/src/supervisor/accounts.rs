//! The workers' accounts of events, and what all workers have lost since the daemon started.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;

use margay_model::account::{Account, Count};
use margay_model::message::supervisor::{Peer, Role};
use margay_os::words;

use crate::roles::open_account;

#[derive(Default)]
pub struct Accounts {
    running: BTreeMap<Peer, (Account, OwnedFd)>,
    /// Of workers that are gone, while the recorder still reads what they sent.
    departed: Vec<(Peer, Account)>,
    /// What the closed ones lost.
    closed: Count,
}

impl Accounts {
    /// For a worker that starts.
    pub fn open(&mut self, worker: Peer) -> io::Result<OwnedFd> {
        let file = words::create(Account::WORDS)?;
        self.running.insert(worker, (open_account(&file)?, file.try_clone()?));
        Ok(file)
    }

    /// For the recorder, which gets a link to this worker.
    pub fn share(&self, worker: Peer) -> io::Result<OwnedFd> {
        let (account, file) = self.running.get(&worker).ok_or(io::ErrorKind::NotFound)?;
        let file = file.try_clone()?;
        account.set_being_read(true);
        Ok(file)
    }

    pub fn note_exit(&mut self, peer: Peer) {
        self.departed.extend(self.running.remove(&peer).map(|(account, _)| (peer, account)));
        if peer.role == Role::Recorder {
            self.all().for_each(|account| account.set_being_read(false));
        }
    }

    /// Closes those that nobody writes any more, and describes each that leaves a loss.
    pub fn close_finished(&mut self) -> Vec<String> {
        let mut losses = Vec::new();
        for (worker, account) in self.departed.extract_if(.., |(_, account)| !account.is_being_read()) {
            let outstanding = account.outstanding();
            self.closed = self.closed + account.lost() + outstanding;
            if outstanding.events > 0 {
                losses.push(format!("{worker} ended without the events of {} flow(s)", outstanding.flows));
            }
        }
        losses
    }

    pub fn lost(&self) -> Count {
        self.closed + self.all().map(Account::lost).sum()
    }

    fn all(&self) -> impl Iterator<Item = &Account> {
        self.running.values().map(|(account, _)| account).chain(self.departed.iter().map(|(_, account)| account))
    }
}
