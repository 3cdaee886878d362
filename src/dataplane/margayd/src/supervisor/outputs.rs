//! Opens and rotates the event file and the capture for the recorder, which can reach no path itself.
//!
//! An output's folder may be writable by others. So it is held open, and no name in it is followed as a link.

mod names;

mod captures;
mod streams;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, fchown};
use std::path::{Path, PathBuf};

use margay_model::Config;
use margay_model::config::output_name;
use margay_model::event::ecs;
use margay_model::message::recorder::{Medium, OutputKind, OutputState, Outputs, Reopen};
use margay_os::Folder;
use margay_wire::pcapng;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::state::OUTPUTS;
pub use captures::create_capture;
pub use streams::StreamSockets;

const MIB: u64 = 1 << 20;
const PRIVATE: Mode = Mode::RUSR.union(Mode::WUSR);
const READABLE_BY_GROUP: u32 = 0o040;
const WRITABLE_BY_ALL: u32 = 0o002;
/// Of the number after a rotated file's name. It keeps ours in order, and apart from logrotate's.
const DIGITS: usize = 6;

/// The outputs of one configuration.
pub struct OutputFiles {
    node: String,
    spool_bytes: u64,
    events: Option<Target>,
    capture: Option<Target>,
    tap: Option<Target>,
}

struct Target {
    kind: OutputKind,
    path: PathBuf,
    /// None for standard output.
    place: Option<Place>,
    /// From the check in `open`. Closing it would tell a FIFO's reader that the stream has ended.
    opened: Option<(File, Medium)>,
}

struct Place {
    folder: File,
    name: OsString,
    /// `/dev` and `/dev/fd` hold only the system's own links, and nothing there is rotated.
    is_device: bool,
    /// In the state folder, where a group that may read the folder may read the files too.
    is_shared: bool,
    /// What each file that we wrote starts with.
    signature: &'static [u8],
    file_bytes: u64,
    disk_bytes: u64,
}

impl OutputFiles {
    /// Checks that every output can be opened. At most it creates empty files.
    pub fn open(config: &Config, state: &Path) -> Result<OutputFiles, String> {
        let (events, mirror, tap) = (&config.events, &config.mirror, &config.bridge.tap);
        let target = |kind, path: &Option<PathBuf>, file_mib, disk_mib| {
            path.as_deref().map(|path| Target::new(kind, path, state, file_mib, disk_mib)).transpose()
        };
        let outputs = OutputFiles {
            node: config.node.clone().unwrap_or_default(),
            spool_bytes: u64::from(events.spool_mib) * MIB,
            events: target(OutputKind::Events, &events.file, events.file_mib, events.disk_mib)?,
            capture: target(OutputKind::Capture, &mirror.pcap, mirror.file_mib, mirror.disk_mib)?,
            tap: target(OutputKind::Tap, &tap.file, tap.file_mib, tap.disk_mib)?,
        };
        let targets: Vec<&Target> = [&outputs.events, &outputs.capture, &outputs.tap].into_iter().flatten().collect();
        for (position, target) in targets.iter().enumerate().filter(|(_, target)| target.identity().is_some()) {
            if let Some(other) = targets[..position].iter().find(|other| other.identity() == target.identity()) {
                return Err(target.describe(io::Error::other(format!("is also {}", other.kind.setting()))));
            }
        }
        Ok(outputs)
    }

    /// Every output, for a recorder that has just started or whose configuration has changed.
    pub fn hand_over(&mut self) -> (Outputs, Vec<OwnedFd>) {
        self.answer(
            &[OutputKind::Events, OutputKind::Capture, OutputKind::Tap].map(|output| Reopen { output, full: None }),
        )
    }

    pub fn reopen(&mut self, request: Reopen) -> (Outputs, Vec<OwnedFd>) {
        self.answer(&[request])
    }

    fn answer(&mut self, requests: &[Reopen]) -> (Outputs, Vec<OwnedFd>) {
        let mut outputs = Outputs { node: self.node.clone(), spool_bytes: self.spool_bytes, changes: Vec::new() };
        let mut fds = Vec::new();
        for request in requests {
            let target = match request.output {
                OutputKind::Events => &mut self.events,
                OutputKind::Capture => &mut self.capture,
                OutputKind::Tap => &mut self.tap,
            };
            let state = target.as_mut().map_or(OutputState::Off, |target| match target.reopen(request.full) {
                Ok(Some((file, medium))) => {
                    fds.push(file.into());
                    OutputState::Open(medium)
                }
                Ok(None) => OutputState::NoReader,
                Err(error) => OutputState::Failed(target.describe(error)),
            });
            outputs.changes.push((request.output, state));
        }
        (outputs, fds)
    }
}

