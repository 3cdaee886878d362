//! One stack, from its making until its ports are given back.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use margay_model::config::{Stack, StackPort};
use margay_model::message::supervisor::{Listener, ListenerKind};
use margay_os::links::{self, Interface};
use margay_os::stack::{self, Wanted};

use super::steps::{System, system_name};
use crate::{describe, log};

pub struct Built {
    pub workers: Vec<u16>,
    /// Each with a socket for every worker.
    pub listeners: Vec<(Listener, Vec<OwnedFd>)>,
    pub inside: stack::Stack,
    claim: Claim,
}

/// A stack's name, held against other daemons. Dropping it takes down whatever has that name.
struct Claim {
    settings: Stack,
    were_up: Vec<String>,
    _lock: File,
}

impl Built {
    pub fn new(settings: &Stack, workers: Vec<u16>) -> Result<Built, String> {
        let mut claim = Claim::new(settings)?;
        for port in &settings.ports {
            if check_port(port)?.is_up && port.vlan.is_none() {
                claim.were_up.push(port.name.clone());
            }
        }
        System::THIS.build(settings).iter().try_for_each(|step| step.run(settings))?;
        let inside = stack::Stack::find(&system_name(settings)).map_err(|error| describe(&error))?;
        let listen = |(kind, address)| {
            let wanted = Wanted::Listener { address, transparent: kind == ListenerKind::Transparent };
            match inside.sockets(wanted, workers.len()) {
                Ok(sockets) => Ok((Listener { kind, address }, sockets)),
                Err(error) => Err(format!("cannot listen on {address}: {}", describe(&error))),
            }
        };
        let listeners = settings.listeners().map(listen).collect::<Result<_, _>>()?;
        Ok(Built { workers, listeners, inside, claim })
    }

    pub fn settings(&self) -> &Stack {
        &self.claim.settings
    }

    pub fn listeners_of(&self, worker: u16) -> io::Result<(Vec<Listener>, Vec<OwnedFd>)> {
        let place = self.workers.iter().position(|&index| index == worker).ok_or(io::ErrorKind::NotFound)?;
        self.listeners.iter().map(|(listener, sockets)| Ok((*listener, sockets[place].try_clone()?))).collect()
    }
}

/// Takes down what a killed daemon left under this stack's name.
pub fn remove_leftover(settings: &Stack) -> Result<(), String> {
    Claim::new(settings).map(drop)
}

/// The port, if the host can spare it.
pub fn check_port(port: &StackPort) -> Result<Interface, String> {
    let all = links::list().map_err(|error| format!("cannot list the interfaces: {}", describe(&error)))?;
    let find = |name: &str| all.iter().find(|interface| interface.name == name);
    let found = find(&port.name).ok_or_else(|| format!("this machine has no port {}", port.name))?;
    match (port.vlan, found.own_address()) {
        (None, Some(address)) => Err(format!("{} has the host's address {address}, which would be lost", port.name)),
        (None, _) if found.master.is_some() => Err(format!("{} is a member of a bridge or a bond", port.name)),
        (Some(_), _) if find(&port.interface()).is_some() => Err(format!("the host has {} already", port.interface())),
        _ => Ok(found.clone()),
    }
}

impl Claim {
    fn new(settings: &Stack) -> Result<Claim, String> {
        let path = lock_path(settings);
        let failed = |error| format!("{}: {}", path.display(), describe(&error));
        let lock = File::options().create(true).append(true).mode(0o600).open(&path).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => Ok(Claim { settings: settings.clone(), were_up: Vec::new(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err("another daemon has a stack of this name".into()),
            Err(TryLockError::Error(error)) => Err(failed(error)),
        }
    }

    fn take_down(&self) {
        if stack::Stack::find(&system_name(&self.settings)).is_err() {
            return;
        }
        for step in System::THIS.take_down(&self.settings, &self.were_up) {
            if let Err(why) = step.run(&self.settings) {
                log(format_args!("while removing stack {}: {why}", self.settings.name));
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.take_down();
        let _ = fs::remove_file(lock_path(&self.settings));
    }
}

fn lock_path(settings: &Stack) -> PathBuf {
    format!("/var/run/{}.lock", system_name(settings)).into()
}
