//! Whether the engine and the streaming servers use kernel TLS, judged by the kernel's counters.

use std::time::{Duration, Instant};

use margay_model::Config;
use margay_model::config::ServerKind;
use margay_model::counters::{Counter, Counters};
use margay_model::message::supervisor::KernelTlsStatus;
use serde::Serialize;
use serde_json::{Value, json};

/// By then a worker has reported a key that it handed over.
const REPORT_LAG: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct KernelTls {
    latest: Option<KernelTlsStatus>,
    /// What the workers had counted when this `control` started.
    earlier_sessions: u64,
    /// The kernel's count at that time.
    first_sessions: Option<u64>,
    /// A count of the kernel's that waits for the workers' counts to catch up.
    sample: Option<(Instant, u64)>,
    /// At least this many keys came from others than the workers.
    foreign_sessions: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Path {
    Off,
    Unused,
    Kernel,
    UserSpace,
}

impl KernelTls {
    pub fn resume(&mut self, totals: &Counters) {
        self.earlier_sessions = totals.get(Counter::KernelTlsSessions);
    }

    pub fn note(&mut self, status: Option<KernelTlsStatus>) {
        let sessions = status.as_ref().map_or(0, |status| status.sessions);
        self.first_sessions = Some(self.first_sessions.map_or(sessions, |first| first.min(sessions)));
        self.latest = status;
    }

    pub fn follow(&mut self, totals: &Counters, now: Instant) {
        if let Some((_, sessions)) = self.sample.take_if(|(taken, _)| now >= *taken + REPORT_LAG) {
            let foreign = sessions.saturating_sub(totals.get(Counter::KernelTlsSessions));
            self.foreign_sessions = self.foreign_sessions.max(foreign);
        }
        self.sample = self.sample.or(Some((now, self.sessions())));
    }

    pub fn describe(&self, config: Option<&Config>, totals: &Counters) -> Value {
        let sessions = self.sessions();
        let ours = totals.get(Counter::KernelTlsSessions).min(sessions);
        let path = |is_wanted: fn(&Config) -> bool, taken, refused| match (taken, refused) {
            _ if !config.is_some_and(is_wanted) => Path::Off,
            _ if self.latest.is_none() => Path::UserSpace,
            (0, 0) => Path::Unused,
            (0, _) => Path::UserSpace,
            _ => Path::Kernel,
        };
        json!({
            "available": self.latest.is_some(),
            "counters": self.latest.as_ref().map(|status| status.counters.clone()).unwrap_or_default(),
            "sessions": sessions,
            "engine": path(|config| config.tls.kernel, ours, totals.get(Counter::KernelTlsFallbacks)),
            "streaming": path(|config| config.serving(ServerKind::Stream).next().is_some(), self.foreign_sessions, 0),
        })
    }

    fn sessions(&self) -> u64 {
        let latest = self.latest.as_ref().map_or(0, |status| status.sessions);
        latest.saturating_sub(self.first_sessions.unwrap_or(0)).saturating_add(self.earlier_sessions)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn engine_path(kernel_counts: &[u64], taken: u64, refused: u64) -> Value {
        let (mut watch, mut config, mut totals) = (KernelTls::default(), Config::default(), Counters::default());
        config.tls.kernel = true;
        for &sessions in kernel_counts {
            watch.note(Some(KernelTlsStatus { counters: Default::default(), sessions }));
        }
        totals.add(Counter::KernelTlsSessions, taken);
        totals.add(Counter::KernelTlsFallbacks, refused);
        watch.describe(Some(&config), &totals)["engine"].take()
    }

    #[test]
    fn keys_that_a_worker_has_yet_to_report_are_not_put_down_to_streaming() {
        for (kernel_count, foreign) in [(4, 0), (5, 1)] {
            let (mut watch, mut totals, start) = (KernelTls::default(), Counters::default(), Instant::now());
            watch.note(None);
            watch.note(Some(KernelTlsStatus { counters: Default::default(), sessions: kernel_count }));
            watch.follow(&totals, start);
            watch.follow(&totals, start + REPORT_LAG / 2);
            totals.add(Counter::KernelTlsSessions, 4);
            watch.follow(&totals, start + REPORT_LAG);
            assert_eq!(watch.foreign_sessions, foreign);
        }
    }

    #[test]
    fn the_engine_is_said_to_use_the_kernel_only_if_both_have_counted_it() {
        assert_eq!(engine_path(&[50, 54], 4, 1), "kernel");
        assert_eq!(engine_path(&[50, 50], 4, 0), "unused");
        assert_eq!(engine_path(&[50, 54], 0, 0), "unused");
        assert_eq!(engine_path(&[50, 54], 0, 4), "user_space");
        assert_eq!(engine_path(&[], 0, 0), "user_space");
    }
}
