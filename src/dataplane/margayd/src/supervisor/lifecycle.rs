//! Starting roles, restarting them, and shutting down.

use std::io;
use std::ops::RangeBounds;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use margay_model::AlarmKind;
use margay_model::message::supervisor::{ListenerKind, Peer, Role, Seed, Start, ToControl, ToRole};
use margay_os::MAX_DESCRIPTORS;
use margay_os::net::Redirection;

use super::child::Child;
use super::{Phase, READY, RECORDER, Supervisor, token_of};
use crate::{Error, describe, log, state};

/// After the drain, for a worker to hand over its last events.
pub(super) const GRACE_AFTER_DRAIN: Duration = Duration::from_secs(5);
/// For the recorder or the signer to write out what it holds.
pub(super) const GRACE_TO_FLUSH: Duration = Duration::from_secs(10);
pub(super) const GRACE_IN_A_HURRY: Duration = Duration::from_secs(1);

impl Supervisor {
    pub(super) fn start_missing(&mut self) -> Result<(), Error> {
        let now = Instant::now();
        let due: Vec<Peer> = self.roster.missing().filter(|&(_, start)| start <= now).map(|(peer, _)| peer).collect();
        for peer in due {
            if let Err(error) = self.start(peer) {
                self.roster.running.remove(&peer);
                self.accounts.note_exit(peer);
                let why = format!("cannot start {peer}: {}", describe(&error));
                self.note_failure(peer, Duration::ZERO, Error::Failed(why))?;
            }
        }
        Ok(())
    }

    pub(super) fn reap(&mut self) -> Result<(), Error> {
        self.streaming.tend();
        let exited = self.roster.running.iter_mut().filter_map(|(&peer, child)| Some((peer, child.exit_status()?)));
        for (peer, status) in exited.collect::<Vec<_>>() {
            // Its last words may still be in the link.
            self.listen_to(peer)?;
            let Some(mut child) = self.roster.running.remove(&peer) else { continue };
            self.accounts.note_exit(peer);
            let failure = match child.complaint.take() {
                // A role that gives up at the start names the file or the setting at fault.
                Some(why) if self.phase == Phase::Starting && status.code().is_some() => Error::Input(why),
                Some(why) => Error::Failed(format!("{peer} ended: {why}")),
                None => Error::Failed(format!("{peer} ended with {status}")),
            };
            if !child.is_dismissed() {
                self.note_failure(peer, child.started.elapsed(), failure)?;
            } else if !status.success() {
                log(failure);
            }
        }
        Ok(())
    }

    /// The first call starts the drain, and a further one cuts it short.
    pub(super) fn shut_down(&mut self) {
        match self.phase {
            Phase::Starting | Phase::Serving => {
                log("draining; a second signal stops at once");
                self.phase = Phase::Draining;
                self.listeners = Default::default();
                self.stacks.close_listeners();
                self.drain_workers(..);
                self.streaming.shut_down(self.drain_time());
            }
            Phase::Draining => {
                self.roster.dismiss(|peer| peer.role == Role::Worker, &ToRole::Stop, GRACE_IN_A_HURRY);
                self.streaming.shut_down(Duration::ZERO);
            }
            Phase::Stopping => self.roster.dismiss(|_| true, &ToRole::Stop, GRACE_IN_A_HURRY),
        }
    }

    pub(super) fn drain_workers(&mut self, indices: impl RangeBounds<u16>) {
        let drain = self.drain_time();
        let chosen = |peer: Peer| peer.role == Role::Worker && indices.contains(&peer.index);
        self.roster.dismiss(chosen, &ToRole::Drain, drain + GRACE_AFTER_DRAIN);
    }

    fn drain_time(&self) -> Duration {
        Duration::from_secs(self.config().map_or(0, |config| config.timeouts.drain_seconds.into()))
    }

    pub(super) fn advance_phase(&mut self) {
        match self.phase {
            Phase::Starting if self.roster.is_running(Role::Worker) && self.roster.all_ready() => {
                self.phase = Phase::Serving;
                // Whoever waits for the line may ask for the status at once.
                self.inform_control();
                self.announce();
            }
            Phase::Draining if !self.roster.is_running(Role::Worker) && self.streaming.is_gone() => {
                self.phase = Phase::Stopping;
                self.roster.dismiss(|_| true, &ToRole::Stop, GRACE_TO_FLUSH);
            }
            Phase::Draining
                if self.roster.running.iter().all(|(peer, it)| peer.role != Role::Worker || it.is_drained) =>
            {
                self.roster.dismiss(|peer| peer.role == Role::Worker, &ToRole::Stop, GRACE_AFTER_DRAIN);
            }
            _ => {}
        }
    }

    pub(super) fn send_listeners(&mut self, worker: u16) -> io::Result<()> {
        let (listeners, sockets) = match self.stacks.of(Peer::worker(worker)) {
            Some(stack) => stack.listeners_of(worker)?,
            None => (self.listeners.list(), self.listeners.sockets_of(worker)?),
        };
        self.roster.send(Peer::worker(worker), &ToRole::Listeners(listeners), sockets);
        Ok(())
    }

    /// Also to the workers that are leaving, which must not answer frames beside their successors.
    pub(super) fn share_ports(&mut self) {
        let workers: Vec<Peer> = self.roster.running.keys().copied().filter(|peer| peer.role == Role::Worker).collect();
        for peer in workers {
            if let (Err(error), Some(child)) = (self.send_ports(peer), self.roster.running.get_mut(&peer)) {
                child.kill(format!("its ports could not be sent: {}", describe(&error)));
            }
        }
    }

