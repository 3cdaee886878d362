//! systemd-boot, which goes by the entries on the EFI system partition and counts boots in their names.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use super::entries::{Entries, Entry, Tries};
use super::slot_image::{BootFiles, Extent};
use super::{Loader, Mark};
use crate::disk::Partition;
use crate::error::{Code, Context, Result};
use crate::files;
use crate::slot::Slot;

const KERNEL: &str = "linux";
const INITRD: &str = "initrd";

pub struct SystemdBoot {
    pub esp: PathBuf,
}

impl SystemdBoot {
    fn entries(&self) -> Result<Entries> {
        Entries::read(&self.esp.join("loader/entries"))
    }

    fn folder(&self, slot: Slot) -> PathBuf {
        self.esp.join(format!("margay/{slot}"))
    }
}

impl Loader for SystemdBoot {
    fn mark(&self, slot: Slot) -> Result<Mark> {
        let entries = self.entries()?;
        Ok(match entries.of(slot).map(|entry| entry.tries) {
            None => Mark::Absent,
            Some(Tries::NoneLeft) => Mark::Spent,
            Some(Tries::OneLeft) => Mark::Armed,
            Some(Tries::Uncounted) if entries.default().is_some_and(|entry| entry.slot == slot) => Mark::Default,
            Some(Tries::Uncounted) => Mark::Standby,
        })
    }

    fn arm_new(&self, slot: Slot, partition: &mut Partition, size: u64) -> Result<()> {
        let BootFiles { kernel, initrd, options } = BootFiles::read(partition, size)?;
        let folder = self.folder(slot);
        files::create_folder(&folder)?;
        copy(partition, kernel, &folder.join(KERNEL))?;
        copy(partition, initrd, &folder.join(INITRD))?;
        let body = format!(
            "title Margay (slot {slot})\nsort-key margay\nlinux /margay/{slot}/{KERNEL}\n\
             initrd /margay/{slot}/{INITRD}\noptions {options} margay.slot={slot}\n"
        );
        let entries = self.entries()?;
        entries.put(slot, Tries::OneLeft, entries.next_rank(), &body)
    }

    fn arm_again(&self, slot: Slot) -> Result<()> {
        let entries = self.entries()?;
        entries.put(slot, Tries::OneLeft, entries.next_rank(), &entry_of(&entries, slot)?.body)
    }

    fn spend(&self, slot: Slot) -> Result<()> {
        let entries = self.entries()?;
        let entry = entry_of(&entries, slot)?;
        entries.put(slot, Tries::NoneLeft, entry.rank, &entry.body)
    }

    fn make_default(&self, slot: Slot) -> Result<()> {
        if self.mark(slot)? == Mark::Standby {
            // It was picked from the menu. Its entry has the name that the new one needs, and must not be lost.
            self.spend(slot)?;
        }
        let entries = self.entries()?;
        let entry = entry_of(&entries, slot)?;
        match entries.default() {
            Some(default) if default.slot == slot => entries.keep_only(default),
            Some(default) if default.rank >= entry.rank => {
                entries.put(slot, Tries::Uncounted, entries.next_rank(), &entry.body)
            }
            _ => entries.put(slot, Tries::Uncounted, entry.rank, &entry.body),
        }
    }

    fn clear(&self, slot: Slot) -> Result<()> {
        self.entries()?.remove(slot)?;
        [KERNEL, INITRD].into_iter().try_for_each(|name| files::remove(&self.folder(slot).join(name)))
    }
}

fn entry_of(entries: &Entries, slot: Slot) -> Result<&Entry> {
    entries.of(slot).ok_or_else(|| Code::Io.because(format!("slot {slot} has no boot entry")))
}

/// Copies a part of the slot to a new file, then reads both from the disk again and compares them.
fn copy(partition: &mut Partition, extent: Extent, path: &Path) -> Result<()> {
    let (from, to) = (extent.offset, extent.offset + extent.length);
    files::create(path, |file| partition.read(from, to, |chunk| file.write_all(chunk).cannot("write", path)))?;
    let mut file = File::open(path).cannot("read", path)?;
    files::drop_cache(&file);
    let mut stored = Vec::new();
    partition.read(from, to, |chunk| {
        stored.resize(chunk.len(), 0);
        file.read_exact(&mut stored).cannot("read", path)?;
        if stored != chunk {
            return Err(Code::Io.because(format!("{} reads back wrong: the disk may be failing", path.display())));
        }
        Ok(())
    })
}
