//! The ports and sockets by which plaintext leaves the workers, and the balancer's ports. Nothing here can refuse a
//! configuration: what cannot be used is down, and is tried again.

mod balancer;
mod held;
mod roles;
mod ties;
mod tunnel;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use margay_model::Config;
use margay_model::config::{Mac, OutputType};
use margay_model::message::supervisor::{Handout, MonitorShare, PortQueue};
use margay_os::Folder;
use margay_os::links::{Interface, Watcher};
use margay_port::Purpose;
use mio::unix::SourceFd;
use mio::{Interest, Registry};

use self::balancer::BalancerOffer;
use self::held::{Duty, Held, fit_for_plaintext};
use self::ties::Ties;
use self::tunnel::Route;
use super::bridge::{LINKS, find, interfaces};
use crate::describe;

/// Trying to open a port changes its flags, and the news of that must not bring on the next try.
const RETRY: Duration = Duration::from_millis(900);

pub struct Monitor {
    ties: Ties,
    watcher: Option<Watcher>,
    /// By port.
    held: BTreeMap<String, Held>,
    openings: u64,
    /// The openings that failed within `RETRY`, with when and why.
    failures: Vec<(Duty, Instant, String)>,
    /// By the name of their output or loop.
    offers: BTreeMap<String, Offer>,
    /// By port.
    balancer_offers: BTreeMap<String, BalancerOffer>,
    /// By balancer port, whether or not it is open, so that its flows outlast workers and openings.
    flow_tables: BTreeMap<String, Option<OwnedFd>>,
    /// Why each of these ports carries nothing.
    faults: BTreeMap<String, String>,
    /// Which mirror ports are off because of their hardware address, in words.
    pub changed_hardware: Option<String>,
}

/// What the workers were given. A port comes with the serial of its opening.
#[derive(PartialEq)]
enum Offer {
    Mirror(Result<(String, u64), String>),
    Tunnel(Result<Route, String>),
    Loop(Result<[(String, u64); 2], String>),
}

impl Monitor {
    pub fn new(state: Folder) -> Monitor {
        let (watcher, held, openings, failures, offers, faults, changed_hardware) = Default::default();
        let (ties, (balancer_offers, flow_tables)) = (Ties::load(state), Default::default());
        Monitor {
            ties,
            watcher,
            held,
            openings,
            failures,
            offers,
            balancer_offers,
            flow_tables,
            faults,
            changed_hardware,
        }
    }

    /// Gives up the ports that `next` has no such use for, so that a bridge or a stack can take them. Returns whether
    /// the workers need their shares of `current` again first, to let go of rings.
    pub fn release_unwanted(&mut self, current: &Config, next: &Config) -> bool {
        let duties = duties(next);
        let unwanted = self.held.extract_if(.., |_, held| duties.iter().all(|(duty, _)| *duty != held.duty));
        unwanted.filter(|(_, held)| held.has_rings()).count() > 0 && self.offer(current)
    }

    pub fn close(&mut self) {
        self.held.clear();
    }

    /// Brings everything in line with the configuration and the interfaces. Returns whether the workers need their
    /// shares again. The first `balancing` workers serve the balancer's ports.
    pub fn converge(&mut self, config: &Config, workers: &[u16], balancing: u16, registry: &Registry) -> bool {
        let duties = duties(config);
        self.held.retain(|_, held| duties.iter().any(|(duty, _)| *duty == held.duty));
        self.flow_tables.retain(|port, _| balancer::duties(config).any(|duty| duty.port == *port));
        // Without it a change shows at the next tick.
        self.watcher = self.watcher.take().or_else(|| (!duties.is_empty()).then(|| watch(registry).ok())?);
        self.watcher.iter().for_each(Watcher::drain);
        let mut all = Vec::new();
        if !duties.is_empty() {
            let Ok(listed) = interfaces() else { return self.offer(config) };
            all = listed;
        }
        let (openings, mut changed) = (self.openings, Vec::new());
        self.faults.clear();
        for (duty, configured) in &duties {
            let mirror_mac = find(&all, &duty.port).and_then(|it| it.mac).filter(|_| duty.purpose == Purpose::Mirror);
            let outcome = mirror_mac
                .map_or(Ok(()), |mac| self.ties.check(&duty.port, Mac(mac), *configured))
                .inspect_err(|why| changed.push(why.clone()))
                .and_then(|()| match duty.purpose {
                    Purpose::Balancer => self.hold_balancer_port(duty, &all, balancing),
                    _ => self.hold(duty, fit_for_plaintext(&duty.port, &all, config)?, workers),
                });
            match outcome {
                Ok(()) => mirror_mac.into_iter().for_each(|mac| self.ties.learn(&duty.port, Mac(mac))),
                Err(why) => {
                    self.held.remove(&duty.port);
                    self.faults.insert(duty.port.clone(), why);
                }
            }
        }
        self.ties.save();
        self.changed_hardware = (!changed.is_empty()).then(|| changed.join("; "));
        if self.openings != openings {
            // Opening a port brings it up.
            all = interfaces().unwrap_or(all);
        }
        for port in self.held.keys().filter(|port| !find(&all, port).is_some_and(|it| it.has_link)) {
            self.faults.insert(port.clone(), format!("{port} has no link"));
        }
        self.offer(config)
    }

