//! Which flows an on-demand capture takes.

use std::net::{IpAddr, SocketAddr};

use margay_model::config::Entry;
use margay_model::message::monitor::CaptureFilter;
use margay_policy::list::{Table, compile_entries};
use margay_wire::Host;

pub struct Filter {
    wanted: CaptureFilter,
    /// The bytes of a [`Table`].
    names: Vec<u8>,
}

impl Filter {
    pub fn new(wanted: CaptureFilter) -> Filter {
        let entry = |pattern: &String| Entry { pattern: pattern.clone(), note: None, expires: None };
        let (names, _) = compile_entries(&wanted.names.iter().map(entry).collect::<Vec<_>>(), false);
        Filter { wanted, names }
    }

    /// Behind a parent proxy the destination's address may be unknown.
    pub fn takes(&self, client: SocketAddr, destination: Option<IpAddr>, port: u16, name: Option<&str>) -> bool {
        let CaptureFilter { clients, destinations, ports, names } = &self.wanted;
        let (client, destination) = (client.ip().to_canonical(), destination.map(|address| address.to_canonical()));
        let is_named = |table: Table| {
            matches!(name.and_then(|name| Host::parse(name.as_bytes())), Some(Host::Name(name)) if table.find_name(&name, 0).is_some())
                || destination.is_some_and(|address| table.find_address(address, 0).is_some())
        };
        (clients.is_empty() || clients.iter().any(|network| network.contains(&client)))
            && (destinations.is_empty() || destinations.iter().any(|it| destination.is_some_and(|to| it.contains(&to))))
            && (ports.is_empty() || ports.contains(&port))
            && (names.is_empty() || Table::new(&self.names).is_some_and(is_named))
    }
}
