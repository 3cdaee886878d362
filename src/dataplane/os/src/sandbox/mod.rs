//! Takes from a role all that it does not need.
//!
//! | role | files | network | threads |
//! |---|---|---|---|
//! | control | its folders | accepts on sockets that it was given | yes |
//! | signer, recorder | its folders | none | yes |
//! | signer with a PKCS#11 module | also the module's; reads libraries and configuration | connects out, Unix sockets too | yes |
//! | fetcher | its folders; reads the resolver's files and libraries; fills memory files | connects out | yes |
//! | worker | none | accepts and connects out | no |
//!
//! Every role can use the descriptors that it holds or is sent. None can start a program, or signal or trace another.
//!
//! That is the whole of it on Linux. A FreeBSD jail is looser: a jailed role may open any kind of socket that its user
//! may, and the fetcher, like a signer with a module, sees the whole file system, guarded by file modes alone.

#[cfg(target_os = "freebsd")]
mod freebsd;
#[cfg(target_os = "linux")]
mod linux;
mod module;
pub mod server;

use std::{fmt, io};

#[cfg(target_os = "freebsd")]
use freebsd as system;
#[cfg(target_os = "linux")]
use linux as system;

use crate::{Folder, process};
pub use module::{ModuleNeeds, vet_module};

/// Users and groups are numbered from here, in a range that neither system hands out. They need no account.
const FIRST_USER: u32 = 60_800;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Control,
    Signer,
    Fetcher,
    Recorder,
    Worker,
}

/// What took effect.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Confinement {
    /// The user and group that the role became, if it could change them.
    pub user: Option<u32>,
    /// Of `landlock`, `seccomp`, `capsicum` and `jail`.
    pub applied: Vec<&'static str>,
    /// What the role should have had, but the kernel lacks or this user may not use.
    pub missing: Vec<&'static str>,
}

/// Confines this process for good. Call it before starting any thread. `folders` are those that the role may read
/// and write; `Folder::give_to` must have been called on each, here or in the supervisor. Libraries that
/// read files on first use, such as OpenSSL, must have been initialised.
pub fn enter(role: Role, folders: &[&Folder]) -> io::Result<Confinement> {
    if role == Role::Worker && !folders.is_empty() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "a worker has no folders"));
    }
    process::forbid_core_dumps()?;
    system::enter(role, folders, None)
}

/// Like [`enter`], for a signer that will load a PKCS#11 module.
pub fn enter_with_module(folders: &[&Folder], module: &ModuleNeeds) -> io::Result<Confinement> {
    process::forbid_core_dumps()?;
    system::enter(Role::Signer, folders, Some(module))
}

impl Role {
    pub const ALL: [Self; 5] = [Self::Control, Self::Signer, Self::Fetcher, Self::Recorder, Self::Worker];

    pub fn name(self) -> &'static str {
        match self {
            Self::Control => "control",
            Self::Signer => "signer",
            Self::Fetcher => "fetcher",
            Self::Recorder => "recorder",
            Self::Worker => "worker",
        }
    }

    /// The user and group that the role would become. `None` for an ordinary user, and for root in a user namespace
    /// that lacks the number.
    pub fn user(self) -> Option<u32> {
        Some(FIRST_USER + self as u32).filter(|&user| process::is_root() && system::has_user(user))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl Confinement {
    fn note(&mut self, mechanism: &'static str, applied: bool) {
        if applied { &mut self.applied } else { &mut self.missing }.push(mechanism);
    }
}

impl fmt::Display for Confinement {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.user {
            Some(user) => write!(out, "user {user}")?,
            None => out.write_str("same user")?,
        }
        self.applied.iter().try_for_each(|mechanism| write!(out, ", {mechanism}"))?;
        self.missing.iter().try_for_each(|mechanism| write!(out, ", no {mechanism}"))
    }
}
