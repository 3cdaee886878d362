//! A user of its own, no capabilities, Landlock for files and seccomp for everything else.

mod files;
mod system_calls;

use std::path::Path;
use std::{fs, io};

use rustix::process::{DumpableBehavior, Gid, Uid, getppid, set_dumpable_behavior};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::{Confinement, ModuleNeeds, Role};
use crate::sys::during;
use crate::{Folder, process};

pub fn enter(role: Role, folders: &[&Folder], module: Option<&ModuleNeeds>) -> io::Result<Confinement> {
    // Users, capabilities and Landlock all belong to a thread, so an earlier one would stay free.
    if fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() > 1) {
        return Err(io::Error::other("the sandbox must be entered before any thread starts"));
    }
    let parent = getppid();
    let mut confinement = Confinement { user: role.user(), ..Confinement::default() };
    drop_privileges(confinement.user).map_err(during("dropping privileges"))?;
    // A change of user resets both of these.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    process::die_with_parent()?;
    if getppid() != parent {
        return Err(io::Error::other("the supervisor has gone"));
    }
    thread::set_no_new_privs(true)?;
    confinement.note("landlock", files::restrict(role, folders, module).map_err(during("applying Landlock"))?);
    system_calls::restrict(role, module.is_some()).map_err(during("applying seccomp"))?;
    confinement.note("seccomp", true);
    Ok(confinement)
}

/// What a child calls before it becomes `program`.
pub fn server_entrance(
    user: Option<u32>,
    program: &Path,
    readable: &[&Folder],
    writable: &Folder,
) -> io::Result<impl FnMut() -> io::Result<()> + Send + Sync + use<>> {
    let mut rules = Some(files::server_rules(program, readable, writable).map_err(io::Error::other)?);
    Ok(move || {
        drop_privileges(user)?;
        thread::set_no_new_privs(true)?;
        let applied = rules.take().and_then(|rules| rules.restrict_self().ok());
        applied.map(drop).ok_or(io::ErrorKind::PermissionDenied.into())
    })
}

/// Whether the number exists, as a user and as a group, in this user namespace.
pub fn has_user(user: u32) -> bool {
    let covers = |line: &str| {
        let fields: Vec<u64> = line.split_whitespace().filter_map(|field| field.parse().ok()).collect();
        matches!(fields[..], [first, _, count] if (first..first + count).contains(&user.into()))
    };
    // A kernel without these files has no namespaces, and so has every number.
    ["/proc/self/uid_map", "/proc/self/gid_map"]
        .iter()
        .all(|path| fs::read_to_string(path).map_or(true, |map| map.lines().any(covers)))
}

fn drop_privileges(user: Option<u32>) -> io::Result<()> {
    if thread::capabilities(None)?.effective.contains(CapabilitySet::SETPCAP) {
        for bit in 0..u64::BITS {
            match thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)) {
                // Past the last capability that this kernel knows.
                Err(rustix::io::Errno::INVAL) => break,
                outcome => outcome?,
            }
        }
    }
    if let Some(user) = user {
        let (user, group) = (Uid::from_raw(user), Gid::from_raw(user));
        thread::set_thread_groups(&[])?;
        thread::set_thread_res_gid(group, group, group)?;
        thread::set_thread_res_uid(user, user, user)?;
    }
    // An ordinary user may have been given some too. This also empties the ambient set.
    let none = CapabilitySet::empty();
    Ok(thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?)
}
