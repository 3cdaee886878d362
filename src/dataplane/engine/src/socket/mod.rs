//! The engine: flows over the kernel's TCP, and over the bridge's.

mod admission;
mod bridged;
mod bridging;
mod checking;
mod connection;
mod dial;
mod directing;
mod foreign;
mod looping;
mod mirroring;
mod network;
mod stream;
mod transport;
mod wires;

use std::collections::BTreeSet;
use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use hashlink::LinkedHashSet;
use margay_flow::{Input, Settings};
use margay_model::event::{FlowId, FlowRecord};
use margay_model::message::lookup::Finding;
use margay_model::message::signer::Leaf;
use margay_model::{Failure, Now, Reason};
use margay_os::net::Redirection;
use mio::Registry;
use mio::event::Event;
use slab::Slab;

use self::admission::Listening;
use self::bridged::SharedBridge;
use self::connection::{Connection, State, Surroundings};
use self::network::{Network, Owner};
use crate::checks::Checks;
use crate::direct::Direct;
use crate::names::Resolved;
use crate::{Handle, Services};

pub(crate) use dial::is_exhaustion;
pub use network::FIRST_TOKEN;

/// So that the resets of many flows do not overflow a port's ring.
const ENDS_PER_FLUSH: usize = 64;

pub struct Engine {
    pub services: Services,
    network: Network,
    redirection: Redirection,
    listeners: Vec<Listening>,
    bridge: Option<SharedBridge>,
    direct: Direct,
    checks: Checks,
    connections: Slab<Box<Connection>>,
    /// How many of them are on the bridge.
    bridged_flows: usize,
    draining: bool,
    /// At most one entry for each connection. It may be early: moving a deadline back then costs nothing.
    timers: BTreeSet<(Instant, usize)>,
    /// Flows that have used up their turn with more to read.
    runnable: LinkedHashSet<usize>,
    /// Flows that may give way to new ones, oldest first.
    unstarted: LinkedHashSet<usize>,
    descriptor_limit: usize,
    /// Given up to accept and refuse a client when no descriptor is left.
    spare_descriptor: Option<socket2::Socket>,
}

impl Engine {
    /// The engine uses the tokens from [`FIRST_TOKEN`] up, [`crate::packet::TOKENS`], and those of the loops above them.
    pub fn new(services: Services, registry: &Registry, redirection: Redirection) -> io::Result<Engine> {
        Ok(Engine {
            services,
            network: Network::new(registry.try_clone()?),
            redirection,
            listeners: Vec::new(),
            bridge: None,
            direct: Direct::new(Instant::now()),
            checks: Checks::default(),
            connections: Slab::new(),
            bridged_flows: 0,
            draining: false,
            timers: BTreeSet::new(),
            runnable: LinkedHashSet::new(),
            unstarted: LinkedHashSet::new(),
            descriptor_limit: usize::try_from(margay_os::process::descriptor_limit()).unwrap_or(usize::MAX),
            spare_descriptor: admission::spare_descriptor(),
        })
    }

    pub fn handle(&mut self, event: &Event, now: Now) {
        match Owner::of(event.token()) {
            Owner::Bridge => self.bridge.iter().for_each(|bridge| bridge.borrow_mut().note(event)),
            Owner::Checks => self.checks.handle(event.token(), &mut self.services, now),
            Owner::Loops => self.services.loops.note(event.token()),
            Owner::Direct => self.direct.note(event.token()),
            Owner::Listener(index) => self.mark_listener_ready(index),
            Owner::Flow(place) => self.run(place, now, |connection, _| connection.note(event)),
        }
    }

    /// Does what is due. Returns when more will be, which may be at once.
    pub fn tick(&mut self, now: Now) -> Option<Instant> {
        // So that the pauses end with the traffic.
        self.network.splicing.note(0, now.instant);
        let direct_due = self.direct.turn(&mut self.services, now);
        self.receive_from_bridge(now);
        self.receive_from_loops(now);
        while let Some(&(due, place)) = self.timers.first()
            && due <= now.instant
        {
            self.timers.pop_first();
            self.run(place, now, Connection::wake);
        }
        for _ in 0..self.runnable.len() {
            if let Some(place) = self.runnable.pop_front() {
                self.run(place, now, |_, _| {});
            }
        }
        let more_to_accept = self.accept_some(now);
        let checks_due = self.run_checks(now);
        let loops_due = self.flush_loops(now);
        let bridge_due = self.flush_bridge(now);
        let outputs_due = self.services.outputs.flush(now.instant);
        if more_to_accept || !self.runnable.is_empty() {
            return Some(now.instant);
        }
        let flows_due = self.timers.first().map(|&(due, _)| due);
        [flows_due, loops_due, checks_due, bridge_due, direct_due, outputs_due].into_iter().flatten().min()
    }

    /// How long to let traffic gather before the next poll.
    pub fn pause(&self) -> Option<Duration> {
        let bridge = self.bridge.as_ref().and_then(|bridge| bridge.borrow().pause());
        bridge.or(self.direct.pause()).or(self.network.splicing.pause())
    }

    /// New flows follow these settings.
    pub fn apply(&mut self, settings: Settings) {
        if let Some(bridge) = &self.bridge {
            bridge.borrow_mut().configure(&settings.config);
        }
        self.services.apply(settings);
        self.configure_checks();
        self.direct.configure(&self.services, Now::read());
        self.mark_all_listeners_ready();
    }