impl Target {
    fn new(kind: OutputKind, path: &Path, state: &Path, file_mib: u32, disk_mib: u32) -> Result<Target, String> {
        let mut target = Target { kind, path: path.to_owned(), place: None, opened: None };
        if let Some(name) = output_name(path) {
            let made = Folder::open(state).and_then(|state| state.subfolder(OUTPUTS));
            let made = made.and_then(|folder| names::admit(&folder, name));
            let place = made.and_then(|()| Place::new(kind, &state.join(OUTPUTS).join(name), file_mib, disk_mib));
            target.place = Some(Place { is_shared: true, ..place.map_err(|error| target.describe(error))? });
        } else if path != Path::new("-") && path != Path::new("/dev/stdout") {
            target.place = Some(Place::new(kind, path, file_mib, disk_mib).map_err(|error| target.describe(error))?);
        }
        match target.open() {
            Ok(opened) => target.opened = opened,
            // A full disk is an alarm, and no reason to carry no traffic.
            Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {}
            Err(error) => return Err(target.describe(error)),
        }
        Ok(target)
    }

    fn reopen(&mut self, full: Option<u64>) -> io::Result<Option<(File, Medium)>> {
        if let Some(place) = self.place.as_ref().filter(|place| !place.is_device) {
            place.rotate(full)?;
        }
        match self.opened.take() {
            Some(opened) if full.is_none() => Ok(Some(opened)),
            _ => self.open(),
        }
    }

    fn open(&self) -> io::Result<Option<(File, Medium)>> {
        let Some(place) = &self.place else {
            if self.kind != OutputKind::Events && io::stdout().is_terminal() {
                return Err(io::Error::other("is a terminal"));
            }
            let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
            let medium = if file.metadata()?.is_file() { Medium::Stream } else { Medium::BlockingStream };
            return Ok(Some((file, medium)));
        };
        place.open()
    }

    fn identity(&self) -> Option<(u64, u64)> {
        let metadata = self.opened.as_ref()?.0.metadata().ok()?;
        (!metadata.file_type().is_char_device()).then(|| (metadata.dev(), metadata.ino()))
    }

    fn describe(&self, error: io::Error) -> String {
        format!("{} {}: {}", self.kind.setting(), self.path.display(), crate::describe(&error))
    }
}

