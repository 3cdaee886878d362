//! The health and the load of backends, from the workers' reports, and the alarms and states that follow from them.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use margay_model::config::{Backend, BackendState, HealthKind, Pool, VirtualServer};
use margay_model::message::balancer::{BackendHealth, BackendLoad};
use margay_model::message::control::ToWorker;
use margay_model::time::rfc3339;
use margay_model::{AlarmKind, Config, Now};
use serde_json::{Value, json};

use super::Control;
use super::request::success;
use crate::{log, printable};

const MAX_DETAIL_CHARACTERS: usize = 200;

/// Holds the backends of the configuration in force, and no others.
#[derive(Default)]
pub struct Backends {
    by_pool: BTreeMap<String, BTreeMap<SocketAddr, Tally>>,
}

#[derive(Default)]
struct Tally {
    is_checked: bool,
    verdict: Option<Verdict>,
    /// For each worker.
    open: BTreeMap<u16, u64>,
    total: u64,
}

struct Verdict {
    healthy: bool,
    since_unix_micros: i64,
    detail: Option<String>,
}

impl Backends {
    /// A backend without a verdict gets the benefit of the doubt.
    pub fn is_healthy(&self, pool: &str, backend: SocketAddr) -> bool {
        self.verdict(pool, backend).is_none_or(|verdict| verdict.healthy)
    }

    /// For a worker that has just started.
    pub fn verdicts(&self) -> Vec<BackendHealth> {
        let tallies = self.by_pool.iter().flat_map(|(pool, tallies)| tallies.iter().map(move |tally| (pool, tally)));
        let reports = tallies.filter_map(|(pool, (&backend, tally))| {
            let Verdict { healthy, detail, .. } = tally.verdict.as_ref()?;
            Some(BackendHealth { pool: pool.clone(), backend, healthy: *healthy, detail: detail.clone() })
        });
        reports.collect()
    }

    pub fn note_load(&mut self, worker: u16, load: &BackendLoad) {
        let Some(tally) = self.tally_mut(&load.pool, load.backend) else { return };
        tally.open.insert(worker, load.connections);
        tally.total = tally.total.saturating_add(load.started);
    }

    pub fn forget_worker(&mut self, worker: u16) {
        self.by_pool.values_mut().flat_map(BTreeMap::values_mut).for_each(|tally| _ = tally.open.remove(&worker));
    }

    /// Returns the report, if it is a first verdict or overturns one.
    fn note_health(&mut self, mut report: BackendHealth, now: Now) -> Option<BackendHealth> {
        let tally = self.tally_mut(&report.pool, report.backend).filter(|tally| tally.is_checked)?;
        let detail = report.detail.filter(|_| !report.healthy);
        report.detail = detail.map(|detail| detail.chars().take(MAX_DETAIL_CHARACTERS).collect());
        let standing = tally.verdict.as_ref().filter(|old| old.healthy == report.healthy);
        let since = standing.map(|old| old.since_unix_micros);
        let since_unix_micros = since.unwrap_or(now.unix_micros);
        tally.verdict = Some(Verdict { healthy: report.healthy, since_unix_micros, detail: report.detail.clone() });
        since.is_none().then_some(report)
    }

    /// Returns a pardon for each backend that was down and is no longer checked, since no check would bring it up.
    fn follow(&mut self, config: &Config) -> Vec<BackendHealth> {
        let (mut old, mut pardons) = (std::mem::take(&mut self.by_pool), Vec::new());
        for pool in &config.pools {
            let mut known = old.remove(&pool.name).unwrap_or_default();
            let tallies = self.by_pool.entry(pool.name.clone()).or_default();
            for &Backend { address, state, .. } in &pool.backends {
                let tally = tallies.entry(address).or_insert(known.remove(&address).unwrap_or_default());
                tally.is_checked = pool.health.kind != HealthKind::None && state != BackendState::Disabled;
                if tally.verdict.take_if(|_| !tally.is_checked).is_some_and(|verdict| !verdict.healthy) {
                    pardons.push(BackendHealth {
                        pool: pool.name.clone(),
                        backend: address,
                        healthy: true,
                        detail: None,
                    });
                }
            }
        }
        pardons
    }

    fn tally(&self, pool: &str, backend: SocketAddr) -> Option<&Tally> {
        self.by_pool.get(pool)?.get(&backend)
    }

    fn tally_mut(&mut self, pool: &str, backend: SocketAddr) -> Option<&mut Tally> {
        self.by_pool.get_mut(pool)?.get_mut(&backend)
    }

    fn verdict(&self, pool: &str, backend: SocketAddr) -> Option<&Verdict> {
        self.tally(pool, backend)?.verdict.as_ref()
    }

    /// The active backends that are down, in words. One that drains is expected to go away.
    fn failures(&self, pool: &Pool) -> Option<String> {
        join(active(pool).filter_map(|backend| {
            let verdict = self.verdict(&pool.name, backend.address).filter(|verdict| !verdict.healthy)?;
            let why = verdict.detail.as_deref().unwrap_or("its checks fail");
            Some(format!("backend {} of pool {}: {why}", backend.address, pool.name))
        }))
    }

