//! The three methods of choosing within a pool.

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use margay_model::Reason;
use margay_model::config::{BackendState, Method, Pool};

use super::lease::{Lease, Tally};
use crate::maglev::{Maglev, hash_address, mix};

/// How often a hash is drawn again when its backend is busy or was tried.
const REHASHES: usize = 32;

pub struct Choice {
    pub pool: Pool,
    /// The active backends.
    members: Vec<Member>,
    /// For the regular backends, then the emergency ones. Each is made when it is first needed.
    tables: [Option<Maglev>; 2],
}

struct Member {
    address: SocketAddr,
    weight: u16,
    emergency: bool,
    healthy: bool,
    tally: Rc<Tally>,
    /// How far it is behind its share of turns.
    credit: i64,
}

impl Choice {
    pub fn new(pool: &Pool, mut tally: impl FnMut(SocketAddr) -> Rc<Tally>) -> Choice {
        let active = pool.backends.iter().filter(|it| it.state == BackendState::Active && it.weight > 0);
        let members = active.map(|backend| Member {
            address: backend.address,
            weight: backend.weight,
            emergency: backend.emergency,
            healthy: true,
            tally: tally(backend.address),
            credit: 0,
        });
        Choice { pool: pool.clone(), members: members.collect(), tables: [None, None] }
    }

    pub fn set_health(&mut self, is_healthy: impl Fn(SocketAddr) -> bool) {
        for member in self.members.iter_mut().filter(|member| member.healthy != is_healthy(member.address)) {
            member.healthy = !member.healthy;
            self.tables[usize::from(member.emergency)] = None;
        }
    }

    pub fn pick(&mut self, client: IpAddr, tried: &[SocketAddr]) -> Result<Lease, Reason> {
        let is_left = |member: &Member| member.healthy && !tried.contains(&member.address);
        let left = self.members.iter().filter(|member| is_left(member));
        let emergency = left.map(|member| member.emergency).min().ok_or(Reason::NoBackend)?;
        let limit = u64::from(self.pool.max_pending);
        let fits = |member: &Member| is_left(member) && member.emergency == emergency && member.tally.pending() < limit;
        let place = match self.pool.method {
            Method::RoundRobin => self.next_in_turn(fits),
            Method::LeastConnections => self.least_loaded(fits),
            Method::Hash => self.by_hash(client, emergency, fits).or_else(|| self.next_in_turn(fits)),
        };
        let member = &self.members[place.ok_or(Reason::BackendsBusy)?];
        Ok(Lease::new(member.address, member.tally.clone()))
    }

    /// Spreads a heavy backend's turns among the others', rather than giving them in a row.
    fn next_in_turn(&mut self, fits: impl Fn(&Member) -> bool) -> Option<usize> {
        let (mut total, mut best) = (0, None);
        for (place, member) in self.members.iter_mut().enumerate().filter(|(_, member)| fits(member)) {
            member.credit += i64::from(member.weight);
            total += i64::from(member.weight);
            if best.is_none_or(|(_, credit)| member.credit > credit) {
                best = Some((place, member.credit));
            }
        }
        best.map(|(place, _)| place).inspect(|&place| self.members[place].credit -= total)
    }

    /// Equals take turns, or short connections would all go to the first.
    fn least_loaded(&mut self, fits: impl Fn(&Member) -> bool) -> Option<usize> {
        let load = |member: &Member| (member.tally.leases() << u16::BITS) / u64::from(member.weight);
        let least = self.members.iter().filter(|member| fits(member)).map(load).min()?;
        self.next_in_turn(|member| fits(member) && load(member) == least)
    }

    fn by_hash(&mut self, client: IpAddr, emergency: bool, fits: impl Fn(&Member) -> bool) -> Option<usize> {
        let weight = |member: &Member| if member.healthy && member.emergency == emergency { member.weight } else { 0 };
        let table = self.tables[usize::from(emergency)]
            .get_or_insert_with(|| Maglev::new(self.members.iter().map(|member| (member.address, weight(member)))));
        let hashes = std::iter::successors(Some(hash_address(client)), |&hash| Some(mix(hash)));
        hashes.take(REHASHES).filter_map(|hash| table.lookup(hash)).find(|&place| fits(&self.members[place]))
    }
}
