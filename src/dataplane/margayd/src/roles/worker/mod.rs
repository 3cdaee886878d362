//! The worker: one thread that carries flows, and waits only in its poll call.

mod peers;
mod reporting;
mod schedule;

use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use margay_engine::Services;
use margay_engine::socket::Engine;
use margay_flow::Settings;
use margay_model::message::control::{FromWorker, ToWorker};
use margay_model::message::monitor::OutputReport;
use margay_model::{Config, Now};
use margay_os::net::Redirection;
use margay_os::shared::Mapping;
use margay_tls::{TicketKeys, Trust};
use mio::{Events, Poll, Token};

use self::peers::Peers;
use self::schedule::Batching;
use super::runtime::{Order, Outcome, WorkerRuntime};

const RUNTIME: Token = Token(0);
const EVENTS_PER_POLL: usize = 256;
const REPORT_DELAY: Duration = Duration::from_millis(500);
/// How long an exiting worker waits for the recorder to take its last events.
const LAST_FLUSH: Duration = Duration::from_secs(2);

struct Worker<'a> {
    runtime: &'a mut WorkerRuntime,
    poll: Poll,
    engine: Engine,
    peers: Peers,
    report: Batching,
    reported_open: usize,
    /// What `control` had no room for. Until it has, outputs and loops keep their further news.
    unsent_reports: Vec<OutputReport>,
    /// When the flows that are still open will be ended.
    stop_at: Option<Instant>,
    /// Its share of the link would go dark if it left before the other workers.
    has_bridge: bool,
    /// The same, for a balancer port.
    is_balancing: bool,
    is_drained: bool,
}

pub fn run(runtime: &mut WorkerRuntime) -> Outcome {
    let poll = Poll::new()?;
    runtime.register(poll.registry(), RUNTIME)?;
    let redirection = Redirection::from_fd(runtime.take_handle());
    let mut services = Services::new(runtime.index)?;
    services.reports.stack = runtime.stack.as_deref().map(Arc::from);
    let engine = Engine::new(services, poll.registry(), redirection)?;
    let (peers, report) = (Peers::default(), Batching::new(REPORT_DELAY));
    let mut worker = Worker {
        runtime,
        poll,
        engine,
        peers,
        report,
        reported_open: 0,
        unsent_reports: Vec::new(),
        stop_at: None,
        has_bridge: false,
        is_balancing: false,
        is_drained: false,
    };
    let mut events = Events::with_capacity(EVENTS_PER_POLL);
    worker.serve(&mut events)?;
    worker.finish(&mut events)
}

