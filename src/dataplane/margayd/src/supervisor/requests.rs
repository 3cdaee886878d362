//! What roles may ask of the supervisor. A role that asks for another's due is killed.

use std::os::fd::OwnedFd;

use margay_model::Config;
use margay_model::message::supervisor::{FromControl, FromRole, Peer, REVISION_FILES, Role, ToControl, ToRole};
use margay_os::net;
use margay_os::stack::Wanted;

use super::bridge::Bridge;
use super::lifecycle::{GRACE_IN_A_HURRY, GRACE_TO_FLUSH};
use super::outputs::{OutputFiles, create_capture};
use super::{Applied, Phase, SIGNER, Supervisor, inputs, listeners, stacks};
use crate::{Error, describe, log, state};

const FOREIGN_SOCKETS_PER_BATCH: usize = 64;
/// The most that the configuration allows.
const MAX_WORKERS: usize = 256;
const MAX_AUTHORITY_BYTES: usize = 2 << 20;
/// Of text from a role that is shown to the operator.
const MAX_CHARACTERS: usize = 2000;

impl Supervisor {
    pub(super) fn answer(&mut self, peer: Peer, message: FromRole, fds: Vec<OwnedFd>) -> Result<(), Error> {
        let Some(child) = self.roster.running.get_mut(&peer) else { return Ok(()) };
        let shorten = |text: String| Some(text.chars().take(MAX_CHARACTERS).collect());
        match (peer.role, message) {
            (_, FromRole::Heartbeat) => {}
            (_, FromRole::Confined(sandbox)) => child.sandbox = child.sandbox.take().or(shorten(sandbox)),
            (_, FromRole::Ready) => child.is_ready = true,
            (_, FromRole::Failed(why)) => child.complaint = shorten(why),
            (Role::Signer, FromRole::Authority { pem }) if pem.len() <= MAX_AUTHORITY_BYTES => self.publish(pem)?,
            (Role::Worker, FromRole::NeedForeignSockets { ipv6 }) => {
                // Sockets would pile up here for a worker that asks without reading.
                let count = if child.is_behind() { 0 } else { FOREIGN_SOCKETS_PER_BATCH };
                self.send_foreign_sockets(peer, ipv6, count);
            }
            (Role::Worker, FromRole::Drained) => child.is_drained = true,
            (Role::Recorder, FromRole::Reopen(request)) => {
                if let Some((outputs, fds)) = self.outputs.as_mut().map(|files| files.reopen(request)) {
                    child.send(&ToRole::Outputs(outputs), fds);
                }
                self.outputs.iter_mut().for_each(OutputFiles::free_evicted);
            }
            (Role::Recorder, FromRole::NeedStreamSocket(endpoint)) => {
                // Sockets would pile up here for a recorder that asks without reading.
                let socket =
                    if child.is_behind() { Err("the recorder is busy".into()) } else { self.streams.open(&endpoint) };
                let result = socket.as_ref().map(drop).map_err(String::clone);
                child.send(&ToRole::StreamSocket(endpoint, result), Vec::from_iter(socket));
            }
            (Role::Control, FromRole::Control(request)) => self.answer_control(request, fds)?,
            _ => child.kill("it sent a message that is not its to send".into()),
        }
        Ok(())
    }

