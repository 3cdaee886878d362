//! FreeBSD's gptboot and gptboot.efi, which go by attributes in the partition table.

use super::{Loader, Mark};
use crate::disk::{Disk, Partition};
use crate::error::Result;
use crate::slot::Slot;

#[derive(Clone, Copy, PartialEq)]
struct Attribute {
    name: &'static str,
    bit: u64,
}

const BOOTME: Attribute = Attribute { name: "bootme", bit: 1 << 59 };
const BOOTONCE: Attribute = Attribute { name: "bootonce", bit: 1 << 58 };
const BOOTFAILED: Attribute = Attribute { name: "bootfailed", bit: 1 << 57 };

pub struct Gptboot(pub Disk);

impl Gptboot {
    /// One step of gpart. A file gets the same steps, so that it passes through the same states.
    fn change(&self, slot: Slot, attribute: Attribute, on: bool) -> Result<()> {
        let table = self.0.table()?;
        let entry = table.find(slot)?;
        let wanted = match on {
            true if attribute == BOOTONCE => entry.attributes | BOOTONCE.bit | BOOTME.bit,
            true => entry.attributes | attribute.bit,
            false => entry.attributes & !attribute.bit,
        };
        match &self.0 {
            _ if wanted == entry.attributes => Ok(()),
            Disk::FreeBsd(disk) => disk.change_attribute(entry.number, attribute.name, on),
            _ => table.set_attributes(slot, wanted),
        }
    }
}

impl Loader for Gptboot {
    fn mark(&self, slot: Slot) -> Result<Mark> {
        let table = self.0.table()?;
        let (this, other) = (table.find(slot)?, table.find(slot.other())?);
        let has = |attribute: Attribute| this.attributes & attribute.bit != 0;
        let other_boots = other.attributes & (BOOTME.bit | BOOTONCE.bit) == BOOTME.bit;
        let first = this.number < other.number;
        Ok(match (has(BOOTME), has(BOOTONCE)) {
            (true, true) => Mark::Armed,
            (true, false) if first || !other_boots => Mark::Default,
            (true, false) => Mark::Standby,
            (false, once) if once || has(BOOTFAILED) => Mark::Spent,
            // Without any bootme, gptboot takes the first UFS partition.
            (false, _) if first && !other_boots => Mark::Default,
            (false, _) => Mark::Standby,
        })
    }

    fn arm_new(&self, slot: Slot, _: &mut Partition, _: u64) -> Result<()> {
        self.arm_again(slot)
    }

    fn arm_again(&self, slot: Slot) -> Result<()> {
        self.change(slot, BOOTFAILED, false)?;
        self.change(slot, BOOTONCE, true)
    }

    fn spend(&self, slot: Slot) -> Result<()> {
        self.change(slot, BOOTME, false)
    }

    fn make_default(&self, slot: Slot) -> Result<()> {
        let table = self.0.table()?;
        let comes_first = table.find(slot)?.number < table.find(slot.other())?.number;
        let demote_other = || match self.mark(slot.other())? {
            Mark::Armed => Ok(()),
            _ => self.change(slot.other(), BOOTME, false),
        };
        // The first step arms a slot on trial again, so a cut before its bootonce goes only repeats the trial.
        self.change(slot, BOOTME, true)?;
        self.change(slot, BOOTFAILED, false)?;
        // gptboot takes the first partition, both when two have bootme and when none has.
        if !comes_first {
            demote_other()?;
        }
        self.change(slot, BOOTONCE, false)?;
        demote_other()
    }

    fn clear(&self, slot: Slot) -> Result<()> {
        // bootme goes first: without bootonce it would make an armed slot the default.
        [BOOTME, BOOTONCE, BOOTFAILED].into_iter().try_for_each(|attribute| self.change(slot, attribute, false))
    }
}
