//! The `control` role: serves the control socket, compiles configurations, and owns what workers must agree on.

mod alarms;
mod authority;
mod balancer;
mod capture;
mod downloads;
mod errands;
mod explanation;
mod kernel_tls;
mod learning;
mod lessons;
mod list_views;
mod lists;
mod managed;
mod operations;
mod outputs;
mod peers;
mod previews;
mod queries;
mod reload;
mod replay;
mod request;
mod request_size;
mod revision;
mod socket;
mod staples;
mod store;
mod streaming;
mod switch;
mod tickets;
mod totals;

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use margay_model::message::control::{FromService, FromWorker, ToWorker};
use margay_model::message::supervisor::{FromRole, Peer, Role, Status, ToControl, ToRole};
use margay_model::{Alarm, AlarmKind, Now};
use margay_os::Folder;
use mio::{Events, Poll, Token};

use alarms::Alarms;
use authority::Authorities;
use balancer::Backends;
use capture::Captures;
use downloads::Downloads;
use errands::{Errands, News, Opened};
use kernel_tls::KernelTls;
use lessons::Lessons;
use managed::Managed;
use outputs::Tallies;
use peers::{Heard, Peers};
use previews::Previews;
use queries::Queries;
use reload::Reloads;
pub use request::Request;
use revision::Revision;
use socket::{ClientId, Socket};
use staples::Staples;
pub use store::Store;
use switch::Switch;
use tickets::TicketKeys;
use totals::Totals;

use super::parent::Parent;
use super::runtime::Outcome;
use crate::log;
use crate::self_test::Probe;

/// `control` is seldom woken, so it looks at every source each time.
const ANY: Token = Token(0);
const ERRANDS: Token = Token(1);

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

struct Control<'a> {
    parent: &'a mut Parent,
    socket: Socket,
    peers: Peers,
    errands: Errands,
    /// None until the first configuration is applied.
    revision: Option<Arc<Revision>>,
    store: Store,
    switch: Switch,
    downloads: Downloads,
    lessons: Lessons,
    /// Set while the stored exemptions are out of date.
    save_exemptions_at: Option<Instant>,
    reloads: Reloads,
    managed: Managed,
    queries: Queries,
    previews: Previews,
    captures: Captures,
    tickets: TicketKeys,
    alarms: Alarms,
    totals: Totals,
    outputs: Tallies,
    backends: Backends,
    staples: Staples,
    /// As each worker last reported.
    open_flows: BTreeMap<u16, u64>,
    cpu_times: BTreeMap<u16, Duration>,
    status: Status,
    kernel_tls: KernelTls,
    authorities: Authorities,
    /// The published roots, as PEM.
    authority: Option<Vec<u8>>,
    /// Threads that wait for descriptors from the supervisor, in the order of their requests.
    openers: VecDeque<Sender<Opened>>,
    /// Who waits for the self-test under way.
    testers: Vec<ClientId>,
    /// Who waits for the supervisor's list of ports, in order.
    port_askers: VecDeque<ClientId>,
}

pub(super) fn run(parent: &mut Parent, listener: Option<OwnedFd>, folder: Option<Folder>) -> Outcome {
    let store = Store::new(folder.ok_or("control was given no folder")?);
    let mut poll = Poll::new()?;
    let mut events = Events::with_capacity(64);
    let mut control = Control::new(parent, listener.ok_or("control was given no socket")?, store, &poll)?;
    while let ControlFlow::Continue(longest) = control.turn()? {
        crate::wait(&mut poll, &mut events, longest)?;
    }
    control.save_exemptions();
    control.save_readiness(|_| true);
    Ok(())
}

impl<'a> Control<'a> {
    fn new(parent: &'a mut Parent, listener: OwnedFd, store: Store, poll: &Poll) -> Fallible<Self> {
        parent.register(poll.registry(), ANY)?;
        Ok(Control {
            parent,
            socket: Socket::new(listener, poll.registry(), ANY)?,
            peers: Peers::new(poll.registry(), ANY)?,
            errands: Errands::new(poll.registry(), ERRANDS)?,
            revision: None,
            switch: Switch::recall(&store),
            downloads: Downloads::default(),
            lessons: Lessons::new(store.load(learning::EXEMPTIONS)),
            save_exemptions_at: None,
            store,
            reloads: Reloads::default(),
            managed: Managed::default(),
            queries: Queries::default(),
            previews: Previews::default(),
            captures: Captures::default(),
            tickets: TicketKeys::new(Instant::now())?,
            alarms: Alarms::default(),
            totals: Totals::default(),
            outputs: Tallies::default(),
            backends: Backends::default(),
            staples: Staples::default(),
            open_flows: BTreeMap::new(),
            cpu_times: BTreeMap::new(),
            status: Status::default(),
            kernel_tls: KernelTls::default(),
            authorities: Authorities::default(),
            authority: None,
            openers: VecDeque::new(),
            testers: Vec::new(),
            port_askers: VecDeque::new(),
        })
    }

