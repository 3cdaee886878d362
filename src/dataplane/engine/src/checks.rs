//! Health checks over the kernel's TCP. Those of direct server return go by its port instead.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use margay_balancer::Probe;
use margay_balancer::health::{Outcome, checked_backends};
use margay_model::config::{MAX_BACKENDS, MAX_POOLS, Pool, ServerKind};
use margay_model::{Config, Now};
use margay_tls::Chain;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use slab::Slab;

use crate::Services;
use crate::socket::is_exhaustion;

pub const TOKENS: Range<usize> = 0x4000..0x4000 + MAX_POOLS * MAX_BACKENDS;
/// Between the first checks of two backends, so that a large pool's handshakes do not all come in one turn.
const STAGGER: Duration = Duration::from_millis(2);
/// Far more than a handshake and a status line take.
const MAX_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Checks {
    checks: Slab<Check>,
    /// One for each check: its next start, or the end of its time.
    timers: BTreeSet<(Instant, usize)>,
}

struct Check {
    pool: Rc<Pool>,
    backend: SocketAddr,
    due: Instant,
    attempt: Option<Box<Attempt>>,
}

struct Attempt {
    socket: TcpStream,
    began: Instant,
    /// None until it is connected.
    probe: Option<Probe>,
    unsent: Vec<u8>,
    received: usize,
}

impl Checks {
    /// A check whose settings are as they were goes on undisturbed.
    pub fn configure(&mut self, config: &Config, now: Instant) {
        let is_direct = |pool: &Pool| {
            let mut direct = config.virtual_servers.iter().filter(|server| server.kind == ServerKind::Dsr);
            direct.any(|server| server.pool.as_ref() == Some(&pool.name))
        };
        let pools: Vec<&Pool> = config.pools.iter().filter(|pool| !is_direct(pool)).collect();
        self.checks.retain(|_, check| pools.contains(&&*check.pool));
        let kept: HashSet<String> = self.checks.iter().map(|(_, check)| check.pool.name.clone()).collect();
        let mut due = now;
        for pool in pools.into_iter().filter(|pool| !kept.contains(&pool.name)).cloned().map(Rc::new) {
            for backend in checked_backends(&pool) {
                self.checks.insert(Check { pool: pool.clone(), backend, due, attempt: None });
                due += STAGGER;
            }
        }
        self.timers = self.checks.iter().map(|(place, check)| (check.due, place)).collect();
    }

    /// Starts and ends what is due. Returns when more will be.
    pub fn tick(&mut self, registry: &Registry, services: &mut Services, now: Now) -> Option<Instant> {
        while let Some(&(due, place)) = self.timers.first()
            && due <= now.instant
        {
            self.update(place, |check| match check.attempt {
                None => check.start(registry, Token(TOKENS.start + place), services, now.instant),
                Some(_) => check.advance(services, now),
            });
        }
        self.timers.first().map(|&(due, _)| due)
    }

    pub fn handle(&mut self, Token(token): Token, services: &mut Services, now: Now) {
        self.update(token - TOKENS.start, |check| check.advance(services, now));
    }

    fn update(&mut self, place: usize, change: impl FnOnce(&mut Check)) {
        let Some(check) = self.checks.get_mut(place) else { return };
        self.timers.remove(&(check.due, place));
        change(check);
        self.timers.insert((check.due, place));
    }
}

impl Check {
    fn start(&mut self, registry: &Registry, token: Token, services: &mut Services, now: Instant) {
        let mut address = self.backend;
        address.set_port(self.pool.health.port.unwrap_or(address.port()));
        match connect(address, registry, token) {
            Ok(socket) => {
                self.attempt =
                    Some(Box::new(Attempt { socket, began: now, probe: None, unsent: Vec::new(), received: 0 }));
                self.due = now + millis(self.pool.health.timeout_millis);
            }
            Err(error) => {
                // Our own overload says nothing about the backend.
                if !is_exhaustion(&error) && !matches!(error.kind(), ErrorKind::AddrInUse | ErrorKind::AddrNotAvailable)
                {
                    services.verdicts.record(&self.pool.name, self.backend, Err(describe(error)));
                }
                self.due = now + millis(self.pool.health.interval_millis);
            }
        }
    }

