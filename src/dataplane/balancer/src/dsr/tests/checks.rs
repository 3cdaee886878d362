use std::collections::BTreeMap;
use std::net::SocketAddr;

use margay_model::config::{BackendState, HealthKind, VirtualServer};
use margay_tcp::{Pool, Read, Setup, Socket, reset_for};
use margay_wire::frame::Layout;
use margay_wire::tcp::flag::SYN;

use super::rig::{FAMILIES, Rig, SOURCE, VIRTUAL, segment};
use crate::health::Outcome;

/// Backend 1 is well, 2 says that it is not, and 3 lacks the virtual address. Only port 80 is open.
/// Every reply goes to `worker`.
fn first_outcomes(rig: &mut Rig, worker: usize, count: usize) -> Vec<Outcome> {
    let (mut sockets, mut buffers, mut outcomes) = (BTreeMap::new(), Pool::new(1 << 20), BTreeMap::new());
    for _ in 0..1000 {
        rig.tick();
        for frame in rig.sent() {
            let (layout, now) = (Layout::parse(&frame), rig.now.instant);
            let Some(((header, payload), path)) = layout.tcp(&frame).zip(layout.path()) else { continue };
            assert_eq!(path.addresses, rig.path(SOURCE).addresses);
            let (backend, remote_port) = (path.link.destination[5], header.source_port);
            let Some(status) = [200, 503].get(usize::from(backend) - 1) else { continue };
            if header.destination_port != 80 {
                reset_for(&header, 0).map(|reset| rig.deliver_to(worker, &segment(&path.reversed(), &reset, &[])));
                continue;
            }
            let setup = Setup { local_port: 80, remote_port, initial_sequence: 1, timestamp_offset: 1, mss: 1400, now };
            let socket = sockets.entry(remote_port).or_insert_with(|| Socket::accept(setup, &header));
            match header.flags {
                SYN => socket.release(),
                _ => socket.receive(&header, payload, now, &mut buffers),
            }
            if matches!(socket.read(&mut buffers), Read::Data(request) if request.bytes().starts_with(b"GET / ")) {
                socket.write(format!("HTTP/1.1 {status} So\r\n\r\n").as_bytes(), &mut buffers);
            }
            socket.transmit(now, &mut buffers, 0, &mut |header, parts, _| {
                rig.deliver_to(worker, &segment(&path.reversed(), header, &parts.concat())).is_none()
            });
        }
        for checked in rig.workers[0].take_checks() {
            outcomes.entry(checked.backend).or_insert(checked.outcome);
        }
        if outcomes.len() == count {
            break;
        }
    }
    outcomes.into_values().collect()
}

fn failure(rig: &Rig, port: u16, why: &str) -> Outcome {
    Err(format!("{}: {why}", SocketAddr::new(rig.family.host(VIRTUAL), port)))
}

#[test]
fn checks_go_to_the_virtual_address_at_each_backend_and_any_worker_may_get_the_replies() {
    for (family, worker) in FAMILIES.into_iter().zip([0, 1]).chain([(FAMILIES[0], 1)]) {
        let mut rig = Rig::new(family);
        rig.change(|_, pool| pool.health.kind = HealthKind::Http);
        let silent = failure(&rig, 80, "no answer: the backend is down, or lacks the virtual address");
        let expected = [Ok(()), failure(&rig, 80, "answered with status 503"), silent];
        assert_eq!(first_outcomes(&mut rig, worker, 3), expected);
    }
}

#[test]
fn a_backend_must_serve_every_virtual_server_of_its_pool() {
    let mut rig = Rig::new(FAMILIES[0]);
    let listen = SocketAddr::new(rig.family.host(VIRTUAL), 443);
    rig.config.virtual_servers.push(VirtualServer { listen, ..rig.config.virtual_servers[0].clone() });
    rig.change(|_, pool| {
        pool.health.kind = HealthKind::Tcp;
        pool.backends[1].state = BackendState::Disabled;
        pool.backends[2] = FAMILIES[0].backend(4);
        pool.backends[2].mac = None;
    });
    let unknown = failure(&rig, 80, "the backend answers neither ARP nor neighbour discovery");
    let expected = [failure(&rig, 443, "refused the connection"), unknown];
    assert_eq!(first_outcomes(&mut rig, 1, 2), expected);
    rig.change(|_, pool| pool.health.port = Some(80));
    assert_eq!(first_outcomes(&mut rig, 1, 2)[0], Ok(()));
}
