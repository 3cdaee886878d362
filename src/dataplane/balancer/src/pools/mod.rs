//! One worker's choice of backends. Counts and verdicts outlive a reload.

mod choice;
mod lease;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use margay_model::Reason;
use margay_model::config::Pool;
use margay_model::message::balancer::{BackendHealth, BackendLoad};

use self::choice::Choice;
pub use self::lease::Lease;
use self::lease::Tally;
use crate::health::checked_backends;

#[derive(Default)]
pub struct Pools {
    choices: HashMap<String, Choice>,
    /// Also of backends that have left the configuration and still have connections.
    tallies: HashMap<(String, SocketAddr), Rc<Tally>>,
    verdicts: HashMap<String, HashMap<SocketAddr, bool>>,
    /// Set by the tallies, so that nobody has to search them on every turn.
    has_news: Rc<Cell<bool>>,
}

impl Pools {
    /// Open connections are reported again, since a restarted `control` begins with a configuration too.
    pub fn configure(&mut self, pools: &[Pool]) {
        self.verdicts.retain(|name, verdicts| {
            let pool = pools.iter().find(|pool| pool.name == *name);
            verdicts.retain(|address, _| pool.is_some_and(|pool| checked_backends(pool).any(|it| it == *address)));
            !verdicts.is_empty()
        });
        let mut old = std::mem::take(&mut self.choices);
        for pool in pools {
            let fresh = || Rc::new(Tally::new(self.has_news.clone()));
            let tally = |address| self.tallies.entry((pool.name.clone(), address)).or_insert_with(fresh).clone();
            let unchanged = old.remove(&pool.name).filter(|choice| choice.pool == *pool);
            let mut choice = unchanged.unwrap_or_else(|| Choice::new(pool, tally));
            choice.set_health(|address| self.is_healthy(&pool.name, address));
            self.choices.insert(pool.name.clone(), choice);
        }
        drop(old);
        self.tallies.values().for_each(|tally| tally.forget_report());
        self.forget_idle();
    }

    /// A verdict may come before the configuration that names its backend.
    pub fn learn(&mut self, verdicts: &[BackendHealth]) {
        for BackendHealth { pool, backend, healthy, .. } in verdicts {
            let known = self.verdicts.entry(pool.clone()).or_default();
            known.insert(*backend, *healthy);
            if let Some(choice) = self.choices.get_mut(pool) {
                choice.set_health(|address| known.get(&address) != Some(&false));
            }
        }
    }

    pub fn verdict(&self, pool: &str, backend: SocketAddr) -> Option<bool> {
        self.verdicts.get(pool)?.get(&backend).copied()
    }

    pub fn is_healthy(&self, pool: &str, backend: SocketAddr) -> bool {
        self.verdict(pool, backend).unwrap_or(true)
    }

    /// A backend that is not among those `tried` for this connection.
    pub fn pick(&mut self, pool: &str, client: IpAddr, tried: &[SocketAddr]) -> Result<Lease, Reason> {
        self.choices.get_mut(pool).ok_or(Reason::NoBackend)?.pick(client, tried)
    }

    pub fn has_news(&self) -> bool {
        self.has_news.get()
    }

    /// Offers the loads that have changed. Those that `send` does not take are offered again.
    pub fn report(&mut self, send: impl FnOnce(Vec<BackendLoad>) -> bool) {
        let changed = || self.tallies.iter().filter(|(_, tally)| tally.has_news());
        let loads: Vec<_> = changed().map(|((pool, backend), tally)| tally.load(pool, *backend)).collect();
        if loads.is_empty() || send(loads) {
            self.has_news.set(false);
            changed().for_each(|(_, tally)| tally.mark_reported());
            self.forget_idle();
        }
    }

    fn forget_idle(&mut self) {
        self.tallies.retain(|_, tally| Rc::strong_count(tally) > 1 || tally.has_news());
    }
}
