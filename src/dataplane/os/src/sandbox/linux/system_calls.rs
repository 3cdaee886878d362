//! seccomp: which system calls a role may make.
//!
//! An unlisted call fails with `EPERM`, so that a library which tries something new degrades instead of dying.
//! Only calls that no honest role would ever make end the process.

use std::collections::BTreeMap;
use std::io;

use libc::*;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::sandbox::Role;

#[rustfmt::skip]
const HOSTILE: &[c_long] = &[
    SYS_execve, SYS_execveat, SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev,
    SYS_mount, SYS_pivot_root, SYS_chroot, SYS_setns, SYS_init_module, SYS_finit_module, SYS_kexec_load, SYS_reboot,
];

/// Reported as absent, which makes the C library fall back to `clone`, whose flags a filter can read.
const ABSENT: &[c_long] = &[SYS_clone3];

#[rustfmt::skip]
const EVERY_ROLE: &[c_long] = &[
    // Descriptors already held.
    SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_lseek, SYS_fstat, SYS_close, SYS_dup,
    SYS_recvfrom, SYS_recvmsg, SYS_sendto, SYS_sendmsg, SYS_shutdown,
    SYS_getsockname, SYS_getpeername, SYS_getsockopt, SYS_setsockopt,
    // Waiting.
    SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_ppoll, SYS_eventfd2, SYS_pipe2,
    SYS_futex, SYS_nanosleep, SYS_clock_nanosleep, SYS_sched_yield, SYS_restart_syscall,
    #[cfg(target_arch = "x86_64")] SYS_epoll_wait,
    #[cfg(target_arch = "x86_64")] SYS_poll,
    // Memory.
    SYS_brk, SYS_munmap, SYS_mremap, SYS_madvise, SYS_mlock, SYS_mlock2, SYS_munlock,
    // The process itself.
    SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_getrandom, SYS_getrusage, SYS_uname, SYS_sysinfo,
    SYS_getpid, SYS_getppid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_sched_getaffinity,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_exit, SYS_exit_group,
    #[cfg(target_arch = "x86_64")] SYS_time,
];

#[rustfmt::skip]
const FILES: &[c_long] = &[
    SYS_openat, SYS_newfstatat, SYS_statx, SYS_fstatfs, SYS_getdents64, SYS_mkdirat, SYS_unlinkat, SYS_renameat2,
    SYS_pwrite64, SYS_ftruncate, SYS_fallocate, SYS_fsync, SYS_fdatasync, SYS_fchmod, SYS_flock,
    RENAMEAT,
];

/// What the C libraries behind PKCS#11 modules use besides.
#[rustfmt::skip]
const MODULE: &[c_long] = &[
    SYS_readlinkat, SYS_faccessat, SYS_faccessat2, SYS_getcwd, SYS_umask, SYS_statfs, SYS_pselect6, SYS_sendmmsg,
];

#[rustfmt::skip]
#[cfg(target_arch = "x86_64")]
const MODULE_BY_OLDER_NAMES: &[c_long] = &[
    SYS_open, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_mkdir, SYS_rmdir, SYS_unlink, SYS_rename, SYS_select,
    SYS_pipe,
];

/// The `libc` crate does not name it on every aarch64 target.
#[cfg(target_arch = "aarch64")]
const RENAMEAT: c_long = 38;
#[cfg(not(target_arch = "aarch64"))]
const RENAMEAT: c_long = SYS_renameat;

/// A call is listed if any one of its rules matches, or if it has none.
#[derive(Default)]
struct Calls(BTreeMap<c_long, Vec<SeccompRule>>);

/// The argument at this position, masked, has this value.
struct Argument(u8, u32, u32);

type Built<T = ()> = Result<T, seccompiler::BackendError>;

pub fn restrict(role: Role, has_module: bool) -> io::Result<()> {
    for program in programs(role, has_module).map_err(io::Error::other)? {
        seccompiler::apply_filter(&program).map_err(io::Error::other)?;
    }
    Ok(())
}

/// The kernel runs them all and takes the harshest answer. The allow-list is last, since it forbids adding more.
fn programs(role: Role, has_module: bool) -> Built<[BpfProgram; 3]> {
    let only = |numbers| {
        let mut calls = Calls::default();
        calls.add(numbers);
        calls
    };
    Ok([
        only(HOSTILE).compile(SeccompAction::KillProcess, SeccompAction::Allow)?,
        only(ABSENT).compile(SeccompAction::Errno(ENOSYS as u32), SeccompAction::Allow)?,
        allowed(role, has_module)?.compile(SeccompAction::Allow, SeccompAction::Errno(EPERM as u32))?,
    ])
}

