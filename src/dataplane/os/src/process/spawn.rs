//! Children that inherit chosen descriptors and no others.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Mutex;

use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::process::{Pid, Signal, getpid, getppid, set_parent_process_death_signal};

use crate::sys::check;

const FIRST_INHERITED: RawFd = 3;

/// Starts a child that finds `descriptors` with [`inherited`], and that is killed when the calling thread ends.
pub fn spawn(command: Command, descriptors: &[BorrowedFd]) -> io::Result<Child> {
    spawn_bound(command, descriptors, Signal::KILL)
}

/// Like [`spawn`], for a server with workers of its own. It leads a process group, and is sent SIGTERM rather than
/// killed, so that it takes them along. SIGHUP and SIGQUIT wait until it unblocks them, so none comes too early.
pub fn spawn_server(mut command: Command, descriptors: &[BorrowedFd]) -> io::Result<Child> {
    let block = || {
        // SAFETY: zero is a valid set of signals, and it outlives the calls.
        check(unsafe {
            let mut blocked: libc::sigset_t = std::mem::zeroed();
            libc::sigaddset(&raw mut blocked, libc::SIGHUP);
            libc::sigaddset(&raw mut blocked, libc::SIGQUIT);
            libc::sigprocmask(libc::SIG_BLOCK, &raw const blocked, std::ptr::null_mut())
        })
        .map(drop)
    };
    // SAFETY: the closure only makes a system call; it neither allocates nor locks.
    unsafe { command.process_group(0).pre_exec(block) };
    spawn_bound(command, descriptors, Signal::TERM)
}

fn spawn_bound(mut command: Command, descriptors: &[BorrowedFd], last_signal: Signal) -> io::Result<Child> {
    let end = FIRST_INHERITED + descriptors.len() as RawFd;
    // Copies above the target range cannot be overwritten while they are put in place.
    let copies = descriptors.iter().map(|fd| fcntl_dupfd_cloexec(fd, end)).collect::<Result<Vec<_>, _>>()?;
    // Fill the gaps in that range too, or the pipe on which `Command` reports a failed exec could land there.
    let _fillers =
        descriptors.iter().map(|fd| fcntl_dupfd_cloexec(fd, FIRST_INHERITED)).collect::<Result<Vec<_>, _>>()?;
    let parent = getpid();
    let prepare = move || {
        for (target, copy) in (FIRST_INHERITED..).zip(&copies) {
            // SAFETY: whatever owns `target` in the parent is never used or dropped in this child.
            check(unsafe { libc::dup2(copy.as_raw_fd(), target) })?;
        }
        close_on_exec_from(end);
        die_with(Some(parent), last_signal)
    };
    // SAFETY: the closure only makes system calls; it neither allocates nor locks.
    unsafe { command.pre_exec(prepare) }.spawn()
}

/// Takes the descriptor at `index` of those given to [`spawn`]. Each can be taken once.
pub fn inherited(index: usize) -> io::Result<OwnedFd> {
    static TAKEN: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());
    let missing = || io::Error::new(io::ErrorKind::NotFound, format!("descriptor {index} was not inherited"));
    let number =
        RawFd::try_from(index).ok().and_then(|index| index.checked_add(FIRST_INHERITED)).ok_or_else(missing)?;
    let mut taken = TAKEN.lock().map_err(|_| missing())?;
    // SAFETY: reading the flags of any descriptor number is harmless.
    if taken.contains(&number) || unsafe { libc::fcntl(number, libc::F_GETFD) } != 0 {
        return Err(missing());
    }
    taken.push(number);
    // SAFETY: it is open and not close-on-exec, unlike all that this program opens, so nothing else owns it.
    let descriptor = unsafe { OwnedFd::from_raw_fd(number) };
    rustix::io::fcntl_setfd(&descriptor, rustix::io::FdFlags::CLOEXEC)?;
    Ok(descriptor)
}

/// Has the kernel kill this process when its parent ends. [`spawn`] and `sandbox::enter` see to this already.
pub fn die_with_parent() -> io::Result<()> {
    die_with(getppid(), Signal::KILL)
}

/// A path that starts this program again. On Linux it gives the same build even after the file was replaced.
pub fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

fn die_with(parent: Option<Pid>, signal: Signal) -> io::Result<()> {
    set_parent_process_death_signal(Some(signal))?;
    if getppid() == parent { Ok(()) } else { Err(Errno::SRCH.into()) }
}

/// Keeps from the child whatever our own parent leaked to us. Linux before 5.11 cannot, and carries on.
fn close_on_exec_from(first: RawFd) {
    #[cfg(target_os = "linux")]
    // SAFETY: the call only sets a flag on descriptors.
    unsafe {
        libc::syscall(libc::SYS_close_range, first, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
    }
    #[cfg(target_os = "freebsd")]
    // SAFETY: the call only sets a flag on descriptors.
    unsafe {
        libc::close_range(first as u32, u32::MAX, libc::CLOSE_RANGE_CLOEXEC as libc::c_int);
    }
}
