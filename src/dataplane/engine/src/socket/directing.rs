//! The engine's side of direct server return, which runs beside its flows and shares only the pools with them.

use std::io;

use margay_model::Now;
use margay_model::message::balancer::BackendLoad;

use super::Engine;
use crate::direct::DirectPort;

impl Engine {
    /// Call [`Engine::detach_direct`] before the ports are made.
    pub fn attach_direct(&mut self, ports: Vec<DirectPort>, now: Now) -> io::Result<()> {
        self.direct.attach(ports, self.services.runs_checks, &self.network.registry, now)?;
        self.direct.configure(&self.services, now);
        Ok(())
    }

    pub fn detach_direct(&mut self) {
        self.direct.detach(&mut self.services);
    }

    pub fn take_direct_loads(&mut self) -> Vec<BackendLoad> {
        self.direct.take_loads()
    }
}
