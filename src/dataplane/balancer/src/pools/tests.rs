use margay_model::config::{Backend, BackendState, HealthKind, Method};

use super::*;

const CLIENT: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 1));

fn address(port: u16) -> SocketAddr {
    SocketAddr::from(([10, 0, 0, 1], port))
}

/// Its backends have the ports 1, 2, and so on.
fn pool(method: Method, weights: &[u16]) -> Pool {
    let backend = |(&weight, port)| Backend { address: address(port), weight, ..Backend::default() };
    Pool { name: "web".into(), method, backends: weights.iter().zip(1..).map(backend).collect(), ..Pool::default() }
}

fn configured(pool: Pool) -> Pools {
    let mut pools = Pools::default();
    pools.configure(&[pool]);
    pools
}

fn judge(pools: &mut Pools, port: u16, healthy: bool) {
    pools.learn(&[BackendHealth { pool: "web".into(), backend: address(port), healthy, detail: None }]);
}

fn pick(pools: &mut Pools, tried: &[u16]) -> Result<u16, Reason> {
    let tried: Vec<_> = tried.iter().copied().map(address).collect();
    pools.pick("web", CLIENT, &tried).map(|lease| lease.address().port())
}

fn picks(pools: &mut Pools, count: usize) -> Vec<u16> {
    (0..count).map(|_| pick(pools, &[]).unwrap()).collect()
}

fn loads(pools: &mut Pools, is_taken: bool) -> Vec<(u64, u64)> {
    let mut seen = Vec::new();
    pools.report(|loads| {
        seen.extend(loads.iter().map(|load| (load.connections, load.started)));
        is_taken
    });
    seen
}

#[test]
fn turns_follow_weights_and_are_spread() {
    assert_eq!(picks(&mut configured(pool(Method::RoundRobin, &[4, 1, 1])), 6), [1, 1, 2, 1, 3, 1]);
}

#[test]
fn least_connections_counts_across_a_reload() {
    let mut pools = configured(pool(Method::LeastConnections, &[1]));
    let held = pools.pick("web", CLIENT, &[]).unwrap();
    pools.configure(&[pool(Method::LeastConnections, &[1, 1])]);
    assert_eq!(picks(&mut pools, 3), [2, 2, 2]);
    drop(held);
    assert_eq!(picks(&mut pools, 4), [1, 2, 1, 2]);
}

#[test]
fn a_hashed_client_returns_to_its_backend() {
    let mut pools = configured(pool(Method::Hash, &[1, 1, 1]));
    let home = pick(&mut pools, &[]).unwrap();
    assert_ne!(pick(&mut pools, &[home]).unwrap(), home);
    judge(&mut pools, home, false);
    assert_ne!(pick(&mut pools, &[]).unwrap(), home);
    judge(&mut pools, home, true);
    assert_eq!(picks(&mut pools, 3), [home; 3]);
}

#[test]
fn the_emergency_backend_comes_last() {
    for method in [Method::RoundRobin, Method::LeastConnections, Method::Hash] {
        let mut pool = pool(method, &[1, 1, 1]);
        pool.backends[1].state = BackendState::Drain;
        pool.backends[2].emergency = true;
        let mut pools = configured(pool);
        assert_eq!(picks(&mut pools, 3), [1; 3]);
        assert_eq!(pick(&mut pools, &[1]), Ok(3));
        judge(&mut pools, 1, false);
        assert_eq!(pick(&mut pools, &[]), Ok(3));
        assert_eq!(pick(&mut pools, &[3]), Err(Reason::NoBackend));
    }
}

#[test]
fn only_pending_connections_make_a_backend_busy() {
    let mut pools = configured(Pool { max_pending: 1, ..pool(Method::Hash, &[1]) });
    let first = pools.pick("web", CLIENT, &[]).unwrap();
    assert_eq!(pick(&mut pools, &[]), Err(Reason::BackendsBusy));
    first.connected();
    assert_eq!(picks(&mut pools, 2), [1, 1]);
}

#[test]
fn a_verdict_holds_from_before_the_configuration_until_checks_stop() {
    let (mut pools, mut pool) = (Pools::default(), pool(Method::RoundRobin, &[1]));
    judge(&mut pools, 1, false);
    pools.configure(std::slice::from_ref(&pool));
    assert_eq!(pick(&mut pools, &[]), Err(Reason::NoBackend));
    pool.health.kind = HealthKind::None;
    pools.configure(&[pool]);
    assert_eq!(pick(&mut pools, &[]), Ok(1));
}

#[test]
fn a_load_is_offered_until_taken_even_after_its_pool_has_gone() {
    let mut pools = configured(pool(Method::RoundRobin, &[1]));
    let lease = pools.pick("web", CLIENT, &[]).unwrap();
    lease.connected();
    assert_eq!(loads(&mut pools, false), [(1, 1)]);
    assert_eq!(loads(&mut pools, true), [(1, 1)]);
    assert_eq!(loads(&mut pools, true), []);
    pools.configure(&[]);
    drop(lease);
    assert_eq!(loads(&mut pools, true), [(0, 0)]);
    assert!(pools.tallies.is_empty());
}