    /// Does all that can be done now, and returns the longest that the loop may sleep.
    fn turn(&mut self) -> Fallible<ControlFlow<(), Duration>> {
        // Requests are read first and served last, so that a reply covers all that was sent before its request.
        let requests = if self.revision.is_some() { self.socket.turn() } else { Vec::new() };
        while let Some((order, fds)) = self.parent.receive()? {
            match order {
                ToRole::Stop => return Ok(ControlFlow::Break(())),
                order => self.obey(order, fds)?,
            }
        }
        while let Some(news) = self.errands.next_news() {
            self.act_on(news)?;
        }
        let heard = self.peers.receive();
        let peers_spoke = !heard.is_empty();
        self.take_in(heard);
        self.kernel_tls.follow(self.totals.get(), Instant::now());
        self.watch_switch(Now::read());
        self.watch_outputs(Now::read());
        requests.into_iter().for_each(|(client, request)| self.serve(client, request));

        let now = Now::read();
        self.keep_time(now)?;
        self.peers.flush();
        let until_beat = self.parent.tick(now.instant)?;
        let is_busy = peers_spoke || (self.revision.is_some() && self.socket.needs_turn());
        Ok(ControlFlow::Continue(if is_busy { Duration::ZERO } else { until_beat }))
    }

    fn obey(&mut self, order: ToRole, mut fds: Vec<OwnedFd>) -> Outcome {
        match order {
            ToRole::Link { peer } => self.attach(peer, fds.pop().ok_or("out of descriptors")?)?,
            ToRole::Control(ToControl::Decrypting(is_decrypting)) => self.set_decrypting(is_decrypting),
            ToRole::Control(ToControl::Resume(seed)) => self.resume(*seed, fds)?,
            ToRole::Control(ToControl::Reload) => self.reload(None),
            ToRole::Control(ToControl::Opened(result)) => {
                let _ = self.openers.pop_front().map(|opener| opener.send(result.map(|()| fds)));
            }
            ToRole::Control(ToControl::Applied(result)) => self.applied(result)?,
            ToRole::Control(ToControl::Status(status)) => {
                let links = status.link_fault.iter().chain(status.balancer_faults.values()).cloned();
                let links = links.reduce(|all, next| all + "; " + &next);
                self.alarms.hold(AlarmKind::LinkDown, links, Now::read()).into_iter().for_each(log);
                let changed = status.mirror_fault.clone();
                self.alarms.hold(AlarmKind::MirrorPortChanged, changed, Now::read()).into_iter().for_each(log);
                self.kernel_tls.note(status.kernel_tls.clone());
                self.status = status;
                self.watch_streaming();
            }
            ToRole::Control(ToControl::Totals(earlier)) => {
                self.kernel_tls.resume(&earlier);
                self.totals.merge(&earlier);
            }
            ToRole::Control(ToControl::Lost(lost)) => self.totals.set_lost(lost),
            ToRole::Control(ToControl::Ports(ports)) => self.list_ports(ports),
            ToRole::Control(ToControl::Authority { pem }) => self.authority = Some(pem),
            ToRole::Control(ToControl::Published(result)) => self.published(result),
            ToRole::Control(ToControl::SignerLeaves) => self.peers.detach_signer(),
            ToRole::Control(ToControl::Alarm(alarm)) => self.raise(vec![alarm]),
            _ => return Err("an order for another role".into()),
        }
        Ok(())
    }

    fn attach(&mut self, peer: Peer, link: OwnedFd) -> Outcome {
        let mut preamble =
            vec![ToWorker::TicketKeys(self.tickets.keys()), ToWorker::Decrypting(self.switch.is_decrypting)];
        preamble.extend(learning::messages(&self.lessons.exemptions()));
        preamble.push(ToWorker::Capture(self.captures.filter()));
        preamble.push(ToWorker::Health(self.backends.verdicts()));
        preamble.push(ToWorker::Staples(self.staples.all()));
        self.peers.attach(peer, link, &preamble, self.revision.as_deref())?;
        match peer.role {
            Role::Worker => {
                self.open_flows.remove(&peer.index);
                self.cpu_times.remove(&peer.index);
                self.backends.forget_worker(peer.index);
                self.outputs.keep_workers(|worker| worker != peer.index);
            }
            Role::Fetcher => {
                self.forget_downloads();
                self.staples.hurry();
            }
            Role::Signer => self.signer_left(),
            Role::Recorder => self.fail_capture("the recorder was restarted"),
            _ => {}
        }
        Ok(())
    }