    fn answer_control(&mut self, request: FromControl, fds: Vec<OwnedFd>) -> Result<(), Error> {
        let opened = match request {
            FromControl::Open(input) => {
                inputs::open_for_control(&self.seed, &input, &self.state.signer_path()).map(|file| vec![file.into()])
            }
            FromControl::OpenLoopback => inputs::open_loopback()
                .map(|(listener, stream)| vec![listener.into(), stream.into()])
                .map_err(|error| format!("cannot connect over loopback: {}", describe(&error))),
            FromControl::CreateCapture(order) => create_capture(self.state.path(), &order)
                .map(|file| vec![file.into()])
                .map_err(|error| format!("cannot make the capture's file: {}", describe(&error))),
            FromControl::Apply(_) | FromControl::Refresh if fds.len() != REVISION_FILES => {
                self.tell_control(ToControl::Applied(Err("out of descriptors".into())), Vec::new());
                return Ok(());
            }
            FromControl::Apply(config) => return self.consider(Applied { config: *config, files: fds }),
            FromControl::Refresh => {
                let result = self.applied.as_mut().map(|applied| applied.files = fds);
                self.tell_control(ToControl::Applied(result.ok_or_else(|| "nothing is in force".into())), Vec::new());
                return Ok(());
            }
            FromControl::Publish => {
                // The signer announces its roots before it answers `control`, so they are in its link by now.
                self.listen_to(SIGNER)?;
                let result = self.authority.as_ref().map_or(Ok(()), |pem| self.write_roots(pem));
                self.tell_control(ToControl::Published(result), Vec::new());
                return Ok(());
            }
            FromControl::Stream(site) => {
                self.streaming.serve(*site, fds.into_iter().next());
                return Ok(());
            }
            FromControl::Totals(totals) => {
                self.for_control.totals = totals;
                return Ok(());
            }
            FromControl::ListPorts => {
                let ports = self.bridge.describe().map(|ports| self.monitor.describe(self.config(), ports));
                self.tell_control(ToControl::Ports(ports), Vec::new());
                return Ok(());
            }
            FromControl::Decrypting(is_decrypting) => {
                self.for_control.decrypting = Some(is_decrypting);
                return Ok(());
            }
        };
        match opened {
            Ok(fds) => self.tell_control(ToControl::Opened(Ok(())), fds),
            Err(why) => self.tell_control(ToControl::Opened(Err(why)), Vec::new()),
        }
        Ok(())
    }

    fn send_foreign_sockets(&mut self, worker: Peer, ipv6: bool, count: usize) {
        let is_allowed = self.config().is_some_and(|config| config.transparent.keep_client_address);
        let count = if is_allowed { count } else { 0 };
        let sockets = match self.stacks.of(worker) {
            Some(stack) => stack.inside.sockets(Wanted::Foreign { ipv6 }, count).unwrap_or_default(),
            // Its stack has been removed, and the host's is not for it.
            None if worker.index >= stacks::FIRST_WORKER => Vec::new(),
            None => (0..count).map_while(|_| net::foreign_socket(ipv6).ok()).map(OwnedFd::from).collect(),
        };
        self.roster.send(worker, &ToRole::ForeignSockets { ipv6 }, sockets);
    }

    fn write_roots(&self, pem: &[u8]) -> Result<(), String> {
        let path = self.state.path().join(state::AUTHORITY);
        self.state.publish_authority(pem).map_err(|error| format!("{}: {}", path.display(), describe(&error)))
    }

    /// A module is loaded before the sandbox closes, so another one takes a new process.
    fn replace_signer(&mut self) {
        if let Some(signer) = self.roster.running.get_mut(&SIGNER) {
            log("restarting the signer, because ca.pkcs11_module has changed");
            signer.dismiss(&ToRole::Stop, GRACE_TO_FLUSH);
            self.tell_control(ToControl::SignerLeaves, Vec::new());
        }
    }

    fn publish(&mut self, pem: Vec<u8>) -> Result<(), Error> {
        if let Err(why) = self.write_roots(&pem) {
            if self.phase == Phase::Starting {
                return Err(Error::Input(why));
            }
            log(why);
        }
        self.tell_control(ToControl::Authority { pem: pem.clone() }, Vec::new());
        let is_first = self.authority.replace(pem).is_none();
        match self.applied.take_if(|_| is_first) {
            Some(waiting) => self.consider(waiting),
            None => Ok(()),
        }
    }

