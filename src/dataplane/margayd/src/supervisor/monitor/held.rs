//! One mirror, loop or balancer port, for as long as it is fit for its duty.

use margay_model::Config;
use margay_model::config::Driver;
use margay_os::links::{self, Interface};
use margay_os::process;
use margay_port::{Dedicated, Purpose};

use crate::describe;
use crate::supervisor::bridge::{find, port_driver};

/// What the configuration asks of a port.
#[derive(Clone, PartialEq)]
pub struct Duty {
    pub port: String,
    pub purpose: Purpose,
    pub driver: Driver,
}

pub struct Held {
    pub duty: Duty,
    /// Tells it from an earlier opening.
    pub serial: u64,
    /// As last seen.
    pub mac: Option<[u8; 6]>,
    /// Declared first, so that the port is down again before the host may speak on it.
    before: Before,
    pub port: Dedicated,
}

/// The interface as it was found.
struct Before(Interface);

impl Held {
    /// `earlier` is an opening under the same name, which gives way.
    pub fn open(
        duty: &Duty,
        interface: &Interface,
        earlier: Option<Held>,
        workers: &[u16],
        serial: u64,
    ) -> Result<Held, String> {
        let was_down = earlier.is_some_and(|it| it.before.0.index == interface.index && !it.before.0.is_up);
        let before = Before(Interface { is_up: interface.is_up && !was_down, ..interface.clone() });
        let port = Dedicated::open(&duty.port, duty.purpose, port_driver(duty.driver), workers);
        Ok(Held {
            duty: duty.clone(),
            serial,
            mac: interface.mac,
            before,
            port: port.map_err(|error| describe(&error))?,
        })
    }

    /// Rings cannot be opened again while a worker has them.
    pub fn has_rings(&self) -> bool {
        self.port.driver().0 != margay_port::Driver::AfPacket
    }

    /// Whether its queues still suit the interface of that name.
    pub fn fits(&self, interface: &Interface) -> bool {
        (self.before.0.index, self.before.0.mtu) == (interface.index, interface.mtu)
    }
}

impl Drop for Before {
    fn drop(&mut self) {
        let is_same = |all: Vec<Interface>| find(&all, &self.0.name).is_some_and(|it| it.index == self.0.index);
        if !self.0.is_up && links::list().is_ok_and(is_same) {
            let _ = links::set_up(&self.0, false);
        }
    }
}

/// Refuses a port on whose wire others than a sensor would listen.
pub fn fit_for_plaintext<'a>(name: &str, all: &'a [Interface], config: &Config) -> Result<&'a Interface, String> {
    let port = find(all, name).ok_or_else(|| format!("there is no interface {name}"))?;
    let numbered = |index: Option<u32>| all.iter().find(|it| Some(it.index) == index);
    let is_in_use = |it: &&Interface| {
        it.own_address().is_some()
            || it.master.is_some()
            || config.management.ports.contains(&it.name)
            || config.bridge.ports().any(|name| name == it.name)
            || config.virtual_servers.iter().any(|server| server.port.as_ref() == Some(&it.name))
    };
    let sharer = all.iter().filter(|it| it.parent == Some(port.index)).chain(numbered(port.parent)).find(is_in_use);
    Err(match (port.own_address(), numbered(port.master), sharer) {
        _ if port.mac.is_none() => format!("{name} is not an Ethernet interface"),
        (Some(address), ..) => format!("{name} has the address {address}, and plaintext needs a port without one"),
        (_, Some(master), _) => format!("{name} is a member of {}", master.name),
        (_, _, Some(sharer)) => format!("{name} shares its wire with {}, which is in use", sharer.name),
        _ if !process::is_root() => format!("opening {name} needs root"),
        _ => return Ok(port),
    })
}
