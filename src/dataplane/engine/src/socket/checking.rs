//! The engine's part in keeping backends' health.

use std::time::Instant;

use margay_model::Now;
use margay_model::message::balancer::BackendHealth;

use super::Engine;

impl Engine {
    pub fn learn_health(&mut self, verdicts: &[BackendHealth]) {
        self.services.pools.learn(verdicts);
        self.direct.configure(&self.services, Now::read());
    }

    /// Follows the settings that have just been applied.
    pub(super) fn configure_checks(&mut self) {
        let Some(settings) = self.services.settings().filter(|_| self.services.runs_checks).cloned() else { return };
        let pools = &self.services.pools;
        self.services.verdicts.configure(&settings.config.pools, |pool, backend| pools.verdict(pool, backend));
        self.checks.configure(&settings.config, Instant::now());
    }

    pub(super) fn run_checks(&mut self, now: Now) -> Option<Instant> {
        self.checks.tick(&self.network.registry, &mut self.services, now)
    }
}
