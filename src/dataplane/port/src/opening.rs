//! From an interface's name to a worker's port.

use std::any::Any;
use std::io;
use std::os::fd::OwnedFd;

use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
use crate::linux;
#[cfg(target_os = "freebsd")]
use crate::netmap;
use crate::relay::{Relay, Route};
use crate::{Pair, Port};

/// The most sockets in a fan-out group.
const MAX_QUEUES: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Driver {
    #[default]
    Auto,
    AfPacket,
    AfXdp,
    Netmap,
}

/// An interface that is up, promiscuous and hidden from the host's own stack until this is dropped. Drop it before
/// giving the interface to a kernel bridge, and before opening it again.
pub struct Opened {
    /// The one in use; never `Auto`.
    pub driver: Driver,
    pub zero_copy: bool,
    /// One for each worker.
    pub queues: Vec<Queue>,
    /// Whatever else must live as long as the port.
    pub(crate) _held: Box<dyn Any + Send>,
}

/// One worker's share. Only one port at a time may be attached to it.
#[derive(Debug)]
pub struct Queue {
    pub description: Description,
    pub descriptors: Vec<OwnedFd>,
}

/// What a worker must know besides the descriptors.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    pub interface: String,
    pub mtu: usize,
    pub(crate) rings: Rings,
    pub(crate) route: Option<Route>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Rings {
    Packet,
    /// For a mirror, and for a worker that an AF_XDP interface has no queue for.
    SendOnly,
    /// The same, where offloaded work would reach a sensor undone.
    SendFinished,
    /// `virtual_peer`: frames may come from a stack that left their checksums to an interface that does not exist.
    Xdp {
        zero_copy: bool,
        virtual_peer: bool,
    },
    #[cfg(target_os = "freebsd")]
    Netmap(netmap::Share),
}

/// Needs privilege. Errors name the interface and the step that failed.
pub fn open(name: &str, driver: Driver, queues: usize) -> io::Result<Opened> {
    let opened = match driver {
        _ if !(1..=MAX_QUEUES).contains(&queues) => {
            Err(io::Error::new(io::ErrorKind::InvalidInput, format!("a port serves 1 to {MAX_QUEUES} workers")))
        }
        #[cfg(target_os = "linux")]
        Driver::Auto | Driver::AfPacket | Driver::AfXdp => linux::open(name, driver, queues),
        #[cfg(target_os = "freebsd")]
        Driver::Auto | Driver::Netmap => netmap::open(name, queues),
        _ => Err(unsupported(driver)),
    };
    opened.map_err(about(name))
}

/// Works inside a worker's sandbox, and takes over from a worker that died at any point.
pub fn attach(queue: Queue) -> io::Result<Box<dyn Port>> {
    let Queue { description, mut descriptors } = queue;
    let for_relay = description.route.as_ref().map_or(0, Route::descriptors);
    let for_relay = descriptors.split_off(descriptors.len().saturating_sub(for_relay));
    #[cfg(target_os = "linux")]
    let port = linux::attach(&description, descriptors);
    #[cfg(target_os = "freebsd")]
    let port = netmap::attach(&description, descriptors).map(|port| Box::new(port) as Box<dyn Port>);
    let port = port.and_then(|port| match &description.route {
        Some(route) => Ok(Box::new(Relay::new(port, route, for_relay)?) as Box<dyn Port>),
        None => Ok(port),
    });
    port.map_err(about(&description.interface))
}

#[cfg(target_os = "linux")]
pub fn attach_pair(inside: Queue, outside: Queue) -> io::Result<Box<dyn Pair>> {
    Ok(Box::new(crate::Copying::new(attach(inside)?, attach(outside)?)))
}

#[cfg(target_os = "freebsd")]
pub fn attach_pair(inside: Queue, outside: Queue) -> io::Result<Box<dyn Pair>> {
    let attach = |it: Queue| netmap::attach(&it.description, it.descriptors).map_err(about(&it.description.interface));
    Ok(Box::new(netmap::Swapping::new(attach(inside)?, attach(outside)?)))
}

impl Driver {
    /// As the configuration spells it.
    pub fn name(self) -> &'static str {
        match self {
            Driver::Auto => "auto",
            Driver::AfPacket => "af_packet",
            Driver::AfXdp => "af_xdp",
            Driver::Netmap => "netmap",
        }
    }
}

impl Description {
    pub(crate) fn new(interface: &str, mtu: usize, rings: Rings) -> Self {
        Self { interface: interface.into(), mtu, rings, route: None }
    }
}

impl Queue {
    pub fn try_clone(&self) -> io::Result<Self> {
        let descriptors = self.descriptors.iter().map(OwnedFd::try_clone).collect::<io::Result<_>>()?;
        Ok(Self { description: self.description.clone(), descriptors })
    }
}

pub(crate) fn unsupported(driver: Driver) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, format!("this system has no {} driver", driver.name()))
}

pub(crate) fn about(name: &str) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("port {name:?}: {error}"))
}
