//! Accepting clients, and turning them away when there is no room.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use margay_flow::Settings;
use margay_model::counters::Counter;
use margay_model::event::{Action, FlowRecord, Ingress};
use margay_model::message::supervisor::{Listener, ListenerKind};
use margay_model::{Failure, Now, Party, Reason};
use margay_os::net::canonical;
use mio::net::{TcpListener, TcpStream};
use mio::{Interest, Token};
use socket2::{Domain, SockRef, Socket, Type};

use super::connection::{Connection, Surroundings};
use super::dial::is_exhaustion;
use super::transport::Transport;
use super::{Engine, FIRST_TOKEN};
use crate::Handle;

/// After this many, open flows have their turn.
const ACCEPTS_PER_TURN: usize = 64;
/// How far to look for a flow that holds descriptors, among those on the bridge that hold none.
const EVICTION_CANDIDATES: usize = 1024;
/// For links and second attempts to connect.
const RESERVED_DESCRIPTORS: usize = 32;

pub struct Listening {
    kind: ListenerKind,
    address: SocketAddr,
    socket: TcpListener,
    ready: bool,
}

pub fn spare_descriptor() -> Option<Socket> {
    Socket::new(Domain::IPV4, Type::DGRAM, None).ok()
}

impl Engine {
    /// Replaces all listeners.
    pub fn listen(&mut self, listeners: Vec<(Listener, OwnedFd)>) -> io::Result<()> {
        // The supervisor holds these sockets too, so closing ours would not end their events.
        for mut old in self.listeners.drain(..) {
            self.network.registry.deregister(&mut old.socket)?;
        }
        if !listeners.is_empty() {
            self.network.listening = listeners.iter().map(|(listener, _)| canonical(listener.address)).collect();
        }
        for (index, (listener, fd)) in listeners.into_iter().enumerate() {
            let mut socket = TcpListener::from_std(fd.into());
            self.network.registry.register(&mut socket, Token(FIRST_TOKEN + index), Interest::READABLE)?;
            self.listeners.push(Listening { kind: listener.kind, address: listener.address, socket, ready: true });
        }
        Ok(())
    }

    /// Serves a self-test's connection as a client that is bound for `destination`.
    pub fn probe(&mut self, socket: OwnedFd, destination: SocketAddr, settings: Settings, now: Now) -> io::Result<()> {
        let socket = TcpStream::from_std(socket.into());
        let mut record = self.services.reports.new_record(Ingress::SelfTest, canonical(socket.peer_addr()?), now);
        record.destination = Some(destination);
        self.serve(socket, record, Rc::new(settings), now);
        Ok(())
    }

    pub(super) fn mark_listener_ready(&mut self, index: usize) {
        if let Some(listener) = self.listeners.get_mut(index) {
            listener.ready = true;
        }
    }

    pub(super) fn mark_all_listeners_ready(&mut self) {
        self.listeners.iter_mut().for_each(|listener| listener.ready = true);
    }

    /// Whether more clients may be waiting.
    pub(super) fn accept_some(&mut self, now: Now) -> bool {
        if !self.listeners.iter().any(|listener| listener.ready) {
            return false;
        }
        let Some(settings) = self.services.settings().cloned() else { return false };
        for index in 0..self.listeners.len() {
            for _ in 0..ACCEPTS_PER_TURN {
                if self.listeners[index].ready {
                    self.accept(index, &settings, now);
                }
            }
        }
        self.listeners.iter().any(|listener| listener.ready)
    }

    fn accept(&mut self, index: usize, settings: &Rc<Settings>, now: Now) {
        let Listening { kind, address, .. } = self.listeners[index];
        // A new listener may come before the settings that describe it. Its clients wait in the backlog.
        if kind == ListenerKind::Balancer && !settings.terminates_at(address) {
            self.listeners[index].ready = false;
            return;
        }
        match self.listeners[index].socket.accept() {
            Ok((socket, peer)) => {
                let record = self.describe(&socket, peer, kind, now);
                match self.make_room(settings, record.ingress, now) {
                    Ok(()) => self.serve(socket, record, settings.clone(), now),
                    Err(reason) => self.refuse(&socket, record, reason.into()),
                }
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.listeners[index].ready = false,
            Err(error) if is_exhaustion(&error) => {
                self.spare_descriptor = None;
                match self.listeners[index].socket.accept() {
                    Ok((socket, peer)) => {
                        let record = self.describe(&socket, peer, kind, now);
                        self.services.reports.alarm_for(Reason::OutOfDescriptors);
                        // The client, its origin and the spare each need a descriptor.
                        match (0..3).filter(|_| self.evict(Reason::OutOfDescriptors, now)).count() {
                            0 => self.refuse(&socket, record, Reason::OutOfDescriptors.because(error)),
                            _ => self.serve(socket, record, settings.clone(), now),
                        }
                    }
                    Err(_) => self.listeners[index].ready = false,
                }
                self.spare_descriptor = spare_descriptor();
            }
            // That client left while it waited. Anything else would repeat, so it waits for the next event.
            Err(error) => {
                self.listeners[index].ready =
                    matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::Interrupted);
            }
        }
    }

