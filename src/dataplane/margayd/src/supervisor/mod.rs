//! The supervisor: the one process that keeps its privileges. It has one thread, and parses only the small typed
//! messages of its own roles.

mod accounts;
mod bridge;
mod child;
mod inputs;
mod kernel_tls;
mod lifecycle;
mod listeners;
mod monitor;
mod outputs;
mod requests;
mod roster;
mod stacks;
mod streaming;

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use margay_model::account::Count;
use margay_model::counters::Counters;
use margay_model::message::supervisor::{Peer, Role, Seed, Status, ToControl, ToRole};
use margay_model::{Alarm, AlarmKind, Config};
use margay_os::process::{self, Signal, Signals};
use mio::{Events, Interest, Poll, Token};

use accounts::Accounts;
use bridge::Bridge;
pub use inputs::open_input;
#[cfg(test)]
pub use inputs::open_loopback;
use kernel_tls::KernelTls;
use listeners::Listeners;
use monitor::Monitor;
use outputs::{OutputFiles, StreamSockets};
use roster::Roster;
use stacks::Stacks;
use streaming::Streaming;

use crate::state::State;
use crate::{Error, log};

/// The line that says that every role serves.
pub const READY: &str = "ready";

const CONTROL: Peer = Peer::sole(Role::Control);
const SIGNER: Peer = Peer::sole(Role::Signer);
const RECORDER: Peer = Peer::sole(Role::Recorder);
const SIGNALS: Token = Token(usize::MAX);
const TICK: Duration = Duration::from_secs(1);
/// So that one talkative role cannot keep the supervisor from the others.
const MESSAGES_PER_TURN: usize = 64;

struct Supervisor {
    poll: Poll,
    phase: Phase,
    seed: Seed,
    cores: Vec<usize>,
    /// Declared before `state`, so that the roles are gone when the lock is released.
    roster: Roster,
    /// Between the two, so that a kernel bridge never runs beside a worker or a later daemon.
    bridge: Bridge,
    monitor: Monitor,
    stacks: Stacks,
    kernel_tls: KernelTls,
    streaming: Streaming,
    state: State,
    accounts: Accounts,
    listeners: Listeners,
    outputs: Option<OutputFiles>,
    streams: StreamSockets,
    /// The configuration in force. At the start it is here already while the signer makes the CA.
    applied: Option<Applied>,
    /// The published roots, as PEM.
    authority: Option<Vec<u8>>,
    for_control: Backlog,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    /// Any failure ends the daemon.
    Starting,
    Serving,
    /// Workers finish their flows.
    Draining,
    /// The workers are gone, and the other roles write out what they hold.
    Stopping,
}

struct Applied {
    config: Config,
    /// The snapshot and what it was made from: kept for a restarted `control`, and never read here.
    files: Vec<OwnedFd>,
}

/// What `control` is told as soon as it runs.
#[derive(Default)]
struct Backlog {
    reload: bool,
    /// What an operator last ordered, which a full disk may not have taken.
    decrypting: Option<bool>,
    /// The last of each kind.
    alarms: BTreeMap<AlarmKind, Alarm>,
    totals: Counters,
    told_lost: Count,
    /// The last status that it was told.
    told: Option<Status>,
}

impl Backlog {
    fn raise(&mut self, alarm: Alarm) {
        self.alarms.insert(alarm.kind, alarm);
    }
}

/// Runs the daemon until it is told to stop.
pub fn run(state: &Path, seed: Seed) -> Result<(), Error> {
    let mut signals = Signals::new(&[Signal::Child, Signal::Hangup, Signal::Interrupt, Signal::Terminate])?;
    process::ignore(&[Signal::FileTooLarge])?;
    process::forbid_core_dumps()?;
    process::raise_descriptor_limit()?;
    let mut supervisor = Supervisor::new(state, seed)?;
    supervisor.poll.registry().register(&mut signals, SIGNALS, Interest::READABLE)?;
    supervisor.follow_kernel_tls();
    supervisor.roster.want(CONTROL);
    supervisor.serve(&mut signals)
}

impl Supervisor {
    fn new(state: &Path, seed: Seed) -> Result<Supervisor, Error> {
        if let Some(path) = seed.paths().find(|path| path.to_str().is_none()) {
            return Err(Error::Input(format!("{}: a file's name must be UTF-8", path.display())));
        }
        let claimed = State::claim(state, seed.control_group)?;
        Ok(Supervisor {
            poll: Poll::new()?,
            phase: Phase::Starting,
            seed: Seed { state: state.to_owned(), ..seed },
            cores: process::usable_cores()?,
            roster: Roster::default(),
            bridge: Bridge::default(),
            monitor: Monitor::new(margay_os::Folder::open(state)?),
            stacks: Stacks::default(),
            kernel_tls: KernelTls::default(),
            streaming: Streaming::new(state),
            state: claimed,
            accounts: Accounts::default(),
            listeners: Listeners::default(),
            outputs: None,
            streams: StreamSockets::default(),
            applied: None,
            authority: None,
            for_control: Backlog::default(),
        })
    }

