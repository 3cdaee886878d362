//! The state folder.

use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use margay_model::config::STARTER_LISTS;
use margay_model::message::supervisor::Role;
use margay_os::Folder;
use margay_os::control::{SOCKET, with_socket_path};
use margay_policy::list;
use socket2::{Domain, SockAddr, Socket, Type};

use crate::{Error, describe, log, roles};

pub const AUTHORITY: &str = "ca.pem";
/// For `output:NAME`.
pub const OUTPUTS: &str = "outputs";
/// Holds the folders that stream servers publish.
pub const CONTENT: &str = "content";
/// Holds each stream server's configuration, keys and cache.
pub const STREAMING: &str = "streaming";
const LISTS: &str = "lists";

const SOCKET_BACKLOG: i32 = 128;

/// A state folder that this process has locked.
pub struct State {
    path: PathBuf,
    folder: Folder,
    socket: Socket,
    /// May use the control socket, and read the spool and the outputs.
    group: Option<u32>,
}

impl State {
    pub fn claim(path: &Path, group: Option<u32>) -> Result<State, Error> {
        let named = |why: String| Error::Input(format!("--state {}: {why}", path.display()));
        let failed = |error: io::Error| named(describe(&error));
        if path.exists() && !path.is_dir() {
            return Err(named("this is not a folder".into()));
        }
        // Others may enter, to read ca.pem. All else in it is private.
        let folder = Folder::create(path, 0o755).map_err(failed)?;
        if !folder.try_lock().map_err(failed)? {
            return Err(named("another margayd is already running from this folder".into()));
        }
        let socket = listen(path, &folder, group).map_err(|error| named(format!("{SOCKET}: {}", describe(&error))))?;
        let state = State { path: path.to_owned(), folder, socket, group };
        for role in [Role::Control, Role::Signer, Role::Recorder] {
            state.folder_for(role).map_err(|error| named(format!("{}: {}", role.name(), describe(&error))))?;
        }
        state.share_outputs().map_err(|error| named(format!("{OUTPUTS}: {}", describe(&error))))?;
        if let Err(error) = state.share_content() {
            log(format_args!("{}: {}", path.join(CONTENT).display(), describe(&error)));
        }
        // The built-in texts serve meanwhile, so a full disk does not stop the start.
        if let Err(error) = state.write_starter_lists() {
            log(format_args!("{}: {}", path.join(LISTS).display(), describe(&error)));
        }
        Ok(state)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn signer_path(&self) -> PathBuf {
        self.path.join(Role::Signer.name())
    }

    /// The role's own folder, made and handed to its user.
    pub fn folder_for(&self, role: Role) -> io::Result<OwnedFd> {
        let folder = self.folder.subfolder(role.name())?;
        folder.give_to(roles::sandbox_of(role))?;
        if role == Role::Recorder {
            folder.share_with(self.group)?;
        }
        Ok(folder.into_fd())
    }

    /// The listening control socket. It outlives `control`, so clients wait through a restart.
    pub fn socket(&self) -> io::Result<OwnedFd> {
        Ok(self.socket.try_clone()?.into())
    }

    /// An unchanged file is left alone, so that the daemon also starts on a full disk.
    pub fn publish_authority(&self, pem: &[u8]) -> io::Result<()> {
        if self.folder.read(AUTHORITY, pem.len()).is_ok_and(|published| published == pem) {
            return Ok(());
        }
        self.folder.replace(AUTHORITY, pem, 0o644)
    }

    /// Without a group the folder is made only when needed, so that the daemon also starts on a full disk.
    fn share_outputs(&self) -> io::Result<()> {
        if self.group.is_some() || self.folder.entry(OUTPUTS)?.is_some() {
            self.folder.subfolder(OUTPUTS)?.share_with(self.group)?;
        }
        Ok(())
    }

    /// The API stores uploads there.
    fn share_content(&self) -> io::Result<()> {
        let Some(group) = self.group else { return Ok(()) };
        let content = open_content(&self.path)?;
        std::os::unix::fs::fchown(&content, None, Some(group))?;
        Ok(rustix::fs::fchmod(&content, rustix::fs::Mode::from_raw_mode(0o775))?)
    }

    /// Writes those that are missing. One that exists is the operator's.
    fn write_starter_lists(&self) -> io::Result<()> {
        let folder = Folder::create(self.path.join(LISTS), 0o755)?;
        for (file, text) in STARTER_LISTS.iter().filter_map(|name| Some((starter_file(name), list::starter(name)?))) {
            if folder.entry(&file)?.is_none() {
                folder.replace(&file, text.as_bytes(), 0o644)?;
            }
        }
        Ok(())
    }
}

/// The operator may have made it a link to another disk. A new one is open to nginx's user, whatever the umask.
pub fn open_content(state: &Path) -> io::Result<Folder> {
    let path = state.join(CONTENT);
    match fs::create_dir(&path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        made => made.and_then(|()| fs::set_permissions(&path, fs::Permissions::from_mode(0o755)))?,
    }
    Folder::open(path)
}

/// Where the operator's copy of a starter list lies.
pub fn starter_path(state: &Path, name: &str) -> Option<PathBuf> {
    STARTER_LISTS.contains(&name).then(|| state.join(LISTS).join(starter_file(name)))
}

fn starter_file(name: &str) -> String {
    format!("{name}.txt")
}

impl Drop for State {
    fn drop(&mut self) {
        let _ = self.folder.remove(SOCKET);
    }
}

fn listen(state: &Path, folder: &Folder, group: Option<u32>) -> io::Result<Socket> {
    if folder.entry(SOCKET)?.is_some() {
        folder.remove(SOCKET)?;
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    with_socket_path(state, |path| {
        socket.bind(&SockAddr::unix(path)?)?;
        // Before it listens, so nobody else ever gets in.
        std::os::unix::fs::lchown(path, None, group)
            .map_err(|error| io::Error::other(format!("--control-group: {}", describe(&error))))?;
        fs::set_permissions(path, fs::Permissions::from_mode(if group.is_some() { 0o660 } else { 0o600 }))
    })?;
    socket.listen(SOCKET_BACKLOG)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}
