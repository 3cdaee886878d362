//! A role's side of its links to the supervisor and to `control`.
//!
//! A role is a function `run(&mut Runtime) -> Outcome`, called inside the role's sandbox. It has this shape:
//!
//! ```text
//! runtime.register(poll.registry(), RUNTIME)?;
//! runtime.ready();
//! loop {
//!     while let Some(order) = runtime.next_order()? { .. }    // at first, and whenever RUNTIME is ready
//!     let longest_wait = runtime.tick(Instant::now())?;       // before every poll
//!     poll.poll(&mut events, Some(longest_wait))?;
//! }
//! ```

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use margay_model::account::Account;
use margay_model::counters::Counters;
use margay_model::message::control::{FromService, FromWorker, ToService, ToWorker};
use margay_model::message::recorder::{Endpoint, Outputs, Reopen};
use margay_model::message::supervisor::{FromRole, Listener, Peer, Role, ToRole};
use margay_model::{Alarm, Config};
use margay_os::Link;
use mio::{Interest, Registry, Token};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::parent::Parent;
use super::ports::{MonitorShare, Share};

/// Room for a few of the largest messages, which are lists of open flows.
const CONTROL_QUEUE_BYTES: usize = 16 << 20;

/// How a role ended. The supervisor prints an error as one line.
pub type Outcome = Result<(), Box<dyn std::error::Error>>;

pub type WorkerRuntime = Runtime<FromWorker, ToWorker>;

/// `Out` and `In` are the messages to and from `control`.
pub struct Runtime<Out = FromService, In = ToService> {
    /// Tells workers apart.
    pub index: u16,
    /// The network stack that a worker runs in, unless it is the host's.
    pub stack: Option<String>,
    /// The configuration in force when the role started. `node` is always set.
    pub config: Config,
    /// Counts the links to `control`, so that an answer to a dead one need not reach its successor.
    pub control_links: u64,
    handle: Option<OwnedFd>,
    port_descriptors: Vec<OwnedFd>,
    parent: Parent,
    control: Option<Link<Out, In>>,
    registration: Option<(Registry, Token)>,
}

/// Something that a role must act on.
pub enum Order<In = ToService> {
    /// A message from `control`, with its descriptors.
    Control(In, Vec<OwnedFd>),
    /// A worker's account of events: its own, or for the recorder that of the next link's worker.
    Account(Account),
    /// A link between a worker and the signer, the fetcher or the recorder, in place of any earlier one to `peer`.
    Link { peer: Peer, fd: OwnedFd },
    /// All of a worker's listeners from now on. One that stays comes again, as a new descriptor of the same socket.
    Listeners(Vec<(Listener, OwnedFd)>),
    /// Answers [`Runtime::request_foreign_sockets`]; empty if they cannot be made.
    ForeignSockets { ipv6: bool, sockets: Vec<OwnedFd> },
    /// A worker's share of the bridge from now on, in place of any earlier one.
    Ports(Option<Share>),
    /// A worker's mirror ports, VXLAN sockets, loops and balancer ports from now on, in place of any earlier ones.
    Monitor(MonitorShare),
    /// Where the recorder writes from now on. Comes before its first link.
    Outputs(Outputs, Vec<OwnedFd>),
    /// Answers [`Runtime::request_stream_socket`].
    StreamSocket(Endpoint, Result<OwnedFd, String>),
    /// A worker closes its listeners, and returns once its flows have ended or `timeouts.drain_seconds` have passed.
    Drain,
    /// End what is open, write out what is held, and return. The recorder is told once every worker has exited.
    Stop,
}

impl<Out: Serialize, In: DeserializeOwned> Runtime<Out, In> {
    pub(super) fn new(parent: Parent, index: u16, config: Config, handle: Option<OwnedFd>) -> Self {
        Runtime {
            index,
            stack: None,
            config,
            control_links: 0,
            handle,
            port_descriptors: Vec::new(),
            parent,
            control: None,
            registration: None,
        }
    }

    /// The signer's or the recorder's own folder; for a worker, its `Redirection` if that has a descriptor.
    pub fn take_handle(&mut self) -> Option<OwnedFd> {
        self.handle.take()
    }

    /// Both links wake the poll with `token`.
    pub fn register(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        self.parent.register(registry, token)?;
        if let Some(control) = &mut self.control {
            registry.register(control, token, Interest::READABLE | Interest::WRITABLE)?;
        }
        self.registration = Some((registry.try_clone()?, token));
        Ok(())
    }

    /// Says that the role now serves. Until then it may take a minute between ticks, and an error ends the daemon's
    /// start.
    pub fn ready(&mut self) {
        self.parent.send(&FromRole::Ready);
    }

    /// Sends the heartbeat when it is due, writes what is queued, and returns the longest that the role may sleep.
    /// Makes no system call unless there is something to write.
    pub fn tick(&mut self, now: Instant) -> io::Result<Duration> {
        // The supervisor first: it must have the signer's new roots before `control` hears of the change.
        let longest_wait = self.parent.tick(now);
        if self.control.as_mut().is_some_and(|control| control.flush().is_err()) {
            self.control = None;
        }
        longest_wait
    }

