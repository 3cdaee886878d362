//! An output file in its folder, with its predecessors.
//!
//! The folder may be writable by others. So it is held open, and no name in it is followed as a link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, fchown};
use std::path::Path;

use margay_model::event::ecs;
use margay_model::message::recorder::{Medium, OutputKind};
use margay_wire::pcapng;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::MIB;

pub const PRIVATE: Mode = Mode::RUSR.union(Mode::WUSR);
pub const READABLE_BY_GROUP: u32 = 0o040;
const WRITABLE_BY_ALL: u32 = 0o002;
/// Of the number after a rotated file's name. It keeps ours in order, and apart from logrotate's.
const DIGITS: usize = 6;

pub struct Place {
    folder: File,
    name: OsString,
    /// `/dev` and `/dev/fd` hold only the system's own links, and nothing there is rotated.
    pub is_device: bool,
    /// In the state folder, where a group that may read the folder may read the files too.
    pub is_shared: bool,
    /// What each file that we wrote starts with.
    signature: &'static [u8],
    file_bytes: u64,
    disk_bytes: u64,
}

impl Place {
    pub fn new(kind: OutputKind, path: &Path, file_mib: u32, disk_mib: u32) -> io::Result<Place> {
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
    pub fn open(&self) -> io::Result<Option<(File, Medium)>> {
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

    /// Renames the file if it is the `full` one, and removes the oldest until a new one has room to fill. Returns
    /// one of those, still open.
    pub fn rotate(&self, full: Option<u64>) -> io::Result<Option<File>> {
        let mut numbers = self.predecessors()?;
        if full.is_some() && self.read_only(&self.name).map(|(_, metadata)| metadata.ino()) == full {
            let next = numbers.last().map_or(1, |newest| u64::from(*newest) + 1);
            let next = u32::try_from(next).map_err(|_| io::Error::other("has no number left to rotate to"))?;
            rustix::fs::renameat(&self.folder, &self.name, &self.folder, self.numbered(next))?;
            numbers.push(next);
        }
        let (mut used, mut evicted) = (self.file_bytes, None);
        for name in numbers.into_iter().rev().map(|number| self.numbered(number)) {
            let Some((file, metadata)) = self.read_only(&name) else { continue };
            // What we did not write is neither counted nor removed.
            if self.is_ours(&file) {
                used = used.saturating_add(metadata.len());
                if used > self.disk_bytes {
                    rustix::fs::unlinkat(&self.folder, &name, AtFlags::empty())?;
                    // On a disk without room for the new file, the recorder must wait for it.
                    let disk = rustix::fs::fstatvfs(&self.folder)?;
                    evicted = (disk.f_bavail.saturating_mul(disk.f_frsize) >= self.file_bytes).then_some(file);
                }
            }
        }
        Ok(evicted)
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
