//! From single results to verdicts, by `rise` and `fall`.

use std::collections::HashMap;
use std::net::SocketAddr;

use margay_model::config::{Health, Pool};
use margay_model::message::balancer::BackendHealth;

use super::{Outcome, checked_backends};

#[derive(Default)]
pub struct Verdicts {
    backends: HashMap<(String, SocketAddr), Standing>,
    has_news: bool,
}

#[derive(Default)]
struct Standing {
    rise: u8,
    fall: u8,
    healthy: Option<bool>,
    detail: Option<String>,
    /// The results in a row that contradict `healthy`.
    streak: u8,
    /// The verdict is ours, not inherited.
    is_checked: bool,
    is_news: bool,
}

impl Verdicts {
    /// `known` gives the verdicts from before this process began. All are reported again, since a restarted
    /// `control` begins with a configuration too.
    pub fn configure<'a>(
        &mut self,
        pools: impl IntoIterator<Item = &'a Pool>,
        known: impl Fn(&str, SocketAddr) -> Option<bool>,
    ) {
        let mut old = std::mem::take(&mut self.backends);
        for pool in pools {
            for backend in checked_backends(pool) {
                let key = (pool.name.clone(), backend);
                let inherited = || Standing { healthy: known(&pool.name, backend), ..Standing::default() };
                let standing = old.remove(&key).unwrap_or_else(inherited);
                let Health { rise, fall, .. } = pool.health;
                self.has_news |= standing.is_checked;
                self.backends.insert(key, Standing { rise, fall, is_news: standing.is_checked, ..standing });
            }
        }
    }

    /// A backend's first result is its first verdict.
    pub fn record(&mut self, pool: &str, backend: SocketAddr, outcome: Outcome) {
        let Some(standing) = self.backends.get_mut(&(pool.to_owned(), backend)) else { return };
        let (passed, detail) = (outcome.is_ok(), outcome.err());
        if standing.healthy == Some(!passed) {
            standing.streak += 1;
            if standing.streak < if passed { standing.rise } else { standing.fall } {
                return;
            }
        }
        (standing.streak, standing.is_checked) = (0, true);
        if (standing.healthy, &standing.detail) != (Some(passed), &detail) {
            (standing.healthy, standing.detail) = (Some(passed), detail);
            (standing.is_news, self.has_news) = (true, true);
        }
    }

    /// Offers the verdicts that have changed. Those that `send` does not take are offered again.
    pub fn report(&mut self, send: impl FnOnce(Vec<BackendHealth>) -> bool) {
        if !self.has_news {
            return;
        }
        let news = self.backends.iter().filter(|(_, standing)| standing.is_news).filter_map(|(key, standing)| {
            let (pool, backend) = key.clone();
            Some(BackendHealth { pool, backend, healthy: standing.healthy?, detail: standing.detail.clone() })
        });
        if send(news.collect()) {
            self.backends.values_mut().for_each(|standing| standing.is_news = false);
            self.has_news = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use margay_model::config::Backend;

    use super::*;

    /// Each `+` or `-` is a result. What comes back has `U` or `D` where a verdict was reported.
    fn verdicts(known: Option<bool>, results: &str) -> String {
        let backend = Backend::default();
        let health = Health { rise: 3, fall: 2, ..Health::default() };
        let pool = Pool { backends: vec![backend.clone()], health, ..Pool::default() };
        let mut verdicts = Verdicts::default();
        verdicts.configure([&pool], |_, _| known);
        let step = |result| {
            verdicts.record("", backend.address, if result == '+' { Ok(()) } else { Err("refused".into()) });
            verdicts.report(|_| false);
            let mut seen = '.';
            verdicts.report(|news| {
                seen = if news[0].healthy { 'U' } else { 'D' };
                true
            });
            seen
        };
        results.chars().map(step).collect()
    }

    #[test]
    fn only_a_run_of_results_changes_a_verdict() {
        assert_eq!(verdicts(None, "+-+--++-+++"), "U...D.....U");
    }

    #[test]
    fn the_first_result_decides_unless_a_verdict_is_inherited() {
        assert_eq!(verdicts(None, "--"), "D.");
        assert_eq!(verdicts(Some(true), "--"), ".D");
        assert_eq!(verdicts(Some(false), "+++"), "..U");
    }
}