    fn describe(&mut self, socket: &TcpStream, peer: SocketAddr, kind: ListenerKind, now: Now) -> FlowRecord {
        self.services.counters.add(Counter::FlowsAccepted, 1);
        let ingress = match kind {
            ListenerKind::Proxy => Ingress::Proxy,
            ListenerKind::Transparent => Ingress::Transparent,
            ListenerKind::Ca => Ingress::CaEndpoint,
            ListenerKind::Balancer => Ingress::Balancer,
        };
        let mut record = self.services.reports.new_record(ingress, canonical(peer), now);
        if kind == ListenerKind::Transparent {
            let local = socket.local_addr();
            record.destination =
                local.and_then(|local| self.redirection.original_destination(socket, peer, local)).ok();
        } else if kind == ListenerKind::Balancer {
            record.destination = socket.local_addr().map(canonical).ok();
        }
        record
    }

    /// Flows on the bridge count towards the table's limit, but hold no descriptors.
    pub(super) fn make_room(&mut self, settings: &Settings, ingress: Ingress, now: Now) -> Result<(), Reason> {
        let open = self.connections.len();
        let descriptors = 2 * (open - self.bridged_flows) + self.listeners.len() + RESERVED_DESCRIPTORS;
        let shortage = if open >= settings.config.limits.flows as usize {
            Reason::FlowTableFull
        } else if ingress != Ingress::Bridge && descriptors >= self.descriptor_limit {
            Reason::OutOfDescriptors
        } else {
            return Ok(());
        };
        self.services.reports.alarm_for(shortage);
        self.evict(shortage, now).then_some(()).ok_or(shortage)
    }

    fn evict(&mut self, shortage: Reason, now: Now) -> bool {
        let helps = |&place: &usize| shortage == Reason::FlowTableFull || !self.connections[place].is_bridged();
        let oldest = self.unstarted.iter().copied().take(EVICTION_CANDIDATES).find(helps);
        oldest.inspect(|&place| self.abort(place, Reason::Evicted, now)).is_some()
    }

    fn serve(&mut self, socket: TcpStream, mut record: FlowRecord, settings: Rc<Settings>, now: Now) {
        if record.ingress == Ingress::Transparent && record.destination.is_none() {
            return self.refuse(&socket, record, Reason::NotRedirected.because("its destination cannot be found"));
        }
        let handle = self.next_handle();
        let stream = match self.network.register(socket, handle.place) {
            Ok(stream) => stream,
            Err(error) => {
                record.outcome = Reason::OutOfDescriptors.because(error);
                return self.report_refusal(record);
            }
        };
        self.start(handle, Transport::Kernel(stream), record, settings, now);
    }

    /// It holds until the next flow starts or ends.
    pub(super) fn next_handle(&mut self) -> Handle {
        Handle { place: self.connections.vacant_key(), serial: self.network.next_serial() }
    }

    pub(super) fn start(
        &mut self,
        handle: Handle,
        client: Transport,
        record: FlowRecord,
        settings: Rc<Settings>,
        now: Now,
    ) {
        let around = &mut Surroundings { services: &mut self.services, network: &mut self.network, now };
        self.connections.insert(Box::new(Connection::start(handle, client, record, settings, around)));
        self.unstarted.insert(handle.place);
        self.run(handle.place, now, |_, _| {});
    }

    fn refuse(&mut self, socket: &TcpStream, mut record: FlowRecord, failure: Failure) {
        // Without it the client sees a plain close, which refuses it too.
        let _ = SockRef::from(socket).set_linger(Some(Duration::ZERO));
        record.outcome = failure;
        self.report_refusal(record);
    }

    pub(super) fn report_refusal(&mut self, mut record: FlowRecord) {
        (record.action, record.closed_by) = (Action::Block, Some(Party::Margay));
        self.services.reports.event(record, &mut self.services.counters);
    }
}