fn allowed(role: Role, has_module: bool) -> Built<Calls> {
    let mut calls = Calls::default();
    calls.add_basics()?;
    if role != Role::Worker {
        calls.add(FILES);
        calls.add_threads()?;
    }
    if has_module {
        calls.add_module()?;
    }
    if role == Role::Fetcher || has_module {
        // The resolver loads its NSS modules on first use, and again when its configuration changes.
        calls.add(&[SYS_mmap, SYS_mprotect]);
    } else {
        calls.add_if(SYS_mmap, &[Argument(2, PROT_EXEC as u32, 0)])?;
        calls.add_if(SYS_mprotect, &[Argument(2, PROT_EXEC as u32, 0)])?;
    }
    match role {
        Role::Control => calls.add(&[SYS_accept4, SYS_memfd_create]),
        Role::Signer => {}
        Role::Recorder => calls.add(&[SYS_accept4]),
        Role::Fetcher => {
            // No Unix sockets, which would reach local services, and no netlink: `getaddrinfo` manages without both.
            calls.add_internet()?;
            calls.add(&[SYS_sendmmsg, SYS_memfd_create]);
        }
        Role::Worker => {
            calls.add_internet()?;
            calls.add(&[SYS_accept4, SYS_splice, SYS_sendmmsg, SYS_memfd_create]);
            calls.add_if(SYS_fcntl, &[is(1, F_SETPIPE_SZ)])?;
        }
    }
    Ok(calls)
}

impl Calls {
    fn add_basics(&mut self) -> Built {
        self.add(EVERY_ROLE);
        // Passed on to the filter that answers for it.
        self.add(ABSENT);
        // Not F_SETOWN, which aims signals at others, nor TIOCSTI, which types into an inherited terminal.
        for command in [F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_DUPFD_CLOEXEC, F_ADD_SEALS, F_GET_SEALS] {
            self.add_if(SYS_fcntl, &[is(1, command)])?;
        }
        for request in [FIONBIO, FIONREAD, FIOCLEX, TIOCOUTQ] {
            self.add_if(SYS_ioctl, &[is(1, request as c_int)])?;
        }
        // A datagram pair could be aimed at any socket that has a name.
        self.add_if(SYS_socketpair, &[is(0, AF_UNIX), socket_type(SOCK_STREAM)])?;
        self.add_if(SYS_prctl, &[is(0, PR_SET_NAME)])?;
        self.add_if(SYS_prctl, &[is(0, PR_GET_DUMPABLE)])?;
        // `abort` signals its own thread.
        self.add_if(SYS_tgkill, &[is(0, std::process::id() as c_int)])?;
        // Limits may be read but not set: the pointer to the new one must be null.
        let reads = SeccompCondition::new(2, SeccompCmpArgLen::Qword, SeccompCmpOp::Eq, 0)?;
        self.0.insert(SYS_prlimit64, vec![SeccompRule::new(vec![reads])?]);
        Ok(())
    }

    fn add_threads(&mut self) -> Built {
        self.add(&[SYS_set_robust_list, SYS_rseq]);
        self.add_if(SYS_clone, &[Argument(0, CLONE_THREAD as u32, CLONE_THREAD as u32)])
    }

    /// A module reaches its device over the network or through a local agent, and locks its files.
    fn add_module(&mut self) -> Built {
        self.add(MODULE);
        #[cfg(target_arch = "x86_64")]
        self.add(MODULE_BY_OLDER_NAMES);
        for command in [F_GETLK, F_SETLK, F_SETLKW, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW] {
            self.add_if(SYS_fcntl, &[is(1, command)])?;
        }
        for kind in [SOCK_STREAM, SOCK_SEQPACKET] {
            self.add_if(SYS_socket, &[is(0, AF_UNIX), socket_type(kind)])?;
        }
        self.add_internet()
    }

    fn add_internet(&mut self) -> Built {
        self.add(&[SYS_connect, SYS_bind]);
        for family in [AF_INET, AF_INET6] {
            for (kind, protocol) in
                [(SOCK_STREAM, 0), (SOCK_STREAM, IPPROTO_TCP), (SOCK_DGRAM, 0), (SOCK_DGRAM, IPPROTO_UDP)]
            {
                self.add_if(SYS_socket, &[is(0, family), socket_type(kind), is(2, protocol)])?;
            }
        }
        Ok(())
    }

    fn add(&mut self, numbers: &[c_long]) {
        self.0.extend(numbers.iter().map(|&number| (number, Vec::new())));
    }

    fn add_if(&mut self, number: c_long, arguments: &[Argument]) -> Built {
        let conditions = arguments.iter().map(|&Argument(position, mask, value)| {
            SeccompCondition::new(position, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(mask.into()), value.into())
        });
        self.0.entry(number).or_default().push(SeccompRule::new(conditions.collect::<Built<_>>()?)?);
        Ok(())
    }

    fn compile(self, listed: SeccompAction, otherwise: SeccompAction) -> Built<BpfProgram> {
        SeccompFilter::new(self.0, otherwise, listed, std::env::consts::ARCH.try_into()?)?.try_into()
    }
}

fn is(position: u8, value: c_int) -> Argument {
    Argument(position, u32::MAX, value as u32)
}

fn socket_type(kind: c_int) -> Argument {
    Argument(1, !(SOCK_NONBLOCK | SOCK_CLOEXEC) as u32, kind as u32)
}
