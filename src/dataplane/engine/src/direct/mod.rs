//! Direct server return: the balancer's ports, each with the handler that judges its frames.

mod arm;
mod loads;

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use margay_balancer::dsr::{self, Conflict};
use margay_model::config::{MAX_VIRTUAL_SERVERS, Mac};
use margay_model::message::balancer::BackendLoad;
use margay_model::{AlarmKind, Now};
use margay_port::Port;
use mio::{Registry, Token};

use self::arm::{Arm, Handler};
use self::loads::Loads;
use crate::Services;
use crate::moderation::Moderation;

pub(crate) const TOKENS: Range<usize> = 0x9000..0x9000 + MAX_VIRTUAL_SERVERS;
const REPORT_PERIOD: Duration = Duration::from_millis(500);

/// One worker's share of a balancer port.
pub struct DirectPort {
    pub name: String,
    pub port: Box<dyn Port>,
    pub mac: [u8; 6],
    /// The port's [`new_memory`], the same for all workers.
    pub memory: OwnedFd,
}

pub(crate) struct Direct {
    /// In the order of their tokens.
    arms: Vec<Arm>,
    /// By port, between `detach` and `attach`. Checks under way and counts go on in them.
    parked: BTreeMap<String, Handler>,
    loads: Loads,
    moderation: Moderation,
    report_at: Instant,
}

/// Where the workers of one port keep its flows. Only the pages in use cost anything.
pub fn new_memory() -> io::Result<OwnedFd> {
    margay_os::words::create(dsr::WORDS)
}

impl Direct {
    pub fn new(now: Instant) -> Direct {
        let (arms, parked, loads) = Default::default();
        Direct { arms, parked, loads, moderation: Moderation::for_forwarding(now), report_at: now }
    }

    pub fn detach(&mut self, services: &mut Services) {
        self.report(services, Now::read());
        self.parked.extend(self.arms.drain(..).map(Arm::into_handler));
    }

    /// The worker that `leads` runs the health checks.
    pub fn attach(&mut self, ports: Vec<DirectPort>, leads: bool, registry: &Registry, now: Now) -> io::Result<()> {
        let mut parked = std::mem::take(&mut self.parked);
        for (token, share) in TOKENS.zip(ports) {
            let earlier = parked.remove(&share.name);
            self.arms.push(Arm::new(share, earlier, leads, registry, Token(token), now)?);
        }
        // What was open on a port that is gone must not stay on the books.
        self.loads.note(&mut self.arms);
        Ok(())
    }

    /// After each change of the ports, the configuration or the backends' health.
    pub fn configure(&mut self, services: &Services, now: Now) {
        let Some(settings) = services.settings() else { return };
        self.loads.note(&mut self.arms);
        for Handler { dsr, totals, .. } in self.arms.iter_mut().map(|arm| &mut arm.handler) {
            dsr.configure(&settings.config, &|pool, backend| services.pools.is_healthy(pool, backend), now);
            // A new backend may have taken over a count that does not start from zero.
            *totals = dsr.loads().into_iter().map(|load| ((load.pool, load.backend), load.total)).collect();
        }
    }

    pub fn note(&mut self, Token(token): Token) {
        self.arms.get_mut(token - TOKENS.start).into_iter().for_each(|arm| arm.is_readable = true);
    }

    /// Takes one batch from each port. Returns when more is due.
    pub fn turn(&mut self, services: &mut Services, now: Now) -> Option<Instant> {
        // Until the first configuration, frames wait in their rings.
        if self.arms.is_empty() || services.settings().is_none() {
            return None;
        }
        for arm in &mut self.arms {
            self.moderation.note(arm.turn(now), now.instant);
            for checked in arm.handler.dsr.take_checks() {
                services.verdicts.record(&checked.pool, checked.backend, checked.outcome);
            }
        }
        if self.report_at <= now.instant {
            self.report(services, now);
        }
        self.arms.iter().filter_map(|arm| arm.due(now.instant)).chain([self.report_at]).min()
    }

    pub fn pause(&self) -> Option<Duration> {
        self.moderation.pause().filter(|_| !self.arms.is_empty())
    }

    pub fn take_loads(&mut self) -> Vec<BackendLoad> {
        self.loads.take()
    }

    fn report(&mut self, services: &mut Services, now: Now) {
        self.report_at = now.instant + REPORT_PERIOD;
        self.arms.iter_mut().for_each(|arm| arm.count(&mut services.counters));
        self.loads.note(&mut self.arms);
        let conflicts = self.arms.iter().flat_map(|arm| arm.handler.dsr.conflicts(now));
        let words = conflicts.map(|Conflict { virtual_server, address, mac }| {
            format!("{} claims {address} of virtual server {virtual_server}", Mac(mac))
        });
        if let Some(detail) = words.reduce(|all, next| all + "; " + &next) {
            services.reports.raise(AlarmKind::AddressConflict, &detail);
        }
    }
}