    fn act_on(&mut self, news: News) -> Outcome {
        match news {
            News::Open(request, opener) => {
                self.parent.send_with(&FromRole::Control(request), Vec::new())?;
                self.openers.push_back(opener);
            }
            News::Compiled(result) => self.compiled(result)?,
            News::Worked(client, result) => self.finish_job(client, result),
            News::Probe(Probe { worker, client, destination, root }) => {
                self.peers.tell_worker(worker, &ToWorker::Probe { destination, root }, vec![client.into()]);
            }
            News::Tested(result) => self.finish_self_test(result),
        }
        Ok(())
    }

    fn take_in(&mut self, heard: Heard) {
        for (role, message, mut fds) in heard.services {
            match message {
                FromService::Report { counters, alarms } => {
                    self.totals.merge(&counters);
                    self.raise(alarms);
                }
                FromService::Downloaded { id, result } if role == Role::Fetcher => {
                    self.downloaded(id, result, fds.pop())
                }
                FromService::Staple { leaf, result } if role == Role::Fetcher => self.take_staple(leaf, result),
                FromService::Answered { id, reply } if role == Role::Signer => self.signer_answered(id, &reply),
                FromService::Authorities(status) if role == Role::Signer => {
                    self.take_listing(&serde_json::from_str(&status).unwrap_or_default());
                }
                FromService::StreamFaults(faults) if role == Role::Recorder => self.outputs.note_stream_faults(faults),
                FromService::Capture(progress) if role == Role::Recorder => self.capture_progressed(progress),
                FromService::StreamFaults(_) | FromService::Capture(_) | FromService::Staple { .. } => {}
                FromService::Downloaded { .. } | FromService::Answered { .. } | FromService::Authorities(_) => {}
            }
        }
        for (worker, message, _) in heard.workers {
            match message {
                FromWorker::Report { counters, alarms, open_flows } => {
                    self.totals.merge(&counters);
                    self.raise(alarms);
                    self.open_flows.insert(worker, open_flows);
                }
                FromWorker::CpuTime(used) => drop(self.cpu_times.insert(worker, used)),
                FromWorker::Applied { revision } => self.queries.note_applied(worker, revision),
                FromWorker::Flows { request, open, flows } => self.queries.note_flows(request, worker, open, flows),
                FromWorker::FlowEnded { request, found } => self.queries.note_ended(request, worker, found),
                FromWorker::Lessons(lessons) => self.learn(worker, lessons),
                FromWorker::Outputs(reports) => reports.into_iter().for_each(|it| self.outputs.note(worker, it)),
                FromWorker::Health(reports) => self.take_verdicts(reports),
                FromWorker::Load(loads) => loads.iter().for_each(|load| self.backends.note_load(worker, load)),
                FromWorker::OutputTested { request, result } => self.queries.note_tested(request, worker, result),
            }
        }
    }

    /// Runs at least once a heartbeat, which is precise enough for all of this.
    fn keep_time(&mut self, now: Now) -> Outcome {
        if self.tickets.rotate_if_due(now.instant)? {
            self.peers.tell_workers(&ToWorker::TicketKeys(self.tickets.keys()));
        }
        self.totals.save_if_due(self.parent, now.instant);
        self.keep_lists_fresh(now);
        self.tend_managed(now.instant);
        self.tend_exemptions(now);
        self.tend_staples(now);
        self.tend_capture(now.instant);
        self.tend_authorities(now.instant);
        self.alarms.expire(now.instant).into_iter().for_each(log);
        let node = self.node().to_owned();
        for (clients, reply) in self.queries.settle(now.instant, &node, |worker| self.peers.has_worker(worker)) {
            clients.into_iter().for_each(|client| self.socket.reply(client, &reply));
        }
        Ok(())
    }

    fn raise(&mut self, alarms: Vec<Alarm>) {
        alarms.into_iter().filter_map(|alarm| self.alarms.raise(alarm, Now::read())).for_each(log);
    }

    fn revision_number(&self) -> u64 {
        self.revision.as_ref().map_or(0, |revision| revision.number)
    }

    fn node(&self) -> &str {
        self.revision.as_ref().and_then(|revision| revision.config.node.as_deref()).unwrap_or_default()
    }
}
