//! All that a worker's flows share, whichever engine carries them.

use std::rc::Rc;
use std::time::Instant;

use margay_balancer::{Pools, Verdicts};
use margay_flow::{Authorities, Settings, Shared};
use margay_model::counters::Counters;
use margay_model::message::fetcher::ToFetcher;
use margay_model::message::lookup::Lookup;
use margay_model::message::signer::Issuers;
use margay_tls::ErrorStack;

use crate::leaves::Leaves;
use crate::looping::Loops;
use crate::names::Names;
use crate::outputs::Outputs;
use crate::reports::Reports;
use crate::waiting::Waiting;

pub struct Services {
    pub shared: Shared,
    /// What the engine counts; flows count in `shared`.
    pub counters: Counters,
    pub leaves: Leaves,
    pub names: Names,
    pub loops: Loops,
    pub lookups: Waiting<Lookup, ToFetcher>,
    pub outputs: Outputs,
    pub pools: Pools,
    /// One worker checks the backends for all.
    pub(crate) runs_checks: bool,
    pub verdicts: Verdicts,
    /// Batches of pcapng blocks from `bridge.tap`. The worker takes them after every turn.
    pub captured: Vec<Vec<u8>>,
    pub reports: Reports,
    /// None until the first configuration arrives; nothing is accepted before.
    pub(crate) settings: Option<Rc<Settings>>,
}

impl Services {
    pub fn new(worker: u16) -> Result<Services, ErrorStack> {
        Ok(Services {
            shared: Shared::new()?,
            counters: Counters::default(),
            leaves: Leaves::default(),
            names: Names::default(),
            loops: Loops::default(),
            lookups: Waiting::default(),
            outputs: Outputs::new(worker),
            pools: Pools::default(),
            runs_checks: worker == 0,
            verdicts: Verdicts::default(),
            captured: Vec::new(),
            reports: Reports::new(worker),
            settings: None,
        })
    }

    pub(crate) fn apply(&mut self, settings: Settings) {
        if self.settings.as_ref().is_some_and(|old| old.config.forging != settings.config.forging) {
            self.leaves.forget();
        }
        self.shared.findings.forget_failures();
        self.outputs.configure(&settings.config);
        self.pools.configure(&settings.config.pools);
        self.loops.configure(&settings.config, Instant::now());
        self.settings = Some(Rc::new(settings));
    }

    pub fn set_issuers(&mut self, issuers: &Issuers) -> Result<(), ErrorStack> {
        self.leaves.set_issuers(issuers)?;
        self.shared.authorities = Authorities::new(issuers);
        Ok(())
    }

    pub(crate) fn has_news(&self) -> bool {
        let nothing = Counters::default();
        self.outputs.has_news()
            || self.reports.has_alarms()
            || self.counters != nothing
            || self.shared.counters != nothing
            || !self.shared.lessons.is_empty()
            || self.loops.has_news()
            || self.pools.has_news()
    }

    /// All that was counted since the last call.
    pub fn take_counters(&mut self) -> Counters {
        let mut counters = std::mem::take(&mut self.counters);
        counters.merge(&std::mem::take(&mut self.shared.counters));
        counters.merge(&std::mem::take(&mut self.loops.counters));
        counters.merge(&std::mem::take(&mut self.outputs.counters));
        counters
    }

    pub fn settings(&self) -> Option<&Rc<Settings>> {
        self.settings.as_ref()
    }
}