    fn serve(&mut self, signals: &mut Signals) -> Result<(), Error> {
        let mut events = Events::with_capacity(256);
        let mut next_tick = Instant::now() + TICK;
        loop {
            self.start_missing()?;
            self.advance_phase();
            for loss in self.accounts.close_finished() {
                log(&loss);
                self.for_control.raise(AlarmKind::EventsLost.because(loss));
            }
            if self.phase == Phase::Stopping && self.roster.running.is_empty() {
                self.bridge = Bridge::default();
                self.monitor.close();
                self.stacks = Stacks::default();
                log("stopped");
                return Ok(());
            }
            self.inform_control();
            let longest = self.longest_wait(next_tick);
            crate::wait(&mut self.poll, &mut events, longest)?;
            for peer in events.iter().filter_map(|event| peer_of(event.token())) {
                if let Some(child) = self.roster.running.get_mut(&peer) {
                    child.is_readable = true;
                    child.flush();
                }
            }
            if events.iter().any(|event| event.token() == bridge::LINKS) {
                self.bridge.follow_links();
                self.follow_monitor();
            }
            for signal in signals.pending() {
                match signal {
                    Signal::Child => self.reap()?,
                    Signal::Hangup => self.for_control.reload = true,
                    _ => self.shut_down(),
                }
            }
            let readable = self.roster.running.iter().filter(|(_, child)| child.is_readable);
            for peer in readable.map(|(&peer, _)| peer).collect::<Vec<_>>() {
                self.listen_to(peer)?;
            }
            let now = Instant::now();
            if now >= next_tick {
                next_tick = now + TICK;
                self.roster.running.values_mut().for_each(|child| child.tick(now));
                self.follow_kernel_tls();
                // First, or an nginx that is restarted at once would raise no alarm.
                self.inform_control();
                self.streaming.tend();
                self.bridge.follow_links();
                self.follow_monitor();
                if self.phase == Phase::Serving && self.bridge.recover(self.poll.registry()) {
                    self.share_ports();
                }
            }
        }
    }

    fn longest_wait(&self, next_tick: Instant) -> Duration {
        if self.roster.running.values().any(|child| child.is_readable) {
            return Duration::ZERO;
        }
        let next = self.roster.missing().map(|(_, start)| start).fold(next_tick, Instant::min);
        next.saturating_duration_since(Instant::now())
    }

    fn listen_to(&mut self, peer: Peer) -> Result<(), Error> {
        for _ in 0..MESSAGES_PER_TURN {
            let Some((message, fds)) = self.roster.running.get_mut(&peer).and_then(child::Child::receive) else {
                break;
            };
            self.answer(peer, message, fds)?;
        }
        Ok(())
    }

    fn inform_control(&mut self) {
        if !self.roster.is_running(Role::Control) {
            return;
        }
        let status = Status {
            roles: self.roster.status(),
            listeners: self.listeners.list(),
            draining: self.phase >= Phase::Draining,
            link_fault: self.bridge.fault.clone(),
            mirror_fault: self.monitor.changed_hardware.clone(),
            balancer_faults: self.config().map(|config| self.monitor.balancer_faults(config)).unwrap_or_default(),
            streaming: self.streaming.status(),
            restarts: self.roster.restarts,
            kernel_tls: self.kernel_tls.status.clone(),
        };
        if self.for_control.told.as_ref() != Some(&status) {
            self.for_control.told = Some(status.clone());
            self.tell_control(ToControl::Status(status), Vec::new());
        }
        let lost = self.accounts.lost();
        if std::mem::replace(&mut self.for_control.told_lost, lost) != lost {
            self.tell_control(ToControl::Lost(lost), Vec::new());
        }
        for alarm in std::mem::take(&mut self.for_control.alarms).into_values() {
            self.tell_control(ToControl::Alarm(alarm), Vec::new());
        }
        if std::mem::take(&mut self.for_control.reload) {
            self.tell_control(ToControl::Reload, Vec::new());
        }
    }

    fn tell_control(&mut self, message: ToControl, fds: Vec<OwnedFd>) {
        self.roster.send(CONTROL, &ToRole::Control(message), fds);
    }

    fn config(&self) -> Option<&Config> {
        self.applied.as_ref().map(|applied| &applied.config)
    }
}

fn token_of(peer: Peer) -> Token {
    Token((peer.role as usize) << u16::BITS | usize::from(peer.index))
}

fn peer_of(token: Token) -> Option<Peer> {
    let role = Role::ALL.into_iter().find(|&role| role as usize == token.0 >> u16::BITS)?;
    Some(Peer { role, index: token.0 as u16 })
}
