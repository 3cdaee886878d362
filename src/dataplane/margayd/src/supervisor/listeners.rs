//! The listening sockets. The supervisor holds them, so connections wait in the backlog while a worker restarts.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use margay_model::Config;
use margay_model::config::ServerKind;
use margay_model::message::supervisor::{Listener, ListenerKind};
use margay_os::net;
use socket2::Socket;

use crate::describe;

const STREAM: ListenerKind = ListenerKind::Balancer;

#[derive(Default)]
pub struct Listeners {
    for_workers: Vec<Bound>,
    /// Each has one socket, which nginx's workers share.
    for_streams: Vec<Bound>,
}

#[derive(Clone)]
struct Bound {
    /// As the configuration has it, which may be with port 0.
    configured: SocketAddr,
    listener: Listener,
    /// One for each worker.
    sockets: Vec<Rc<Socket>>,
}

impl Listeners {
    /// The listeners for `config`, which share with these every socket that stays. These are left as they are.
    pub fn adapted(&self, config: &Config, workers: u16) -> Result<Listeners, String> {
        let mut unused = self.for_workers.clone();
        let mut next = Listeners::default();
        for (kind, address) in addresses(config) {
            let bound = match unused.iter().position(|bound| bound.answers_to(kind, address)) {
                Some(kept) => Bound { configured: address, ..unused.remove(kept) },
                None => {
                    let is_ours = self.has_port(address.port()) || next.has_port(address.port());
                    Bound::new(kind, address, is_ours).map_err(|error| refusal(kind, address, &error))?
                }
            };
            next.for_workers.push(bound);
        }
        for address in config.serving(ServerKind::Stream).map(|server| server.listen) {
            let is_ours = self.has_port(address.port()) || next.has_port(address.port());
            let bound = self.of_stream(address).cloned().map_or_else(|| Bound::new(STREAM, address, is_ours), Ok);
            next.for_streams.push(bound.map_err(|error| refusal(STREAM, address, &error))?);
        }
        // Last, because a further socket takes its share of live connections at once.
        for bound in &mut next.for_workers {
            bound.resize(workers).map_err(|error| refusal(bound.listener.kind, bound.configured, &error))?;
        }
        Ok(next)
    }

    pub fn list(&self) -> Vec<Listener> {
        self.for_workers.iter().map(|bound| bound.listener).collect()
    }

    /// In the order of [`Listeners::list`].
    pub fn sockets_of(&self, worker: u16) -> io::Result<Vec<OwnedFd>> {
        let sockets = self.for_workers.iter().filter_map(|bound| bound.sockets.get(usize::from(worker)));
        sockets.map(|socket| socket.try_clone().map(OwnedFd::from)).collect()
    }

    pub fn stream_socket(&self, address: SocketAddr) -> io::Result<OwnedFd> {
        let socket = self.of_stream(address).and_then(|bound| bound.sockets.first());
        socket.ok_or(io::ErrorKind::NotFound)?.try_clone().map(OwnedFd::from)
    }

    fn of_stream(&self, address: SocketAddr) -> Option<&Bound> {
        self.for_streams.iter().find(|bound| bound.configured == address)
    }

    fn has_port(&self, port: u16) -> bool {
        self.for_workers.iter().chain(&self.for_streams).any(|bound| bound.listener.address.port() == port)
    }
}

impl Bound {
    /// A port that we hold already would look taken.
    fn new(kind: ListenerKind, configured: SocketAddr, port_is_ours: bool) -> io::Result<Bound> {
        if !port_is_ours {
            net::ensure_free(configured)?;
        }
        let socket = net::listen(configured, kind == ListenerKind::Transparent)?;
        let address = socket.local_addr()?.as_socket().unwrap_or(configured);
        Ok(Bound { configured, listener: Listener { kind, address }, sockets: vec![Rc::new(socket)] })
    }

    fn answers_to(&self, kind: ListenerKind, address: SocketAddr) -> bool {
        self.listener.kind == kind && [self.configured, self.listener.address].contains(&address)
    }

    fn resize(&mut self, workers: u16) -> io::Result<()> {
        self.sockets.truncate(workers.into());
        while self.sockets.len() < workers.into() {
            let transparent = self.listener.kind == ListenerKind::Transparent;
            self.sockets.push(Rc::new(net::listen(self.listener.address, transparent)?));
        }
        Ok(())
    }
}

/// Whether every address could be bound. Nothing listens meanwhile.
pub fn check_free(config: &Config) -> Result<(), String> {
    addresses(config)
        .chain(config.serving(ServerKind::Stream).map(|server| (STREAM, server.listen)))
        .try_for_each(|(kind, address)| net::ensure_free(address).map_err(|error| refusal(kind, address, &error)))
}

fn addresses(config: &Config) -> impl Iterator<Item = (ListenerKind, SocketAddr)> {
    let proxies = config.proxy.listen.iter().map(|&address| (ListenerKind::Proxy, address));
    let transparent = config.transparent.listen.iter().map(|&address| (ListenerKind::Transparent, address));
    let balanced = config.serving(ServerKind::Tls).map(|server| (ListenerKind::Balancer, server.listen));
    proxies
        .chain(transparent)
        .chain(balanced)
        .chain(config.ca.listen.iter().map(|&address| (ListenerKind::Ca, address)))
}

fn refusal(kind: ListenerKind, address: SocketAddr, error: &io::Error) -> String {
    let why = match error.kind() {
        io::ErrorKind::AddrNotAvailable => "this machine has no such address".into(),
        _ => describe(error),
    };
    if kind == ListenerKind::Balancer {
        return format!("cannot listen on {address} (virtual_servers.listen): {why}");
    }
    let flag = if kind == ListenerKind::Ca { "ca-listen" } else { kind.name() };
    format!("cannot listen on {address} (--{flag}, {}.listen): {why}", kind.name())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxies(addresses: &[SocketAddr]) -> Config {
        let mut config = Config::default();
        config.proxy.listen = addresses.to_vec();
        config
    }

    fn any_port() -> SocketAddr {
        "127.0.0.1:0".parse().unwrap()
    }

    #[test]
    fn an_unchanged_address_keeps_its_sockets() {
        let first = Listeners::default().adapted(&proxies(&[any_port()]), 2).unwrap();
        let second = first.adapted(&proxies(&[any_port(), any_port()]), 3).unwrap();
        assert_eq!(second.list()[0], first.list()[0]);
        assert_ne!(second.list()[1], first.list()[0]);
        assert!(Rc::ptr_eq(&first.for_workers[0].sockets[1], &second.for_workers[0].sockets[1]));
        assert_eq!(second.sockets_of(2).unwrap().len(), 2);
    }

    #[test]
    fn a_port_is_not_shared_with_another_daemon() {
        let other = Listeners::default().adapted(&proxies(&[any_port()]), 1).unwrap();
        let taken = other.list()[0].address;
        let refusal = Listeners::default().adapted(&proxies(&[taken]), 1).err().unwrap();
        assert!(refusal.contains(&taken.to_string()) && refusal.contains("in use"), "{refusal}");
    }
}
