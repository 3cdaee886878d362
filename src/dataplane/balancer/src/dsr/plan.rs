//! The configuration of one port and the health of its backends, in the form in which frames ask for them.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::rc::Rc;

use margay_model::Config;
use margay_model::config::{Backend, BackendState, Pool, ServerKind, Transport, VirtualServer};
use margay_port::hook::Networks;
use margay_wire::frame::{Addresses, Mac, PROTOCOL_TCP, PROTOCOL_UDP, Tag, Tags, neighbour};

use super::directory::{SLOTS, Slot};
use super::memory::Memory;
use crate::maglev::Maglev;

const CUSTOMER_TAG: u16 = 0x8100;

#[derive(Default)]
pub struct Plan {
    pub servers: Vec<Server>,
    pub groups: Vec<Group>,
    pub addresses: Vec<OwnAddress>,
    /// The questions that find the backends' hardware addresses.
    pub searches: Vec<(Question, Slot)>,
    /// By slot.
    standings: Vec<Option<(u16, Standing)>>,
}

pub struct Server {
    /// One that is off only sees its flows to their end.
    pub enabled: bool,
    pub tags: Tags,
    pub listen: SocketAddr,
    pub source: Option<IpAddr>,
    pub group: usize,
    pub affinity_seconds: u32,
    pub tarpit: bool,
    tcp: bool,
    udp: bool,
    allow: Networks,
    deny: Networks,
}

/// A pool, and who in it takes new flows.
pub struct Group {
    pub pool: Rc<Pool>,
    pub members: Vec<Member>,
    /// Those that take new flows, in the order in which `maglev` has them.
    candidates: Vec<Slot>,
    weights: Vec<(SocketAddr, u16)>,
    maglev: Maglev,
}

pub struct Member {
    pub address: SocketAddr,
    pub slot: Slot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// Down, disabled or removed.
    Gone,
    /// Draining, or an emergency server that is not needed.
    Finishing,
    Open,
}

pub struct OwnAddress {
    pub tags: Tags,
    pub address: IpAddr,
    pub virtual_server: String,
}

/// "Who has the destination? Tell the source."
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Question {
    pub tags: Tags,
    pub addresses: Addresses,
}

impl Plan {
    pub fn new(
        config: &Config,
        port: &str,
        mac: Mac,
        is_healthy: &dyn Fn(&str, SocketAddr) -> bool,
        memory: &Memory,
        mut old: Plan,
    ) -> Plan {
        let mut plan = Plan { standings: vec![None; SLOTS], ..Plan::default() };
        let is_here = |server: &&VirtualServer| server.kind == ServerKind::Dsr && server.port.as_deref() == Some(port);
        let mut servers: Vec<_> = config.virtual_servers.iter().filter(is_here).collect();
        // One that is off must not hide its successor.
        servers.sort_by_key(|server| !server.enabled);
        for server in servers {
            let Some(pool) = config.pool_of(server) else { continue };
            let known = plan.groups.iter().position(|group| group.pool.name == pool.name);
            let group = known.unwrap_or_else(|| plan.add_group(server, pool, mac, is_healthy, memory, &mut old));
            plan.add_server(server, group, mac);
        }
        plan
    }

    #[inline]
    pub fn server(&self, tags: Tags, address: IpAddr, protocol: u8, port: u16) -> Option<usize> {
        self.servers.iter().position(|server| {
            server.listen.port() == port
                && server.listen.ip() == address
                && server.tags.key() == tags.key()
                && (server.tcp && protocol == PROTOCOL_TCP || server.udp && protocol == PROTOCOL_UDP)
        })
    }

    pub fn is_virtual(&self, tags: Tags, address: IpAddr) -> bool {
        self.servers.iter().any(|server| server.listen.ip() == address && server.tags.key() == tags.key())
    }

    pub fn own(&self, tags: Tags, address: IpAddr) -> Option<&OwnAddress> {
        self.addresses.iter().find(|own| own.address == address && own.tags.key() == tags.key())
    }

