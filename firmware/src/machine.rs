//! The box that we run on: its release, its running slot, its disk and its boot loader.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::disk::{BlockDisk, Disk, Geom};
use crate::error::{Code, Context, Result};
use crate::files;
use crate::loader::{Gptboot, Loader, SystemdBoot};
use crate::slot::Slot;
use crate::version::Version;

const ESP: &str = "boot/efi";

#[derive(Deserialize)]
pub struct Release {
    pub version: Version,
    pub platform: String,
}

pub struct Machine {
    pub release: Release,
    pub running: Slot,
    pub loader: Box<dyn Loader>,
    root: PathBuf,
    /// On Linux, only an install needs to find it.
    disk: Option<Disk>,
}

impl Machine {
    pub fn open(root: &Path, disk: Option<PathBuf>) -> Result<Self> {
        let path = root.join("etc/margay/release.json");
        let release: Release = serde_json::from_str(&files::read_text(&path)?)
            .map_err(|cause| Code::Invalid.because(format!("{} is malformed: {cause}", path.display())))?;
        let (running, disk, loader): (_, _, Box<dyn Loader>) =
            match (release.platform.starts_with("freebsd"), disk.map(Disk::File)) {
                (false, disk) => (slot_in_command_line(root)?, disk, Box::new(SystemdBoot { esp: root.join(ESP) })),
                (true, Some(disk)) => (slot_in_command_line(root)?, Some(disk.clone()), Box::new(Gptboot(disk))),
                (true, None) => {
                    let (geom, number) = Geom::of_root(root)?;
                    let disk = Disk::FreeBsd(geom);
                    (slot_numbered(&disk, number)?, Some(disk.clone()), Box::new(Gptboot(disk)))
                }
            };
        Ok(Self { release, running, loader, root: root.into(), disk })
    }

    pub fn disk(&self) -> Result<Disk> {
        match &self.disk {
            Some(disk) => Ok(disk.clone()),
            None => BlockDisk::holding(&self.root, &self.root.join(ESP).join("loader")).map(Disk::Linux),
        }
    }

    pub fn records_folder(&self) -> PathBuf {
        self.root.join("cfg/firmware")
    }

    pub fn trust_file(&self) -> PathBuf {
        self.root.join("etc/margay/firmware-trust.pub")
    }

    /// Keeps other changes out until the file is closed. It lies in memory, so that a full disk does not matter.
    pub fn lock(&self) -> Result<File> {
        let folder = self.root.join("var/run");
        fs::create_dir_all(&folder).cannot("create", &folder)?;
        let path = folder.join("margay-firmware.lock");
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path).cannot("open", &path)?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => Err(Code::Busy.because("another change of the firmware is under way")),
            Err(TryLockError::Error(cause)) => Err(cause).cannot("lock", &path),
        }
    }
}

fn slot_in_command_line(root: &Path) -> Result<Slot> {
    let path = root.join("proc/cmdline");
    let line = files::read_text(&path)?;
    let name = line.split_whitespace().rev().find_map(|word| word.strip_prefix("margay.slot="));
    let slot = Slot::BOTH.into_iter().find(|slot| name == Some(&slot.to_string()));
    slot.ok_or_else(|| Code::Io.because(format!("{} names no running slot (margay.slot)", path.display())))
}

fn slot_numbered(disk: &Disk, number: usize) -> Result<Slot> {
    let table = disk.table()?;
    for slot in Slot::BOTH {
        if table.find(slot)?.number == number {
            return Ok(slot);
        }
    }
    Err(Code::Io.because(format!("the root file system is on partition {number}, which is not a slot")))
}
