//! The processes that the supervisor starts. Each enters its sandbox before it reads anything but its orders.

pub(crate) mod control;
mod fetcher;
mod parent;
mod ports;
mod recorder;
pub mod runtime;
mod signer;
mod worker;
mod worker_links;

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use margay_model::account::Account;
use margay_model::message::supervisor::{FromRole, Role, Start};
use margay_os::process::{self, Signal};
use margay_os::words::Words;
use margay_os::{Folder, sandbox};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, describe};
use parent::Parent;
use runtime::{Outcome, Runtime};

/// About nine tenths of a core that a worker wants too.
const RECORDER_LEAD: i32 = 10;

/// Becomes the role that the supervisor's first message names.
pub(crate) fn run() -> Result<(), Error> {
    // A terminal or a service manager signals every process, but the supervisor decides the order of stopping.
    process::ignore(&[Signal::Hangup, Signal::Interrupt, Signal::Terminate])?;
    let (mut parent, start, mut fds) = Parent::connect()
        .map_err(|error| Error::Input(format!("only the supervisor starts roles: {}", describe(&error))))?;
    // Only `control` gets a second descriptor.
    let (handle, socket) = (fds.pop(), fds.pop());
    let (parent, outcome) = match (confine(&mut parent, &start, handle.as_ref()), start.peer.role) {
        (Err(error), role) => (parent, Err(format!("cannot confine the {}: {}", role.name(), describe(&error)).into())),
        (Ok(()), Role::Control) => {
            let outcome = control::run(&mut parent, socket, handle.map(Folder::from_fd));
            (parent, outcome)
        }
        (Ok(()), Role::Signer) => host(parent, start, handle, signer::run),
        (Ok(()), Role::Fetcher) => host(parent, start, handle, fetcher::run),
        (Ok(()), Role::Recorder) => host(parent, start, handle, recorder::run),
        (Ok(()), Role::Worker) => host(parent, start, handle, worker::run),
    };
    if let Err(error) = outcome {
        // The supervisor prints it.
        parent.fail(error.to_string());
        std::process::exit(1);
    }
    Ok(())
}

pub(crate) fn sandbox_of(role: Role) -> sandbox::Role {
    match role {
        Role::Control => sandbox::Role::Control,
        Role::Signer => sandbox::Role::Signer,
        Role::Fetcher => sandbox::Role::Fetcher,
        Role::Recorder => sandbox::Role::Recorder,
        Role::Worker => sandbox::Role::Worker,
    }
}

pub(crate) fn open_account(file: &OwnedFd) -> io::Result<Account> {
    Account::new(Words::open(file)?).ok_or_else(|| io::Error::other("the account of events is too short"))
}

fn confine(parent: &mut Parent, start: &Start, handle: Option<&OwnedFd>) -> io::Result<()> {
    process::set_title(&format!("margay-{}", start.peer.role.name()));
    if let Some(core) = start.core {
        // The core may have been taken away since the start, and a worker that roams is better than none.
        let _ = process::pin_to_core(core);
    }
    if start.peer.role == Role::Recorder {
        // Remembered from here on, since the sandbox hides it.
        process::boot_id();
        // Workers never wait for it, so on a shared core it must not be outrun. Without the privilege, it may be.
        let _ = process::lower_niceness(RECORDER_LEAD);
    }
    let has_folder = matches!(start.peer.role, Role::Control | Role::Signer | Role::Recorder);
    let folder = handle.filter(|_| has_folder).map(|fd| fd.as_fd().try_clone_to_owned()).transpose()?;
    let folder = folder.map(Folder::from_fd);
    let folder = folder.as_ref();
    let confinement = match (start.peer.role, &start.config.ca.pkcs11_module) {
        (Role::Signer, Some(module)) => {
            sandbox::enter_with_module(folder.as_slice(), &sandbox::ModuleNeeds::of(module))?
        }
        (role, _) => sandbox::enter(sandbox_of(role), folder.as_slice())?,
    };
    parent.send(&FromRole::Confined(confinement.to_string()));
    Ok(())
}

fn host<Out: Serialize, In: DeserializeOwned>(
    parent: Parent,
    start: Start,
    handle: Option<OwnedFd>,
    role: fn(&mut Runtime<Out, In>) -> Outcome,
) -> (Parent, Outcome) {
    let mut runtime = Runtime::new(parent, start.peer.index, start.config, handle);
    runtime.stack = start.stack;
    let outcome = role(&mut runtime);
    (runtime.into_parent(), outcome)
}