impl Worker<'_> {
    fn serve(&mut self, events: &mut Events) -> Outcome {
        self.follow_orders()?;
        loop {
            let now = Now::read();
            let engine_due = self.engine.tick(now);
            let is_done = self.stop_at.is_some() && self.engine.open_flows() == 0;
            if self.stop_at.is_some_and(|at| at <= now.instant) || (is_done && !self.has_bridge && !self.is_balancing) {
                return Ok(());
            }
            if is_done && !std::mem::replace(&mut self.is_drained, true) {
                self.runtime.drained();
            }
            let dues =
                [engine_due, self.peers.send(&mut self.engine.services, now.instant), self.speak(now), self.stop_at];
            let longest = self.runtime.tick(now.instant)?;
            let wait = dues.into_iter().flatten().map(|due| due - now.instant).fold(longest, Duration::min);
            let pause = self.engine.pause().filter(|&pause| pause < wait).unwrap_or_default();
            if !pause.is_zero() {
                std::thread::sleep(pause);
            }
            self.wait(events, wait - pause)?;
            for event in events.iter() {
                match event.token() {
                    RUNTIME => self.follow_orders()?,
                    token if Peers::owns(token) => self.peers.receive(event, &mut self.engine),
                    _ => self.engine.handle(event, Now::read()),
                }
            }
        }
    }

    fn finish(&mut self, events: &mut Events) -> Outcome {
        let now = Now::read();
        self.engine.end_all_flows(now);
        self.send_report();
        while !self.peers.flush_records(&mut self.engine.services) && now.instant.elapsed() < LAST_FLUSH {
            let longest = self.runtime.tick(Instant::now())?;
            self.wait(events, longest.min(LAST_FLUSH))?;
        }
        Ok(())
    }

    fn wait(&mut self, events: &mut Events, longest: Duration) -> std::io::Result<()> {
        match self.poll.poll(events, Some(longest)) {
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => Ok(()),
            result => result,
        }
    }

    fn follow_orders(&mut self) -> Outcome {
        while let Some(order) = self.runtime.next_order()? {
            let now = Now::read();
            match order {
                Order::Control(message, fds) => self.obey_control(message, fds, now)?,
                Order::Link { peer, fd } => self.peers.attach(peer.role, fd, self.poll.registry(), &mut self.engine)?,
                Order::Account(account) => self.engine.services.reports.account = account,
                Order::Listeners(listeners) => self.engine.listen(listeners)?,
                Order::ForeignSockets { ipv6, sockets } => self.engine.add_foreign_sockets(ipv6, sockets),
                Order::Ports(share) => {
                    self.engine.detach_bridge(now);
                    self.has_bridge = share.is_some();
                    if let Some(share) = share {
                        self.engine.attach_bridge(share.attach()?, &self.runtime.config)?;
                    }
                }
                Order::Monitor(share) => {
                    self.engine.detach_monitor();
                    self.engine.detach_loops();
                    self.engine.detach_direct();
                    let (outputs, loops, direct) = share.attach()?;
                    self.is_balancing = !direct.is_empty();
                    self.engine.attach_direct(direct, now)?;
                    self.engine.attach_monitor(outputs);
                    self.engine.attach_loops(loops)?;
                }
                Order::Drain => {
                    self.engine.drain(now)?;
                    self.stop_at = Some(now.instant + Duration::from_secs(self.config().timeouts.drain_seconds.into()));
                }
                Order::Stop => self.stop_at = Some(now.instant),
                Order::Outputs(..) | Order::StreamSocket(..) => return Err("an order for the recorder".into()),
            }
        }
        Ok(())
    }

    fn obey_control(&mut self, message: ToWorker, mut fds: Vec<OwnedFd>, now: Now) -> Outcome {
        let answer = match message {
            ToWorker::TicketKeys(keys) => {
                let keys = keys.iter().filter_map(|key| Some((key.id, key.secret.as_slice().try_into().ok()?)));
                self.engine.services.shared.ticket_keys = Arc::new(TicketKeys::new(keys));
                return Ok(());
            }
            ToWorker::Snapshot { revision } => {
                self.apply(Mapping::open(fds.pop().ok_or("no descriptor for the snapshot")?)?)?;
                FromWorker::Applied { revision }
            }
            ToWorker::ListFlows { request, limit } => {
                let flows = self.engine.oldest_records(limit as usize, now);
                FromWorker::Flows { request, open: self.engine.open_flows() as u64, flows }
            }
            ToWorker::EndFlow { request, flow } => {
                FromWorker::FlowEnded { request, found: self.engine.end_flow(flow, now) }
            }
            ToWorker::Probe { destination, root } => {
                // A probe that cannot be served is closed, which fails its test.
                if let (Some(socket), Ok(trust)) = (fds.pop(), Trust::new(&[&root], &[], &[])) {
                    let _ =
                        self.engine.probe(socket, destination, Settings::without_policy(self.config(), trust)?, now);
                }
                return Ok(());
            }
            ToWorker::Decrypting(decrypting) => {
                self.engine.set_decrypting(decrypting, now);
                return Ok(());
            }
            ToWorker::Proofs { revision, proofs } => {
                if let Some(settings) = self.engine.services.settings().filter(|it| it.revision == revision) {
                    proofs.into_iter().for_each(|proof| settings.accept_proof(proof));
                }
                return Ok(());
            }
            ToWorker::TestOutput { request, name, marker } => {
                if self.engine.services.loops.test(request, &name, &marker, now.instant) {
                    return Ok(());
                }
                let result = self.engine.test_output(&name, &marker, now);
                let result = result.unwrap_or_else(|| Err(format!("{name} is not attached")));
                FromWorker::OutputTested { request, result }
            }
            ToWorker::Health(verdicts) => {
                self.engine.learn_health(&verdicts);
                return Ok(());
            }
            ToWorker::Staples(staples) => {
                self.engine
                    .services
                    .shared
                    .staples
                    .replace(staples.into_iter().map(|it| (it.leaf, it.response, it.until)));
                return Ok(());
            }
            ToWorker::Capture(filter) => {
                self.engine.set_capture(filter);
                return Ok(());
            }
            ToWorker::Exemptions(exemptions) => {
                exemptions.into_iter().for_each(|exemption| self.engine.services.shared.lessons.exempt(exemption));
                return Ok(());
            }
        };
        self.runtime.tell_control(&answer);
        Ok(())
    }

    fn apply(&mut self, file: Mapping) -> Outcome {
        let settings = Settings::from_snapshot(Rc::new(file))?;
        if self.engine.services.settings().is_none() {
            self.runtime.ready();
        }
        self.engine.apply(settings);
        Ok(())
    }

    fn config(&self) -> &Config {
        self.engine.services.settings().map_or(&self.runtime.config, |settings| &settings.config)
    }
}
