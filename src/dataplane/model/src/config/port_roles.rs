//! A port has one role. Above all, plaintext never leaves by a port that carries management or traffic.

use super::validate::at_most;
use super::validate_policy::{Checked, each, refuse, require, within};
use super::{Config, is_port_name};

const MAX_MANAGEMENT_PORTS: usize = 64;

struct Claim<'a> {
    port: &'a str,
    /// In words.
    role: String,
    carries_plaintext: bool,
}

impl Config {
    /// The bridge and the stacks have been checked against each other.
    pub(super) fn check_port_roles(&self) -> Checked {
        let traffic = |port, role| Claim { port, role, carries_plaintext: false };
        let mut claims: Vec<_> = self.bridge.ports().map(|port| traffic(port, "a bridge port".into())).collect();
        for stack in &self.stacks {
            claims
                .extend(stack.ports.iter().map(|port| traffic(&port.name, format!("a port of stack {}", stack.name))));
        }
        each("virtual_servers", &self.virtual_servers, usize::MAX, |number, server| {
            let is_shared = self.virtual_servers.iter().take(number - 1).any(|earlier| earlier.port == server.port);
            let Some(port) = server.port.as_ref().filter(|_| !is_shared) else { return Ok(()) };
            traffic(port, format!("the balancer port of virtual server {}", server.name)).add_to(&mut claims, "port")
        })?;
        at_most(&["management", "ports"], self.management.ports.len(), MAX_MANAGEMENT_PORTS)?;
        for port in &self.management.ports {
            within(&["management"], traffic(port, "a management port".into()).add_to(&mut claims, "ports"))?;
        }
        let monitor = |port, role| Claim { port, role, carries_plaintext: true };
        each("outputs", &self.outputs, usize::MAX, |_, output| {
            let Some(port) = &output.port else { return Ok(()) };
            monitor(port, format!("the mirror port of output {}", output.name)).add_to(&mut claims, "port")
        })?;
        each("loops", &self.loops, usize::MAX, |_, ips| {
            ["inside", "outside"].into_iter().zip(ips.ports()).try_for_each(|(key, port)| {
                monitor(port, format!("the {key} of loop {}", ips.name)).add_to(&mut claims, key)
            })
        })
    }
}

impl<'a> Claim<'a> {
    fn add_to(self, claims: &mut Vec<Claim<'a>>, key: &str) -> Checked {
        let Claim { port, role, .. } = &self;
        require(!port.is_empty(), key, "is required: the name of an interface")?;
        let form = format!("found {port:?}, expected an interface: up to 15 letters, digits and - _ .");
        require(is_port_name(port), key, &form)?;
        if let Some(other) = claims.iter().find(|other| other.port == *port) {
            return refuse(key, format!("{port} is {}, so it cannot be {role}", other.role));
        }
        let leaks =
            |other: &&Claim| other.carries_plaintext != self.carries_plaintext && wire(other.port) == wire(port);
        if let Some(Claim { port: other, role: held, .. }) = claims.iter().find(leaks) {
            return refuse(
                key,
                format!("{port} shares its wire with {other}, which is {held}, so it cannot be {role}"),
            );
        }
        claims.push(self);
        Ok(())
    }
}

/// Both systems call a VLAN of `eth0` `eth0.10`.
fn wire(port: &str) -> &str {
    match port.rsplit_once('.') {
        Some((parent, vlan)) if vlan.parse::<u16>().is_ok() => wire(parent),
        _ => port,
    }
}