    fn send_ports(&mut self, worker: Peer) -> io::Result<()> {
        let (ports, fds) = self.bridge.share_of(worker.index)?.unzip();
        self.send_in_parts(worker, &ToRole::Ports(ports), fds.unwrap_or_default());
        Ok(())
    }

    /// Workers that are leaving keep their shares, and follow changes, for the flows that they still have.
    pub(super) fn follow_monitor(&mut self) {
        let workers = self.roster.workers();
        let Some(applied) = self.applied.as_ref().filter(|_| !workers.is_empty()) else { return };
        if self.monitor.converge(&applied.config, &workers, self.host_workers(&applied.config), self.poll.registry()) {
            self.share_monitor();
        }
    }

    pub(super) fn share_monitor(&mut self) {
        let workers: Vec<Peer> = self.roster.running.keys().copied().filter(|peer| peer.role == Role::Worker).collect();
        workers.into_iter().for_each(|worker| self.send_monitor(worker));
    }

    fn send_monitor(&mut self, worker: Peer) {
        let (share, fds) = self.monitor.share_of(worker.index);
        self.send_in_parts(worker, &ToRole::Monitor(share), fds);
    }

    fn send_in_parts(&mut self, worker: Peer, message: &ToRole, mut fds: Vec<OwnedFd>) {
        while fds.len() > MAX_DESCRIPTORS {
            self.roster.send(worker, &ToRole::PortDescriptors, fds.drain(..MAX_DESCRIPTORS).collect());
        }
        self.roster.send(worker, message, fds);
    }

    pub(super) fn send_outputs(&mut self) {
        if let Some(files) = self.outputs.as_mut().filter(|_| self.roster.is_running(Role::Recorder)) {
            let (outputs, fds) = files.hand_over();
            self.roster.send(RECORDER, &ToRole::Outputs(outputs), fds);
            files.free_evicted();
        }
    }

    fn start(&mut self, peer: Peer) -> io::Result<()> {
        let handles = self.handles_for(peer.role)?;
        let core = self.cores.iter().cycle().nth(peer.index.into()).copied().filter(|_| peer.role == Role::Worker);
        let mut child = Child::spawn(peer, self.stacks.of(peer), self.poll.registry(), token_of(peer))?;
        let start =
            Start { peer, config: self.config().cloned().unwrap_or_default(), core, stack: child.stack.clone() };
        child.send(&ToRole::Start(Box::new(start)), handles);
        self.roster.running.insert(peer, child);
        match peer.role {
            Role::Control => self.resume_control()?,
            Role::Recorder => self.send_outputs(),
            Role::Worker => {
                // First, so that no flow starts before its account, outputs and loops are there.
                self.roster.send(peer, &ToRole::Account, vec![self.accounts.open(peer)?]);
                self.send_monitor(peer);
                self.send_listeners(peer.index)?;
            }
            Role::Signer | Role::Fetcher => {}
        }
        if peer.role == Role::Worker && self.bridge.is_on() {
            self.send_ports(peer)?;
        }
        self.roster.wire(peer, &self.accounts)
    }

    fn handles_for(&self, role: Role) -> io::Result<Vec<OwnedFd>> {
        match role {
            Role::Control => Ok(vec![self.state.socket()?, self.state.folder_for(role)?]),
            Role::Signer | Role::Recorder => Ok(vec![self.state.folder_for(role)?]),
            Role::Worker => Ok(Vec::from_iter(Redirection::open()?.into_fd())),
            Role::Fetcher => Ok(Vec::new()),
        }
    }

    fn resume_control(&mut self) -> io::Result<()> {
        let files = self.applied.iter().flat_map(|applied| &applied.files).map(OwnedFd::try_clone);
        let files = files.collect::<io::Result<_>>()?;
        // Only UTF-8 crosses a link, and `control` opens nothing by this path.
        let seed = Seed { state: self.seed.state.to_string_lossy().as_ref().into(), ..self.seed.clone() };
        if let Some(is_decrypting) = self.for_control.decrypting {
            self.tell_control(ToControl::Decrypting(is_decrypting), Vec::new());
        }
        self.tell_control(ToControl::Totals(self.for_control.totals.clone()), Vec::new());
        self.tell_control(ToControl::Resume(Box::new(seed)), files);
        if let Some(pem) = self.authority.clone() {
            self.tell_control(ToControl::Authority { pem }, Vec::new());
        }
        (self.for_control.told, self.for_control.told_lost) = Default::default();
        self.inform_control();
        Ok(())
    }

    fn note_failure(&mut self, peer: Peer, life: Duration, failure: Error) -> Result<(), Error> {
        if self.phase == Phase::Starting {
            return Err(failure);
        }
        log(format_args!("{failure}; restarting it"));
        let has_links = self.bridge.is_on() || self.monitor.is_balancing();
        self.roster.back_off(peer, life, peer.role == Role::Worker && has_links);
        self.for_control.raise(AlarmKind::RoleRestarted.because(failure));
        Ok(())
    }

    fn announce(&self) {
        log(format_args!("clients must trust {}", self.state.path().join(state::AUTHORITY).display()));
        let listeners = self.listeners.list();
        for listener in &listeners {
            log(format_args!("{} listener on {}", listener.kind.name(), listener.address));
        }
        self.bridge.announce();
        self.stacks.announce();
        let publishes = self.config().is_some_and(|config| config.virtual_servers.iter().any(|server| server.enabled));
        let has_others = self.bridge.is_on() || self.stacks.has_listeners() || publishes;
        if !has_others && listeners.iter().all(|listener| listener.kind == ListenerKind::Ca) {
            log("no listener is set; add one with --proxy, --transparent or --bridge");
        }
        log(READY);
    }
}
