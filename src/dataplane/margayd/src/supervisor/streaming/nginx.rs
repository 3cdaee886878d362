//! The nginx program, and one running master with its workers.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use margay_os::process;
use margay_os::sandbox::server;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};

use super::directives::CONFIGURATION;
use super::home::{FIRST_DESCRIPTOR, Home};
use crate::describe;

/// Looked through after PATH, where an ordinary user lacks them.
const FOLDERS: [&str; 2] = ["/usr/sbin", "/usr/local/sbin"];
const MAX_COMPLAINT_BYTES: u64 = 2000;
/// Leaves the process to be waited for, so that its number still names its group.
const PEEK: WaitIdOptions = WaitIdOptions::EXITED.union(WaitIdOptions::NOHANG).union(WaitIdOptions::NOWAIT);

pub struct Nginx(Child);

pub fn find() -> Result<PathBuf, String> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(FOLDERS.map(PathBuf::from));
    let mut programs = folders.filter(|folder| folder.is_absolute()).map(|folder| folder.join("nginx"));
    programs.find(|program| program.is_file()).ok_or_else(|| "a stream needs nginx, which is not installed".into())
}

/// Asks nginx whether it takes what is in `home`. A reload would keep the old settings, and tell only the log.
pub fn test(home: &Home, listener: BorrowedFd) -> Result<(), String> {
    let program = find()?;
    let run = || {
        let mut command = command(&program, home)?;
        command.args(["-t", "-q"]).stderr(Stdio::piped());
        let (mut child, mut complaint) = (spawn(command, home, listener)?, Vec::new());
        let _ = child.stderr.take().map(|errors| errors.take(MAX_COMPLAINT_BYTES).read_to_end(&mut complaint));
        Ok((child.wait()?, complaint))
    };
    match run().map_err(cannot_run)? {
        (status, _) if status.success() => Ok(()),
        (status, complaint) if complaint.is_empty() => Err(format!("nginx's test ended with {status}")),
        (_, complaint) => {
            let complaint = String::from_utf8_lossy(&complaint);
            let cause = complaint.split_once("[emerg] ").and_then(|(_, rest)| rest.lines().next());
            Err(format!("nginx refuses it: {}", cause.unwrap_or(complaint.trim())))
        }
    }
}

impl Nginx {
    pub fn start(home: &Home, listener: BorrowedFd) -> Result<Nginx, String> {
        command(&find()?, home).and_then(|command| spawn(command, home, listener)).map(Nginx).map_err(cannot_run)
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    pub fn reload(&self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::HUP);
    }

    /// It stops accepting, and exits after its last answer.
    pub fn drain(&self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::QUIT);
    }

    pub fn has_ended(&self) -> bool {
        matches!(waitid(WaitId::Pid(Pid::from_child(&self.0)), PEEK), Ok(Some(_)))
    }

    pub fn end(mut self) -> Option<ExitStatus> {
        self.kill()
    }

    /// Workers outlive a master that was killed, and would go on accepting.
    fn kill(&mut self) -> Option<ExitStatus> {
        let pid = Pid::from_child(&self.0);
        if waitid(WaitId::Pid(pid), PEEK).is_ok() {
            let _ = kill_process_group(pid, Signal::KILL);
        }
        self.0.wait().ok()
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        self.kill();
    }
}

fn command(program: &Path, home: &Home) -> io::Result<Command> {
    home.discard_pid()?;
    let mut command = Command::new(program);
    command.args(["-e", "stderr", "-p", &home.path(), "-c", &format!("{}/{CONFIGURATION}", home.path())]);
    // NGINX is how nginx hands its sockets to a new binary, so it needs no right to bind.
    command.env_clear().env("NGINX", format!("{FIRST_DESCRIPTOR};")).env("OPENSSL_CONF", "/dev/null");
    command.stdin(Stdio::null()).stdout(Stdio::null()).current_dir("/");
    server::hold(&mut command, &home.readable(), &home.work)?;
    Ok(command)
}

fn spawn(command: Command, home: &Home, listener: BorrowedFd) -> io::Result<Child> {
    let [folder, content] = home.readable();
    process::spawn_server(command, &[listener, folder.as_fd(), content.as_fd()])
}

fn cannot_run(error: io::Error) -> String {
    format!("cannot run nginx: {}", describe(&error))
}
