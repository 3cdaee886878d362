//! The handlers' running totals, as the news that `control` takes.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use margay_model::message::balancer::BackendLoad;

use super::arm::Arm;

pub type Backend = (String, SocketAddr);

#[derive(Default)]
pub struct Loads {
    /// The backends that had connections at the last look.
    busy: Vec<Backend>,
    /// Connections open, and begun.
    unsent: BTreeMap<Backend, (u64, u64)>,
}

impl Loads {
    /// A backend with connections is always news, so that a restarted `control` learns of them.
    pub fn note(&mut self, arms: &mut [Arm]) {
        self.busy.drain(..).for_each(|backend| self.unsent.entry(backend).or_default().0 = 0);
        for handler in arms.iter_mut().map(|arm| &mut arm.handler) {
            for load in handler.dsr.loads() {
                let backend = (load.pool, load.backend);
                let started =
                    load.total.saturating_sub(handler.totals.insert(backend.clone(), load.total).unwrap_or(0));
                if load.connections > 0 || started > 0 {
                    let unsent = self.unsent.entry(backend.clone()).or_default();
                    *unsent = (load.connections, unsent.1 + started);
                }
                self.busy.extend((load.connections > 0).then_some(backend));
            }
        }
    }

    pub fn take(&mut self) -> Vec<BackendLoad> {
        let load = |((pool, backend), (connections, started))| BackendLoad { pool, backend, connections, started };
        std::mem::take(&mut self.unsent).into_iter().map(load).collect()
    }
}
