//! The links from `control` to the other roles.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;

use margay_model::message::control::{FromService, FromWorker, ToService, ToWorker};
use margay_model::message::recorder::{Endpoint, StreamSetup};
use margay_model::message::supervisor::{Peer, Role};
use margay_model::snapshot::Snapshot;
use margay_os::Link;
use margay_os::shared::Mapping;
use mio::{Interest, Registry, Token};
use serde::de::DeserializeOwned;
use zeroize::Zeroizing;

use super::Fallible;
use super::revision::Revision;
use crate::compile::Credentials;
use crate::log;

/// Room for two of the largest messages, which are configurations.
const QUEUE_BYTES: usize = 8 << 20;
/// So that one talkative role cannot keep `control` from the others.
const MESSAGES_PER_TURN: usize = 16;

/// A link whose role has gone is dropped; the supervisor sends a new one.
pub struct Peers {
    /// What an operator last gave for the CA's key. A restarted signer gets it in place of the file's.
    pub typed_passphrase: Option<Zeroizing<String>>,
    registry: Registry,
    token: Token,
    workers: BTreeMap<u16, Link<ToWorker, FromWorker>>,
    services: BTreeMap<Role, Link<ToService, FromService>>,
}

#[derive(Default)]
pub struct Heard {
    pub workers: Vec<(u16, FromWorker, Vec<OwnedFd>)>,
    pub services: Vec<(Role, FromService, Vec<OwnedFd>)>,
}

impl Peers {
    pub fn new(registry: &Registry, token: Token) -> io::Result<Peers> {
        Ok(Peers {
            typed_passphrase: None,
            registry: registry.try_clone()?,
            token,
            workers: BTreeMap::new(),
            services: BTreeMap::new(),
        })
    }

    /// Takes a new link, and tells its role what is in force. A worker hears `preamble` before it can take a flow.
    pub fn attach(
        &mut self,
        peer: Peer,
        fd: OwnedFd,
        preamble: &[ToWorker],
        revision: Option<&Revision>,
    ) -> io::Result<()> {
        if peer.role == Role::Worker {
            self.workers.insert(peer.index, self.link(fd)?);
            preamble.iter().for_each(|message| self.tell_worker(peer.index, message, Vec::new()));
        } else {
            self.services.insert(peer.role, self.link(fd)?);
        }
        revision.into_iter().for_each(|revision| self.configure(peer, revision));
        Ok(())
    }

    pub fn configure_all(&mut self, revision: &Revision) {
        let services: Vec<Peer> = self.services.keys().copied().map(Peer::sole).collect();
        for peer in services.into_iter().chain(self.workers().into_iter().map(Peer::worker)) {
            self.configure(peer, revision);
        }
    }

    pub fn workers(&self) -> Vec<u16> {
        self.workers.keys().copied().collect()
    }

    pub fn has_worker(&self, index: u16) -> bool {
        self.workers.contains_key(&index)
    }

    /// A queue fills only for a role that has stopped reading, which its heartbeat gives away.
    pub fn tell_worker(&mut self, index: u16, message: &ToWorker, fds: Vec<OwnedFd>) {
        let _ = self.workers.get_mut(&index).map(|link| link.send_with(message, fds));
    }

    pub fn tell_workers(&mut self, message: &ToWorker) {
        self.workers().into_iter().for_each(|index| self.tell_worker(index, message, Vec::new()));
    }

    pub fn has_service(&self, role: Role) -> bool {
        self.services.contains_key(&role)
    }

    /// False if the message could not be queued.
    pub fn tell_signer(&mut self, message: &ToService) -> bool {
        self.services.get_mut(&Role::Signer).is_some_and(|link| link.send(message).is_ok())
    }

    pub fn detach_signer(&mut self) {
        self.services.remove(&Role::Signer);
    }

    pub fn tell_fetcher(&mut self, message: &ToService) {
        let _ = self.services.get_mut(&Role::Fetcher).map(|link| link.send(message));
    }

    pub fn tell_recorder(&mut self, message: &ToService) {
        let _ = self.services.get_mut(&Role::Recorder).map(|link| link.send(message));
    }

    /// False if the message could not be queued.
    pub fn tell_recorder_with(&mut self, message: &ToService, fds: Vec<OwnedFd>) -> bool {
        self.services.get_mut(&Role::Recorder).is_some_and(|link| link.send_with(message, fds).is_ok())
    }

    pub fn receive(&mut self) -> Heard {
        Heard { workers: receive(&mut self.workers), services: receive(&mut self.services) }
    }

    /// A link that fails here is dropped once all that it holds has been received.
    pub fn flush(&mut self) {
        self.workers.values_mut().for_each(|link| drop(link.flush()));
        self.services.values_mut().for_each(|link| drop(link.flush()));
    }

    fn configure(&mut self, peer: Peer, revision: &Revision) {
        if let Some(link) = self.services.get_mut(&peer.role) {
            if peer.role == Role::Fetcher
                && let Err(error) = send_credentials(link, revision)
            {
                log(format_args!("cannot give the fetcher its roots: {error}"));
            }
            if peer.role == Role::Signer {
                let Credentials { passphrase, pin, .. } = revision.credentials.clone();
                let _ = link.send(&ToService::Unlock { passphrase: self.typed_passphrase.clone().or(passphrase), pin });
            }
            if peer.role == Role::Recorder {
                let _ = link.send(&ToService::Streams(streams(revision)));
            }
            let _ = link.send(&ToService::Configure(Box::new(revision.config.clone())));
        } else if let (Role::Worker, Ok(snapshot)) = (peer.role, revision.snapshot.try_clone()) {
            self.tell_worker(peer.index, &ToWorker::Snapshot { revision: revision.number }, vec![snapshot]);
        }
    }

    fn link<Out, In>(&self, fd: OwnedFd) -> io::Result<Link<Out, In>> {
        let mut link = Link::new(fd, QUEUE_BYTES)?;
        self.registry.register(&mut link, self.token, Interest::READABLE | Interest::WRITABLE)?;
        Ok(link)
    }
}

impl Heard {
    pub fn is_empty(&self) -> bool {
        self.workers.is_empty() && self.services.is_empty()
    }
}

fn send_credentials(fetcher: &mut Link<ToService, FromService>, revision: &Revision) -> Fallible<()> {
    let mapping = Mapping::open(&revision.snapshot)?;
    let Snapshot { parent_authorization, roots, .. } = Snapshot::parse(&mapping)?;
    let roots = roots.into_iter().map(<[u8]>::to_vec).collect();
    Ok(fetcher.send(&ToService::Credentials { parent_authorization, roots })?)
}

fn streams(revision: &Revision) -> Vec<StreamSetup> {
    let keys_of = |name: &str| revision.credentials.streams.iter().find(|it| it.0 == name).map(|it| it.1.clone());
    let outputs = revision.config.outputs.iter().filter(|output| Endpoint::of(output).is_some());
    outputs.map(|output| StreamSetup { output: output.clone(), keys: keys_of(&output.name) }).collect()
}

fn receive<Key: Copy + Ord, Out, In: DeserializeOwned>(
    links: &mut BTreeMap<Key, Link<Out, In>>,
) -> Vec<(Key, In, Vec<OwnedFd>)> {
    let mut messages = Vec::new();
    links.retain(|&key, link| {
        for _ in 0..MESSAGES_PER_TURN {
            match link.receive() {
                Ok(Some((message, fds))) => messages.push((key, message, fds)),
                Ok(None) => break,
                Err(_) => return false,
            }
        }
        true
    });
    messages
}
