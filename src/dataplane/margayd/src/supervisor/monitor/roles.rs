//! Completes the list of ports with every role that is not the bridge's.

use margay_model::Config;
use margay_model::message::supervisor::{PortRole, PortStatus};

use super::Monitor;

/// Bounds the answer to `ports`.
const MAX_LISTED: usize = 1024;

impl Monitor {
    /// Adds the configured ports that the host lacks, and puts those with a role first.
    pub fn describe(&self, config: Option<&Config>, mut ports: Vec<PortStatus>) -> Vec<PortStatus> {
        for (name, role, used_by) in config.map(roles).unwrap_or_default() {
            let place = ports.iter().position(|port| port.name == name).unwrap_or_else(|| {
                ports.push(PortStatus { name: name.into(), ..PortStatus::default() });
                ports.len() - 1
            });
            let port = &mut ports[place];
            // Stacks can share a trunk with each other, or with the bridge's or the host's own use of it.
            if port.role.is_some() {
                continue;
            }
            (port.role, port.used_by) = (Some(role), used_by.cloned());
            port.usable &= role != PortRole::Management;
            port.fault = self.faults.get(name).cloned();
            if let Some((driver, zero_copy)) = self.held.get(name).map(|held| held.port.driver()) {
                (port.driver, port.zero_copy) = (Some(driver.name().into()), zero_copy);
            }
            if role == PortRole::Mirror {
                let output = config.and_then(|config| config.outputs.iter().find(|it| Some(&it.name) == used_by));
                let tied = output.and_then(|output| output.hardware_address).or(self.ties.learned(name));
                port.tied_mac = tied.map(|mac| mac.to_string());
            }
        }
        ports.sort_by_key(|port| (port.role.is_none(), port.pair.is_none(), port.pair, port.role));
        ports.truncate(MAX_LISTED);
        ports
    }
}

fn roles(config: &Config) -> Vec<(&str, PortRole, Option<&String>)> {
    let mut roles = Vec::from_iter(config.management.ports.iter().map(|port| (&**port, PortRole::Management, None)));
    for stack in &config.stacks {
        roles.extend(stack.ports.iter().map(|port| (&*port.name, PortRole::Stack, Some(&stack.name))));
    }
    for output in &config.outputs {
        roles.extend(output.port.as_deref().map(|port| (port, PortRole::Mirror, Some(&output.name))));
    }
    for it in &config.loops {
        roles.push((&it.inside, PortRole::LoopInside, Some(&it.name)));
        roles.push((&it.outside, PortRole::LoopOutside, Some(&it.name)));
    }
    for server in &config.virtual_servers {
        roles.extend(server.port.as_deref().map(|port| (port, PortRole::Balancer, Some(&server.name))));
    }
    roles
}
