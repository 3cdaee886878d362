//! Landlock: which files a role may open. Older kernels enforce the part that they know.

use std::io;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, AccessNet, PathBeneath, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    RulesetError, RulesetStatus, Scope, make_bitflags, path_beneath_rules,
};

use crate::Folder;
use crate::sandbox::{ModuleNeeds, Role};

/// The newest set of rights that these rules were written for.
const RIGHTS: ABI = ABI::V6;

/// What `getaddrinfo` reads. A rule follows the inode, and DHCP clients replace `resolv.conf`, so all of /etc is
/// listed, with the folders that the file commonly links to. File modes still apply.
const RESOLVER_PATHS: &[&str] = &[
    "/etc",
    "/etc/hosts",
    "/etc/resolv.conf",
    "/run/NetworkManager",
    "/run/resolvconf",
    "/run/systemd/resolve",
    "/lib",
    "/lib64",
    "/usr/lib",
    "/usr/lib64",
];

/// Where modules and their settings are installed, and what their libraries read as they start.
const MODULE_PATHS: &[&str] =
    &["/usr", "/opt", "/dev/random", "/dev/urandom", "/proc/cpuinfo", "/proc/sys/crypto", "/sys/devices/system/cpu"];

/// What nginx and its libraries read as they start.
const SERVER_PATHS: &[&str] = &[
    "/lib",
    "/lib64",
    "/usr/lib",
    "/usr/lib64",
    "/usr/local/lib",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/dev/urandom",
    "/sys/devices/system/cpu",
];

pub fn server_rules(program: &Path, readable: &[&Folder], writable: &Folder) -> Result<RulesetCreated, RulesetError> {
    let read = AccessFs::ReadFile | AccessFs::ReadDir;
    let write = make_bitflags!(AccessFs::{WriteFile | Truncate | MakeReg | RemoveFile | MakeDir | RemoveDir | Refer});
    let rules = Ruleset::default().handle_access(AccessFs::from_all(RIGHTS))?.scope(Scope::from_all(RIGHTS))?;
    let rules = rules.handle_access(AccessNet::BindTcp)?.create()?;
    rules
        .add_rules(path_beneath_rules(SERVER_PATHS.iter().map(Path::new).chain([program]), read | AccessFs::Execute))?
        .add_rules(path_beneath_rules(["/dev/null"], read | write))?
        .add_rules(readable.iter().map(|folder| Ok::<_, RulesetError>(PathBeneath::new(folder, read))))?
        .add_rule(PathBeneath::new(writable, read | write))
}

/// False if the kernel has no Landlock.
pub fn restrict(role: Role, folders: &[&Folder], module: Option<&ModuleNeeds>) -> io::Result<bool> {
    apply(role, folders, module).map(|status| status != RulesetStatus::NotEnforced).map_err(io::Error::other)
}

fn apply(role: Role, folders: &[&Folder], module: Option<&ModuleNeeds>) -> Result<RulesetStatus, RulesetError> {
    let mut rules = Ruleset::default().handle_access(AccessFs::from_all(RIGHTS))?.scope(Scope::from_all(RIGHTS))?;
    match role {
        Role::Worker => {}
        Role::Fetcher => rules = rules.handle_access(AccessNet::BindTcp)?,
        Role::Signer if module.is_some() => rules = rules.handle_access(AccessNet::BindTcp)?,
        Role::Control | Role::Signer | Role::Recorder => rules = rules.handle_access(AccessNet::from_all(RIGHTS))?,
    }
    let mut rules = rules.create()?;
    let store = make_bitflags!(AccessFs::{
        ReadFile | WriteFile | Truncate | MakeReg | RemoveFile | ReadDir | MakeDir | RemoveDir | Refer
    });
    for folder in folders {
        rules = rules.add_rule(PathBeneath::new(folder, store))?;
    }
    if role == Role::Fetcher {
        rules = rules.add_rules(path_beneath_rules(RESOLVER_PATHS, AccessFs::ReadFile))?;
    }
    if let Some(module) = module {
        let read = AccessFs::ReadFile | AccessFs::ReadDir;
        rules = rules
            .add_rules(path_beneath_rules(RESOLVER_PATHS.iter().chain(MODULE_PATHS), read))?
            .add_rules(path_beneath_rules(&module.readable, read))?
            .add_rules(path_beneath_rules(["/dev/null"], store))?
            .add_rules(path_beneath_rules(&module.writable, store))?;
    }
    Ok(rules.restrict_self()?.ruleset)
}
