//! Consistent hashing with weights, after "Maglev" (Eisenbud et al., NSDI 2016).
//!
//! Nothing here is seeded, so every worker and every box sends a client to the same backend.

use std::net::{IpAddr, SocketAddr};

pub use margay_model::mixing::mix;

/// A prime, and over a hundred slots for each backend of the largest pool: shares are then within 1% of their due.
const SLOTS: usize = 16_381;
const FREE: u16 = u16::MAX;

#[derive(Clone, Default)]
pub struct Maglev {
    slots: Box<[u16]>,
}

/// One backend's walk through the slots.
struct Claimant {
    index: u16,
    next: usize,
    step: usize,
    weight: u32,
    credit: u32,
}

impl Maglev {
    /// Takes addresses and weights, whose order changes no choice. A weight of 0 keeps a backend's index and gives
    /// it nothing.
    pub fn new(backends: impl IntoIterator<Item = (SocketAddr, u16)>) -> Maglev {
        let mut backends: Vec<_> = backends.into_iter().zip(0..FREE).filter(|&((_, weight), _)| weight > 0).collect();
        backends.sort_unstable();
        let Some(heaviest) = backends.iter().map(|&((_, weight), _)| u32::from(weight)).max() else {
            return Maglev::default();
        };
        let claimant = |((address, weight), index): ((SocketAddr, u16), u16)| {
            let hash = mix(hash_address(address.ip()) ^ u64::from(address.port()));
            let (next, step) = ((hash % SLOTS as u64) as usize, (mix(hash) % (SLOTS as u64 - 1)) as usize + 1);
            // All start with a turn due, so that the lightest gets a slot too.
            Claimant { index, next, step, weight: weight.into(), credit: heaviest }
        };
        let mut claimants: Vec<_> = backends.into_iter().map(claimant).collect();
        let (mut slots, mut free) = (vec![FREE; SLOTS], SLOTS);
        while free > 0 {
            for claimant in &mut claimants {
                if claimant.credit >= heaviest && free > 0 {
                    claimant.credit -= heaviest;
                    claimant.claim(&mut slots);
                    free -= 1;
                }
                claimant.credit += claimant.weight;
            }
        }
        Maglev { slots: slots.into() }
    }

    /// The backend's index among those given to `new`. None if none has weight.
    #[inline]
    pub fn lookup(&self, hash: u64) -> Option<usize> {
        self.slots.get((hash % SLOTS as u64) as usize).map(|&index| index.into())
    }
}

impl Claimant {
    fn claim(&mut self, slots: &mut [u16]) {
        while slots[self.next] != FREE {
            self.next = (self.next + self.step) % SLOTS;
        }
        slots[self.next] = self.index;
    }
}

/// An IPv4 address hashes as its mapped form does.
#[inline]
pub fn hash_address(address: IpAddr) -> u64 {
    let bits = match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
        IpAddr::V6(address) => address.to_bits(),
    };
    mix(mix((bits >> 64) as u64) ^ bits as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn backends(weights: &[u16]) -> Vec<(SocketAddr, u16)> {
        weights.iter().zip(1..).map(|(&weight, host)| (SocketAddr::from(([10, 0, 0, host], 80)), weight)).collect()
    }

    fn owners(backends: &[(SocketAddr, u16)]) -> Vec<SocketAddr> {
        let table = Maglev::new(backends.iter().copied());
        (0..SLOTS as u64).map(|hash| backends[table.lookup(hash).unwrap()].0).collect()
    }

    #[test]
    fn shares_follow_weights() {
        let backends = backends(&[1, 0, 2, 5]);
        let owners = owners(&backends);
        for (address, weight) in backends {
            let share = owners.iter().filter(|&&owner| owner == address).count();
            assert!(share.abs_diff(SLOTS * usize::from(weight) / 8) <= 2, "{address} has {share}");
        }
    }

    #[test]
    fn the_lightest_backend_has_a_slot() {
        let backends = backends(&[u16::MAX, 1]);
        assert!(owners(&backends).contains(&backends[1].0));
    }

    #[test]
    fn order_changes_nothing() {
        let mut backends = backends(&[3, 1, 2]);
        let before = owners(&backends);
        backends.reverse();
        assert_eq!(owners(&backends), before);
    }

    #[test]
    fn losing_a_backend_moves_few_clients_of_the_others() {
        let backends = backends(&[1; 10]);
        let (before, after) = (owners(&backends), owners(&backends[1..]));
        let moved = before.iter().zip(&after).filter(|&(old, new)| old != new && *old != backends[0].0).count();
        assert!(moved < SLOTS / 100, "{moved} slots moved");
    }

    #[test]
    fn without_weight_there_is_no_choice() {
        assert_eq!(Maglev::new(backends(&[0, 0])).lookup(7), None);
    }
}