impl Place {
    fn new(kind: OutputKind, path: &Path, file_mib: u32, disk_mib: u32) -> io::Result<Place> {
        let name = path.file_name().filter(|_| !path.as_os_str().as_bytes().ends_with(b"/"));
        let name = name.ok_or_else(|| io::Error::other("is a folder"))?.to_owned();
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let disk_bytes = u64::from(disk_mib) * MIB;
        Ok(Place {
            folder: rustix::fs::open(parent, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?.into(),
            name,
            is_device: parent == Path::new("/dev") || parent == Path::new("/dev/fd"),
            is_shared: false,
            signature: match kind {
                OutputKind::Events => ecs::LINE_START,
                OutputKind::Capture | OutputKind::Tap => pcapng::FILE_HEADER,
            },
            // With room for one predecessor, a rotation never throws away everything.
            file_bytes: (u64::from(file_mib) * MIB).min(disk_bytes / 2),
            disk_bytes,
        })
    }

    /// None for a FIFO without a reader.
    fn open(&self) -> io::Result<Option<(File, Medium)>> {
        let follow = if self.is_device { AtFlags::empty() } else { AtFlags::SYMLINK_NOFOLLOW };
        let found = rustix::fs::statat(&self.folder, &self.name, follow).map(|it| FileType::from_raw_mode(it.st_mode));
        let access = match found {
            _ if self.is_device => OFlags::WRONLY,
            Ok(FileType::RegularFile) | Err(_) => OFlags::RDWR | OFlags::CREATE | OFlags::NOFOLLOW,
            Ok(FileType::Fifo) => OFlags::WRONLY | OFlags::NOFOLLOW,
            Ok(FileType::Symlink) => return Err(io::Error::other("is a symbolic link; name the file itself")),
            Ok(FileType::Directory) => return Err(io::Error::other("is a folder")),
            Ok(_) => return Err(io::Error::other("is neither a file nor a FIFO")),
        };
        let flags = access | OFlags::APPEND | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = match rustix::fs::openat(&self.folder, &self.name, flags, PRIVATE) {
            Err(Errno::NXIO) if found == Ok(FileType::Fifo) => return Ok(None),
            opened => File::from(opened?),
        };
        let medium = self.vet(&file)?;
        Ok(Some((file, medium)))
    }

    /// Judges what was opened, because the name may have changed hands since it was looked at.
    fn vet(&self, file: &File) -> io::Result<Medium> {
        let (metadata, folder) = (file.metadata()?, self.folder.metadata()?);
        if metadata.file_type().is_block_device() {
            return Err(io::Error::other("is a disk"));
        }
        if self.is_device {
            return Ok(Medium::Stream);
        }
        let owners = [rustix::process::geteuid().as_raw(), folder.uid()];
        if folder.mode() & WRITABLE_BY_ALL != 0 && !owners.contains(&metadata.uid()) {
            return Err(io::Error::other("belongs to another user, in a folder that anyone may write to"));
        }
        if !metadata.is_file() {
            return Ok(Medium::Stream);
        }
        if metadata.nlink() > 1 {
            return Err(io::Error::other("has another name too (a hard link)"));
        }
        let holds_plaintext = self.signature == pcapng::FILE_HEADER && (metadata.len() == 0 || self.is_ours(file));
        if self.is_shared && folder.mode() & READABLE_BY_GROUP != 0 {
            fchown(file, None, Some(folder.gid()))?;
            rustix::fs::fchmod(file, PRIVATE | Mode::RGRP)?;
        } else if holds_plaintext && metadata.mode() & 0o077 != 0 {
            rustix::fs::fchmod(file, PRIVATE)?;
        }
        Ok(Medium::File { limit_bytes: self.file_bytes })
    }

    /// Renames the file if it is the `full` one, and removes the oldest until a new one has room to fill.
    fn rotate(&self, full: Option<u64>) -> io::Result<()> {
        let mut numbers = self.predecessors()?;
        if full.is_some() && self.read_only(&self.name).map(|(_, metadata)| metadata.ino()) == full {
            let next = numbers.last().map_or(1, |newest| u64::from(*newest) + 1);
            let next = u32::try_from(next).map_err(|_| io::Error::other("has no number left to rotate to"))?;
            rustix::fs::renameat(&self.folder, &self.name, &self.folder, self.numbered(next))?;
            numbers.push(next);
        }
        let mut used = self.file_bytes;
        for name in numbers.into_iter().rev().map(|number| self.numbered(number)) {
            let Some((file, metadata)) = self.read_only(&name) else { continue };
            // What we did not write is neither counted nor removed.
            if self.is_ours(&file) {
                used = used.saturating_add(metadata.len());
                if used > self.disk_bytes {
                    rustix::fs::unlinkat(&self.folder, &name, AtFlags::empty())?;
                }
            }
        }
        Ok(())
    }

    /// Oldest first.
    fn predecessors(&self) -> io::Result<Vec<u32>> {
        let mut numbers = Vec::new();
        for entry in Dir::read_from(&self.folder)? {
            numbers.extend(self.number_of(entry?.file_name().to_bytes()));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    fn number_of(&self, name: &[u8]) -> Option<u32> {
        let digits = name.strip_prefix(self.name.as_bytes())?.strip_prefix(b".")?;
        str::from_utf8(digits).ok()?.parse().ok().filter(|&number| self.numbered(number).as_bytes() == name)
    }

    fn numbered(&self, number: u32) -> OsString {
        let mut name = self.name.clone();
        name.push(format!(".{number:0DIGITS$}"));
        name
    }

    /// The regular file of that name.
    fn read_only(&self, name: &OsStr) -> Option<(File, std::fs::Metadata)> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::openat(&self.folder, name, flags, Mode::empty()).ok()?);
        let metadata = file.metadata().ok().filter(|metadata| metadata.is_file())?;
        Some((file, metadata))
    }

    fn is_ours(&self, file: &File) -> bool {
        let mut start = vec![0; self.signature.len()];
        file.read_exact_at(&mut start, 0).is_ok() && start == self.signature
    }
}

#[cfg(test)]
mod tests;
