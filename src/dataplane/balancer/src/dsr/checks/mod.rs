//! Health checks that go where clients' frames go: to the virtual address, at the backend's hardware address.

mod attempt;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use margay_model::config::Pool;
use margay_port::hook::Replies;
use margay_wire::frame::{Layout, Mac};

use self::attempt::{Attempt, Route, Stack};
use super::directory::Slot;
use super::memory::Memory;
use super::plan::{Plan, Server};
use crate::health::{Outcome, checked_backends};

/// While a check is under way, the mailbox is read this often.
const POLL: Duration = Duration::from_millis(5);
/// So that the replies to one poll's checks fit the mailbox.
const STARTS_PER_POLL: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checked {
    pub pool: String,
    pub backend: SocketAddr,
    pub outcome: Outcome,
}

pub struct Checks {
    stack: Stack,
    targets: HashMap<Slot, Target>,
    /// Whose attempt each local port was given to.
    ports: HashMap<u16, Slot>,
    deadline: Option<Instant>,
    /// The latest of each backend.
    results: HashMap<Slot, Checked>,
}

struct Target {
    pool: Rc<Pool>,
    backend: SocketAddr,
    /// One for each virtual server of the pool. A check tries them in turn, and all must pass.
    routes: Rc<[Route]>,
    next_route: usize,
    /// When the check that is under way, or the next, begins.
    due: Instant,
    attempt: Option<Box<Attempt>>,
}

impl Checks {
    pub fn new(mac: Mac, mtu: usize, random: [u8; 16]) -> Checks {
        let stack = Stack::new(mac, mtu, random);
        Checks { stack, targets: HashMap::new(), ports: HashMap::new(), deadline: None, results: HashMap::new() }
    }

    /// Checks that are still wanted as they are carry on.
    pub fn configure(&mut self, plan: &Plan, now: Instant) {
        let mut old = std::mem::take(&mut self.targets);
        for (index, group) in plan.groups.iter().enumerate() {
            let servers = plan.servers.iter().filter(|server| server.enabled && server.group == index);
            let mut routes: Vec<_> = servers.filter_map(|server| route(server, &group.pool)).collect();
            routes.dedup();
            let (routes, checked): (Rc<[Route]>, Vec<_>) = (routes.into(), checked_backends(&group.pool).collect());
            for member in group.members.iter().filter(|member| !routes.is_empty() && checked.contains(&member.address))
            {
                let (pool, backend, routes) = (group.pool.clone(), member.address, routes.clone());
                let target = match old.remove(&member.slot) {
                    Some(old) if old.routes == routes && old.pool.health == pool.health => Target { pool, ..old },
                    _ => Target { pool, backend, routes, next_route: 0, due: now, attempt: None },
                };
                self.targets.insert(member.slot, target);
            }
        }
        self.ports.retain(|_, slot| self.targets.get(slot).is_some_and(|target| target.attempt.is_some()));
        self.deadline = Some(now);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub fn run(&mut self, memory: &Memory, now: Instant, replies: &mut Replies) {
        if self.deadline.is_none_or(|deadline| now < deadline) {
            return;
        }
        let mut waiting: Vec<_> =
            self.targets.iter_mut().filter(|(_, it)| it.attempt.is_none() && it.due <= now).collect();
        waiting.sort_unstable_by_key(|(_, target)| target.due);
        for (&slot, target) in waiting.into_iter().take(STARTS_PER_POLL) {
            if target.next_route == 0 {
                target.due = now;
            }
            let port = self.stack.next_port(|port| self.ports.contains_key(&port));
            match Attempt::new(&self.stack, &target.pool, target.routes[target.next_route], port, now) {
                Ok(attempt) => {
                    target.attempt = Some(Box::new(attempt));
                    self.ports.insert(port, slot);
                }
                Err(why) => self.results.extend(target.conclude(Err(why)).map(|checked| (slot, checked))),
            }
        }
        for (port, slot) in self.ports.clone() {
            self.advance(port, slot, memory, now, replies);
        }
        self.deadline = self.targets.values().map(|target| target.due.max(now + POLL)).min();
    }

    pub fn receive(&mut self, frame: &[u8], layout: &Layout, memory: &Memory, now: Instant, replies: &mut Replies) {
        let Some(((header, payload), path)) = layout.tcp(frame).zip(layout.path()) else { return };
        let port = header.destination_port;
        if let Some(&slot) = self.ports.get(&port)
            && let Some(attempt) = self.targets.get_mut(&slot).and_then(|target| target.attempt.as_mut())
            && attempt.receive(&mut self.stack, &path, &header, payload, now)
        {
            self.advance(port, slot, memory, now, replies);
        } else if let Some((back, reset)) = path.for_reply().zip(margay_tcp::reset_for(&header, payload.len())) {
            replies.push_tcp(&back, &reset, &[]);
        }
    }

    pub fn take_results(&mut self) -> Vec<Checked> {
        self.results.drain().map(|(_, checked)| checked).collect()
    }

    fn advance(&mut self, port: u16, slot: Slot, memory: &Memory, now: Instant, replies: &mut Replies) {
        let Some(target) = self.targets.get_mut(&slot) else { return };
        let Some(attempt) = &mut target.attempt else { return };
        if let Some(outcome) = attempt.advance(&mut self.stack, memory.directory().mac(slot), now, replies) {
            self.ports.remove(&port);
            self.results.extend(target.conclude(outcome).map(|checked| (slot, checked)));
        }
    }
}

impl Target {
    /// Ends an attempt, and with the last or a failed one the check.
    fn conclude(&mut self, outcome: Outcome) -> Option<Checked> {
        let outcome = outcome.map_err(|why| format!("{}: {why}", self.routes[self.next_route].to));
        self.attempt = None;
        self.next_route += 1;
        if outcome.is_ok() && self.next_route < self.routes.len() {
            return None;
        }
        self.next_route = 0;
        self.due += Duration::from_millis(self.pool.health.interval_millis.into());
        Some(Checked { pool: self.pool.name.clone(), backend: self.backend, outcome })
    }
}

fn route(server: &Server, pool: &Pool) -> Option<Route> {
    let to = SocketAddr::new(server.listen.ip(), pool.health.port.unwrap_or(server.listen.port()));
    Some(Route { tags: server.tags, from: server.source?, to })
}