    /// The next order, if one has arrived. Fails once the supervisor is gone.
    pub fn next_order(&mut self) -> io::Result<Option<Order<In>>> {
        while let Some((message, fds)) = self.parent.receive()? {
            if let Some(order) = self.interpret(message, fds)? {
                return Ok(Some(order));
            }
        }
        let Some(control) = &mut self.control else { return Ok(None) };
        match control.receive() {
            Ok(received) => Ok(received.map(|(message, fds)| Order::Control(message, fds))),
            Err(_) => {
                self.control = None;
                Ok(None)
            }
        }
    }

    /// Queues a message for the next tick. False if `control` is away or not reading.
    pub fn tell_control(&mut self, message: &Out) -> bool {
        self.control.as_mut().is_some_and(|control| control.send(message).is_ok())
    }

    /// The same, with descriptors.
    pub fn tell_control_with(&mut self, message: &Out, fds: Vec<OwnedFd>) -> bool {
        self.control.as_mut().is_some_and(|control| control.send_with(message, fds).is_ok())
    }

    /// For a worker: asks for a batch of sockets that may bind any address.
    pub fn request_foreign_sockets(&mut self, ipv6: bool) {
        self.parent.send(&FromRole::NeedForeignSockets { ipv6 });
    }

    /// For a draining worker on a bridge. [`Order::Stop`] answers, once no worker has a flow.
    pub fn drained(&mut self) {
        self.parent.send(&FromRole::Drained);
    }

    /// For the recorder: asks for an output again. [`Order::Outputs`] answers.
    pub fn request_reopen(&mut self, request: Reopen) {
        self.parent.send(&FromRole::Reopen(request));
    }

    /// For the recorder: asks for a PCAP-over-IP output's listener, or for a new connection.
    pub fn request_stream_socket(&mut self, endpoint: Endpoint) {
        self.parent.send(&FromRole::NeedStreamSocket(endpoint));
    }

    /// For the signer, before [`Runtime::ready`] and with each change: the roots that the supervisor publishes as `ca.pem`.
    pub fn announce_authority(&mut self, pem: Vec<u8>) {
        self.parent.send(&FromRole::Authority { pem });
    }

    pub(super) fn into_parent(mut self) -> Parent {
        // The last report is worth one try.
        let _ = self.control.as_mut().map(Link::flush);
        self.parent
    }

    fn interpret(&mut self, message: ToRole, mut fds: Vec<OwnedFd>) -> io::Result<Option<Order<In>>> {
        Ok(Some(match message {
            ToRole::Account => {
                let file = fds.pop().ok_or_else(|| io::Error::other("no descriptor for the account of events"))?;
                Order::Account(super::open_account(&file)?)
            }
            ToRole::Link { peer } => {
                let fd = fds.pop().ok_or_else(|| io::Error::other(format!("no descriptor for the link to {peer}")))?;
                if peer.role == Role::Control {
                    self.replace_control(fd)?;
                    return Ok(None);
                }
                Order::Link { peer, fd }
            }
            ToRole::Listeners(listeners) if listeners.len() == fds.len() => {
                Order::Listeners(listeners.into_iter().zip(fds).collect())
            }
            ToRole::Listeners(_) => return Err(io::Error::other("no descriptors for the listeners")),
            ToRole::ForeignSockets { ipv6 } => Order::ForeignSockets { ipv6, sockets: fds },
            ToRole::Outputs(outputs) => Order::Outputs(outputs, fds),
            ToRole::PortDescriptors => {
                self.port_descriptors.extend(fds);
                return Ok(None);
            }
            ToRole::Ports(ports) => {
                let descriptors = self.port_descriptors.drain(..).chain(fds).collect();
                Order::Ports(ports.map(|ports| Share { ports, descriptors, worker: self.index }))
            }
            ToRole::Monitor(handouts) => {
                let descriptors = self.port_descriptors.drain(..).chain(fds).collect();
                Order::Monitor(MonitorShare { handouts, descriptors, worker: self.index })
            }
            ToRole::StreamSocket(endpoint, result) => {
                Order::StreamSocket(endpoint, result.and_then(|()| fds.pop().ok_or("out of descriptors".into())))
            }
            ToRole::Drain => Order::Drain,
            ToRole::Stop => Order::Stop,
            ToRole::Start(_) | ToRole::Control(_) => return Err(io::Error::other("an order for another role")),
        }))
    }

    fn replace_control(&mut self, fd: OwnedFd) -> io::Result<()> {
        let mut control = Link::new(fd, CONTROL_QUEUE_BYTES)?;
        if let Some((registry, token)) = &self.registration {
            registry.register(&mut control, *token, Interest::READABLE | Interest::WRITABLE)?;
        }
        self.control = Some(control);
        self.control_links += 1;
        Ok(())
    }
}

impl Runtime {
    /// Hands what was counted and raised to `control`. If it is away, both are left for the next call.
    pub fn report(&mut self, counters: &mut Counters, alarms: &mut Vec<Alarm>) {
        if *counters == Counters::default() && alarms.is_empty() {
            return;
        }
        if self.tell_control(&FromService::Report { counters: counters.clone(), alarms: alarms.clone() }) {
            *counters = Counters::default();
            alarms.clear();
        } else {
            // The newest of each kind is enough, and keeps the list bounded.
            alarms.reverse();
            alarms.sort_by_key(|alarm| alarm.kind);
            alarms.dedup_by_key(|alarm| alarm.kind);
        }
    }
}
