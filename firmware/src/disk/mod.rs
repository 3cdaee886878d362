//! The disk that holds the slots.

mod geom;
mod gpt;
mod partition;
mod sysfs;

use std::path::PathBuf;

pub use geom::Geom;
pub use gpt::{CRC32, Gpt};
pub use partition::{CHUNK, Partition};
pub use sysfs::BlockDisk;

use crate::error::Result;
use crate::slot::Slot;

#[derive(Clone)]
pub enum Disk {
    /// An image, or a disk that no system is running from.
    File(PathBuf),
    Linux(BlockDisk),
    FreeBsd(Geom),
}

impl Disk {
    pub fn table(&self) -> Result<Gpt> {
        match self {
            Self::File(path) => Gpt::read(path),
            Self::Linux(disk) => Gpt::read(&disk.device()),
            Self::FreeBsd(disk) => Gpt::read(&disk.device()),
        }
    }

    pub fn open(&self, slot: Slot) -> Result<Partition> {
        let entry = self.table()?.find(slot)?;
        match self {
            Self::File(path) => Partition::open(path, entry.offset, entry.size),
            Self::Linux(disk) => Partition::open(&disk.partition_device(entry.number)?, 0, entry.size),
            Self::FreeBsd(disk) => Partition::open(&disk.partition_device(entry.number), 0, entry.size),
        }
    }
}
