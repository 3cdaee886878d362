//! Capsicum for the roles that need no network, and a jail for the rest, since Capsicum forbids `connect`.
//!
//! `build/freebsd/abi.c` checks the declarations here against the system's headers.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;

use libc::c_int;
use rustix::process::{
    DumpableBehavior, Resource, Rlimit, getppid, set_dumpable_behavior, set_no_new_privs, setrlimit,
};

use super::{Confinement, ModuleNeeds, Role};
use crate::sys::{check, during};
use crate::{Folder, process};

/// A descriptor flag: look-ups that start at this folder cannot leave it.
const FD_RESOLVE_BENEATH: c_int = 2;

const _: () = assert!(libc::JAIL_CREATE == 1 && libc::JAIL_ATTACH == 4 && libc::JAIL_SYS_INHERIT == 2);

pub fn enter(role: Role, folders: &[&Folder], module: Option<&ModuleNeeds>) -> io::Result<Confinement> {
    let parent = getppid();
    let mut confinement = Confinement { user: role.user(), ..Confinement::default() };
    // A module opens files by name and connects, both of which Capsicum forbids.
    let uses_capsicum = matches!(role, Role::Signer | Role::Recorder) && module.is_none();
    if !uses_capsicum {
        confinement.note(
            "jail",
            enter_jail(role == Role::Fetcher || module.is_some(), folders).map_err(during("entering a jail"))?,
        );
    }
    if let Some(user) = confinement.user {
        become_user(user).map_err(during("dropping privileges"))?;
    }
    process::die_with_parent()?;
    if getppid() != parent {
        return Err(io::Error::other("the supervisor has gone"));
    }
    set_dumpable_behavior(None, DumpableBehavior::NotDumpable)?;
    set_no_new_privs(None)?;
    // Forbids `fork`; threads do not count.
    setrlimit(Resource::Nproc, Rlimit { current: Some(0), maximum: Some(0) })?;
    if uses_capsicum {
        // SAFETY: the call takes no arguments.
        check(unsafe { libc::cap_enter() }).map_err(during("entering capability mode"))?;
        confinement.note("capsicum", true);
    }
    Ok(confinement)
}

/// What a child calls before it becomes a server, which opens files by name: their modes alone guard them.
pub fn server_entrance(
    user: Option<u32>,
    _program: &Path,
    _readable: &[&Folder],
    _writable: &Folder,
) -> io::Result<impl FnMut() -> io::Result<()> + Send + Sync + use<>> {
    Ok(move || {
        user.map_or(Ok(()), become_user)?;
        Ok(set_no_new_privs(None)?)
    })
}

pub fn has_user(_user: u32) -> bool {
    true
}

/// A nameless jail that shares the host's addresses and ends with the process. False if we may not make one: as an
/// ordinary user, or inside a jail that allows no children.
fn enter_jail(sees_files: bool, folders: &[&Folder]) -> io::Result<bool> {
    // The resolver and a module read /etc and load libraries. The other roles see no file at all.
    let root = if sees_files { c"/" } else { c"/var/empty" };
    let inherit = libc::JAIL_SYS_INHERIT.to_ne_bytes();
    let parameters = [(c"path", root.to_bytes_with_nul()), (c"ip4", &inherit), (c"ip6", &inherit)];
    let mut list: Vec<_> = parameters
        .iter()
        .flat_map(|(name, value)| [name.to_bytes_with_nul(), value])
        .map(|bytes| libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() })
        .collect();
    // SAFETY: every entry describes a live slice, and the kernel writes only to an `errmsg` entry, which is absent.
    match check(unsafe { libc::jail_set(list.as_mut_ptr(), list.len() as u32, libc::JAIL_CREATE | libc::JAIL_ATTACH) })
    {
        Err(error) if error.raw_os_error() == Some(libc::EPERM) => return Ok(false),
        outcome => outcome?,
    };
    std::env::set_current_dir("/")?;
    for folder in folders {
        // The folder lies outside the jail, so ".." from it would reach the whole system.
        // SAFETY: the call only sets flags on an open descriptor.
        check(unsafe {
            libc::fcntl(folder.as_fd().as_raw_fd(), libc::F_SETFD, libc::FD_CLOEXEC | FD_RESOLVE_BENEATH)
        })?;
    }
    Ok(true)
}

fn become_user(user: u32) -> io::Result<()> {
    // SAFETY: `setgroups` reads the one group that it is given; the other calls take no pointers.
    unsafe {
        check(libc::setgroups(1, &raw const user))?;
        check(libc::setresgid(user, user, user))?;
        check(libc::setresuid(user, user, user))?;
    }
    Ok(())
}
