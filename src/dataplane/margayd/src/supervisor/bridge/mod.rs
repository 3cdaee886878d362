//! The bridge's ports. The supervisor holds them, so frames wait in their rings while a worker restarts.

mod fallback;
mod following;
mod wiring;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use margay_model::config::{self, OnStop};
use margay_model::message::supervisor::{PortRole, PortStatus, Ports};
use margay_os::links::{self, Interface, Watcher};
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};

use self::following::Follower;
use self::wiring::{Wiring, refusal, usable};
pub(super) use self::wiring::{claimable, interfaces, port_driver};
use crate::{describe, log};

pub const LINKS: Token = Token(usize::MAX - 1);

/// When dropped, it leaves the ports as `bridge.on_stop` says. The workers must be gone by then.
#[derive(Default)]
pub struct Bridge {
    settings: config::Bridge,
    wiring: Option<Wiring>,
    /// One for each pair.
    followers: Vec<Follower>,
    watcher: Option<Watcher>,
    /// Which ports have no link, in words.
    pub fault: Option<String>,
}

/// A change that can still be abandoned.
pub enum Plan {
    Keep,
    Replace(Option<Wiring>),
}

impl Bridge {
    /// Whether every port could be used. Nothing is opened meanwhile.
    pub fn check(settings: &config::Bridge) -> Result<(), String> {
        let all = if settings.pairs.is_empty() { Vec::new() } else { interfaces()? };
        settings.ports().try_for_each(|name| usable(name, &all).map(drop))
    }

    /// Opens the ports that are new, beside those in use.
    pub fn plan(&mut self, settings: &config::Bridge, workers: u16, registry: &Registry) -> Result<Plan, String> {
        if settings.pairs.is_empty() {
            return Ok(if self.is_on() { Plan::Replace(None) } else { Plan::Keep });
        }
        let all = interfaces()?;
        if self.wiring.as_ref().is_some_and(|wiring| wiring.serves(settings, workers, &all)) {
            return Ok(Plan::Keep);
        }
        Bridge::check(settings)?;
        self.watch(registry).map_err(|error| format!("cannot watch the links: {}", describe(&error)))?;
        Ok(Plan::Replace(Some(Wiring::open(settings, workers, self.wiring.as_ref(), &all)?)))
    }

    /// Returns whether the workers need their ports again.
    pub fn commit(&mut self, plan: Plan, settings: &config::Bridge) -> bool {
        self.settings = settings.clone();
        let Plan::Replace(wiring) = plan else { return false };
        self.release_held();
        self.wiring = wiring;
        self.followers = vec![Follower::new(Instant::now()); settings.pairs.len()];
        for name in settings.ports() {
            if let Err(error) = take_from_fallback(name) {
                log(refusal(name, &format!("its kernel bridge stays: {}", describe(&error))));
            }
        }
        true
    }

    pub fn is_on(&self) -> bool {
        self.wiring.is_some()
    }

    pub fn share_of(&self, worker: u16) -> io::Result<Option<(Ports, Vec<OwnedFd>)>> {
        let Some(wiring) = &self.wiring else { return Ok(None) };
        let left = Duration::from_secs(self.settings.adopt_seconds.into()).saturating_sub(wiring.since.elapsed());
        wiring.share_of(worker, left.as_millis() as u64)
    }

    pub fn follow_links(&mut self) {
        self.watcher.iter().for_each(Watcher::drain);
        if let Ok(all) = if self.is_on() { links::list() } else { Ok(Vec::new()) } {
            self.follow(&all, Instant::now());
            self.fault = self.missing_links(&all);
        }
    }

    /// Opens a port again whose interface was removed and has come back. Returns whether one was.
    pub fn recover(&mut self, registry: &Registry) -> bool {
        let Some(workers) = self.wiring.as_ref().map(Wiring::workers) else { return false };
        let settings = self.settings.clone();
        let plan = self.plan(&settings, workers, registry);
        plan.map_err(|why| self.fault = Some(why)).is_ok_and(|plan| self.commit(plan, &settings))
    }

    /// Every interface, and then the bridge's ports that are gone.
    pub fn describe(&self) -> Result<Vec<PortStatus>, String> {
        let mut all = interfaces()?;
        let gone: Vec<_> = self.settings.ports().filter(|name| find(&all, name).is_none()).collect();
        all.extend(gone.into_iter().map(|name| Interface { name: name.into(), ..Interface::default() }));
        Ok(all.iter().map(|interface| self.status_of(interface, &all)).collect())
    }