    fn outage(&self, pool: &Pool) -> Option<String> {
        let serves = active(pool).any(|backend| self.is_healthy(&pool.name, backend.address));
        (!serves).then(|| format!("pool {} has no backend that is active and healthy", pool.name))
    }

    fn pool_state(&self, pool: &Pool) -> (&'static str, Option<String>) {
        match (self.outage(pool), self.failures(pool)) {
            (Some(why), _) => ("down", Some(why)),
            (None, Some(why)) => ("degraded", Some(why)),
            (None, None) => ("up", None),
        }
    }

    fn alarms(&self, config: &Config) -> [(AlarmKind, Option<String>); 2] {
        let in_use = || config.pools.iter().filter(|pool| config.users_of(pool).next().is_some());
        [
            (AlarmKind::BackendDown, join(in_use().filter_map(|pool| self.failures(pool)))),
            (AlarmKind::PoolDown, join(in_use().filter_map(|pool| self.outage(pool)))),
        ]
    }

    fn describe(&self, pool: &Pool, is_running: impl Fn(u16) -> bool) -> Value {
        let describe = |backend: &Backend| {
            let (tally, verdict) = (self.tally(&pool.name, backend.address), self.verdict(&pool.name, backend.address));
            let open = tally.iter().flat_map(|tally| &tally.open).filter(|&(&worker, _)| is_running(worker));
            json!({
                "address": backend.address,
                "state": backend.state,
                "weight": backend.weight,
                "emergency": backend.emergency,
                "healthy": verdict.map(|verdict| verdict.healthy),
                "since": verdict.map(|verdict| rfc3339(verdict.since_unix_micros)),
                "detail": verdict.and_then(|verdict| verdict.detail.as_deref()),
                "connections": open.fold(0, |sum: u64, (_, &count)| sum.saturating_add(count)),
                "total": tally.map_or(0, |tally| tally.total),
            })
        };
        let backends = Vec::from_iter(pool.backends.iter().map(describe));
        json!({"name": pool.name, "state": self.pool_state(pool).0, "backends": backends})
    }
}

impl Control<'_> {
    pub(super) fn take_verdicts(&mut self, reports: Vec<BackendHealth>) {
        let (now, mut changed) = (Now::read(), Vec::new());
        for report in reports {
            let was_healthy = self.backends.is_healthy(&report.pool, report.backend);
            let Some(report) = self.backends.note_health(report, now) else { continue };
            if report.healthy != was_healthy {
                let state = if report.healthy { "up" } else { "down" };
                let why = report.detail.as_deref().map(|why| format!(": {}", printable(why))).unwrap_or_default();
                log(format_args!("backend {} of pool {} is {state}{why}", report.backend, report.pool));
            }
            changed.push(report);
        }
        if let Some(revision) = self.revision.clone() {
            self.spread_verdicts(changed, &revision.config);
            self.share_sites();
        }
    }

    pub(super) fn follow_pools(&mut self, config: &Config) {
        let pardons = self.backends.follow(config);
        self.spread_verdicts(pardons, config);
    }

    pub(super) fn describe_balancer(&self) -> Value {
        let (mut servers, mut pools) = (Vec::new(), Vec::new());
        if let Some(config) = self.revision.as_ref().map(|revision| &revision.config) {
            servers.extend(config.virtual_servers.iter().map(|server| self.describe_server(server, config)));
            pools.extend(config.pools.iter().map(|pool| self.backends.describe(pool, |it| self.peers.has_worker(it))));
        }
        success(json!({"virtual_servers": servers, "pools": pools}))
    }

    fn spread_verdicts(&mut self, changed: Vec<BackendHealth>, config: &Config) {
        if !changed.is_empty() {
            self.peers.tell_workers(&ToWorker::Health(changed));
        }
        for (kind, detail) in self.backends.alarms(config) {
            self.alarms.hold(kind, detail, Now::read()).into_iter().for_each(log);
        }
    }

    fn describe_server(&self, server: &VirtualServer, config: &Config) -> Value {
        let port_fault = server.port.as_ref().and_then(|port| self.status.balancer_faults.get(port));
        let (state, detail) = match config.pool_of(server) {
            _ if !server.enabled => ("off", None),
            _ if port_fault.is_some() => ("down", port_fault.cloned()),
            _ if let Some(fault) = self.streaming_fault(server) => fault,
            Some(pool) => self.backends.pool_state(pool),
            None => ("up", None),
        };
        let VirtualServer { name, kind, listen, pool, .. } = server;
        json!({"name": name, "kind": kind, "listen": listen, "pool": pool, "state": state, "detail": detail})
    }
}

fn active(pool: &Pool) -> impl Iterator<Item = &Backend> {
    pool.backends.iter().filter(|backend| backend.state == BackendState::Active)
}

fn join(complaints: impl Iterator<Item = String>) -> Option<String> {
    complaints.reduce(|all, next| all + "; " + &next)
}
