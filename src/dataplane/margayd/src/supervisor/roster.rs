//! Which roles should run, which do, and when the others are started again.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use margay_model::message::supervisor::{Peer, Role, RoleStatus, ToRole};
use margay_os::link_pair;

use super::accounts::Accounts;
use super::child::Child;

const FIRST_DELAY: Duration = Duration::from_millis(50);
/// Short, because a worker's share of new connections waits for it.
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// For a worker on a bridge, whose share of the link carries nothing meanwhile.
const LONGEST_DARK: Duration = Duration::from_millis(200);
/// A role that ran this long starts its delays afresh.
const STEADY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Roster {
    /// May hold roles that are no longer wanted, until they exit.
    pub running: BTreeMap<Peer, Child>,
    pub restarts: u64,
    wanted: BTreeMap<Peer, Place>,
}

struct Place {
    not_before: Instant,
    delay: Duration,
    restarts: u64,
}

impl Roster {
    pub fn want(&mut self, peer: Peer) {
        self.wanted.entry(peer).or_insert(Place { not_before: Instant::now(), delay: Duration::ZERO, restarts: 0 });
    }

    /// Sends `order` to the chosen roles, which are not started again.
    pub fn dismiss(&mut self, chosen: impl Fn(Peer) -> bool, order: &ToRole, grace: Duration) {
        self.wanted.retain(|&peer, _| !chosen(peer));
        self.running.iter_mut().filter(|(peer, _)| chosen(**peer)).for_each(|(_, child)| child.dismiss(order, grace));
    }

    /// The wanted roles that do not run, each with the time from which it may start.
    pub fn missing(&self) -> impl Iterator<Item = (Peer, Instant)> {
        let missing = self.wanted.iter().filter(|(peer, _)| !self.running.contains_key(peer));
        missing.map(|(&peer, place)| (peer, place.not_before))
    }

    /// Notes that a role failed after running for `life`, and puts off its next start.
    pub fn back_off(&mut self, peer: Peer, life: Duration, carries_link: bool) {
        let Some(place) = self.wanted.get_mut(&peer) else { return };
        place.delay = next_delay(place.delay, life).min(if carries_link { LONGEST_DARK } else { LONGEST_DELAY });
        place.not_before = Instant::now() + place.delay;
        place.restarts += 1;
        self.restarts += 1;
    }

    /// Gives a role that has just started a fresh link to each role that it talks to.
    pub fn wire(&mut self, peer: Peer, accounts: &Accounts) -> std::io::Result<()> {
        let others: Vec<Peer> = self.running.keys().copied().filter(|other| talk(peer.role, other.role)).collect();
        for other in others {
            let (one, another) = link_pair()?;
            for (to, peer, link) in [(peer, other, one), (other, peer, another)] {
                if (to.role, peer.role) == (Role::Recorder, Role::Worker) {
                    self.send(to, &ToRole::Account, vec![accounts.share(peer)?]);
                }
                self.send(to, &ToRole::Link { peer }, vec![link]);
            }
        }
        Ok(())
    }

    /// A role that is not running needs no message: it is told everything when it starts.
    pub fn send(&mut self, peer: Peer, message: &ToRole, fds: Vec<OwnedFd>) {
        if let Some(child) = self.running.get_mut(&peer) {
            child.send(message, fds);
        }
    }

    pub fn is_running(&self, role: Role) -> bool {
        self.running.keys().any(|peer| peer.role == role)
    }

    /// The indices of the workers that run or are wanted, in order.
    pub fn workers(&self) -> Vec<u16> {
        let peers = self.running.keys().chain(self.wanted.keys()).filter(|peer| peer.role == Role::Worker);
        peers.map(|peer| peer.index).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn all_ready(&self) -> bool {
        self.wanted.keys().all(|peer| self.running.get(peer).is_some_and(|child| child.is_ready))
    }

    pub fn status(&self) -> Vec<RoleStatus> {
        let mut peers: Vec<Peer> = self.running.keys().copied().chain(self.missing().map(|(peer, _)| peer)).collect();
        peers.sort_unstable();
        let describe = |peer: Peer| {
            let child = self.running.get(&peer);
            RoleStatus {
                role: peer.role,
                index: peer.index,
                pid: child.map(Child::pid),
                ready: child.is_some_and(|child| child.is_ready && !child.is_dismissed()),
                sandbox: child.and_then(|child| child.sandbox.clone()),
                stack: child.and_then(|child| child.stack.clone()),
                restarts: self.wanted.get(&peer).map_or(0, |place| place.restarts),
            }
        };
        peers.into_iter().map(describe).collect()
    }
}

/// `control` talks to every other role, and so do workers. The rest never talk among themselves.
fn talk(one: Role, other: Role) -> bool {
    one != other && [one, other].iter().any(|role| matches!(role, Role::Control | Role::Worker))
}

fn next_delay(last: Duration, life: Duration) -> Duration {
    if life >= STEADY { FIRST_DELAY } else { (last * 2).clamp(FIRST_DELAY, LONGEST_DELAY) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_a_limit_and_are_forgotten_after_a_steady_run() {
        let delays = std::iter::successors(Some(Duration::ZERO), |&last| Some(next_delay(last, Duration::ZERO)));
        let milliseconds: Vec<u128> = delays.skip(1).take(9).map(|delay| delay.as_millis()).collect();
        assert_eq!(milliseconds, [50, 100, 200, 400, 800, 1600, 3200, 5000, 5000]);
        assert_eq!(next_delay(LONGEST_DELAY, STEADY), FIRST_DELAY);
    }

    #[test]
    fn only_control_and_workers_reach_the_signer() {
        let reach: Vec<Role> = Role::ALL.into_iter().filter(|&role| talk(role, Role::Signer)).collect();
        assert_eq!(reach, [Role::Control, Role::Worker]);
    }
}
