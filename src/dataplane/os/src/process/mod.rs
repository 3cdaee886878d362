//! Starting processes, and the settings of this one. Change settings before `sandbox::enter`, which forbids most.

mod signals;
mod spawn;
mod system;

use std::ffi::CString;
use std::io;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

pub use signals::{Signal, Signals, ignore, send_signal};
pub use spawn::{die_with_parent, inherited, own_program, spawn, spawn_server};
pub use system::{boot_id, cpu_time, group_id};

/// The cores that this process may run on, in order.
pub fn usable_cores() -> io::Result<Vec<usize>> {
    let allowed = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect())
}

/// Keeps the calling thread on one of the [`usable_cores`].
pub fn pin_to_core(core: usize) -> io::Result<()> {
    if core >= CpuSet::MAX_CPU {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("there is no core {core}")));
    }
    let mut only = CpuSet::new();
    only.set(core);
    Ok(sched_setaffinity(None, &only)?)
}

/// Where processes compete for a core, the one with the lower value gets more of it. Lowering it takes privilege.
pub fn lower_niceness(steps: i32) -> io::Result<()> {
    Ok(rustix::process::nice(-steps).map(drop)?)
}

pub fn descriptor_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Raises the soft limit to the hard one, which is the administrator's to set, and returns it.
pub fn raise_descriptor_limit() -> io::Result<u64> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    Ok(descriptor_limit())
}

/// For this process and its children.
pub fn forbid_core_dumps() -> io::Result<()> {
    Ok(setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?)
}

/// Names the process in `ps` and `top`. Linux keeps 15 bytes.
pub fn set_title(title: &str) {
    let Ok(title) = CString::new(title) else { return };
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_name(&title);
    #[cfg(target_os = "freebsd")]
    // SAFETY: both strings end in NUL, and the format takes one string.
    unsafe {
        libc::setproctitle(c"%s".as_ptr(), title.as_ptr());
    }
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
