//! One configured loop: its settings, its state and its counts.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use margay_model::config::{Loop, OnFailure};
use margay_model::message::monitor::OutputReport;
use margay_model::{Failure, Reason, Side, Sides};
use margay_monitor::inline::{self, Settings, Verdict};
use margay_port::{Abilities, loop_mac};

use super::cable::Cable;

/// What every port can do, for the moment in which a new loop has none.
const PLAIN_PORT: Abilities = Abilities { mtu: 1500, segments: false, checksums: false };
/// How often an idle loop reports its round trip.
const REPORT_INTERVAL: Duration = Duration::from_secs(5);

pub struct Member {
    pub config: Loop,
    pub inline: inline::Loop,
    pub cable: Option<usize>,
    pub is_configured: bool,
    /// The passages that are open.
    pub users: usize,
    pub has_news: bool,
    /// Why its ports could not be opened.
    fault: Option<String>,
    counts: OutputReport,
    next_report: Instant,
}

impl Member {
    pub fn new(config: Loop, worker: usize, now: Instant) -> Member {
        // The standard library draws this hasher's key from the system.
        let seed = RandomState::new().hash_one(worker);
        Member {
            inline: inline::Loop::new(settings(&config, worker, None, seed), now),
            config,
            cable: None,
            is_configured: true,
            users: 0,
            has_news: true,
            fault: None,
            counts: OutputReport::default(),
            next_report: now + REPORT_INTERVAL,
        }
    }

    /// Follows a change of the configuration or of the ports. Open flows go on, unless there is a fault.
    pub fn refit(&mut self, worker: usize, abilities: Option<Sides<Abilities>>, fault: Option<String>) {
        self.inline.configure(settings(&self.config, worker, abilities, self.inline.settings().seed));
        if fault.is_some() {
            self.inline.declare_dead();
        }
        (self.fault, self.has_news) = (fault, true);
    }

    /// Takes the loop out of service. Its open flows go on without it if they `may_go_on`, or if it fails open.
    pub fn retire(&mut self, may_go_on: bool) {
        let settings = self.inline.settings().clone();
        self.inline.configure(Settings { fails_open: settings.fails_open || may_go_on, ..settings });
        self.inline.declare_dead();
        (self.is_configured, self.cable) = (false, None);
    }

    pub fn flush(&mut self, cable: Option<&mut Cable>, now: Instant) -> Instant {
        if self.next_report <= now {
            self.has_news |= self.inline.is_up();
            self.next_report = now + REPORT_INTERVAL;
        }
        match cable {
            Some(cable) => cable.transmit(&mut self.inline, now),
            // Without ports every frame is lost, the heartbeats too.
            None => self.inline.flush(now, &mut |_, _, _| true),
        }
    }

    pub fn count(&mut self) -> &mut OutputReport {
        self.has_news = true;
        &mut self.counts
    }

    pub fn why_down(&self) -> Option<&str> {
        (!self.inline.is_up()).then(|| self.fault.as_deref().unwrap_or("no heartbeat comes back through the IPS"))
    }

    pub fn failure(&self, verdict: Verdict) -> Failure {
        let reason = match verdict {
            Verdict::Drop => Reason::IpsDrop,
            Verdict::Reset => Reason::IpsReset,
            Verdict::Down => Reason::IpsDown,
        };
        reason.because(format!("loop {:?}", self.config.name))
    }

    pub fn take_report(&mut self) -> OutputReport {
        self.has_news = false;
        OutputReport {
            name: self.config.name.clone(),
            down: self.why_down().map(str::to_owned),
            round_trip_micros: self.inline.round_trip().map(|time| time.as_micros() as u64),
            ..std::mem::take(&mut self.counts)
        }
    }
}

fn settings(config: &Loop, worker: usize, abilities: Option<Sides<Abilities>>, seed: u64) -> Settings {
    Settings {
        macs: Sides { client: loop_mac(worker, Side::Client), origin: loop_mac(worker, Side::Origin) },
        abilities: abilities.unwrap_or(Sides { client: PLAIN_PORT, origin: PLAIN_PORT }),
        vlan: config.vlan,
        port_map: config.port_map.iter().map(|map| (map.from, map.to)).collect(),
        fails_open: config.on_failure == OnFailure::Open,
        hold: Duration::from_millis(config.hold_millis.into()),
        heartbeat: Duration::from_millis(config.heartbeat_millis.into()),
        seed,
    }
}