    /// Nothing listens before `ca.pem` exists, so the first configuration waits for the signer. It is tried
    /// beforehand, so that a mistyped flag leaves no CA behind.
    fn consider(&mut self, candidate: Applied) -> Result<(), Error> {
        if self.phase == Phase::Starting && self.authority.is_none() {
            let is_free =
                listeners::check_free(&candidate.config).and_then(|()| Bridge::check(&candidate.config.bridge));
            let is_free = is_free.and_then(|()| self.streams.adapted(&candidate.config).map(drop));
            match is_free.and_then(|()| self.vet(&candidate.config)) {
                Ok(outputs) => {
                    (self.outputs, self.applied) = (Some(outputs), Some(candidate));
                    self.roster.want(SIGNER);
                }
                // `control` gives up, unless it has an older revision to offer.
                Err(why) => self.tell_control(ToControl::Applied(Err(why)), Vec::new()),
            }
            return Ok(());
        }
        let result = self.apply(candidate);
        // Also after a refusal, to take back the ports that were given up for it.
        self.follow_monitor();
        // The status first, so that whoever asked for the reload finds the new listeners.
        self.start_missing()?;
        self.inform_control();
        self.tell_control(ToControl::Applied(result), Vec::new());
        Ok(())
    }

    fn apply(&mut self, candidate: Applied) -> Result<(), String> {
        if self.phase >= Phase::Draining {
            return Err("the daemon is shutting down".into());
        }
        let config = &candidate.config;
        let workers = self.host_workers(config);
        let outputs = self.vet(config)?;
        let streams = self.streams.adapted(config)?;
        let listeners = self.listeners.adapted(config, workers)?;
        let sites = self.streaming.plan(config, &listeners)?;
        if self.applied.as_ref().is_some_and(|old| self.monitor.release_unwanted(&old.config, config)) {
            self.share_monitor();
        }
        let ports = self.bridge.plan(&config.bridge, workers, self.poll.registry())?;
        self.stacks.adapt(&config.stacks, &mut self.roster)?;
        self.listeners = listeners;

        // From here on nothing is refused.
        if self.config().is_some_and(|old| old.ca.pkcs11_module != config.ca.pkcs11_module) {
            self.replace_signer();
        }
        if self.bridge.commit(ports, &config.bridge) {
            self.share_ports();
        }
        self.bridge.follow_links();
        self.streaming.commit(sites, config, workers);
        self.outputs = Some(outputs);
        self.streams = streams;
        self.applied = Some(candidate);
        self.follow_kernel_tls();
        self.send_outputs();
        [Role::Fetcher, Role::Recorder].into_iter().for_each(|role| self.roster.want(Peer::sole(role)));
        self.drain_workers(workers..stacks::FIRST_WORKER);
        (0..workers).for_each(|index| self.update_worker(index));
        Ok(())
    }

    /// How many run outside the stacks.
    pub(super) fn host_workers(&self, config: &Config) -> u16 {
        config.workers.map_or(self.cores.len(), usize::from).clamp(1, MAX_WORKERS) as u16
    }

    /// Refuses what this process could not do for `config`, listeners aside, and opens its outputs.
    fn vet(&self, config: &Config) -> Result<OutputFiles, String> {
        if config.transparent.keep_client_address {
            net::foreign_socket(false)
                .map_err(|error| format!("transparent.keep_client_address needs root: {}", describe(&error)))?;
        }
        self.stacks.check(config)?;
        self.streaming.check(config)?;
        inputs::check_outputs(config, &self.state.signer_path())?;
        OutputFiles::open(config, self.state.path())
    }

    fn update_worker(&mut self, index: u16) {
        let peer = Peer::worker(index);
        self.roster.want(peer);
        let sent = match self.roster.running.get_mut(&peer) {
            None => Ok(()),
            // An earlier reload dismissed it, and new connections now wait for its successor.
            Some(child) if child.is_dismissed() => {
                child.dismiss(&ToRole::Stop, GRACE_IN_A_HURRY);
                Ok(())
            }
            Some(_) => self.send_listeners(index),
        };
        if let (Err(error), Some(child)) = (sent, self.roster.running.get_mut(&peer)) {
            child.kill(format!("its listeners could not be sent: {}", describe(&error)));
        }
    }
}