    #[inline]
    pub fn standing(&self, server: &Server, backend: Slot) -> Standing {
        match self.standings.get(backend.index()) {
            Some(&Some((group, standing))) if usize::from(group) == server.group => standing,
            _ => Standing::Gone,
        }
    }

    fn add_server(&mut self, server: &VirtualServer, group: usize, mac: Mac) {
        let (tags, address) = (tags_of(server), server.listen.ip());
        self.servers.push(Server {
            enabled: server.enabled,
            tags,
            listen: server.listen,
            source: server.source_for(address),
            group,
            affinity_seconds: server.affinity_seconds,
            tarpit: server.tarpit,
            tcp: server.protocols.contains(&Transport::Tcp),
            udp: server.protocols.contains(&Transport::Udp),
            allow: Networks::new(&server.allow),
            deny: Networks::new(&server.deny),
        });
        let given = || server.sources.iter().copied().chain([address]);
        let link_local = given().any(|address| address.is_ipv6()).then(|| neighbour::link_local(mac).into());
        for address in given().chain(link_local) {
            if server.enabled && self.own(tags, address).is_none() {
                self.addresses.push(OwnAddress { tags, address, virtual_server: server.name.clone() });
            }
        }
    }

    fn add_group(
        &mut self,
        server: &VirtualServer,
        pool: &Pool,
        mac: Mac,
        is_healthy: &dyn Fn(&str, SocketAddr) -> bool,
        memory: &Memory,
        old: &mut Plan,
    ) -> usize {
        let (index, tags, directory) = (self.groups.len(), tags_of(server), memory.directory());
        let serves =
            |backend: &Backend| backend.state != BackendState::Disabled && is_healthy(&pool.name, backend.address);
        let is_willing =
            |backend: &Backend| serves(backend) && backend.state == BackendState::Active && backend.weight > 0;
        let is_emergency = !pool.backends.iter().any(|backend| is_willing(backend) && !backend.emergency);
        let (mut members, mut candidates, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        for backend in &pool.backends {
            let address = backend.address;
            let Some(slot) = directory.enrol(memory.key((tags, &pool.name, address))) else { continue };
            match backend.mac {
                Some(given) => directory.set_mac(slot, given.0),
                None if server.enabled => {
                    self.searches.push((Question::new(tags, server.source_for(address.ip()), address.ip(), mac), slot));
                }
                None => {}
            }
            let standing = if is_willing(backend) && backend.emergency == is_emergency {
                candidates.push(slot);
                weights.push((address, backend.weight));
                Standing::Open
            } else if serves(backend) {
                Standing::Finishing
            } else {
                Standing::Gone
            };
            self.standings[slot.index()] = Some((index as u16, standing));
            members.push(Member { address, slot });
        }
        let maglev = match old.groups.iter().position(|group| group.weights == weights) {
            Some(same) => old.groups.swap_remove(same).maglev,
            None => Maglev::new(weights.iter().copied()),
        };
        self.groups.push(Group { pool: Rc::new(pool.clone()), members, candidates, weights, maglev });
        index
    }
}

impl Server {
    pub fn admits(&self, client: IpAddr) -> bool {
        !self.deny.contains(client) && (self.allow.is_empty() || self.allow.contains(client))
    }
}

impl Group {
    /// The backend for a hash, and then the other candidates in turn.
    pub fn choices(&self, hash: u64) -> impl Iterator<Item = Slot> {
        let (before, from) = self.candidates.split_at(self.maglev.lookup(hash).unwrap_or(0));
        from.iter().chain(before).copied()
    }
}

impl Question {
    /// Without an address of its own, the box asks as a station that has none yet does.
    pub fn new(tags: Tags, asker: Option<IpAddr>, target: IpAddr, mac: Mac) -> Question {
        let nameless = if target.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { neighbour::link_local(mac).into() };
        Question { tags, addresses: Addresses::new(asker.unwrap_or(nameless), target) }
    }
}

fn tags_of(server: &VirtualServer) -> Tags {
    server.vlan.and_then(|tci| Tags::default().with(Tag { tpid: CUSTOMER_TAG, tci })).unwrap_or_default()
}
