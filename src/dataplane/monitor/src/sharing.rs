//! Which member of a group takes a flow. Every worker and every node comes to the same answer.

use std::net::{IpAddr, SocketAddr};

use margay_model::mixing::mix;

/// The same whichever end comes first.
pub fn flow_hash(one: SocketAddr, other: SocketAddr) -> u64 {
    let of = |end: SocketAddr| {
        let bits = match end.ip() {
            IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
            IpAddr::V6(address) => address.to_bits(),
        };
        [(bits >> 64) as u64, bits as u64, end.port().into()].into_iter().fold(0, |hash, word| mix(hash ^ word))
    };
    of(one).wrapping_add(of(other))
}

/// A member's bid for a flow. The highest wins, so a member that leaves gives up only its own flows.
pub fn rendezvous(flow_hash: u64, member: &str) -> u64 {
    member.bytes().fold(flow_hash, |hash, byte| mix(hash ^ u64::from(byte)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flows_are_shared_evenly_and_alike_from_either_end() {
        let origin = SocketAddr::from(([192, 0, 2, 9], 443));
        let mut taken = [0; 3];
        for port in 30_000..33_000 {
            let client = SocketAddr::from(([10, 0, 0, 1], port));
            let hash = flow_hash(client, origin);
            assert_eq!(hash, flow_hash(origin, client));
            taken[(0..3).max_by_key(|member| rendezvous(hash, &format!("ids-{member}"))).unwrap()] += 1;
        }
        assert!(taken.iter().all(|count| (900..1100).contains(count)), "{taken:?}");
    }
}