    pub fn announce(&self) {
        for pair in self.wiring.iter().flat_map(|wiring| wiring.ports.chunks_exact(2)) {
            let [inside, outside] = [&pair[0], &pair[1]].map(|it| format!("{} ({})", it.name, it.opened.driver.name()));
            log(format_args!("bridging {inside} inside to {outside} outside"));
        }
    }

    fn status_of(&self, interface: &Interface, all: &[Interface]) -> PortStatus {
        let place = self.settings.ports().position(|name| name == interface.name);
        let opened = place.and_then(|place| Some(&self.wiring.as_ref()?.ports.get(place)?.opened));
        PortStatus {
            name: interface.name.clone(),
            mac: interface.mac.map(|mac| mac.map(|byte| format!("{byte:02x}")).join(":")),
            mtu: interface.mtu,
            link: interface.has_link,
            held_down: place.is_some_and(|place| self.is_held(place)),
            speed_mbit: interface.has_link.then(|| links::speed_mbit(interface)).flatten(),
            addresses: interface.addresses.clone(),
            usable: place.is_some() || usable(&interface.name, all).is_ok(),
            pair: place.map(|place| place / 2),
            role: place.map(|place| [PortRole::Inside, PortRole::Outside][place % 2]),
            driver: opened.map(|opened| opened.driver.name().into()),
            zero_copy: opened.is_some_and(|opened| opened.zero_copy),
            frames_in: interface.frames_in,
            frames_out: interface.frames_out,
            bytes_in: interface.bytes_in,
            bytes_out: interface.bytes_out,
            present: interface.index != 0,
            ..PortStatus::default()
        }
    }

    fn watch(&mut self, registry: &Registry) -> io::Result<()> {
        if self.watcher.is_none() {
            let watcher = Watcher::new()?;
            registry.register(&mut SourceFd(&watcher.as_raw_fd()), LINKS, Interest::READABLE)?;
            self.watcher = Some(watcher);
        }
        Ok(())
    }

    fn follow(&mut self, all: &[Interface], now: Instant) {
        for (pair, follower) in self.settings.pairs.iter().zip(&mut self.followers) {
            let ports = pair.names().map(|name| find(all, name));
            let links = ports.map(|port| port.is_some_and(|port| port.has_link));
            let next = if self.settings.follow_link { follower.next(links, now) } else { Follower::Linked };
            if next.held() != follower.held() {
                follower.held().and_then(|held| ports[held]).into_iter().for_each(|port| set_up(port, true));
                next.held().and_then(|held| ports[held]).into_iter().for_each(|port| set_up(port, false));
            }
            *follower = next;
        }
    }

    fn missing_links(&self, all: &[Interface]) -> Option<String> {
        let fault = |(place, name): (usize, &str)| match find(all, name) {
            None => Some(format!("{name} is gone")),
            Some(_) if self.is_held(place) => Some(format!("{name} is held down to follow its partner")),
            Some(port) => (!port.has_link).then(|| format!("{name} has no link")),
        };
        let faults: Vec<String> = self.settings.ports().enumerate().filter_map(fault).collect();
        (!faults.is_empty()).then(|| faults.join("; "))
    }

    fn is_held(&self, place: usize) -> bool {
        self.followers.get(place / 2).is_some_and(|follower| follower.held() == Some(place % 2))
    }

    fn release_held(&self) {
        let ports = self.wiring.iter().flat_map(|wiring| &wiring.ports).enumerate();
        for (_, port) in ports.filter(|&(place, _)| self.is_held(place)) {
            find(&links::list().unwrap_or_default(), &port.name).into_iter().for_each(|port| set_up(port, true));
        }
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        self.release_held();
        self.wiring = None;
        if self.settings.on_stop == OnStop::Open {
            fallback::raise(&self.settings.pairs);
        }
    }
}

fn take_from_fallback(name: &str) -> io::Result<()> {
    let all = links::list()?;
    find(&all, name).and_then(|port| fallback::holding(port, &all)).map_or(Ok(()), links::remove_bridge)
}

fn set_up(port: &Interface, is_up: bool) {
    if let Err(error) = links::set_up(port, is_up) {
        log(format_args!("cannot set {} {}: {}", port.name, if is_up { "up" } else { "down" }, describe(&error)));
    }
}

pub(super) fn find<'a>(all: &'a [Interface], name: &str) -> Option<&'a Interface> {
    all.iter().find(|interface| interface.name == name)
}
