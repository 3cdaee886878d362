//! Showing an origin's port as another, without ever giving two live flows one tuple.
//!
//! Flows that would clash may be in different workers, which share nothing. So of the real ports that are shown as
//! one, only one keeps its clients' ports. Flows to the others borrow a client port below 1024, where systems pick
//! none, from a range that is their worker's alone.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

use margay_model::Sides;
use margay_model::config::PortMap;

const FIRST_UNPRIVILEGED: u16 = 1024;
const HTTPS: u16 = 443;

pub struct PortMapper {
    range: Range<u16>,
    /// Ports are lent in turn, so that a sensor seldom sees one again soon.
    turn: usize,
    lent: HashSet<(SocketAddr, IpAddr, u16)>,
}

/// The tuple that a flow appears to have.
#[derive(Clone, Copy, Debug)]
pub struct Shown {
    pub ends: Sides<SocketAddr>,
    /// If so, [`PortMapper::give_back`] is due when the flow ends.
    pub is_lent: bool,
}

impl PortMapper {
    pub fn new(worker: u16) -> PortMapper {
        // Most boxes have few workers, so the first ones get most.
        let range = match worker % 256 {
            worker @ ..8 => (64 * worker).max(1)..64 * (worker + 1),
            worker @ ..32 => 512 + 12 * (worker - 8)..512 + 12 * (worker - 7),
            worker => 768 + worker..769 + worker,
        };
        PortMapper { range, turn: 0, lent: HashSet::new() }
    }

    /// With no port left to lend, a flow keeps its real tuple. None if even that could be another's.
    pub fn show(&mut self, map: &[PortMap], client: SocketAddr, origin: SocketAddr) -> Option<Shown> {
        let is_target = |port| map.iter().any(|entry| entry.to == port);
        let mapped = SocketAddr::new(origin.ip(), PortMap::apply(map, origin.port()));
        let keeps_port = client.port() >= FIRST_UNPRIVILEGED && keeper(map, mapped.port()) == Some(origin.port());
        if keeps_port || !is_target(mapped.port()) {
            return Some(Shown { ends: Sides { client, origin: mapped }, is_lent: false });
        }
        for _ in self.range.clone() {
            self.turn = (self.turn + 1) % self.range.len();
            let port = self.range.start + self.turn as u16;
            let ends = Sides { client: SocketAddr::new(client.ip(), port), origin: mapped };
            if self.lent.insert(key(ends)) {
                return Some(Shown { ends, is_lent: true });
            }
        }
        (!is_target(origin.port())).then_some(Shown { ends: Sides { client, origin }, is_lent: false })
    }

    pub fn give_back(&mut self, ends: Sides<SocketAddr>) {
        self.lent.remove(&key(ends));
    }
}

/// Of the real ports that are shown as `shown`, the one that probably has most flows.
fn keeper(map: &[PortMap], shown: u16) -> Option<u16> {
    let mut candidates = [HTTPS].into_iter().chain(map.iter().map(|entry| entry.from));
    candidates.find(|&real| PortMap::apply(map, real) == shown)
}

fn key(Sides { client, origin }: Sides<SocketAddr>) -> (SocketAddr, IpAddr, u16) {
    (SocketAddr::new(origin.ip().to_canonical(), origin.port()), client.ip().to_canonical(), client.port())
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAP: [PortMap; 2] = [PortMap { from: 8443, to: 80 }, PortMap { from: 443, to: 80 }];

    fn show(mapper: &mut PortMapper, client: u16, origin: u16) -> Option<Shown> {
        mapper.show(&MAP, ([10, 0, 0, 1], client).into(), ([192, 0, 2, 9], origin).into())
    }

    fn ports(shown: Shown) -> (u16, u16) {
        (shown.ends.client.port(), shown.ends.origin.port())
    }

    #[test]
    fn https_and_unmapped_ports_keep_the_clients_port() {
        let mapper = &mut PortMapper::new(0);
        assert_eq!(show(mapper, 50_000, 443).map(ports), Some((50_000, 80)));
        assert_eq!(show(mapper, 50_000, 993).map(ports), Some((50_000, 993)));
        assert!(mapper.lent.is_empty());
    }

    #[test]
    fn no_two_live_flows_get_one_tuple_in_any_worker() {
        let mut seen = HashSet::new();
        for worker in 0..256 {
            let mapper = &mut PortMapper::new(worker);
            for (flow, origin) in (0..90).zip([443, 8443, 80].into_iter().cycle()) {
                let shown = show(mapper, 1024 + 90 * worker + flow / 3, origin);
                assert!(shown.map_or(origin == 80, |shown| seen.insert(ports(shown))), "{worker} {flow}");
            }
        }
    }

    #[test]
    fn a_port_is_lent_again_once_it_is_back() {
        let mapper = &mut PortMapper::new(255);
        let first = show(mapper, 50_000, 8443).unwrap();
        assert_eq!(ports(first), (1023, 80));
        assert_eq!(show(mapper, 50_001, 8443).map(ports), Some((50_001, 8443)));
        mapper.give_back(first.ends);
        assert_eq!(show(mapper, 50_002, 8443).map(ports), Some((1023, 80)));
    }
}
