//! Where plaintext leaves a worker.

mod attachment;
mod backlog;
mod device;
pub mod feed;
mod filter;
mod flows;
mod outlet;
mod sender;
mod test_flow;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use margay_model::Config;
use margay_model::config::{CAPTURE_OUTPUT, Output, OutputType};
use margay_model::counters::{Counter, Counters};
use margay_model::message::monitor::{CaptureFilter, OutputReport};

pub use self::attachment::{LoopPorts, MonitorPorts};
use self::device::Device;
use self::feed::Feeds;
use self::filter::Filter;
pub(crate) use self::flows::{Opening, Tapped};
use self::outlet::Outlet;

/// Nothing tells a worker that a stream's reader has come or gone.
const READER_CHECK: Duration = Duration::from_millis(500);

/// The out-of-band outputs.
#[derive(Default)]
pub struct Outputs {
    pub feeds: Feeds,
    pub(crate) counters: Counters,
    worker: u16,
    outlets: Vec<Outlet>,
    last_serial: u32,
    switched_off: Vec<String>,
    filter: Option<Filter>,
    /// Devices that came before their output's configuration.
    unclaimed: MonitorPorts,
    /// The last counts of outputs that are gone.
    parting: Vec<OutputReport>,
    has_streams: bool,
}

impl Outputs {
    pub fn new(worker: u16) -> Outputs {
        Outputs { worker, ..Outputs::default() }
    }

    /// Switching an output off stops the plaintext of open flows too, and what waits for it.
    pub(crate) fn configure(&mut self, config: &Config) {
        self.feeds.configure(config);
        let (mut wanted, off): (Vec<Output>, Vec<Output>) = config.outputs.iter().cloned().partition(|it| it.enabled);
        self.switched_off = off.into_iter().map(|output| output.name).collect();
        self.has_streams = wanted.iter().any(|output| output.kind == OutputType::PcapOverIp);
        wanted.extend(config.mirror.pcap.as_ref().map(|_| outlet::file_settings(&config.mirror)));

        let is_same = |one: &Output, other: &Output| one.name == other.name && one.kind == other.kind;
        self.remove(|old| old.name != CAPTURE_OUTPUT && !wanted.iter().any(|new| is_same(old, new)));
        for settings in wanted {
            match self.outlets.iter_mut().find(|outlet| is_same(&outlet.settings, &settings)) {
                Some(outlet) => outlet.configure(settings),
                None => self.add(settings),
            }
        }
        self.claim();
    }

    /// Flows that begin from now on are captured if they match.
    pub(crate) fn set_capture(&mut self, filter: Option<CaptureFilter>) {
        self.remove(|settings| settings.name == CAPTURE_OUTPUT);
        self.feeds.set_capturing(filter.is_some());
        self.filter = filter.map(Filter::new);
        if self.filter.is_some() {
            self.add(outlet::capture_settings());
        }
    }

    pub(crate) fn attach(&mut self, ports: MonitorPorts) {
        self.unclaimed = ports;
        self.claim();
    }

    /// Open flows and waiting frames stay, for the devices that come next.
    pub(crate) fn detach(&mut self) {
        self.unclaimed = MonitorPorts::default();
        self.outlets.iter_mut().filter_map(|outlet| outlet.sender.as_mut()).for_each(|sender| sender.detach());
    }

    /// Sends what it can, and counts the rest as lost.
    pub(crate) fn finish(&mut self) {
        self.detach();
        self.remove(|settings| settings.kind != OutputType::PcapOverIp);
    }

    /// Sends what the flows have written. Returns when more is due.
    pub(crate) fn flush(&mut self, now: Instant) -> Option<Instant> {
        let mut due = self.has_streams.then(|| now + READER_CHECK);
        for outlet in &mut self.outlets {
            let retry = outlet.sender.as_mut().and_then(|sender| sender.flush(now));
            due = due.into_iter().chain(retry).min();
            count_dropped(outlet, &mut self.counters);
            outlet.check(&mut self.feeds);
        }
        due
    }

    pub(crate) fn has_news(&self) -> bool {
        !self.parting.is_empty() || self.outlets.iter().any(Outlet::has_news)
    }

    /// One for each output that is new, has carried something, or has gone down or come up.
    pub fn take_reports(&mut self) -> Vec<OutputReport> {
        let mut reports = std::mem::take(&mut self.parting);
        let changed = self.outlets.iter_mut().filter(|outlet| outlet.has_news());
        reports.extend(changed.map(|outlet| outlet.take_report(&mut self.feeds)));
        reports
    }

    fn add(&mut self, settings: Output) {
        self.last_serial = self.last_serial.wrapping_add(1);
        self.outlets.push(Outlet::new(self.last_serial, settings, self.worker));
    }

    fn remove(&mut self, is_meant: impl Fn(&Output) -> bool) {
        for mut outlet in self.outlets.extract_if(.., |outlet| is_meant(&outlet.settings)) {
            outlet.sender.iter_mut().for_each(|sender| sender.discard());
            count_dropped(&mut outlet, &mut self.counters);
            self.parting.push(OutputReport { down: None, ..outlet.take_report(&mut self.feeds) });
        }
    }

    fn claim(&mut self) {
        let MonitorPorts { mirrors, datagrams, down, .. } = &mut self.unclaimed;
        for Outlet { name, sender, .. } in &mut self.outlets {
            let Some(sender) = sender else { continue };
            let device = match sender.vni {
                None => take_named(mirrors, name).map(Device::port),
                Some(_) => take_named(datagrams, name).map(Device::Tunnel),
            };
            if let Some(device) = take_named(down, name).map(Err).or(device.map(Ok)) {
                sender.attach(device);
            }
        }
    }
}

fn count_dropped(outlet: &mut Outlet, counters: &mut Counters) {
    if let Some(sender) = outlet.sender.as_mut().filter(|sender| sender.lost > 0) {
        outlet.counts.lost += sender.lost;
        counters.add(Counter::MirrorBytesLost, std::mem::take(&mut sender.lost));
    }
}

fn take_named<T>(entries: &mut Vec<(String, T)>, name: &str) -> Option<T> {
    let index = entries.iter().position(|(entry, _)| entry == name)?;
    Some(entries.swap_remove(index).1)
}
