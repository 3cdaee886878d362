//! The folders of one stream server: `STATE/streaming/NAME`, which nginx reads, and what it publishes.

use std::io;
use std::os::unix::fs::fchown;
use std::path::{Path, PathBuf};

use margay_os::Folder;
use margay_os::sandbox::server;
use rustix::fs::Mode;
use zeroize::Zeroizing;

use super::directives::{PID, Setting};
use crate::state::{CONTENT, STREAMING, open_content};

const WORK: &str = "work";
/// As nginx inherits them: its listener, and then [`Home::readable`].
pub const FIRST_DESCRIPTOR: usize = 3;

pub struct Home {
    /// Of the state folder.
    state: PathBuf,
    name: String,
    folder: Folder,
    content: Folder,
    /// The one folder that nginx may write.
    pub work: Folder,
}

impl Home {
    pub fn open(state: &Path, name: &str) -> io::Result<Home> {
        let all = Folder::open(state)?.subfolder(STREAMING)?;
        rustix::fs::fchmod(&all, Mode::RWXU | Mode::XGRP | Mode::XOTH)?;
        let folder = all.subfolder(name)?;
        folder.share_with(server::user())?;
        let work = folder.subfolder(WORK)?;
        fchown(&work, server::user(), server::user())?;
        let content = open_content(state)?;
        Ok(Home { state: state.canonicalize()?, name: name.to_owned(), folder, content, work })
    }

    /// Makes the folder hold exactly `files`, and says whether that changed any. It works on a full disk if not.
    pub fn store(&self, files: &[(String, &[u8])]) -> io::Result<bool> {
        let mut has_changed = false;
        for (name, bytes) in files {
            if !self.folder.read(name, bytes.len()).is_ok_and(|stored| *Zeroizing::new(stored) == *bytes) {
                self.folder.replace(name, bytes, 0o640)?;
                has_changed = true;
            }
        }
        for entry in self.folder.list()? {
            if !entry.is_folder && files.iter().all(|(name, _)| *name != entry.name) {
                self.folder.remove(&entry.name)?;
            }
        }
        Ok(has_changed)
    }

    /// nginx ends if it cannot write its process's number, as on a full disk. Nothing reads it.
    pub fn discard_pid(&self) -> io::Result<()> {
        let _ = self.work.remove(PID);
        Ok(rustix::fs::symlinkat("/dev/null", &self.work, PID)?)
    }

    /// In the order in which nginx inherits them.
    pub fn readable(&self) -> [&Folder; 2] {
        [&self.folder, &self.content]
    }

    pub fn setting(&self, workers: u16, connections: u64) -> Setting {
        let (home, content) = (self.path(), reach(&self.state.join(CONTENT), 2));
        Setting { work: format!("{home}/{WORK}"), home, content, workers, connections }
    }

    /// By which nginx knows the folder.
    pub fn path(&self) -> String {
        reach(&self.state.join(STREAMING).join(&self.name), 1)
    }
}

/// On Linux the way through the descriptor passes no parent, which may be private.
fn reach(path: &Path, descriptor: usize) -> String {
    match cfg!(target_os = "linux") {
        true => format!("/proc/self/fd/{}", FIRST_DESCRIPTOR + descriptor),
        false => path.to_string_lossy().into_owned(),
    }
}