    pub fn share_of(&self, worker: u16) -> (MonitorShare, Vec<OwnedFd>) {
        let (mut share, mut fds) = (MonitorShare::default(), Vec::new());
        for (name, offer) in &self.offers {
            let before = fds.len();
            let mut queue = |(port, _): &(String, u64)| self.queue_of(port, worker, &mut fds);
            let handout = match offer {
                Offer::Mirror(port) => port.clone().and_then(|port| Ok(Handout::Mirror(queue(&port)?))),
                Offer::Loop(ports) => ports.clone().and_then(|[a, b]| Ok(Handout::Loop([queue(&a)?, queue(&b)?]))),
                Offer::Tunnel(route) => route.clone().and_then(|route| {
                    fds.push(route.socket().map_err(|error| format!("no socket: {}", describe(&error)))?);
                    Ok(Handout::Datagrams)
                }),
            };
            let handout = handout.unwrap_or_else(|why| {
                fds.truncate(before);
                if matches!(offer, Offer::Loop(_)) { Handout::LoopDown(why) } else { Handout::OutputDown(why) }
            });
            share.push((name.clone(), handout));
        }
        share.extend(self.balancer_share_of(worker, &mut fds));
        (share, fds)
    }

    fn hold(&mut self, duty: &Duty, interface: &Interface, workers: &[u16]) -> Result<(), String> {
        if let Some(held) = self.held.get_mut(&duty.port)
            && held.fits(interface)
            && held.port.seat(workers)
        {
            held.mac = interface.mac;
            return Ok(());
        }
        self.failures.retain(|(_, when, _)| when.elapsed() < RETRY);
        if let Some((.., why)) = self.failures.iter().find(|(failed, ..)| failed == duty) {
            return Err(why.clone());
        }
        let earlier = self.held.remove(&duty.port);
        if earlier.as_ref().is_some_and(Held::has_rings) {
            // The workers let go of the rings only once they hear that the port is down.
            return Err(format!("{} is being opened again", duty.port));
        }
        self.openings += 1;
        let held = Held::open(duty, interface, earlier, workers, self.openings)
            .inspect_err(|why| self.failures.push((duty.clone(), Instant::now(), why.clone())))?;
        self.held.insert(duty.port.clone(), held);
        Ok(())
    }

    /// Returns whether the offers have changed.
    fn offer(&mut self, config: &Config) -> bool {
        // A loop keeps a port that has no link: its heartbeat judges that.
        let port = |port: &str, needs_link: bool| match (self.held.get(port), self.faults.get(port)) {
            (Some(held), fault) if fault.is_none() || !needs_link => Ok((port.to_owned(), held.serial)),
            (_, fault) => Err(fault.cloned().unwrap_or_else(|| format!("{port} is not open"))),
        };
        let mut offers = BTreeMap::new();
        for output in config.outputs.iter().filter(|output| output.enabled) {
            let offer = match (output.kind, &output.port, output.address) {
                (OutputType::Port, Some(name), _) => Offer::Mirror(port(name, true)),
                (OutputType::Vxlan, _, Some(to)) => {
                    Offer::Tunnel(Route::find(to).map_err(|error| format!("cannot reach {to}: {}", describe(&error))))
                }
                _ => continue,
            };
            offers.insert(output.name.clone(), offer);
        }
        for it in config.loops.iter().filter(|it| it.enabled) {
            let ports = port(&it.inside, false).and_then(|inside| Ok([inside, port(&it.outside, false)?]));
            offers.insert(it.name.clone(), Offer::Loop(ports));
        }
        (std::mem::replace(&mut self.offers, offers) != self.offers) | self.offer_balancer_ports()
    }

    fn queue_of(&self, port: &str, worker: u16, fds: &mut Vec<OwnedFd>) -> Result<PortQueue, String> {
        let queue = self.held.get(port).and_then(|held| held.port.queue(worker));
        let queue = queue.ok_or_else(|| format!("{port} has no queue for this worker"))?;
        let queue = queue.try_clone().map_err(|error| format!("{port}: {}", describe(&error)))?;
        let description = serde_json::to_string(&queue.description).map_err(|error| error.to_string())?;
        let descriptors = queue.descriptors.len();
        fds.extend(queue.descriptors);
        Ok(PortQueue { description, descriptors })
    }
}

/// Each with the hardware address that is configured for it.
fn duties(config: &Config) -> Vec<(Duty, Option<Mac>)> {
    let duty = |port: &str, purpose, driver| Duty { port: port.into(), purpose, driver };
    let mirrors = config.outputs.iter().filter(|output| output.enabled && output.kind == OutputType::Port);
    let mirrors =
        mirrors.filter_map(|it| Some((duty(it.port.as_ref()?, Purpose::Mirror, it.driver), it.hardware_address)));
    let loops = config.loops.iter().filter(|it| it.enabled);
    let loops = loops.flat_map(|it| it.ports().map(|port| duty(port, Purpose::Loop, it.driver)));
    mirrors.chain(loops.chain(balancer::duties(config)).map(|duty| (duty, None))).collect()
}

fn watch(registry: &Registry) -> io::Result<Watcher> {
    let watcher = Watcher::new()?;
    registry.register(&mut SourceFd(&watcher.as_raw_fd()), LINKS, Interest::READABLE)?;
    Ok(watcher)
}