    /// Takes no new clients from now on. Those that the kernel has accepted already are served.
    pub fn drain(&mut self, now: Now) -> io::Result<()> {
        self.tick(now);
        self.draining = true;
        self.listen(Vec::new())
    }

    pub fn leaf_signed(&mut self, id: u64, result: Result<Leaf, Failure>, now: Now) {
        let Some((leaf, flows)) = self.services.leaves.answer(id, result) else { return };
        for flow in flows {
            self.run_if_open(flow, now, |connection, around| connection.feed(Input::Forged(leaf.clone()), around));
        }
    }

    pub fn name_resolved(&mut self, id: u64, result: &Resolved, now: Now) {
        for flow in self.services.names.answer(id, result, now.instant) {
            self.run_if_open(flow, now, |connection, around| connection.resolved(result.clone(), around));
        }
    }

    pub fn looked_up(&mut self, id: u64, finding: Finding, now: Now) {
        let Some((lookup, flows)) = self.services.lookups.answer(id) else { return };
        self.services.shared.findings.learn(&lookup, finding, now);
        for flow in flows {
            self.run_if_open(flow, now, |connection, around| connection.feed(Input::LookedUp, around));
        }
    }

    /// An inspected flow cannot go on without being decrypted, so stopping ends it.
    pub fn set_decrypting(&mut self, decrypting: bool, now: Now) {
        self.services.shared.decrypting = decrypting;
        if !decrypting {
            self.end_flows(Connection::is_inspected, Reason::DecryptionStopped, now);
        }
    }

    /// Whether a batch of IPv6, or else IPv4, sockets that may bind a client's address should be asked for now.
    pub fn take_foreign_socket_request(&mut self, ipv6: bool) -> bool {
        self.network.foreign[usize::from(ipv6)].take_request()
    }

    pub fn add_foreign_sockets(&mut self, ipv6: bool, sockets: Vec<OwnedFd>) {
        self.network.foreign[usize::from(ipv6)].add(sockets);
    }

    pub fn open_flows(&self) -> usize {
        self.connections.len()
    }

    pub fn oldest_records(&self, limit: usize, now: Now) -> Vec<FlowRecord> {
        let mut open: Vec<&Connection> = self.connections.iter().map(|(_, connection)| &**connection).collect();
        if limit < open.len() {
            // Within a worker, ids rise with time.
            open.select_nth_unstable_by_key(limit, |connection| connection.id());
        }
        open.into_iter().take(limit).map(|connection| connection.record(now)).collect()
    }

    /// False if there is no such flow.
    pub fn end_flow(&mut self, id: FlowId, now: Now) -> bool {
        let place = self.connections.iter().find(|(_, connection)| connection.id() == id).map(|(place, _)| place);
        place.inspect(|&place| self.abort(place, Reason::EndedByOperator, now)).is_some()
    }

    pub fn end_all_flows(&mut self, now: Now) {
        self.end_flows(|_| true, Reason::Shutdown, now);
        self.detach_bridge(now);
        self.services.outputs.finish();
    }

    fn end_flows(&mut self, is_meant: impl Fn(&Connection) -> bool, reason: Reason, now: Now) {
        let meant = self.connections.iter().filter(|(_, connection)| is_meant(connection));
        let places: Vec<usize> = meant.map(|(place, _)| place).collect();
        for some in places.chunks(ENDS_PER_FLUSH) {
            some.iter().for_each(|&place| self.abort(place, reason, now));
            self.flush_loops(now);
            self.flush_bridge(now);
        }
    }

    fn abort(&mut self, place: usize, reason: Reason, now: Now) {
        self.run(place, now, |connection, around| connection.abort(reason, around));
    }

    fn run_if_open(&mut self, flow: Handle, now: Now, first: impl FnOnce(&mut Connection, &mut Surroundings<'_>)) {
        if self.connections.get(flow.place).is_some_and(|connection| connection.handle() == flow) {
            self.run(flow.place, now, first);
        }
    }

    /// Applies `first` to a connection, moves it as far as it goes, and files it under what it waits for.
    fn run(&mut self, place: usize, now: Now, first: impl FnOnce(&mut Connection, &mut Surroundings<'_>)) {
        let Some(connection) = self.connections.get_mut(place) else { return };
        let around = &mut Surroundings { services: &mut self.services, network: &mut self.network, now };
        first(connection, around);
        let state = connection.advance(around);
        if connection.evictable && (state == State::Closed || !connection.has_not_started()) {
            connection.evictable = false;
            self.unstarted.remove(&place);
        }
        match state {
            State::Closed => {
                let connection = self.connections.remove(place);
                self.bridged_flows -= usize::from(connection.is_bridged());
                if let Some(due) = connection.timer {
                    self.timers.remove(&(due, place));
                }
                connection.report(around);
            }
            State::Runnable => drop(self.runnable.insert(place)),
            State::Waiting(due) if connection.timer.is_none_or(|set| due < set) => {
                if let Some(set) = connection.timer.replace(due) {
                    self.timers.remove(&(set, place));
                }
                self.timers.insert((due, place));
            }
            State::Waiting(_) => {}
        }
    }
}