    fn advance(&mut self, services: &mut Services, now: Now) {
        let Some(mut attempt) = self.attempt.take() else { return };
        let outcome = match attempt.converse(&self.pool) {
            Ok(Some(outcome)) => outcome.and_then(|()| self.verify(&attempt, services, now)),
            Err(error) => Err(describe(error)),
            Ok(None) if now.instant < self.due => return self.attempt = Some(attempt),
            Ok(None) => {
                let awaited = if attempt.probe.is_some() { "answer" } else { "connection" };
                Err(format!("no {awaited} within {} ms", self.pool.health.timeout_millis))
            }
        };
        services.verdicts.record(&self.pool.name, self.backend, outcome);
        self.due = attempt.began + millis(self.pool.health.interval_millis);
    }

    /// A certificate that would fail every client's connection fails the check, if it is the one that they meet.
    fn verify(&self, attempt: &Attempt, services: &mut Services, now: Now) -> Outcome {
        let Pool { name, tls, tls_name, health, .. } = &*self.pool;
        let is_same_service = *tls
            && health.port.is_none_or(|port| port == self.backend.port())
            && self.pool.checked_name() == tls_name.as_deref();
        let certificates = attempt.probe.as_ref().filter(|_| is_same_service).and_then(Probe::certificates);
        let (Some(certificates), Some(settings)) = (certificates, services.settings().cloned()) else { return Ok(()) };
        let chain = Chain::new(certificates.into_iter(), None).ok_or("it showed no certificate")?;
        settings.verify_backend(name, self.backend, &chain, &mut services.shared, now).map_err(|failure| {
            failure.detail.iter().fold(failure.reason.code().to_owned(), |code, detail| format!("{code}: {detail}"))
        })
    }
}

impl Attempt {
    fn converse(&mut self, pool: &Pool) -> io::Result<Option<Outcome>> {
        let mut outcome = None;
        let probe = match &mut self.probe {
            Some(probe) => probe,
            None => {
                self.socket.take_error()?.map_or(Ok(()), Err)?;
                let Ok(peer) = self.socket.peer_addr() else { return Ok(None) };
                let probe = Probe::new(pool, self.socket.local_addr()?, peer).map_err(io::Error::other)?;
                let probe = self.probe.insert(probe);
                outcome = probe.advance(&[]);
                probe
            }
        };
        let mut buffer = [0; 4096];
        loop {
            self.unsent.extend(probe.take_output());
            let sent = flush(&mut self.socket, &mut self.unsent);
            if outcome.is_some() {
                return Ok(outcome);
            }
            sent?;
            outcome = match self.socket.read(&mut buffer) {
                Ok(0) => Some(Err(probe.closed())),
                Ok(_) if self.received > MAX_BYTES => Some(Err("it sends without answering".into())),
                Ok(length) => {
                    self.received += length;
                    probe.advance(&buffer[..length])
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(error),
            };
        }
    }
}

fn connect(address: SocketAddr, registry: &Registry, token: Token) -> io::Result<TcpStream> {
    let mut socket = TcpStream::connect(address)?;
    socket.set_nodelay(true)?;
    registry.register(&mut socket, token, Interest::READABLE | Interest::WRITABLE)?;
    Ok(socket)
}

fn flush(socket: &mut TcpStream, unsent: &mut Vec<u8>) -> io::Result<()> {
    while !unsent.is_empty() {
        match socket.write(unsent) {
            Ok(length) => drop(unsent.drain(..length)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Without the system's number for it.
fn describe(error: io::Error) -> String {
    error.to_string().split(" (os error").next().unwrap_or_default().to_lowercase()
}

fn millis(count: u32) -> Duration {
    Duration::from_millis(count.max(1).into())
}
